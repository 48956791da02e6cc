// The text that einsum takes.
#pragma once

#include <string_view>
#include <vector>

#include "weft/core/shape.hpp"

namespace weft::detail {

/// A number for each axis: first come those that an ellipsis may stand for, and then the letters.
using Labels = Shape;
inline constexpr int label_count = max_rank + 52;

struct Subscripts {
  std::vector<Labels> operands;
  Labels output;  ///< distinct, and each in some operand
};

/// Throws ShapeError at any text that NumPy refuses for these ranks.
Subscripts parse_subscripts(std::string_view whole, const std::vector<Shape>& shapes);

}  // namespace weft::detail
