// StableHLO's own operations of linear algebra. Complex values are whole here, not in parts.
#pragma once

#include "graph/node.hpp"
#include "stablehlo/writer.hpp"

namespace weft::detail::hlo {

/// A Product, or a Correlate that gives an output.
Value contraction(const Node& node, const Value& first, const Value& second);
/// What becomes of operand 0 of a Cholesky factoring or a triangular solve.
Value triangular(const Factoring& routine, const Values& operands);

}  // namespace weft::detail::hlo
