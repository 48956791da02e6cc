// A function as StableHLO text.
#pragma once

#include <string>

#include "graph/function.hpp"
#include "stablehlo/shardings.hpp"
#include "support/for_parts.hpp"

namespace weft::detail {

/// How a module takes and gives such an array, densely: a struct is a last axis of unsigned words.
WEFT_FOR_PARTS Layout exported_layout(Type type, const Shape& shape);

/// Throws Unsupported at a user's kernel.
WEFT_FOR_PARTS std::string stablehlo_of(const Function& function,
                                        const hlo::Shardings& shardings = {});

}  // namespace weft::detail
