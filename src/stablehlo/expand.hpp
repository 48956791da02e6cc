// Rewrites a function in the few kinds of node that have a StableHLO operation of their own.
#pragma once

#include "graph/function.hpp"

namespace weft::detail {

/// Afterwards there is no Extend, Check, Search or Scan, no argmin or argmax, and no primitive that
/// lacks a StableHLO form. Gathers and scatters are of vectors, an Update is of a box in the
/// operand's own order, and no Reindex takes a diagonal.
Function expanded_for_export(const Function& function);

/// For a function that XLA partitions, whose minima and maxima among devices would drop a NaN.
Function with_nan_found_apart(const Function& expanded);

}  // namespace weft::detail
