// What the stand-in compiler gives the stand-in runtime in place of a code object: a shared
// library that exports one `HostKernel`, named `host_kernel`.
#pragma once

#include <cstdint>

namespace stand_in {

/// compiler/retarget.cpp writes this as LLVM's text, member by member.
struct HostKernel {
  /// Runs one item.
  void (*entry)(const void* arguments);
  const char* name;
  const char* architecture;
  /// Where the arguments have pointers, ending with -1.
  const std::int64_t* pointer_offsets;
  std::int64_t argument_bytes;
  std::int64_t max_group_size;
  std::int64_t wave_size;
  /// Whether it has a barrier, a shuffle or a ballot.
  std::int64_t items_meet;
  /// The group's local memory.
  char* local_begin;
  char* local_end;
};

}  // namespace stand_in
