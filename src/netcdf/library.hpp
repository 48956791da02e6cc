// What Weft asks of the HDF5 library beneath netCDF-C.
#pragma once

#include <string>

#include "io/hdf5_lock.hpp"
#include "weft/core/shape.hpp"

namespace weft::detail::netcdf {

/// Held around every call of netCDF-C.
struct LibraryLock : Hdf5Lock {
  LibraryLock();
};

/// HDF5 notes a file's new end last of all, so a kill can leave a record beyond the noted end,
/// where the next writer would put other data. This moves that end to the real one, as `h5clear`
/// can.
void cover_whole_file(const std::string& path);

// In the rest, netCDF-C has the file open under the name `path`.

/// A program that this one starts would otherwise keep the file locked, even after a kill.
void keep_from_children(const std::string& path);
/// `nc_close`, after which the file is unlocked.
int close_root(int root, const std::string& path);

/// The dataset that holds a variable. Unlike netCDF-C, it knows what was written, and can shrink.
class Hdf5Dataset : NonCopyable {
 public:
  Hdf5Dataset() = default;
  /// The group's name begins with a slash.
  Hdf5Dataset(const std::string& path, const std::string& group, const std::string& name);
  ~Hdf5Dataset();

  /// A classic file has no datasets.
  bool exists() const { return id_ >= 0; }
  /// Along an unlimited dimension, it may be shorter than the variable.
  Shape shape() const;
  bool has_chunk(const Shape& corner) const;
  [[nodiscard]] bool resize(const Shape& shape) const;

 private:
  std::int64_t id_ = -1;
};

}  // namespace weft::detail::netcdf
