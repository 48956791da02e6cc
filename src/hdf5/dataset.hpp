// An open dataset, and hyperslabs into and out of it.
#pragma once

#include "hdf5/file.hpp"
#include "io/hyperslab.hpp"

namespace weft::detail::h5 {

class Dataset {
 public:
  /// Throws if the name is missing or a group's, or if the elements lie in other files.
  Dataset(const OpenFile& file, const std::string& name, Task task);
  /// Creates one, with any groups on the way. Given a `chunk`, it is for `append`: it can grow
  /// along its first axis, and if it `is_floating`, it has NaN for what was never written.
  Dataset(hid_t group, const std::string& name, hid_t datatype, const Shape& shape,
          const Shape& chunk, Task task, bool is_floating = false);

  operator hid_t() const { return id_; }
  const Task& task() const { return task_; }
  Id datatype() const { return task_.own(H5Dget_type(id_)); }
  Id dataspace() const { return task_.own(H5Dget_space(id_)); }
  const Shape& shape() const { return shape_; }
  /// Empty if the elements are contiguous.
  const Shape& chunk() const { return chunk_; }

  /// The elements in memory are dense, and of the type `datatype`.
  void read(const Hyperslab& where, hid_t datatype, std::span<std::byte> elements) const;
  void write(const Hyperslab& where, hid_t datatype, const void* elements) const;
  std::vector<std::string> strings() const;

  /// How long the first axis may become.
  std::int64_t max_length() const;
  bool is_unlimited() const { return max_length() == INT64_MAX; }
  void set_length(std::int64_t length);
  /// Throws if a killed `append` has left any of these records unwritten.
  void require_records(std::int64_t first, std::int64_t count) const;

 private:
  Id select(const Hyperslab& where) const;
  void require_written(const Hyperslab& where) const;
  [[noreturn]] void refuse_unwritten(const std::string& records) const;
  /// Throws for the transfer that has just failed.
  [[noreturn]] void fail_transfer() const;

  Task task_;
  Id id_;
  Shape shape_;
  Shape chunk_;
  /// Whether HDF5 has no value to give for elements that were never written.
  bool lacks_fill_value_ = false;
  /// Whether `append` created it. Only a kill then leaves a chunk unwritten.
  bool is_appended_ = false;
};

/// The properties of a new link: its name is UTF-8, and missing groups on its way are created.
Id link_properties(const Task& task);

}  // namespace weft::detail::h5
