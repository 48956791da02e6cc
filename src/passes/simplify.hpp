// Makes a function smaller, and changes no bit of its results.
#pragma once

#include "graph/function.hpp"

namespace weft::detail {

/// Shares common subexpressions, folds constants and chains of views, and drops what only
/// derivatives need: marks, custom rules and recurrences.
WEFT_FOR_PARTS Function simplified(const Function& function);

}  // namespace weft::detail
