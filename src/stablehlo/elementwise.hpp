// Elementwise arithmetic in StableHLO, by Weft's own rules.
//
// An operation is first written in the kernel IR, so complex functions, struct fields and random
// draws are exported from the very code that kernels run.
#pragma once

#include <span>

#include "codegen/number.hpp"
#include "stablehlo/parts.hpp"

namespace weft::detail::hlo {

using Computation = std::function<ir::Number(std::span<const ir::Number>)>;

/// The operands all have one shape.
Parts elementwise(const Arrays& operands, const Computation& compute);

/// An instruction that needs only its operands. A constant takes the shape of `model`.
Value value_of_instruction(const ir::Instruction& step, const Values& in, const Value& model);
Value special_function_of(Op op, const Values& arguments);

/// `direction` is `EQ`, `LT` and so on.
Value compare(const char* direction, const Value& a, const Value& b);

}  // namespace weft::detail::hlo
