// The untyped functions that build formulas. Each checks its arguments at once, and runs nothing.
#pragma once

#include <vector>

#include "weft/core/index.hpp"
#include "weft/core/literal.hpp"
#include "weft/core/operation.hpp"
#include "weft/core/tensor.hpp"

#pragma GCC visibility push(default)
namespace weft::detail {

/// A formula, or else a C++ scalar.
struct Operand {
  Operand(Formula array, bool weak = false) : formula(std::move(array)), is_weak(weak) {}
  Operand(Literal scalar) : literal(scalar) {}

  Formula formula;
  Literal literal;
  bool is_weak = true;
};

const Shape& shape_of(const Formula& formula);
Type element_type_of(const Formula& formula);

Formula scalar(Literal value, Type type, const char* operation);
/// A copy of one element in host memory.
Formula scalar_at(const void* element, Type type);
/// 0, 1, ..., `count - 1`, as int64.
Formula iota(std::int64_t count);

/// Promotes and broadcasts the operands, and moves from them.
Formula elementwise(Op op, std::span<Operand> operands);
template <class... Operands>
Formula operate(Op op, Operands&&... operands) {
  Operand list[] = {Operand(std::forward<Operands>(operands))...};
  return elementwise(op, list);
}
Formula convert(Formula formula, Type type);
/// The field at `offset` bytes into each struct, and the structs with that field replaced.
Formula extract(Formula records, int offset, Type type);
Formula insert(Formula records, int offset, Formula fields);

Formula reindex(Formula formula, IndexMap map);
Formula reshape(Formula formula, const Shape& shape);
/// With no axes, rolls the flattened elements.
Formula roll(Formula formula, const Shape& shifts, const std::optional<Axes>& axes);
/// `widths` holds a (before, after) pair for each axis, or one pair for all.
Formula pad(Formula formula, const Shape& widths, PadMode mode, const Formula& border);
Formula concatenate(std::vector<Formula> parts, std::int64_t axis);
Formula stack(std::vector<Formula> parts, std::int64_t axis);

// With no axis, these index the flattened elements.
Formula take(Formula source, Formula indices, Bound axis);
Formula take_along_axis(Formula source, Formula indices, Bound axis);
/// The left (0) or right operand of a scan's operation.
Formula scan_side(int side, Type type);

/// The result keeps the reduced axes, with extent 1. `ddof` counts for `var` and `stddev`.
Formula reduce(Reduction reduction, Formula formula, const std::optional<Axes>& axes, double ddof);
Formula reduce_without_nan(Reduction reduction, Formula formula, const std::optional<Axes>& axes,
                           double ddof);

}  // namespace weft::detail
#pragma GCC visibility pop
