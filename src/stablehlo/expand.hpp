// Rewrites a function in the few kinds of node that have a StableHLO operation of their own.
#pragma once

#include "graph/function.hpp"

namespace weft::detail {

/// Afterwards there is no Extend, Check, Search, Scan or LibraryFourier, and no reduction to a
/// position. Gathers and scatters are of vectors, an Update is of a box in the operand's own order,
/// no Reindex takes a diagonal, and a Fourier has one row, along the last axis, with NumPy's scale.
Function expanded_for_export(const Function& function);

/// For a function that XLA partitions, whose minima and maxima among devices would drop a NaN.
Function with_nan_found_apart(const Function& expanded);

/// The first of its rules. What it gives may hold any node but those of algebra that it replaces.
Formula with_plain_algebra(const Formula& node);

}  // namespace weft::detail
