// The limits that Linux's control groups, v1 or v2, put on this process. Each is the tightest among
// the process's own group and its ancestors. Cpusets are not read, because the kernel already
// applies them to the affinity mask.
#pragma once

#include <cstdint>

namespace weft::detail {

/// `UINT64_MAX` if there is no limit.
std::uint64_t cgroup_memory_limit();
/// The memory left under the limits. The page cache counts as free, as the kernel drops it first.
std::uint64_t cgroup_free_memory();
/// The CPU quota in processors, rounded up; `INT_MAX` if there is none.
int cgroup_cpu_limit();

}  // namespace weft::detail
