// Elementwise arithmetic in StableHLO, by Weft's own rules.
//
// An operation is first written in the kernel IR, so complex functions, struct fields and random
// draws are exported from the very code that kernels run.
#pragma once

#include <span>

#include "hlo/writer.hpp"
#include "kernel/number.hpp"

namespace weft::detail::hlo {

/// An array as tensors of its shape, one for each of `ir::Number::parts`.
struct Parts {
  Type type = Type::b8;
  Values values;
};

using Computation = std::function<ir::Number(std::span<const ir::Number>)>;

/// The operands all have one shape.
Parts elementwise(const std::vector<Parts>& operands, const Computation& compute);

/// `direction` is `EQ`, `LT` and so on.
Value compare(const char* direction, const Value& a, const Value& b);

}  // namespace weft::detail::hlo
