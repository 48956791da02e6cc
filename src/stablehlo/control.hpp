// A cond, a loop or a checkpoint in StableHLO.
#pragma once

#include "graph/function.hpp"
#include "stablehlo/parts.hpp"

namespace weft::detail::hlo {

/// The results of a Control node that has these operands.
Arrays print_control(Writer& out, const ControlFlow& flow, Arrays operands);

}  // namespace weft::detail::hlo
