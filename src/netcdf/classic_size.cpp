// Lets netCDF-C read the file from memory, first with zeros beyond its end and then with ones. The
// file is whole if that makes no difference to the last element of any variable.
#include "netcdf/classic_size.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <memory>

#include "netcdf/values.hpp"
#include "support/text.hpp"

// This must follow netcdf.h.
#include <netcdf_mem.h>

namespace weft::detail::netcdf {
namespace {

/// The library reads a header in blocks, which may reach beyond the end of a whole file.
constexpr std::size_t tail_bytes = 64 << 10;

/// The bytes of each variable's last element. Empty if any lies beyond the memory.
std::optional<std::vector<std::uint64_t>> last_elements(char* memory, std::size_t size) {
  int root = -1, variables = 0;
  if (nc_open_mem("memory", NC_NOWRITE, size, memory, &root) != NC_NOERR) return {};
  nc_inq_nvars(root, &variables);
  std::vector<std::uint64_t> elements(variables);
  int status = NC_NOERR;
  for (int id = 0; id < variables && status == NC_NOERR; ++id) {
    int rank = 0;
    nc_inq_varndims(root, id, &rank);
    std::vector<int> dimensions(rank);
    nc_inq_vardimid(root, id, dimensions.data());
    std::vector<std::size_t> last(rank);
    bool is_empty = false;
    for (int axis = 0; axis < rank; ++axis) {
      nc_inq_dimlen(root, dimensions[axis], &last[axis]);
      is_empty |= last[axis]-- == 0;
    }
    if (!is_empty) status = nc_get_var1(root, id, last.data(), &elements[id]);
  }
  nc_close(root);
  return status == NC_NOERR ? std::optional(elements) : std::nullopt;
}

}  // namespace

void check_classic_size(const File& file, const std::string& label) {
  const auto size = static_cast<std::size_t>(file.size());
  void* const start =
      mmap(nullptr, size + tail_bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) check(errno, "read", label);
  const auto unmap = [&](char* mapped) { munmap(mapped, size + tail_bytes); };
  const std::unique_ptr<char, decltype(unmap)> memory(static_cast<char*>(start), unmap);
  const std::size_t in_last_page = size % sysconf(_SC_PAGESIZE);
  if (mmap(start, size, PROT_READ, MAP_PRIVATE | MAP_FIXED, file.descriptor(), 0) == MAP_FAILED ||
      mprotect(memory.get() + size - in_last_page, in_last_page + tail_bytes,
               PROT_READ | PROT_WRITE) != 0)
    check(errno, "read", label);

  const auto with_zeros = last_elements(memory.get(), size + tail_bytes);
  std::memset(memory.get() + size, 1, tail_bytes);
  if (with_zeros && with_zeros == last_elements(memory.get(), size + tail_bytes)) return;
  throw IoError(
      text("cannot read {}: it is truncated or damaged. Copy or download it again.", label));
}

}  // namespace weft::detail::netcdf
