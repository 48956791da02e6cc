// Forward differentiation of a graph.
#pragma once

#include "passes/autodiff/backward.hpp"

namespace weft::detail {

/// The tangent of each output, given one for each source. A tangent is held as a cotangent is, and
/// its dead elements are those that no source reaches. `beyond` is the worst hazard that the
/// results will meet later. Of the sweep, only `body` and `replacements` matter.
Cotangents forward(const Formulas& outputs, const Formulas& sources, const Cotangents& tangents,
                   Hazard beyond, const Sweep& sweep);

/// Runs control flow together with its tangents. Takes one for each operand, and gives one for each
/// result. `beyond` covers the hazards within the bodies too.
Cotangents forward_through_control(const Formula& control, const Cotangents& tangents,
                                   Hazard beyond, const Sweep& sweep);

/// Elements with no pattern, of at most 1 in size. Each `number` gives different ones.
Formula irregular_like(const Formula& model, std::size_t number);

}  // namespace weft::detail
