// A stencil program: what one point of a grid computes in one step, from the values of its
// neighbours.
//
// The grid is a torus, so a roll and a periodic boundary are shifts like any other. An array that
// is smaller than the grid has meaningless values at the other points, and no result uses those.
#pragma once

#include <array>

#include "graph/function.hpp"

namespace weft::detail::stencil {

/// A grid of fewer dimensions has leading axes of extent 1.
inline constexpr int grid_rank = 3;
inline constexpr int last_axis = grid_rank - 1;
using Vector = std::array<std::int64_t, grid_rank>;
/// A bit for each axis of the grid.
using AxisBits = unsigned;

inline bool has_axis(AxisBits bits, int axis) { return (bits >> axis & 1) != 0; }
inline std::int64_t product_of(const Vector& v) { return v[0] * v[1] * v[2]; }
inline std::int64_t wrapped(std::int64_t position, std::int64_t extent) {
  return (position % extent + extent) % extent;
}

/// The index along one axis of an array, as a function of the point.
struct Coordinate {
  static constexpr int fixed = -1;    ///< the index is `base`
  static constexpr int dynamic = -2;  ///< the index is the instruction's last operand

  /// Otherwise the index is `base + scale * (wrapped(point[axis] + offset) / step)`.
  int axis = fixed;
  std::int64_t base = 0;
  std::int64_t offset = 0;
  std::int64_t step = 1;
  std::int64_t scale = 1;

  bool is_mapped() const { return axis >= 0; }
  auto operator<=>(const Coordinate&) const = default;
};
using Coordinates = std::vector<Coordinate>;

AxisBits axes_of(const Coordinates& at);

/// Every `step`-th of the `length` positions from `begin` on. They may wrap around.
struct Span {
  std::int64_t begin = 0;
  std::int64_t length = 1;
  std::int64_t step = 1;

  bool covers(std::int64_t extent) const { return length >= extent && step == 1; }
  bool contains(std::int64_t position, std::int64_t extent) const {
    const std::int64_t within = wrapped(position - begin, extent);
    return within < length && within % step == 0;
  }
  auto operator<=>(const Span&) const = default;
};
using Box = std::array<Span, grid_rank>;

/// Identifies an instruction, and its value.
using Id = std::size_t;

struct Instruction {
  enum class Form : std::uint8_t {
    compute,   ///< `action`, which is a scalar or a pointwise node's
    variable,  ///< the value of `variables[slot]` at the start of the step
    load,      ///< ([index]): an element of `arrays[slot]`; an index outside it is clamped
    index,     ///< the coordinate `at[0]`
    shift,     ///< (value): that value at the point `by` further on
    choose,    ///< (inside, outside): by whether the point is in `box`
    store,     ///< (value[, index]): at the points in `box`, unless the index is negative
  };

  Form form;
  Type type;
  std::vector<Id> operands = {};
  node::Action action = node::Undef{};
  std::size_t slot = 0;
  Coordinates at = {};
  Vector by = {};
  Box box = {};

  // `Program::add` sets these two.
  AxisBits varies = 0;   ///< the axes along which its value may differ
  bool changes = false;  ///< whether its value may differ between steps

  bool is_check() const { return std::holds_alternative<node::Check>(action); }
};

using Form = Instruction::Form;

/// A value that each point carries from step to step: one component of an array of the state.
struct Variable {
  Instruction first;  ///< the load of its value before the first step
  Instruction last;   ///< the store of its value after the last step, without operands
  Id next = 0;
};

/// A dense operand of the kernel.
struct Operand {
  Type type;
  Shape shape;
  /// For a result that holds state, the operand with the state before the first step.
  std::optional<std::size_t> initial = {};
};

/// In each step, every load comes before every store. With no variables, it makes one step.
struct Program {
  /// Appends the instruction, unless there is an equal one.
  Id add(Instruction it);
  /// Appends a shift, if that changes anything.
  Id shifted(Id value, Vector by);
  /// The same grid, arrays and variables, with no instructions.
  Program emptied() const;

  const Instruction& operator[](Id id) const { return code[id]; }
  std::size_t size() const { return code.size(); }
  bool has(Instruction::Form form) const;
  /// The axes with more than one point.
  AxisBits axes() const;
  Box whole_grid() const;
  /// The offset of least magnitude that reaches the same point.
  std::int64_t nearest(std::int64_t offset, int axis) const;
  Hash hash() const;

  Vector extents = {1, 1, 1};
  std::vector<Operand> arrays;
  std::size_t written = 0;  ///< it writes this many leading arrays
  std::vector<Variable> variables;
  std::vector<Instruction> code;  ///< operands come before their users
  std::unordered_map<Hash, Id> known;
};

/// Moves the shifts to where the fewest are needed, and drops unused instructions. Afterwards a
/// value is computed once at each point, and neighbours take it from there. With `shares_loads`
/// that goes for loads too, and otherwise each point loads its neighbours' elements itself.
Program aligned(const Program& program, bool shares_loads);

/// The same step, from the variables' arrays straight to their results.
Program single_step(const Program& program);

/// A program with no variables, which makes `steps` steps at once by streaming along axis 0. Each
/// of its shifts either has 0 along that axis, or is a delay: exactly -1 along it.
Program streamed(const Program& program, std::int64_t steps);

/// How far a point's results depend on other points along one axis.
struct Reach {
  std::int64_t before = 0;
  std::int64_t after = 0;
};

struct AxisReach {
  std::vector<Reach> by_steps;  ///< after 1, 2, ... steps
  /// Whether no dependence wraps around, so that a tile which covers the axis needs no halo.
  bool is_closed = false;
  bool is_independent = false;  ///< whether there is no shift along the axis
};

AxisReach reach_along(const Program& program, int axis, std::int64_t max_steps);

}  // namespace weft::detail::stencil
