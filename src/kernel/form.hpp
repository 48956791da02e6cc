// What a user's kernel is specialised on, and what lowering it gives.
#pragma once

#include "codegen/ir.hpp"
#include "core/reports.hpp"
#include "core/target.hpp"
#include "weft/detail/recording.hpp"

namespace weft::detail {

struct ArgumentForm {
  Type type;
  int rank = -1;           ///< -1 for a scalar
  bool unit_step = false;  ///< neighbours along the last axis are neighbours in memory
  int alignment = 0;       ///< of every element, up to the widest vector access
  /// If set, the array is dense with this shape, and the kernel takes no extents or strides.
  std::optional<Shape> shape = {};
  std::uint64_t path = 0;  ///< see `KernelArgument`
  int replica_axes = 0;    ///< see `portable::Array`
};

/// It leaves out extents, strides and scalars, which are passed at run time.
struct KernelForm {
  std::string name;
  bool checked = true;
  bool exact = false;  ///< no product is contracted into an fma
  bool narrow = true;  ///< every offset and count is below 2^31
  int rank = 0;        ///< of the range
  std::optional<Shape> group;
  std::vector<ArgumentForm> arguments;
  /// It was rewritten from a kernel whose barriers and collectives passed the check for divergence.
  bool is_rewritten = false;
};

/// Where a launch gets the value of one of the kernel's parameters.
struct Supply {
  enum class Of : std::uint8_t {
    address,
    extent,
    stride,   ///< in scalars of the memory type
    scalar,   ///< `axis` is the offset in the value
    literal,  ///< the same, and `argument` is its number on the tape
    range,
    steps,        ///< along an axis: groups if the kernel has them, else items
    steps_magic,  ///< see `Divisor`
    steps_shift,
    total_steps,
    task_width,  ///< on the CPU, with no groups: the block of the range that one task takes
    task_height,
    status,
    print_buffer,
    label,
    format,  ///< `argument` is its position in `formats`
  };

  Of of;
  int argument = 0;
  int axis = 0;

  auto operator<=>(const Supply&) const = default;
};

struct LoweredKernel {
  ir::Kernel kernel;
  std::vector<Supply> supplies;  ///< one for each parameter
  std::vector<bool> writes;      ///< by argument
  std::vector<bool> overwrites;  ///< see `overwritten_arguments`
  std::vector<PrintFormat> formats;
  std::vector<std::uint64_t> paths;  ///< of the arrays, by the numbers that faults give them
  int axes_used = 0;                 ///< of the range
  /// The kernel reads its run-time literals from a table, which is one more array argument.
  bool reads_literal_table = false;
};

/// The group size if the user gives none. Larger groups launch fewer, but waste more items at the
/// end of a small range.
inline constexpr int default_group_items = 256;

}  // namespace weft::detail
