// What Weft asks of the HDF5 library beneath netCDF-C.
#pragma once

#include <string>

#include "io/hdf5_lock.hpp"

namespace weft::detail::netcdf {

/// Held around every call of netCDF-C.
struct LibraryLock : Hdf5Lock {
  LibraryLock();
};

/// HDF5 notes a file's new end last of all, so a kill can leave a record beyond the noted end,
/// where the next writer would put other data. This moves that end to the real one, as `h5clear`
/// can.
void cover_whole_file(const std::string& path);

}  // namespace weft::detail::netcdf
