// Finding and choosing devices, and what Weft has done on them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "weft/core/place.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// `cpu`, `cuda:N`, `hip:N`, `sim:32`, `sim:64`, or `gpu` for the first GPU. Throws PlaceError if
/// absent.
Device device(std::string_view name);
/// The GPUs, then the CPU.
std::vector<Device> devices();

/// Where arrays go unless told: `WEFT_DEVICE`, else the first GPU, else the CPU.
Device default_device();
/// For all threads.
void set_default_device(Device device);

/// Waits for the work on all of the device's streams, and then throws an error in the data of this
/// thread's work, each once.
void synchronize(Device device = default_device());

/// Whether a copy between the two devices' own memories stays off the host, and so does not wait.
bool copies_directly(Device from, Device to);

/// Counts since the process began.
struct Counters {
  std::int64_t launches;     ///< kernels; copies and fills that need none do not count
  std::int64_t compiles;     ///< kernels that no cache had
  std::int64_t traces;       ///< recordings that were new
  std::int64_t allocations;  ///< blocks taken from a pool, new or reused
};
Counters counters();

/// Libraries found or not, with versions and paths, and the devices. Never throws.
std::string version_info();

}  // namespace weft
#pragma GCC visibility pop
