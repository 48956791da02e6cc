// Creates files, defines variables, and writes them whole or record by record.
#include "netcdf/writer.hpp"

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "core/shapes.hpp"
#include "io/cf.hpp"
#include "io/disk_space.hpp"
#include "netcdf/elements.hpp"
#include "support/text.hpp"

namespace weft::detail::netcdf {
namespace {

std::string tuple_of(const std::vector<std::string>& names) {
  return "(" + join(names, ", ") + ")";
}

/// Throws unless the values are the whole variable, or one or more of its records.
void check_extents(const std::vector<Dimension>& dimensions, const Writer::Request& request,
                   const std::string& label) {
  const Variable planned{{}, NC_NAT, dimensions};
  const auto refuse = [&](const std::string& cause) {
    throw IoError(text("cannot {} an array of shape {} to {}, whose dimensions are {}: {}.",
                       request.is_record ? "append" : "write", to_string(shape_of(request.values)),
                       label, tuple_of(planned.dimension_names()), cause));
  };
  if (!request.dimensions.empty() && request.dimensions != planned.dimension_names())
    refuse(text("they cannot become {}", tuple_of(request.dimensions)));
  if (request.is_record && (dimensions.empty() || !dimensions[0].is_unlimited))
    refuse("the first must be unlimited, which it is only if append made it");
  const Shape& shape = shape_of(request.values);
  const std::size_t lacking = request.is_record && shape.size() < dimensions.size() ? 1 : 0;
  if (shape.size() + lacking != dimensions.size()) refuse("the number of axes differs");
  for (std::size_t axis = request.is_record ? 1 : 0; axis < dimensions.size(); ++axis) {
    if (shape[axis - lacking] != dimensions[axis].length)
      refuse(text("\"{}\" has length {}", dimensions[axis].name, dimensions[axis].length));
  }
}

/// Gives floating variables a fill value, as xarray does, so that it reads unwritten ones as NaN.
void add_fill_value(Type stored, Attributes& attributes) {
  if (kind_of(stored) != Kind::floating || attributes.contains("_FillValue")) return;
  const auto missing = attributes.find("missing_value");
  const double fill =
      missing == attributes.end() ? std::nan("") : missing->second.as<std::vector<double>>()[0];
  attributes["_FillValue"] = stored == Type::f32 ? Attribute(static_cast<float>(fill)) : fill;
}

std::int64_t space_for(const Attributes& attributes) {
  std::size_t bytes = 0;
  for (const auto& [key, attribute] : attributes) {
    const AttributeValue& value = Internals::state(attribute);
    bytes += 1024 + 2 * value.bytes.size();
    for (const std::string& item : value.texts) bytes += 64 + item.size();
  }
  return to_index(bytes);
}

/// The elements of all the chunks that values of this shape touch, from record `first` on.
std::int64_t touched_elements(const Variable& variable, Shape shape, std::int64_t first) {
  const Shape chunk = chunk_shape(variable);
  if (!chunk.empty()) shape[0] += first % chunk[0];
  for (int axis = 0; axis < chunk.rank(); ++axis)
    shape[axis] = divide_up(shape[axis], chunk[axis]) * chunk[axis];
  return count_of(shape);
}

}  // namespace

Writer::Writer(const std::string& path, Mode mode)
    : Reader(path), is_writable_(mode != Mode::read) {
  std::error_code error;
  const bool is_absent = mode == Mode::append && (std::filesystem::file_size(path, error) == 0 ||
                                                  error == std::errc::no_such_file_or_directory);
  if (mode != Mode::create && !is_absent) {
    open(is_writable_);
    return;
  }
  hold(replacement_.emplace(path).temporary_path(), true);
  reserve(0, label_of(""));
  int root = -1;
  check(nc_create(library_path().c_str(), NC_NETCDF4 | NC_CLOBBER, &root), "create", label_of(""));
  root_ = root;
  keep_from_children(library_path());
}

Writer::Writer(const std::string& path, File& original) : Reader(path), is_writable_(true) {
  hold(replacement_.emplace(path).temporary_path(), true);
  for (std::int64_t left = original.size(); left > 0; left -= file_slab_bytes)
    file_->write(original.read(std::min(left, file_slab_bytes)));
  open(true);
}

Writer::~Writer() {
  if (is_writable_ && root_ >= 0) release_disk_space(file_->descriptor());
}

void Writer::reserve(std::int64_t bytes, const std::string& label) const {
  // This covers the blocks in which HDF5 allocates, and the growth of its indices.
  const std::int64_t spare = (std::int64_t{256} << 10) + bytes / 64;
  check(claim_disk_space(file_->descriptor(), file_->size() + bytes + spare), "write", label);
}

void Writer::require_writable() const {
  if (is_writable_) return;
  throw IoError(detail::text(
      "cannot write \"{}\": it was opened to be read. Open it with Mode::append or Mode::create.",
      path_));
}

/// Only classic files have separate modes for defining and for writing.
template <class Body>
void Writer::in_define_mode(const Attributes& attributes, const Body& body) {
  reserve(space_for(attributes), label_of(""));
  if (const int status = nc_redef(root_); status != NC_EINDEFINE)
    check(status, "write", label_of(""));
  try {
    body();
  } catch (...) {
    nc_enddef(root_);
    throw;
  }
  check(nc_enddef(root_), "write", label_of(""));
}

/// A new variable's dimensions. Those that the file lacks have no id.
std::vector<Dimension> Writer::plan_dimensions(const Request& request) const {
  const std::vector<std::string> parts = parts_of(request.name);
  if (parts.empty()) throw IoError(detail::text("a variable in \"{}\" needs a name.", path_));
  const auto [group, followed] = follow_groups(std::span(parts).first(parts.size() - 1));
  const bool is_in_new_group = followed + 1 < parts.size();
  // netCDF-C accepts these clashes of names, and then damages the file.
  const auto refuse_clash = [&](const std::string& name) {
    throw IoError(
        detail::text("cannot write {}: \"{}\" would name a dimension, and also a group or a "
                     "variable that is not its coordinate. Rename one of them.",
                     label_of(request.name), name));
  };
  if (is_in_new_group && find_dimension(group, parts[followed])) refuse_clash(parts[followed]);
  const Shape& shape = shape_of(request.values);
  const std::size_t first = request.is_record ? 1 : 0, rank = first + shape.size();
  if (!request.dimensions.empty() && request.dimensions.size() != rank) {
    throw IoError(detail::text(
        "cannot write {}: an array of shape {} needs {} names of dimensions{}, and was given {}.",
        label_of(request.name), to_string(shape), rank,
        request.is_record ? ", the first for the records" : "", tuple_of(request.dimensions)));
  }
  std::vector<Dimension> planned;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    std::string name = axis < first ? "time" : detail::text("{}_dim_{}", parts.back(), axis);
    if (rank == 1 && !request.is_record) name = parts.back();
    if (!request.dimensions.empty()) name = request.dimensions[axis];
    // NetCDF has no fixed dimension of length 0.
    const std::int64_t length = axis < first ? 0 : shape[axis - first];
    const auto repeated = std::ranges::find(planned, name, &Dimension::name);
    const Dimension fresh =
        repeated != planned.end() ? *repeated : Dimension{-1, name, length, length == 0};
    planned.push_back(find_dimension(group, name).value_or(fresh));
    int id = 0;
    if (planned.back().id < 0 && !is_in_new_group &&
        (nc_inq_varid(group, name.c_str(), &id) == NC_NOERR || find_group(group, name)))
      refuse_clash(name);
  }
  return planned;
}

