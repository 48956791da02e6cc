// The lock around HDF5 and netCDF-C.
#include "io/hdf5_lock.hpp"

#include "support/fork.hpp"

namespace weft::detail {
namespace {

constinit Mutex hdf5_mutex;
constinit thread_local int hdf5_lock_depth = 0;

}  // namespace

Hdf5Lock::Hdf5Lock() {
  if (hdf5_lock_depth++ == 0) hdf5_mutex.lock();
}

Hdf5Lock::~Hdf5Lock() {
  if (--hdf5_lock_depth == 0) hdf5_mutex.unlock();
}

}  // namespace weft::detail
