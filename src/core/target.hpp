// The description of a processor. Drivers fill it in, and schedules and emitters read it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace weft::detail {

enum class Dialect : std::uint8_t { c, cuda, hip };

/// The limit on a launch's arguments. It is CUDA's, and applies to every device.
inline constexpr std::size_t max_argument_bytes = 4096;
/// The local memory that every GPU grants a group, so that a kernel which fits one GPU fits all.
inline constexpr std::int64_t max_local_bytes = 48 << 10;

struct Target {
  Dialect dialect = Dialect::c;
  /// As compilers name it: `x86-64-v3`, `sm_90`, `gfx942:sramecc+:xnack-`.
  std::string architecture;
  /// False on the CPU, whose own schedules have no groups. It emulates those of users' kernels.
  bool runs_groups = false;
  int subgroup_width = 32;
  /// Roughly how many groups run concurrently. Reductions are split until they have this many.
  int parallel_groups = 1;
  /// A lower bound on the local memory that the groups on one compute unit share.
  std::int64_t unit_local_bytes = 96 << 10;
  /// The width of the vector math functions in bytes, and the ones that exist (`sinf`, `pow`).
  int vector_bytes = 0;
  std::vector<std::string> vector_functions;

  bool has_groups() const { return runs_groups; }
  /// Whether the instructions for atomic and, or and xor work on all global memory. Most AMD GPUs
  /// pass an atomic on pinned memory to PCIe, which has only add, exchange and compare-and-swap.
  bool has_bitwise_atomics() const {
    return dialect != Dialect::hip || architecture.starts_with("gfx94") ||
           architecture.starts_with("gfx95") || architecture.starts_with("gfx12");
  }
  /// Whether a subgroup multiplies matrices of 16-bit floats in one instruction, or the simulator
  /// imitates that. gfx90a has such instructions too, but they flush subnormal numbers to zero.
  bool has_tensor_cores() const;
  /// Whether it also has NVIDIA's instruction that loads their operands from local memory.
  bool loads_fragments() const { return has_tensor_cores() && subgroup_width == 32; }
  /// The local memory that a schedule may give one group. Two groups then fit a compute unit, so
  /// that one can work while the other waits at a barrier.
  std::int64_t group_local_bytes() const { return std::min(unit_local_bytes / 2, max_local_bytes); }
};

/// This machine's processor, by CPUID.
const Target& host_target();
/// The target for an architecture such as `sm_90` or `gfx90a`. Throws Unsupported for a malformed
/// name. Whether the compiler supports the architecture is found only when it compiles.
Target gpu_target(std::string_view architecture);

/// The symbol in glibc's libmvec of a math function, such as `sinf`.
std::string vector_symbol(const std::string& function, int vector_bytes);

}  // namespace weft::detail
