// Calls HDF5 through weak references, so as to reach the very copy that netCDF-C has loaded.
#include "netcdf/library.hpp"

#include <fcntl.h>
#include <netcdf.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

// NOLINTBEGIN(readability-identifier-naming): HDF5's names
extern "C" {
[[gnu::weak]] int H5Eset_auto2(std::int64_t stack, void* printer, void* data);
[[gnu::weak]] std::int64_t H5Fopen(const char* path, unsigned flags, std::int64_t properties);
[[gnu::weak]] int H5Fincrement_filesize(std::int64_t file, std::uint64_t increment);
[[gnu::weak]] long H5Fget_obj_count(std::int64_t file, unsigned kinds);
[[gnu::weak]] long H5Fget_obj_ids(std::int64_t file, unsigned kinds, std::size_t room,
                                  std::int64_t* ids);
[[gnu::weak]] long H5Fget_name(std::int64_t file, char* name, std::size_t room);
[[gnu::weak]] int H5Fget_vfd_handle(std::int64_t file, std::int64_t properties, void** handle);
[[gnu::weak]] std::int64_t H5Dopen2(std::int64_t file, const char* name, std::int64_t properties);
[[gnu::weak]] std::int64_t H5Dget_space(std::int64_t dataset);
[[gnu::weak]] int H5Sget_simple_extent_dims(std::int64_t space, std::int64_t* extents,
                                            std::int64_t* limits);
[[gnu::weak]] int H5Dget_chunk_storage_size(std::int64_t dataset, const std::int64_t* corner,
                                            std::int64_t* bytes);
[[gnu::weak]] int H5Dset_extent(std::int64_t dataset, const std::int64_t* extents);
[[gnu::weak]] int H5Idec_ref(std::int64_t id);
}
// NOLINTEND(readability-identifier-naming)

namespace weft::detail::netcdf {
namespace {

constexpr unsigned in_all_files = 0x1f, only_files = 1;

/// HDF5's identifier for a file that netCDF-C has open, or -1.
std::int64_t file_opened_as(const std::string& path) {
  if (H5Fincrement_filesize == nullptr) return -1;
  std::vector<std::int64_t> files(std::max(H5Fget_obj_count(in_all_files, only_files), 0L));
  if (!files.empty()) H5Fget_obj_ids(in_all_files, only_files, files.size(), files.data());
  // netCDF-C leaks a file that it fails to open, so an older one may have the same name.
  std::ranges::sort(files, std::greater());
  for (const std::int64_t file : files) {
    char name[64] = "";
    if (H5Fget_name(file, name, sizeof(name)) >= 0 && name == path) return file;
  }
  return -1;
}

int descriptor_of(std::int64_t file) {
  void* handle = nullptr;
  return file >= 0 && H5Fget_vfd_handle(file, 0, &handle) >= 0 ? *static_cast<int*>(handle) : -1;
}

/// Closing alone would leave HDF5's lock with any child that has inherited the descriptor, such as
/// a compiler that another thread is starting. A file that is open twice has one lock.
template <class Close>
int close_and_unlock(std::int64_t file, const Close& close_file) {
  const bool is_last = file >= 0 && H5Fget_obj_count(file, only_files) == 1;
  const int locked = is_last ? fcntl(descriptor_of(file), F_DUPFD_CLOEXEC, 0) : -1;
  const int status = close_file();
  if (locked < 0) return status;
  flock(locked, LOCK_UN);
  close(locked);
  return status;
}

}  // namespace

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
  close_and_unlock(file, [&] { return H5Idec_ref(file); });
}

void keep_from_children(const std::string& path) {
  if (const int descriptor = descriptor_of(file_opened_as(path)); descriptor >= 0)
    fcntl(descriptor, F_SETFD, FD_CLOEXEC);
}

int close_root(int root, const std::string& path) {
  return close_and_unlock(file_opened_as(path), [&] { return nc_close(root); });
}

Hdf5Dataset::Hdf5Dataset(const std::string& path, const std::string& group,
                         const std::string& name) {
  const std::int64_t file = file_opened_as(path);
  if (file < 0) return;
  // netCDF-C renames a variable that has the name of a dimension, and is not its coordinate.
  id_ = H5Dopen2(file, (group + "/_nc4_non_coord_" + name).c_str(), 0);
  if (!exists()) id_ = H5Dopen2(file, (group + "/" + name).c_str(), 0);
}

Hdf5Dataset::~Hdf5Dataset() {
  if (exists()) H5Idec_ref(id_);
}

Shape Hdf5Dataset::shape() const {
  constexpr int most_axes = 32;
  std::vector<std::int64_t> extents(most_axes);
  const std::int64_t space = H5Dget_space(id_);
  extents.resize(std::max(H5Sget_simple_extent_dims(space, extents.data(), nullptr), 0));
  H5Idec_ref(space);
  return extents;
}

bool Hdf5Dataset::has_chunk(const Shape& corner) const {
  std::int64_t bytes = 0;
  return H5Dget_chunk_storage_size(id_, &corner[0], &bytes) >= 0 && bytes > 0;
}

bool Hdf5Dataset::resize(const Shape& shape) const { return H5Dset_extent(id_, &shape[0]) >= 0; }

}  // namespace weft::detail::netcdf
