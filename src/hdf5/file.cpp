// Opens files, says why one cannot be opened, and follows only the links that stay inside it.
#include "hdf5/file.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>

#include "io/transfer.hpp"
#include "support/file.hpp"
#include "support/text.hpp"

namespace weft::detail::h5 {
namespace {

Id access_list(Access access, const Task& task) {
  Id list = task.own(H5Pcreate(H5P_FILE_ACCESS));
  task.check(H5Pset_fapl_sec2(list));
  if (access == Access::read) return list;
  // The format of HDF5 1.8 is the oldest whose attributes may exceed 64 KiB. Unlike later ones, it
  // does not mark the file as open, which would outlast a killed process.
  task.check(H5Pset_libver_bounds(list, H5F_LIBVER_V18, H5F_LIBVER_LATEST));

  // No change to the file's structure may reach it before a flush.
  H5AC_cache_config_t cache{};
  cache.version = H5AC__CURR_CACHE_CONFIG_VERSION;
  task.check(H5Pget_mdc_config(list, &cache));
  cache.evictions_enabled = false;
  cache.incr_mode = H5C_incr__off;
  cache.flash_incr_mode = H5C_flash_incr__off;
  cache.decr_mode = H5C_decr__off;
  if (access == Access::write) task.check(H5Pset_mdc_config(list, &cache));
  return list;
}

/// What a file is, if it is not HDF5.
std::string other_format(const std::string& location) {
  File file = File::open_to_read(location);
  const std::string start = file.read(std::min<std::int64_t>(file.size(), 8));
  if (start.empty()) return "it is empty";
  if (start.starts_with("\x93NUMPY"))
    return "it holds a NumPy .npy array, and is not HDF5. Read it with weft::load";
  if (start.starts_with("PK")) return "it is a zip archive, as a .npz is. Read it with weft::load";
  if (start.starts_with("CDF"))
    return "it has NetCDF's classic format, which is not HDF5. Read it with weft::netcdf";
  if (start.starts_with("\x0e\x03\x13\x01")) return "it is HDF4. Convert it with h4toh5";
  return text("it is not an HDF5 file. It begins with {}", excerpt(start));
}

[[noreturn]] void refuse_file(const std::string& location, const Task& task) {
  const std::string failure = last_failure();
  const auto says = [&](const std::string& words) { return failure.find(words) != failure.npos; };
  if (says("signature not found")) task.refuse(other_format(location));
  if (says("truncated file") || says("addr overflow"))
    task.refuse("it is truncated. Its copy or download may not have finished");
  if (says("already open for write")) {
    task.refuse(
        "a program is writing it, or was killed while it did. In that case, run h5clear -s on it");
  }
  if (says("already open") || (says("unable to lock") && says(text("errno = {},", EWOULDBLOCK))))
    task.refuse(locked_cause);
  if (says("unable to lock"))
    task.refuse("its file system cannot lock it. Set HDF5_USE_FILE_LOCKING=FALSE");
  task.fail(failure);
}

}  // namespace

OpenFile::OpenFile(const std::string& path, const std::string& location, Access access)
    : path_(path) {
  const Task task = task_for(access == Access::read ? "read" : "write", path, "");
  // This refuses a pipe, on which HDF5 would wait.
  if (access == Access::read) File::open_to_read(location);
  const Id list = access_list(access, task);
  const unsigned mode = access == Access::read ? H5F_ACC_RDONLY : H5F_ACC_RDWR;
  const hid_t id = access == Access::create
                       ? H5Fcreate(location.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, list)
                       : H5Fopen(location.c_str(), mode, list);
  if (id < 0) refuse_file(location, task);
  id_ = Id(id);
  void* handle = nullptr;
  task.check(H5Fget_vfd_handle(id_, list, &handle));
  descriptor_ = *static_cast<int*>(handle);
  fcntl(descriptor_, F_SETFD, FD_CLOEXEC);
  // HDF5 notes a file's new end last of all, so a kill can leave a record beyond the noted end,
  // where the next one would overwrite it. This moves that end to the real one.
  if (access == Access::write) task.check(H5Fincrement_filesize(id_, 0));
}

OpenFile::~OpenFile() {
  if (id_.is_valid()) unlock();
}

void OpenFile::close(const Task& task) {
  task.check(H5Fflush(id_, H5F_SCOPE_LOCAL));
  unlock();
  task.check(H5Fclose(id_.release()));
}

void OpenFile::unlock() const {
  // Closing would leave the lock with any child that another thread is starting, such as a
  // compiler. If the program has opened the file itself, HDF5 shares one descriptor with it.
  if (H5Fget_obj_count(id_, H5F_OBJ_FILE) == 1) flock(descriptor_, LOCK_UN);
}

Id OpenFile::open_link(hid_t group, const std::string& link, const Task& task) const {
  if (task.check(H5Lexists(group, link.c_str(), H5P_DEFAULT)) == 0) return {};
  // A soft link may lead to an external one, so only HDF5 can tell that it is about to follow one.
  const auto forbid = [](const char* /*from*/, const char* /*group*/, const char* file,
                         const char* /*object*/, unsigned* /*flags*/, hid_t /*list*/,
                         void* noted) noexcept -> herr_t {
    *static_cast<std::string*>(noted) = excerpt(file, 200);
    return -1;
  };
  std::string other_file;
  const Id list = task.own(H5Pcreate(H5P_LINK_ACCESS));
  task.check(H5Pset_elink_cb(list, forbid, &other_file));
  if (const hid_t id = H5Oopen(group, link.c_str(), list); id >= 0) return Id(id);
  const std::string failure = last_failure();
  if (!other_file.empty()) {
    task.refuse(text("it is a link to the file {}, and Weft reads only the file that it is given",
                     other_file));
  }
  H5L_info_t info{};
  task.check(H5Lget_info(group, link.c_str(), &info, H5P_DEFAULT));
  if (info.type == H5L_TYPE_HARD) task.fail(failure);
  return {};
}

Id OpenFile::find(const std::string& name, const Task& task) const {
  if (name.find('\0') != name.npos) throw IoError("a name in a file contains a null character.");
  Id found = task.own(H5Gopen2(id_, "/", H5P_DEFAULT));
  for (const std::string& part : split(name, '/')) {
    if (part.empty() || part == ".") continue;
    if (!found.is_valid() || H5Iget_type(found) != H5I_GROUP) return {};
    found = open_link(found, part, task);
  }
  return found;
}

Id OpenFile::object(const std::string& name, const Task& task) const {
  Id found = find(name, task);
  if (found.is_valid()) return found;
  throw IoError(
      text("\"{}\" has no entry {}. {}", path_, quoted_name(name), list_entries(names())));
}

std::vector<std::string> OpenFile::names(const std::string& root) const {
  const Task task = task_for("list", path_, root);
  const Id top = object(root, task);
  if (H5Iget_type(top) != H5I_GROUP) return {root};
  std::vector<std::string> links, found;
  const auto note = [](hid_t /*group*/, const char* link, const H5L_info_t* /*info*/,
                       void* noted) noexcept -> herr_t {
    static_cast<std::vector<std::string>*>(noted)->emplace_back(link);
    return 0;
  };
  task.check(H5Lvisit(top, H5_INDEX_NAME, H5_ITER_NATIVE, note, &links));
  std::ranges::sort(links);
  for (const std::string& link : links) {
    try {
      if (const Id linked = open_link(top, link, task); !linked.is_valid() || !is_dataset(linked))
        continue;
    } catch (const IoError&) {
      // It is listed, so that loading it gives the cause.
    }
    found.push_back(root.empty() ? link : text("{}/{}", root, link));
  }
  return found;
}

}  // namespace weft::detail::h5
