// A function as StableHLO text.
#pragma once

#include <string>

#include "graph/function.hpp"

namespace weft::detail {

/// A struct element is a last axis of unsigned words. Throws Unsupported at a user's kernel.
std::string stablehlo_of(const Function& function);

}  // namespace weft::detail
