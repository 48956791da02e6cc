// Opens a file, finds its variables, and reads slices of them.
#include "netcdf/reader.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cstring>
#include <sstream>

#include "io/cf.hpp"
#include "io/limits.hpp"
#include "netcdf/classic_size.hpp"
#include "netcdf/elements.hpp"
#include "support/text.hpp"

namespace weft::detail::netcdf {
namespace {

std::string path_of(const File& file) { return text("/proc/self/fd/{}", file.descriptor()); }

/// The list from one of the library's functions that is first asked for its length.
template <class Inquire>
std::vector<int> ids_from(const Inquire& inquire, int group, const std::string& label) {
  int count = 0;
  check(inquire(group, &count, nullptr), "read", label);
  std::vector<int> ids(count);
  if (count > 0) check(inquire(group, &count, ids.data()), "read", label);
  return ids;
}

}  // namespace

Shape Variable::shape() const {
  Shape extents;
  for (const Dimension& dimension : dimensions) extents.push_back(dimension.length);
  return extents;
}

std::vector<std::string> Variable::dimension_names() const {
  std::vector<std::string> names(dimensions.size());
  std::ranges::transform(dimensions, names.begin(), &Dimension::name);
  return names;
}

Reader::~Reader() {
  const LibraryLock lock;
  if (root_ >= 0) close_root(root_, library_path());
}

void Reader::hold(const std::string& source, bool to_write) {
  const File regular = File::open_to_read(source);
  const int descriptor =
      ::open(path_of(regular).c_str(), (to_write ? O_RDWR : O_RDONLY) | O_CLOEXEC);
  if (descriptor < 0) check(errno, "open", label_of(""));
  file_ = std::make_unique<File>(descriptor, path_);
}

void Reader::open(bool to_write) {
  if (!file_) hold(path_, to_write);
  check_format();
  if (to_write) cover_whole_file(library_path());
  int root = -1;
  const int status = nc_open(library_path().c_str(), to_write ? NC_WRITE : NC_NOWRITE, &root);
  if (status == NC_EHDFERR) {
    throw IoError(detail::text(
        "cannot open \"{}\": it is truncated or damaged, or it is locked because it is open{}.",
        path_, to_write ? " elsewhere" : " for writing elsewhere"));
  }
  check(status, "open", label_of(""));
  root_ = root;
  keep_from_children(library_path());
  names_.clear();
  list_variables(root_, "");
}

void Reader::check_format() {
  const std::int64_t size = file_->size();
  file_->seek(0);
  const std::string magic = file_->read(std::min<std::int64_t>(size, 6));
  if (magic.starts_with("CDF")) return check_classic_size(*file_, label_of(""));
  const char* cause = nullptr;
  if (magic.empty()) cause = "it is empty";
  if (magic == "\x93NUMPY") cause = "it is a .npy file, whatever its name. Use weft::load";
  if (magic.starts_with("PK")) cause = "it is a zip archive. Unpack it, or use weft::load for .npz";
  if (magic.starts_with("\x1f\x8b")) cause = "it is compressed by gzip. Unpack it first";
  if (cause != nullptr)
    throw IoError(detail::text("cannot open \"{}\" as NetCDF: {}.", path_, cause));
}

void Reader::list_variables(int group, const std::string& prefix) {
  const std::string label = label_of(prefix);
  char name[NC_MAX_NAME + 1] = {};
  for (const int id : ids_from(nc_inq_varids, group, label)) {
    check(nc_inq_varname(group, id, name), "read", label);
    names_.push_back(prefix + name);
  }
  for (const int inner : ids_from(nc_inq_grps, group, label)) {
    check(nc_inq_grpname(inner, name), "read", label);
    list_variables(inner, prefix + name + "/");
  }
}

std::string Reader::library_path() const { return path_of(*file_); }

std::string Reader::label_of(const std::string& name) const {
  return name.empty() ? detail::text("\"{}\"", path_)
                      : detail::text("\"{}\" in \"{}\"", name, path_);
}

std::vector<std::string> Reader::parts_of(const std::string& name) {
  std::vector<std::string> parts;
  std::istringstream stream(c_text(name));
  for (std::string part; std::getline(stream, part, '/');) {
    if (!part.empty()) parts.push_back(part);
  }
  return parts;
}

std::optional<int> Reader::find_group(int parent, const std::string& name) {
  int group = parent;
  nc_inq_grp_ncid(parent, name.c_str(), &group);
  // A classic file answers any name with itself.
  return group == parent ? std::nullopt : std::optional(group);
}

std::pair<int, std::size_t> Reader::follow_groups(std::span<const std::string> groups) const {
  int group = root_;
  for (std::size_t followed = 0; followed < groups.size(); ++followed) {
    const std::optional<int> inner = find_group(group, groups[followed]);
    if (!inner) return {group, followed};
    group = *inner;
  }
  return {group, groups.size()};
}

Dimension Reader::dimension(int group, int id) const {
  char name[NC_MAX_NAME + 1] = {};
  std::size_t length = 0;
  check(nc_inq_dim(group, id, name, &length), "read", label_of(""));
  Dimension found{id, name, to_index(length)};
  do {
    found.is_unlimited =
        std::ranges::count(ids_from(nc_inq_unlimdims, group, label_of("")), id) > 0;
  } while (!found.is_unlimited && nc_inq_grp_parent(group, &group) == NC_NOERR);
  return found;
}

std::optional<Dimension> Reader::find_dimension(int group, const std::string& name) const {
  int id = 0;
  if (nc_inq_dimid(group, c_text(name), &id) != NC_NOERR) return std::nullopt;
  return dimension(group, id);
}

std::optional<Variable> Reader::find_variable(const std::string& name) const {
  const std::vector<std::string> parts = parts_of(name);
  if (parts.empty()) return std::nullopt;
  const auto [group, followed] = follow_groups(std::span(parts).first(parts.size() - 1));
  Variable found{{group, 0, label_of(name)}};
  if (followed + 1 < parts.size() ||
      nc_inq_varid(group, parts.back().c_str(), &found.id) != NC_NOERR)
    return std::nullopt;
  int rank = 0;
  check(nc_inq_var(group, found.id, nullptr, &found.type, &rank, nullptr, nullptr), "read",
        found.label);
  std::vector<int> ids(rank);
  check(nc_inq_vardimid(group, found.id, ids.data()), "read", found.label);
  for (const int id : ids) found.dimensions.push_back(dimension(group, id));
  return found;
}

Variable Reader::variable(const std::string& name) const {
  if (auto found = find_variable(name)) return std::move(*found);
  refuse_missing(*this, name);
}

Object Reader::variable_or_group(const std::string& name) const {
  const std::vector<std::string> parts = parts_of(name);
  const auto [group, followed] = follow_groups(parts);
  if (followed == parts.size()) return {group, NC_GLOBAL, label_of(name)};
  const Variable found = variable(name);
  return {found.group, found.id, found.label};
}

StoredArray Reader::stored_array(const Variable& variable) const {
  const std::optional<Type> type = number_type(variable.group, variable.type);
  if (type && variable.dimensions.size() <= max_rank)
    return {variable.label, dtype_of(*type), variable.shape()};
  const char* cause = "it holds structs or lists, which weft::netcdf does not read";
  if (variable.type == NC_CHAR || variable.type == NC_STRING)
    cause = "it holds text. Use load_strings";
  if (type) cause = "it has more axes than an array can";
  throw IoError(detail::text("{} is no array of numbers: {}. {}", variable.label, cause,
                             list_entries(*this)));
}

bool Reader::is_classic() const {
  int format = NC_FORMATX_NC3;
  nc_inq_format_extended(root_, &format, nullptr);
  return format != NC_FORMATX_NC_HDF5;
}

Hdf5Dataset Reader::dataset_of(const Variable& variable) const {
  if (is_classic()) return {};
  std::size_t length = 0;
  check(nc_inq_grpname_len(variable.group, &length), "read", variable.label);
  std::string group(length, '\0');
  char name[NC_MAX_NAME + 1] = {};
  check(nc_inq_grpname_full(variable.group, nullptr, group.data()), "read", variable.label);
  check(nc_inq_varname(variable.group, variable.id, name), "read", variable.label);
  return {library_path(), group, name};
}

bool Reader::has_telling_default(Type stored, bool is_unlimited) {
  return kind_of(stored) == Kind::floating ||
         (is_unlimited && (stored == Type::i32 || stored == Type::i64));
}

void Reader::require_written(const Variable& variable, const Hyperslab& where) const {
  const Hdf5Dataset dataset = dataset_of(variable);
  if (!dataset.exists()) return;
  const std::int64_t length = dataset.shape()[0];
  const std::int64_t last = where.start[0] + (where.count[0] - 1) * where.stride[0];
  const auto has_chunk = [&](const Shape& corner) { return dataset.has_chunk(corner); };
  const std::optional<std::int64_t> record =
      last >= length ? length : first_unwritten_record(where, chunk_shape(variable), has_chunk);
  if (!record) return;
  throw IoError(detail::text(
      "cannot load {}: its record {} was never written, and it has no _FillValue to mark that. "
      "Load a slice without it, use load_stored, or drop the later records with netcdf::truncate.",
      variable.label, *record));
}

Tensor Reader::load_slice(const std::string& name, std::span<const Subscript> subscripts,
                          const LoadRequest& request, bool decodes) const {
  const Variable found = variable(name);
  const StoredArray stored = stored_array(found);
  Attributes attributes = decodes ? read_attributes(found) : Attributes();
  const bool is_unlimited = std::ranges::any_of(found.dimensions, &Dimension::is_unlimited);
  if (decodes && has_telling_default(stored.dtype.type, is_unlimited))
    attributes.emplace("_FillValue", default_fill(stored.dtype.type));
  const bool checks = decodes && found.has_records() && !attributes.contains("_FillValue");
  const ReadHyperslab read = hyperslab_reader(found, stored.dtype.type);
  return load_decoded(stored, chunk_shape(found), attributes, subscripts, request,
                      [&](const Hyperslab& where, std::span<std::byte> bytes) {
                        if (checks) require_written(found, where);
                        read(where, bytes);
                      });
}

Tensor Reader::load(const std::string& name, const LoadRequest& request) {
  const LibraryLock lock;
  return load_slice(name, {}, request, true);
}

std::pair<Dtype, Shape> Reader::describe(const std::string& name) {
  const LibraryLock lock;
  const Variable found = variable(name);
  return {decoded_dtype(stored_array(found), read_attributes(found)), found.shape()};
}

std::vector<std::string> Reader::names_below(const std::string& group) const {
  variable_or_group(group);  // throws if there is none
  std::string prefix;
  for (const std::string& part : parts_of(group)) prefix += part + "/";
  std::vector<std::string> below = names_;
  std::erase_if(below, [&](const std::string& name) { return !(name + "/").starts_with(prefix); });
  return below;
}

std::vector<std::string> Reader::strings(const std::string& name) const {
  const Variable found = variable(name);
  const Shape shape = found.shape();
  const auto refuse = [&](const std::string& cause) {
    throw IoError(detail::text("cannot load {}: {}.", found.label, cause));
  };
  if (found.type != NC_STRING && found.type != NC_CHAR) refuse("it holds no text");
  double bytes = found.type == NC_STRING ? sizeof(char*) : 1;
  for (const std::int64_t extent : shape) bytes *= static_cast<double>(extent);
  if (bytes > max_text_characters)
    refuse(detail::text("it claims more than the limit of {} MiB", max_text_characters >> 20));

  std::vector<std::string> strings;
  if (found.type == NC_STRING) {
    std::vector<char*> pointers(count_of(shape));
    check(nc_get_var_string(found.group, found.id, pointers.data()), "read", found.label);
    for (const char* string : pointers) strings.emplace_back(string == nullptr ? "" : string);
    nc_free_string(pointers.size(), pointers.data());
    return strings;
  }
  // The last axis runs along each string, which is padded with nulls.
  std::string letters(count_of(shape), '\0');
  check(nc_get_var_text(found.group, found.id, letters.data()), "read", found.label);
  const std::size_t width = shape.empty() ? 1 : shape[shape.rank() - 1];
  for (std::size_t at = 0; at < letters.size(); at += width)
    strings.emplace_back(&letters[at], strnlen(&letters[at], width));
  return strings;
}

std::optional<std::string> Reader::text(const std::string& name) {
  const LibraryLock lock;
  const Variable found = variable(name);
  const std::size_t rank = found.dimensions.size();
  if (found.type == NC_STRING ? rank > 0 : found.type != NC_CHAR || rank > 1) return std::nullopt;
  return join(strings(name), "");
}

}  // namespace weft::detail::netcdf
