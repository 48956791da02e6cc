// Reserves the blocks beyond a file's end, without changing its size.
#include "io/disk_space.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <tuple>
#include <utility>

namespace weft::detail {

int claim_disk_space(int descriptor, std::int64_t size) {
  struct rlimit limit {};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && std::cmp_greater(size, limit.rlim_cur)) return EFBIG;
  struct stat status {};
  if (fstat(descriptor, &status) != 0 || size <= status.st_size) return 0;
  if (fallocate(descriptor, FALLOC_FL_KEEP_SIZE, status.st_size, size - status.st_size) == 0)
    return 0;
  const int error = errno;
  // Any other error means that this file system cannot reserve space.
  return error == ENOSPC || error == EDQUOT || error == EFBIG ? error : 0;
}

void release_disk_space(int descriptor) {
  struct stat status {};
  if (fstat(descriptor, &status) == 0) std::ignore = ftruncate(descriptor, status.st_size);
}

}  // namespace weft::detail
