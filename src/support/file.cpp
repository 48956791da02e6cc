// File input and output through POSIX descriptors.
#include "support/file.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <random>

#include "support/text.hpp"

namespace weft::detail {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail(const char* action, const std::string& path) {
  throw IoError(text("cannot {} \"{}\": {}.", action, path, error_text(errno)));
}

void check_name(const std::string& path) {
  if (path.find('\0') != std::string::npos) throw IoError("a file name contains a null character.");
}

/// Whether the path is a link to an open descriptor, such as `/dev/fd/3`. It cannot be replaced by
/// renaming: the file may have no name, and the descriptor would still refer to the old file.
bool is_descriptor_link(const fs::path& path) {
  std::error_code ignored;
  struct statfs folder {};
  return fs::is_symlink(path, ignored) && statfs(path.parent_path().c_str(), &folder) == 0 &&
         folder.f_type == PROC_SUPER_MAGIC;
}

/// Resolves symbolic links, so that a replacement changes a link's target and keeps the link.
std::string follow_links(const std::string& path) {
  check_name(path);
  std::error_code ignored;
  fs::path target = fs::absolute(path, ignored);  // the working folder may change during a save
  if (!fs::exists(target.parent_path(), ignored)) target = fs::path(".") / path;
  for (int depth = 0; depth < 40 && fs::is_symlink(target, ignored); ++depth) {
    if (is_descriptor_link(target)) break;
    target = target.parent_path() / fs::read_symlink(target, ignored);
  }
  return target;
}

std::optional<Claim> claim_beside(const std::string& target, Durability durability) {
  if (durability == Durability::scratch || is_descriptor_link(target)) return std::nullopt;
  return std::optional<Claim>(std::in_place, fs::path(target).parent_path());
}

/// A random name in the target's folder. Empty if the target must be written in place.
std::string temporary_beside(const std::string& target, const std::optional<Claim>& claim) {
  if (is_descriptor_link(target)) return "";
  std::random_device random;
  return fs::path(target).parent_path() /
         (claim ? claim->name() : text("{}{:08x}{:08x}", unpublished_prefix, random(), random()));
}

int create_like(const std::string& target, const std::string& temporary, const std::string& path) {
  struct stat existing {};
  const bool exists = stat(target.c_str(), &existing) == 0;
  if (exists && !S_ISREG(existing.st_mode)) {
    throw IoError(text("cannot write \"{}\": it is not a regular file.", path));
  }
  if (exists && access(target.c_str(), W_OK) != 0) fail("write", path);
  const int descriptor =
      temporary.empty() ? open(target.c_str(), O_WRONLY | O_CLOEXEC)
                        : open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor < 0) fail("write", path);
  if (exists && !temporary.empty()) fchmod(descriptor, existing.st_mode & 0777);
  return descriptor;
}

}  // namespace

File::~File() { close(descriptor_); }

File File::open_to_read(const std::string& path) {
  check_name(path);
  struct stat status {};
  if (stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    throw IoError(text("cannot read \"{}\": it is not a regular file.", path));
  }
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) fail("read", path);
  return {descriptor, path};
}

std::int64_t File::size() const {
  struct stat status {};
  if (fstat(descriptor_, &status) != 0) fail("read", path_);
  return status.st_size;
}

void File::read(void* bytes, std::size_t count) {
  for (std::size_t done = 0; done < count;) {
    const ssize_t got = ::read(descriptor_, static_cast<char*>(bytes) + done, count - done);
    if (got == 0) throw IoError(text("cannot read \"{}\": the file ends too soon.", path_));
    if (got > 0) done += got;
    else if (errno != EINTR) fail("read", path_);
  }
}

std::string File::read(std::size_t count) {
  std::string bytes(count, '\0');
  read(bytes.data(), count);
  return bytes;
}

void File::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t put = ::write(descriptor_, bytes.data(), bytes.size());
    if (put >= 0) bytes.remove_prefix(put);
    else if (errno != EINTR) fail("write", path_);
  }
}

void File::seek(std::int64_t position) {
  if (lseek(descriptor_, position, SEEK_SET) < 0) fail("seek in", path_);
}

void File::flush() {
  if (fsync(descriptor_) != 0 && errno != EINVAL) fail("write", path_);
}

std::string read_file(const std::string& path) {
  File file = File::open_to_read(path);
  return file.read(file.size());
}

Replacement::Replacement(const std::string& path, Durability durability)
    : path_(path),
      target_(follow_links(path)),
      claim_(claim_beside(target_, durability)),
      temporary_(temporary_beside(target_, claim_)),
      file_(create_like(target_, temporary_, path), path) {}

Replacement::~Replacement() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

const std::string& Replacement::temporary_path() {
  is_written_by_name_ = true;
  return temporary_.empty() ? target_ : temporary_;
}

void Replacement::publish() {
  const int descriptor = file_.descriptor();
  if (temporary_.empty()) {
    if (!is_written_by_name_ && ftruncate(descriptor, lseek(descriptor, 0, SEEK_CUR)) != 0)
      fail("write", path_);
    return file_.flush();
  }
  if (is_written_by_name_) {  // the library may have made the file anew
    File written(open(temporary_.c_str(), O_WRONLY | O_CLOEXEC), path_);
    struct stat made {};
    if (written.descriptor() < 0 || fstat(descriptor, &made) != 0) fail("write", path_);
    fchmod(written.descriptor(), made.st_mode & 0777);
    if (claim_) written.flush();
  }
  if (claim_) file_.flush();
  if (rename(temporary_.c_str(), target_.c_str()) != 0) fail("write", path_);
  temporary_.clear();
  if (claim_ && !claim_->flush_folder()) fail("flush the folder of", path_);
}

void write_file(const std::string& path, std::string_view bytes) {
  Replacement replacement(path, Durability::scratch);
  replacement.file().write(bytes);
  replacement.publish();
}

}  // namespace weft::detail
