// Opens and creates datasets, and moves their elements.
#include "hdf5/dataset.hpp"

#include <algorithm>

#include "core/layout.hpp"
#include "hdf5/values.hpp"
#include "support/text.hpp"

namespace weft::detail::h5 {
namespace {

std::vector<hsize_t> sizes_of(const Shape& shape) { return {shape.begin(), shape.end()}; }

/// HDF5's default, before 2.0.
constexpr std::size_t default_cache_bytes = std::size_t{1} << 20;

/// Marks the datasets that `append` created. Unlike an attribute, it stays out of the user's way.
constexpr char appended_comment[] = "weft::hdf5::append";

}  // namespace

Dataset::Dataset(const OpenFile& file, const std::string& name, Task task)
    : task_(std::move(task)), id_(file.object(name, task_)) {
  if (!is_dataset(id_)) {
    throw IoError(text("cannot {} {}: it is a group, not a dataset. {}", task_.verb, task_.label,
                       list_entries(file.names(name))));
  }
  // This comes first: even asking for the shape of a virtual dataset may open other files.
  const Id properties = task_.own(H5Dget_create_plist(id_));
  const H5D_layout_t layout = task_.check(H5Pget_layout(properties));
  if (layout == H5D_VIRTUAL || task_.check(H5Pget_external_count(properties)) > 0) {
    task_.refuse(text(
        "{}, and Weft reads only the file that it is given. Copy the elements in with h5repack -l "
        "CONTI",
        layout == H5D_VIRTUAL ? "it is a virtual dataset" : "its elements lie in external files"));
  }
  shape_ = extents_of(dataspace(), task_);
  H5D_fill_time_t fill_time{};
  H5D_fill_value_t fill_value{};
  task_.check(H5Pget_fill_time(properties, &fill_time));
  task_.check(H5Pfill_value_defined(properties, &fill_value));
  lacks_fill_value_ = fill_time == H5D_FILL_TIME_NEVER || fill_value == H5D_FILL_VALUE_UNDEFINED;
  if (layout != H5D_CHUNKED) return;

  std::vector<hsize_t> extents(H5S_MAX_RANK);
  extents.resize(task_.check(H5Pget_chunk(properties, H5S_MAX_RANK, extents.data())));
  chunk_ = extents;
  if (chunk_.rank() != shape_.rank()) task_.refuse("its chunks do not fit its shape");
  char comment[sizeof(appended_comment) + 1] = "";
  H5Oget_comment(id_, comment, sizeof(comment));
  is_appended_ = std::string_view(comment) == appended_comment;

  // A chunk that is read in several slabs must stay in the cache, or it is decompressed for each.
  const std::size_t chunk_bytes = count_of(chunk_) * H5Tget_size(datatype());
  if (chunk_bytes <= default_cache_bytes || H5Pget_nfilters(properties) == 0) return;
  const Id access = task_.own(H5Pcreate(H5P_DATASET_ACCESS));
  task_.check(H5Pset_chunk_cache(access, 1, chunk_bytes, H5D_CHUNK_CACHE_W0_DEFAULT));
  id_ = {};
  id_ = task_.own(H5Dopen2(file, name.c_str(), access));
}

Dataset::Dataset(hid_t group, const std::string& name, hid_t datatype, const Shape& shape,
                 const Shape& chunk, Task task, bool is_floating)
    : task_(std::move(task)), shape_(shape), chunk_(chunk) {
  const Id properties = task_.own(H5Pcreate(H5P_DATASET_CREATE));
  task_.check(H5Pset_obj_track_times(properties, false));
  if (!chunk.empty()) task_.check(H5Pset_chunk(properties, chunk.rank(), sizes_of(chunk).data()));
  if (is_floating) {
    // With all its bits set, any floating or complex number is NaN.
    const std::string nan(H5Tget_size(datatype), '\xff');
    task_.check(H5Pset_fill_value(properties, datatype, nan.data()));
  }
  const Id space = dataspace_for(shape, task_, !chunk.empty());
  id_ = task_.own(H5Dcreate2(group, name.c_str(), datatype, space, link_properties(task_),
                             properties, H5P_DEFAULT));
  if (!chunk.empty()) task_.check(H5Oset_comment(id_, appended_comment));
}

Id Dataset::select(const Hyperslab& where) const {
  Id space = dataspace();
  if (shape_.empty()) return space;
  task_.check(H5Sselect_hyperslab(space, H5S_SELECT_SET, sizes_of(where.start).data(),
                                  sizes_of(where.stride).data(), sizes_of(where.count).data(),
                                  nullptr));
  return space;
}

void Dataset::require_records(std::int64_t first, std::int64_t count) const {
  Hyperslab records = hyperslab_of(identity_map(shape_));
  records.start[0] = first;
  records.count[0] = count;
  require_written(records);
}

void Dataset::require_written(const Hyperslab& where) const {
  const auto is_written = [&](const Shape& corner) {
    hsize_t bytes = 0;
    return H5Dget_chunk_storage_size(id_, sizes_of(corner).data(), &bytes) >= 0 && bytes > 0;
  };
  if (!is_appended_) return;
  if (const auto record = first_unwritten_record(where, chunk_, is_written))
    refuse_unwritten(text("record {}", *record));
}

void Dataset::refuse_unwritten(const std::string& records) const {
  task_.refuse(
      text("its {} is missing, as happens if a program is killed while it appends. Load "
           "a slice that ends before that, or drop the later records with hdf5::truncate",
           records));
}

void Dataset::read(const Hyperslab& where, hid_t datatype, std::span<std::byte> elements) const {
  require_written(where);
  if (lacks_fill_value_) std::ranges::fill(elements, std::byte{0});
  const Id in_memory = dataspace_for(where.count, task_), in_file = select(where);
  if (H5Dread(id_, datatype, in_memory, in_file, H5P_DEFAULT, elements.data()) < 0) fail_transfer();
}

void Dataset::write(const Hyperslab& where, hid_t datatype, const void* elements) const {
  const Id in_memory = dataspace_for(where.count, task_), in_file = select(where);
  if (H5Dwrite(id_, datatype, in_memory, in_file, H5P_DEFAULT, elements) < 0) fail_transfer();
}

std::vector<std::string> Dataset::strings() const {
  const auto read_all = [&](hid_t type, void* buffer) {
    if (H5Dread(id_, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, buffer) < 0) fail_transfer();
    return 0;
  };
  return read_strings(datatype(), dataspace(), read_all, task_);
}

void Dataset::fail_transfer() const {
  const std::string failure = last_failure();
  if (is_appended_ && failure.find("addr overflow") != failure.npos)
    refuse_unwritten("last record");
  const Id properties = task_.own(H5Dget_create_plist(id_));
  for (int i = 0; i < H5Pget_nfilters(properties); ++i) {
    char name[40] = "";
    const H5Z_filter_t filter =
        H5Pget_filter2(properties, i, nullptr, nullptr, nullptr, sizeof(name) - 1, name, nullptr);
    if (filter < 0 || H5Zfilter_avail(filter) > 0) continue;
    task_.refuse(
        text("it is compressed with the filter {} (number {}), which this HDF5 lacks. Set "
             "HDF5_PLUGIN_PATH to a folder with that plugin, or save it with gzip",
             excerpt(name), filter));
  }
  task_.fail(failure);
}

std::int64_t Dataset::max_length() const {
  std::vector<hsize_t> limits(H5S_MAX_RANK);
  task_.check(H5Sget_simple_extent_dims(dataspace(), nullptr, limits.data()));
  return static_cast<std::int64_t>(std::min<hsize_t>(limits[0], INT64_MAX));
}

void Dataset::set_length(std::int64_t length) {
  shape_[0] = length;
  task_.check(H5Dset_extent(id_, sizes_of(shape_).data()));
}

Id link_properties(const Task& task) {
  Id properties = task.own(H5Pcreate(H5P_LINK_CREATE));
  task.check(H5Pset_create_intermediate_group(properties, 1));
  task.check(H5Pset_char_encoding(properties, H5T_CSET_UTF8));
  return properties;
}

}  // namespace weft::detail::h5
