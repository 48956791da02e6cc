// Finding and choosing devices, and counters of Weft's work.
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

/// The device for new arrays: `WEFT_DEVICE`, else the first GPU, else the CPU.
Device default_device();
/// Changes the default device for all threads.
void set_default_device(Device device);

/// Waits for all of the device's streams. If this thread's work met a bad index or matrix, it then
/// throws that error. Each error is thrown once.
void synchronize(Device device = default_device());

/// Whether a copy between the memories of two devices bypasses the host, and so does not block it.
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
