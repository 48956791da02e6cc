// Locks, copies and publishes a file that is being changed.
#include "hdf5/update.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "hdf5/attributes.hpp"
#include "io/disk_space.hpp"
#include "io/npz.hpp"
#include "support/text.hpp"

namespace weft::detail::h5 {
namespace {

/// A larger file is also copied if that takes only a few times as long as the write itself.
constexpr std::int64_t max_copied_for_each_written = 4;

/// Covers the blocks in which HDF5 allocates, and the growth of a group's index.
constexpr std::int64_t spare_bytes = std::int64_t{256} << 10;

int open_original(const std::string& path, std::string& placeholder, const Task& task) {
  if (path.find('\0') != path.npos) throw IoError("a file name contains a null character.");
  int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor >= 0) placeholder = path;
  else if (errno == EEXIST) descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor < 0) task.refuse(error_text(errno));
  return descriptor;
}

/// Whether the path still names the open file.
bool is_current(int descriptor, const std::string& path) {
  struct stat opened {};
  struct stat named {};
  return fstat(descriptor, &opened) == 0 && stat(path.c_str(), &named) == 0 &&
         opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

void copy_contents(File& from, File& to) {
  for (std::int64_t left = from.size(); left > 0; left -= always_copied_bytes)
    to.write(from.read(std::min(left, always_copied_bytes)));
}

}  // namespace

Update::Original::Original(const std::string& path, const Task& task)
    : file(open_original(path, placeholder, task), path) {
  // This is the lock that HDF5 itself takes.
  const bool is_taken = flock(file.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  if (is_taken || !is_current(file.descriptor(), path)) task.refuse(locked_cause);
}

Update::Original::~Original() {
  if (!placeholder.empty() && is_current(file.descriptor(), placeholder) && file.size() == 0)
    unlink(placeholder.c_str());
  flock(file.descriptor(), LOCK_UN);
}

Update::Update(const std::string& path) : task_(task_for("write", path, "")) { create(path); }

Update::Update(const std::string& path, std::int64_t bytes) : task_(task_for("write", path, "")) {
  File& original = original_.emplace(path, task_).file;
  reserved_size_ = original.size();
  if (reserved_size_ == 0) {
    create(path);
    return;
  }
  if (reserved_size_ <= always_copied_bytes ||
      reserved_size_ / max_copied_for_each_written <= bytes) {
    copy_contents(original, replacement_.emplace(path).file());
    file_.emplace(path, replacement_->temporary_path(), Access::write);
  } else {
    flock(original.descriptor(), LOCK_UN);
    file_.emplace(path, path, Access::write);
    if (!is_current(file_->descriptor(), path) || !is_current(original.descriptor(), path))
      task_.refuse(locked_cause);
    reserved_size_ = original.size();
  }
}

Update::~Update() {
  if (!file_ || !is_in_place()) return;
  H5Fflush(*file_, H5F_SCOPE_LOCAL);
  release_disk_space(file_->descriptor());
}

void Update::create(const std::string& path) {
  claim_space(replacement_.emplace(path).file().descriptor(), spare_bytes);
  file_.emplace(path, replacement_->temporary_path(), Access::create);
  reserve(0);
  write_attributes(*file_, {{version_key, format_version}}, task_);
}

void Update::claim_space(int descriptor, std::int64_t size) const {
  if (const int error = claim_disk_space(descriptor, size); error != 0) {
    release_disk_space(descriptor);
    task_.refuse(error_text(error));
  }
}

void Update::reserve(std::int64_t bytes) {
  reserved_size_ += bytes + bytes / 64 + 1024;
  claim_space(file_->descriptor(), reserved_size_ + spare_bytes);
}

void Update::flush() {
  task_.check(H5Fflush(*file_, H5F_SCOPE_LOCAL));
  original_->file.flush();
  reserve(0);
}

void Update::commit() {
  task_.check(H5Fflush(*file_, H5F_SCOPE_LOCAL));
  release_disk_space(file_->descriptor());
  file_->close(task_);
  file_.reset();
  if (replacement_) replacement_->publish();
  else original_->file.flush();
}

}  // namespace weft::detail::h5
