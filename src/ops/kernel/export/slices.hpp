// Ways to cut and extend an array that XLA fuses and shards well. They exist only for export.
#pragma once

#include "graph/function.hpp"

namespace weft::detail {

/// `corner` has a 0-d i64 for each axis. Both move it as far as is needed to keep the part inside.
Formula dynamic_slice(const Formula& whole, const Formulas& corner, const Shape& shape);
Formula dynamic_update(const Formula& whole, const Formulas& corner, const Formula& part);

/// An array of the shape, with `part` at the corner and zeros elsewhere.
Formula among_zeros(const Formula& part, const Shape& corner, const Shape& shape);

}  // namespace weft::detail
