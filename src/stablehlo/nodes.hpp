// The stages of export: a function is first expanded, and its nodes are then printed.
#pragma once

#include "graph/function.hpp"
#include "stablehlo/parts.hpp"

namespace weft::detail::hlo {

/// Rewrites a function in the kinds of node that StableHLO has. Afterwards there is no Extend,
/// Check, Search or Scan, no argmin or argmax, and no primitive that lacks a StableHLO form.
/// Gathers and scatters are of vectors, an Update writes a box in the operand's own order, and no
/// Reindex takes a diagonal.
Function expanded_for_export(const Function& function);

/// Finds the NaNs of minima and maxima separately, as XLA's reductions across devices drop them.
Function with_separate_nan_test(const Function& expanded);

/// Writes into the open region, and gives the results. The function is `expanded_for_export`.
Arrays print_function(Writer& out, const Function& function, const Arrays& arguments);
/// The results of a Control node that has these operands.
Arrays print_control(Writer& out, const ControlFlow& flow, Arrays operands);

}  // namespace weft::detail::hlo
