// A claimed name is the prefix, a tag for the processes that see each other's locks, and the
// number of the folder's byte that its owner has locked.
#include "support/claim.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <filesystem>
#include <random>

#include "support/file.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

constexpr std::size_t tag_digits = 16;
constexpr std::size_t tag_end = unpublished_prefix.size() + tag_digits;
constexpr std::size_t byte_digits = 15;

/// Another machine's locks are invisible, so its file must lie unchanged for this long.
constexpr std::time_t abandoned_after_seconds = std::time_t{24} * 60 * 60;
/// Listing this many names takes about as long as flushing a small file.
constexpr std::int64_t names_listed_per_save = 1000;

struct flock lock_on(off_t byte, short type) {
  struct flock lock {};
  lock.l_type = type;
  lock.l_start = byte;
  lock.l_len = 1;
  return lock;
}

/// Processes see each other's locks on a folder if they share a kernel and a mounted file system.
std::uint64_t lock_domain(int folder) {
  struct stat status {};
  if (fstat(folder, &status) != 0) return 0;
  try {
    const std::string boot = File::open_to_read("/proc/sys/kernel/random/boot_id").read(36);
    return hash_text(text("{} {}", boot, status.st_dev)).low;
  } catch (const IoError&) {
    return 0;
  }
}

}  // namespace

Claim::Claim(std::string folder)
    : folder_(std::move(folder)),
      descriptor_(open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
  std::random_device source;
  std::uniform_int_distribution<off_t> random(0, (off_t{1} << (4 * byte_digits)) - 1);
  struct flock lock = lock_on(random(source), F_RDLCK);
  const std::uint64_t domain =
      fcntl(descriptor_, F_OFD_SETLK, &lock) == 0 ? lock_domain(descriptor_) : 0;
  // Without a lock, a random tag makes every other process treat this one as another machine.
  name_ = text("{}{:0{}x}{:0{}x}", unpublished_prefix, domain != 0 ? domain : random(source),
               tag_digits, lock.l_start, byte_digits);
  remove_abandoned();
}

Claim::~Claim() {
  if (descriptor_ >= 0) close(descriptor_);
}

bool Claim::is_abandoned(const std::string& name) const {
  if (name.size() != name_.size() || !name.starts_with(unpublished_prefix) ||
      name.find_first_not_of("0123456789abcdef", unpublished_prefix.size()) != std::string::npos)
    return false;
  if (name.compare(0, tag_end, name_, 0, tag_end) == 0) {
    struct flock lock = lock_on(std::stoll(name.substr(tag_end), nullptr, 16), F_WRLCK);
    return fcntl(descriptor_, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK;
  }
  struct stat status {};
  return fstatat(descriptor_, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
         std::time(nullptr) - status.st_mtime > abandoned_after_seconds;
}

void Claim::remove_abandoned() const {
  // Listing a large folder at every save would make filling it take quadratic time.
  static constinit std::atomic<std::int64_t> saves_to_skip = 0;
  if (saves_to_skip-- > 0) return;
  std::int64_t listed = 0;
  std::error_code error;
  for (std::filesystem::directory_iterator next(folder_, error), end; !error && next != end;
       next.increment(error), ++listed) {
    const std::string name = next->path().filename();
    if (is_abandoned(name)) unlinkat(descriptor_, name.c_str(), 0);
  }
  saves_to_skip = listed / names_listed_per_save;
}

bool Claim::flush_folder() const {
  // A folder that may not be listed cannot be opened, and some file systems cannot flush one.
  return descriptor_ < 0 || fsync(descriptor_) == 0 || errno == EINVAL || errno == ENOTSUP;
}

}  // namespace weft::detail
