// The leaves of trees, on their way into and out of a trace.
#pragma once

#include "frontend/jit/trace.hpp"
#include "support/for_parts.hpp"
#include "weft/detail/tracing.hpp"

namespace weft::detail {

WEFT_FOR_PARTS Type type_of_leaf(const Leaf& leaf);
WEFT_FOR_PARTS const Shape& shape_of_leaf(const Leaf& leaf);
/// None for a formula that reads no array, and for an Array that has no place yet.
WEFT_FOR_PARTS std::optional<Place> place_of_leaf(const Leaf& leaf);

/// Of an array or a formula, in terms of the trace's parameters.
Formula value_of_leaf(Trace& trace, const Leaf& leaf);
/// A leaf of the model's kind and place, which holds the value.
Leaf leaf_holding(Trace& trace, const Leaf& model, Formula value);
/// A leaf of the kind round the elements.
WEFT_FOR_PARTS Leaf leaf_of(Leaf::Kind kind, Tensor tensor);

/// Carries what a function did to its arguments over to the `given` leaves from which those were
/// built. Gives, for each, whether it has become an array of another shape or place instead.
/// Throws TraceError if the function changed a plain value or a formula.
std::vector<bool> settle(Trace& trace, const Flat& before, const Leaves& given, const Flat& after,
                         const char* what);

}  // namespace weft::detail
