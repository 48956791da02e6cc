// Turns a kernel's tape into a portable program.
#pragma once

#include "kernel/program.hpp"
#include "kernel/tape.hpp"

namespace weft::detail::portable {

/// Where the program finds one of the kernel's arguments.
struct Binding {
  ArrayId array;
  Shape shape = {};
  bool is_scalar = false;  ///< the operand is 0-d, and the kernel takes its value
  /// Set if the operand is a vector that several arguments view. They count its elements.
  std::optional<Shape> strides = {};
  std::int64_t offset = 0;
  int field = 0;  ///< how many bytes into each element of that vector the argument's begins
};

struct Bindings {
  std::vector<Binding> arguments;
  /// For each literal of the tape, the element that holds it, or none if it is a constant.
  std::vector<std::optional<Access>> literals;
  bool is_checked = true;
};

/// `header` has the grid and the operands.
Program from_tape(const KernelTape& tape, const Bindings& bindings, const Program& header);

}  // namespace weft::detail::portable
