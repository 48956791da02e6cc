// Estimates how long one group of a kernel takes, without running it.
#pragma once

#include <optional>
#include <vector>

#include "codegen/ir.hpp"

namespace weft::detail::ir {

/// Roughly how many instructions the first item of the first group executes. `arguments` has the
/// value of each integer parameter that is known. Arithmetic on known values is free, as it would
/// be folded if they were constants. A loop of unknown length counts as `unknown_iterations`.
double path_length(const Kernel& kernel, const std::vector<std::optional<std::int64_t>>& arguments,
                   int unknown_iterations);

}  // namespace weft::detail::ir
