// Predicated launches: kernels that return at once if a flag in the device's memory says so.
#pragma once

#include "loops/steps.hpp"

namespace weft::detail {

/// A condition on the lowest bit of a flag. Each takes the next `Slot::Role::flag`.
enum class LaunchPredicate : std::uint8_t {
  if_set,
  if_clear,
  /// As `if_set`, but it also takes the flag of the next iteration. A kernel that returns early
  /// makes that its own flag plus 2. So a loop stays stopped, and its flag counts the iterations
  /// that were skipped.
  while_set,
};
/// Those of all the enclosing bodies, the outermost first.
using Predicates = std::vector<LaunchPredicate>;

/// Makes each kernel run only if all the predicates hold.
Plan predicated(Plan plan, const Predicates& predicates);

}  // namespace weft::detail
