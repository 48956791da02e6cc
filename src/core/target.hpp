// What the compiler knows of a processor. Drivers make these values; schedules and emitters read
// them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace weft::detail {

enum class Dialect : std::uint8_t { c, cuda, hip };

/// No launch has more bytes of arguments: CUDA's limit.
inline constexpr std::size_t max_argument_bytes = 4096;
/// The local memory that every GPU grants a group, so that a kernel which fits one fits all.
inline constexpr std::int64_t max_local_bytes = 48 << 10;

struct Target {
  Dialect dialect = Dialect::c;
  /// As compilers name it: `x86-64-v3`, `sm_90`, `gfx942:sramecc+:xnack-`.
  std::string architecture;
  /// False on the CPU, whose own schedules have no groups of items; it only emulates a user's.
  bool runs_groups = false;
  int subgroup_width = 32;
  /// How many groups run side by side, to the order of magnitude; reductions split to fill them.
  int parallel_groups = 1;
  /// The local memory that the groups on one compute unit share, at least.
  std::int64_t unit_local_bytes = 96 << 10;
  /// The width of the vector math functions in bytes, and the ones that exist (`sinf`, `pow`).
  int vector_bytes = 0;
  std::vector<std::string> vector_functions;

  bool has_groups() const { return runs_groups; }
  /// The local memory that a schedule may give one group. Two groups then fit a compute unit, so
  /// that one can work while the other waits at a barrier.
  std::int64_t group_local_bytes() const { return std::min(unit_local_bytes / 2, max_local_bytes); }
};

/// This machine's processor, by CPUID.
const Target& host_target();
/// A GPU architecture by name: `sm_90`, `gfx90a`. Throws Unsupported at any other text. Whether a
/// compiler knows the name shows only when it compiles.
Target gpu_target(std::string_view architecture);

/// The symbol in glibc's libmvec of a math function, such as `sinf`.
std::string vector_symbol(const std::string& function, int vector_bytes);

}  // namespace weft::detail
