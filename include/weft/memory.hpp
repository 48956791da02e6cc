// A device's memory pool: its figures and its limit.
#pragma once

#include <cstddef>

#include "weft/device.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// In bytes. The first two and the last count device, pinned and unified memory together.
struct MemoryInfo {
  std::size_t used;    ///< by live arrays
  std::size_t cached;  ///< idle in the pool, or holding FFT tables
  std::size_t free;    ///< on the device, by its driver
  std::size_t total;
  std::size_t limit;  ///< `total` unless one was set
};
MemoryInfo memory_info(Device device = default_device());

/// Bounds `used + cached`; an allocation beyond it throws OutOfMemory. `total` lifts the limit, and
/// more than `total` lets unified memory exceed the card's.
void set_memory_limit(Device device, std::size_t bytes);

/// Gives idle memory and idle FFT plans back to the driver.
void reclaim(Device device = default_device());

}  // namespace weft
#pragma GCC visibility pop
