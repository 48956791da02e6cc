// HDF5 is not thread-safe unless it was built to be, and netCDF-C, which calls it, never is. So
// weft::hdf5 and weft::netcdf share one lock.
#pragma once

#include "support/for_parts.hpp"
#include "support/noncopyable.hpp"

namespace weft::detail {

/// Holds the lock for a scope. A thread may hold it any number of times.
class WEFT_FOR_PARTS Hdf5Lock : NonCopyable {
 public:
  Hdf5Lock();
  ~Hdf5Lock();
};

}  // namespace weft::detail
