// The statistics and the limit of a device's memory pool.
#pragma once

#include <cstddef>

#include "weft/device.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// In bytes. `used`, `cached` and `limit` cover device, pinned and unified memory together.
struct MemoryInfo {
  std::size_t used;    ///< by live arrays
  std::size_t cached;  ///< idle in the pool, or holding FFT tables
  std::size_t free;    ///< on the device, according to its driver
  std::size_t total;
  std::size_t limit;  ///< `total` unless one was set
};
MemoryInfo memory_info(Device device = default_device());

/// Limits `used + cached`; an allocation beyond that throws OutOfMemory. Pass `total` to remove the
/// limit, or more than `total` to let unified memory exceed the card's memory.
void set_memory_limit(Device device, std::size_t bytes);

/// Gives idle memory and idle FFT plans back to the driver.
void reclaim(Device device = default_device());

}  // namespace weft
#pragma GCC visibility pop
