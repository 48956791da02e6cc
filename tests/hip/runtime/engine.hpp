// Runs a kernel's groups one after another on the calling thread.
#pragma once

#include "../host_kernel.hpp"

namespace stand_in {

/// Only one kernel runs at a time.
void run_kernel(const HostKernel& kernel, const void* arguments, unsigned groups, unsigned items);

// The rest is for the intrinsics, and speaks of the item that is running. A `site` is the number
// of a call in the kernel's optimised code.

unsigned group_index();
unsigned item_index();
unsigned wave_size();

/// Waits for the group's other items.
void meet_group(int site);
/// Waits for the wave's other lanes, and gives the `value` of the lane `from`: 0 if that has ended.
std::uint64_t exchange(int site, std::uint64_t value, unsigned from);
/// Waits for the wave's other lanes, and gives a bit for the `vote` of each.
std::uint64_t ballot(int site, bool vote);

}  // namespace stand_in
