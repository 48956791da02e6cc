// The host's memory and kernels, which the cpu and sim drivers share.
#pragma once

#include <chrono>

#include "device/driver/driver.hpp"
#include "support/noncopyable.hpp"

namespace weft::detail {

/// Physical memory, or the control groups' limit if that is less.
std::uint64_t host_total_memory();
std::uint64_t host_free_memory();
/// Whether the address space, and the kernel's overcommit rules, allow mapping this much more.
bool host_can_map(std::size_t bytes);
std::string host_model();

/// Null if the memory has run out.
void* host_allocate(std::size_t bytes);
void host_free(void* address) noexcept;

class HostModule final : public Module, NonCopyable {
 public:
  HostModule(const std::string& binary, const std::string& name);
  HostModule(std::shared_ptr<void> library, const std::string& name);

  std::shared_ptr<Module> sibling(const std::string& name) const override {
    return std::make_shared<HostModule>(library_, name);
  }

  /// Runs the groups from `first` on, on the thread pool, and returns when they are done.
  void run(const std::byte* arguments, std::int64_t groups, std::int64_t first = 0) const;

 private:
  std::shared_ptr<void> library_;
  void (*entry_)(const void*, std::int64_t, std::int64_t) = nullptr;
};

using HostClock = std::chrono::steady_clock;

}  // namespace weft::detail
