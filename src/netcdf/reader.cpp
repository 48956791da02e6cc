// Opens a file, finds its variables, and reads slices of them.
#include "netcdf/reader.hpp"

#include <fcntl.h>

#include <algorithm>
#include <sstream>

#include "io/cf.hpp"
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

/// Whether the default fill value is no likely datum. That of a narrow or an unsigned integer is:
/// 255 is white in a picture.
bool has_telling_default(const Variable& variable) {
  if (variable.type == NC_FLOAT || variable.type == NC_DOUBLE) return true;
  return (variable.type == NC_INT || variable.type == NC_INT64) &&
         std::ranges::any_of(variable.dimensions, &Dimension::is_unlimited);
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
  if (root_ >= 0) nc_close(root_);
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
  list_variables(root_, "");
}

void Reader::check_format() {
  const std::int64_t size = file_->size();
  file_->seek(0);
  const std::string magic = file_->read(std::min<std::int64_t>(size, 6));
  if (magic.starts_with("CDF")) return check_classic_size(library_path(), size, path_);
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
  if (variable.type == NC_CHAR || variable.type == NC_STRING) cause = "it holds text";
  if (type) cause = "it has more axes than an array can";
  throw IoError(detail::text("{} is no array of numbers: {}. {}", variable.label, cause,
                             list_entries(*this)));
}

Tensor Reader::load_slice(const std::string& name, std::span<const Subscript> subscripts,
                          const LoadRequest& request, bool decodes) const {
  const Variable found = variable(name);
  const StoredArray stored = stored_array(found);
  Attributes attributes = decodes ? read_attributes(found) : Attributes();
  if (decodes && has_telling_default(found))
    attributes.emplace("_FillValue", default_fill(stored.dtype.type));
  return load_decoded(stored, chunk_shape(found), attributes, subscripts, request,
                      hyperslab_reader(found, stored.dtype.type));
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

std::optional<std::string> Reader::text(const std::string& name) {
  constexpr std::int64_t max_letters = 1 << 20;
  const LibraryLock lock;
  const Variable found = variable(name);
  const Shape shape = found.shape();
  if (found.type == NC_STRING && shape.empty()) {
    char* string = nullptr;
    check(nc_get_var_string(found.group, found.id, &string), "read", found.label);
    std::string whole = string == nullptr ? "" : string;
    nc_free_string(1, &string);
    return whole;
  }
  if (found.type != NC_CHAR || shape.rank() > 1 || count_of(shape) > max_letters)
    return std::nullopt;
  std::string letters(count_of(shape), '\0');
  check(nc_get_var_text(found.group, found.id, letters.data()), "read", found.label);
  return letters.substr(0, letters.find('\0'));
}

}  // namespace weft::detail::netcdf
