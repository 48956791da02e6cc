// Calls HDF5 through weak references, so as to reach the very copy that netCDF-C has loaded.
#include "netcdf/library.hpp"

#include <cstdint>
#include <utility>

// NOLINTBEGIN(readability-identifier-naming): HDF5's names
extern "C" {
[[gnu::weak]] int H5Eset_auto2(std::int64_t stack, void* printer, void* data);
[[gnu::weak]] std::int64_t H5Fopen(const char* path, unsigned flags, std::int64_t properties);
[[gnu::weak]] int H5Fincrement_filesize(std::int64_t file, std::uint64_t increment);
[[gnu::weak]] int H5Fclose(std::int64_t file);
}
// NOLINTEND(readability-identifier-naming)

namespace weft::detail::netcdf {

LibraryLock::LibraryLock() {
  // netCDF-C makes calls of HDF5 that it expects to fail. It stops HDF5 from printing their errors,
  // but only on the first thread that uses it.
  thread_local bool is_quiet = false;
  if (!std::exchange(is_quiet, true) && H5Eset_auto2 != nullptr) H5Eset_auto2(0, nullptr, nullptr);
}

void cover_whole_file(const std::string& path) {
  constexpr unsigned read_and_write = 1;
  if (H5Fincrement_filesize == nullptr) return;
  // A classic file fails here, and netCDF-C reports any other failure when it opens the file.
  const std::int64_t file = H5Fopen(path.c_str(), read_and_write, 0);
  if (file < 0) return;
  H5Fincrement_filesize(file, 0);
  H5Fclose(file);
}

}  // namespace weft::detail::netcdf
