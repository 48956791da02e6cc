// The host's memory and kernels.
#include "device/driver/cpu/host.hpp"

#include <dlfcn.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "support/cgroup.hpp"
#include "support/float_mode.hpp"
#include "support/fork.hpp"
#include "support/shared_library.hpp"
#include "support/text.hpp"
#include "support/thread_pool.hpp"

namespace weft::detail {
namespace {

/// What follows the colon on the first line of `path` that begins with `key`.
std::string system_field(const char* path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    const std::size_t value = line.find_first_not_of(" \t", line.find(':') + 1);
    if (line.starts_with(key) && value != std::string::npos) return line.substr(value);
  }
  return "";
}

/// Loading from memory runs exactly the bytes that were checked, and needs no executable folder.
std::shared_ptr<void> loaded_library(const std::string& binary, const std::string& name) {
  const NoFork loading;
  return {load_from_memory(binary, name), [](void* library) {
            const NoFork unloading;
            dlclose(library);
          }};
}

}  // namespace

std::uint64_t host_total_memory() {
  return immortal([] {
    const std::uint64_t physical = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    return new std::uint64_t(std::min(physical, cgroup_memory_limit()));
  });
}

std::uint64_t host_free_memory() {
  const std::uint64_t kibibytes =
      std::strtoull(system_field("/proc/meminfo", "MemAvailable").c_str(), nullptr, 10);
  return std::min({1024 * kibibytes, host_total_memory(), cgroup_free_memory()});
}

bool host_can_map(std::size_t bytes) {
  void* const trial = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return trial != MAP_FAILED && munmap(trial, bytes) == 0;
}

std::string host_model() {
  const std::string model = system_field("/proc/cpuinfo", "model name");
  return model.empty() ? "host processor" : model;
}

void* host_allocate(std::size_t bytes) {
  constexpr std::size_t huge_page = std::size_t{2} << 20;
  const bool large = bytes >= 2 * huge_page;
  void* address = nullptr;
  if (posix_memalign(&address, large ? huge_page : 64, bytes) != 0) return nullptr;
  if (large) madvise(address, bytes, MADV_HUGEPAGE);
  return address;
}

// After glibc has freed one large block it serves later ones from its heap, which keeps their pages
// when they are freed. So the pages of a large block are returned explicitly.
void host_free(void* address) noexcept {
  // Returning a smaller block's pages would cost more in page faults than the memory is worth.
  constexpr std::size_t min_returned_bytes = std::size_t{1} << 20;
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  void* pages = address;
  std::size_t bytes = malloc_usable_size(address);
  if (bytes >= min_returned_bytes && std::align(page, page, pages, bytes) != nullptr)
    madvise(pages, bytes / page * page, MADV_DONTNEED);
  std::free(address);
}

HostModule::HostModule(const std::string& binary, const std::string& name)
    : HostModule(loaded_library(binary, name), name) {}

HostModule::HostModule(std::shared_ptr<void> library, const std::string& name)
    : library_(std::move(library)) {
  const NoFork searching;
  entry_ = reinterpret_cast<decltype(entry_)>(dlsym(library_.get(), name.c_str()));
  if (entry_ == nullptr) throw_bug(text("the binary of the kernel {} lacks it", name));
}

void HostModule::run(const std::byte* arguments, std::int64_t groups, std::int64_t first) const {
  const DefaultFloatMode float_mode;
  // Waking workers would take longer than running these.
  constexpr std::int64_t max_serial_groups = 4;
  if (groups - first <= max_serial_groups) return entry_(arguments, first, groups);
  const auto run_range = [&](std::int64_t begin, std::int64_t end) {
    entry_(arguments, first + begin, first + end);
  };
  parallel_for(groups - first, 1, std::cref(run_range));
}

}  // namespace weft::detail
