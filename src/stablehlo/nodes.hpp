// The nodes of a function as StableHLO operations.
#pragma once

#include "graph/function.hpp"
#include "stablehlo/parts.hpp"

namespace weft::detail::hlo {

/// Writes into the open region, and gives the results. The function is `expanded_for_export`.
Arrays print_function(Writer& out, const Function& function, const Arrays& arguments);

}  // namespace weft::detail::hlo