Variable Writer::define(const std::string& name, Type type, std::vector<Dimension> dimensions,
                        const Attributes& attributes) {
  const std::vector<std::string> parts = parts_of(name);
  const auto groups = std::span(parts).first(parts.size() - 1);
  const std::pair<int, std::size_t> reached = follow_groups(groups);
  Variable made{{reached.first, 0, label_of(name)}, NC_NAT, std::move(dimensions)};
  const auto check_step = [&](int status) { check(status, "write", made.label); };
  in_define_mode(attributes, [&] {
    for (const std::string& group : groups.subspan(reached.second))
      check_step(nc_def_grp(made.group, group.c_str(), &made.group));
    made.type = library_type(made, type);
    std::vector<int> ids;
    for (Dimension& axis : made.dimensions) {
      if (nc_inq_dimid(made.group, axis.name.c_str(), &axis.id) != NC_NOERR)
        check_step(nc_def_dim(made.group, axis.name.c_str(), axis.length, &axis.id));
      ids.push_back(axis.id);
    }
    check_step(nc_def_var(made.group, parts.back().c_str(), made.type, static_cast<int>(ids.size()),
                          ids.data(), &made.id));
    names_.push_back(join(parts, "/"));
    if (!ids.empty() && made.dimensions[0].is_unlimited) {
      const Shape shape = made.shape();
      const Shape best =
          chunk_for_records(std::span(shape.begin() + 1, shape.end()), size_of(type));
      const std::vector<std::size_t> chunk(best.begin(), best.end());
      const int status = nc_def_var_chunking(made.group, made.id, NC_CHUNKED, chunk.data());
      if (status != NC_ENOTNC4) check_step(status);
    }
    for (const auto& [key, value] : attributes) write_attribute(made, key, value);
  });
  return made;
}

