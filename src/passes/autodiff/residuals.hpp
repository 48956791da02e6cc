// Chooses which values of a forward pass to store for the reverse pass, which recomputes the rest.
#pragma once

#include "graph/function.hpp"

namespace weft::detail {

/// A node that the reverse pass cannot recompute, and what it costs to store, in bytes.
struct LostValue {
  Formula node;
  std::int64_t cost;
};

/// The cheapest set of nodes from which the roots can be computed without any other lost value.
/// What depends on `late`, the parameters that only the reverse pass has, is never chosen.
Formulas residuals_for(const Formulas& roots, const Formulas& late,
                       const std::vector<LostValue>& lost);

/// Whether recomputing the node would take a launch of its own, such as a product or a transform.
bool is_costly(const Node& node);

}  // namespace weft::detail
