// The limits that Linux's control groups, v1 or v2, put on this process. Each is the tightest of
// the process's own group and the groups above it. A cpuset needs no reading, as the kernel applies
// it to the affinity mask.
#pragma once

#include <cstdint>

namespace weft::detail {

/// `UINT64_MAX` if there is none.
std::uint64_t cgroup_memory_limit();
/// What the groups can still take. Cached files count as free, as the kernel drops them first.
std::uint64_t cgroup_free_memory();
/// The CPU quota in processors, rounded up; `INT_MAX` if there is none.
int cgroup_cpu_limit();

}  // namespace weft::detail
