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

/// The value of an array or a formula, as a node of the trace's graph.
Formula value_of_leaf(Trace& trace, const Leaf& leaf);
/// A leaf of the model's kind and place, which holds the value.
Leaf leaf_holding(Trace& trace, const Leaf& model, Formula value);
/// Wraps the tensor as a leaf of the given kind.
WEFT_FOR_PARTS Leaf leaf_of(Leaf::Kind kind, Tensor tensor);

/// Throws TraceError if the function changed a plain value or the size of a container, or did
/// something else that a later run would not repeat. Call it before `origins_of` and `settle`.
void check_structure(Trace& trace, const Flat& before, const Flat& after, const char* what);

/// For each argument, the one whose storage it holds after the function: usually its own. There is
/// none if an Array holds some other storage. Only an Array can take another's storage.
using Origins = std::vector<std::optional<std::size_t>>;
Origins origins_of(const Flat& before, const Leaves& given, const Flat& after);

enum class Change : std::uint8_t {
  none,     ///< or only in its elements
  swapped,  ///< it has other memory, whose elements were copied to its own
  replaced  ///< it has another shape or place
};
/// Carries the function's changes to its arguments over to `given`, the leaves from which those
/// arguments were built, by copying elements where necessary. It skips the Arrays for which
/// `is_rebound` holds.
std::vector<Change> settle(Trace& trace, const Leaves& given, const Flat& after,
                           const std::vector<bool>& is_rebound, const char* what);
/// Sets `Cell::is_swapped_by_copy`.
void note_swap_by_copy(Trace& trace, const Tensor& tensor);

}  // namespace weft::detail