void Writer::update_attributes(const Object& owner, const Attributes& attributes) {
  if (attributes.empty()) return;
  const Attributes present = read_attributes(owner);
  Attributes changed;
  for (const auto& [key, value] : attributes) {
    if (present.contains(key) && present.at(key) == value) continue;
    if (owner.id != NC_GLOBAL && is_cf_coding(key)) {
      throw IoError(detail::text(
          "cannot set the {} of {}: that would change the values that it holds. Give it when the "
          "variable is first written.",
          key, owner.label));
    }
    changed.emplace(key, value);
  }
  if (changed.empty()) return;
  in_define_mode(changed, [&] {
    for (const auto& [key, value] : changed) write_attribute(owner, key, value);
  });
}

void Writer::set_attributes(const std::string& name, const Attributes& attributes) {
  require_writable();
  update_attributes(variable_or_group(name), attributes);
}

void Writer::refuse_classic(const char* limit) const {
  if (!is_classic()) return;
  throw IoError(detail::text(
      "cannot change \"{}\": a file of a classic format {}. Convert it with nccopy -k nc4.", path_,
      limit));
}

Writer::NextRecords& Writer::next_along(const Dimension& dimension) {
  return next_.try_emplace(dimension.id, NextRecords{dimension.length}).first->second;
}

std::int64_t Writer::first_record(const Request& request, const std::optional<Variable>& variable,
                                  const Dimension& along, std::int64_t count) {
  if (!request.is_record || along.id < 0) return 0;
  const std::vector<std::string> parts = parts_of(request.name);
  if (!request.catches_up) {
    const NextRecords& next = next_along(along);
    return next.of_variable.contains(parts) ? next.of_variable.at(parts) : next.of_others;
  }
  refuse_classic("takes records only through a netcdf::File");
  std::int64_t written = 0;
  // netCDF-C itself lengthens a coordinate, with its fill value.
  if (variable && parts.back() == along.name)
    written = records_before_fill(*variable, stored_array(*variable).dtype.type);
  else if (variable) written = stored_shape(*variable)[0];
  return std::max(written, along.length - count);
}

Shape Writer::stored_shape(const Variable& variable) const {
  const Hdf5Dataset dataset = dataset_of(variable);
  return dataset.exists() ? dataset.shape() : variable.shape();
}

void Writer::write(const Request& request) {
  require_writable();
  const std::string label = label_of(request.name);
  std::optional<Variable> found = find_variable(request.name);
  const std::vector<Dimension> dimensions = found ? found->dimensions : plan_dimensions(request);
  check_extents(dimensions, request, label);
  Formula values = request.values;
  if (shape_of(values).size() < dimensions.size())
    values = reindex(values, expand_dims_map(shape_of(values), {0}));

  Attributes given = request.attributes;
  Type stored = choose_stored_type(label, element_type_of(values), given);
  if (found) {
    stored = stored_array(*found).dtype.type;
  } else if (stored == Type::b8) {
    given["dtype"] = "bool";  // as xarray marks it
  } else if (request.is_record || dimensions.size() != 1 ||
             dimensions[0].name != parts_of(request.name).back()) {
    add_fill_value(stored, given);  // CF forbids it for a coordinate, which is written whole
  }

  const std::int64_t count = dimensions.empty() ? 1 : shape_of(values)[0];
  const std::int64_t first =
      request.is_record ? first_record(request, found, dimensions[0], count) : 0;
  const Attributes coding = found ? read_attributes(*found) : given;
  const bool marks_gaps = coding.contains("_FillValue") || has_telling_default(stored, true);
  if (first > 0 && !marks_gaps && first > (found ? stored_shape(*found)[0] : 0)) {
    throw IoError(detail::text(
        "cannot append to {}: it would lack some of the records before record {}, and has no "
        "_FillValue to mark them. Give it one when it is first written, or use netcdf::truncate.",
        label, first));
  }

  // The file changes only once the first slab is known to be good.
  std::optional<Variable> variable;
  const auto prepare = [&] {
    if (found) update_attributes(*found, given);
    variable = found ? *found : define(request.name, stored, dimensions, given);
    // This notes the length of a new dimension before it grows.
    if (variable->has_records()) next_along(variable->dimensions[0]);
    reserve(touched_elements(*variable, shape_of(values), first) * size_of(stored), label);
    return *variable;
  };
  const auto write_slab = [&](const IndexMap& slab, std::span<const std::byte> bytes) {
    const Variable target = variable ? *variable : prepare();
    const Hyperslab where = hyperslab_of(slab);
    std::vector<std::size_t> start(where.start.begin(), where.start.end());
    const std::vector<std::size_t> extents(where.count.begin(), where.count.end());
    if (request.is_record) start[0] += first;
    check(nc_put_vara(target.group, target.id, start.data(), extents.data(), bytes.data()), "write",
          label);
  };
  write_encoded(label, values, stored, coding, write_slab);

  const Variable written = variable ? *variable : prepare();
  check(nc_sync(root_), "write", label);
  if (written.has_records())
    next_along(written.dimensions[0]).of_variable[parts_of(request.name)] = first + count;
  if (request.is_record) publish();
}

void Writer::truncate(const std::string& dimension, std::int64_t records) {
  require_writable();
  const std::vector<std::string> parts = parts_of(dimension);
  std::optional<Dimension> along;
  if (!parts.empty()) {
    const auto [group, followed] = follow_groups(std::span(parts).first(parts.size() - 1));
    if (followed + 1 == parts.size()) along = find_dimension(group, parts.back());
  }
  // A new run has nothing to drop.
  if (!along && records == 0 && !find_variable(dimension)) return;
  if (!along || !along->is_unlimited || records < 0 || records > along->length) {
    throw IoError(detail::text(
        "cannot truncate {} to {} records: {}.", label_of(dimension), records,
        along && along->is_unlimited ? detail::text("it has {} records", along->length)
                                     : "there is no unlimited dimension of that name"));
  }
  if (records < along->length) {
    refuse_classic("cannot drop records");
    const auto reopen = [&] {
      check(close_root(std::exchange(root_, -1), library_path()), "truncate", label_of(dimension));
      open(true);
    };
    // netCDF-C remembers the greatest length that it has written, and would restore that.
    reopen();
    // An unlimited dimension is as long as its longest dataset.
    for (const std::string& name : names_) {
      const Variable held = variable(name);
      const Shape whole = stored_shape(held);
      Shape kept = whole;
      for (int axis = 0; axis < kept.rank(); ++axis) {
        if (held.dimensions[axis].id == along->id) kept[axis] = std::min(kept[axis], records);
      }
      if (kept != whole && !dataset_of(held).resize(kept))
        check(NC_EHDFERR, "truncate", held.label);
    }
    reopen();
  }
  next_.insert_or_assign(along->id, NextRecords{records});
}

bool Writer::has_more_than(const std::string& name) const {
  int groups = 0;
  nc_inq_grps(root_, &groups, nullptr);
  return groups > 0 || names_.size() > (find_variable(name) ? 1 : 0) ||
         !read_attributes(variable_or_group("")).empty();
}

void Writer::publish() {
  if (replacement_) replacement_->publish();
  replacement_.reset();
}

void Writer::flush() {
  if (!is_writable_) return;
  if (root_ >= 0) check(nc_sync(root_), "write", label_of(""));
  const bool is_flushed_by_publishing = is_pending();
  publish();
  if (!is_flushed_by_publishing) file_->flush();
}

void Writer::close() {
  if (is_writable_) release_disk_space(file_->descriptor());
  check(close_root(std::exchange(root_, -1), library_path()), "close", label_of(""));
  flush();
}

}  // namespace weft::detail::netcdf
