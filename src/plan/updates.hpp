// Chooses how slice updates, concatenations and chains of scatters are written.
#pragma once

#include "core/target.hpp"
#include "plan/bound_function.hpp"

namespace weft::detail {

/// An Update that remains runs in place if it can. The others write a new array: on a GPU as a
/// select between values and base, which fuses, and on the CPU as a copy of only the frame around
/// the values. A concatenation that is better stored becomes a chain of Updates, and on a GPU a
/// chain of scatter_adds becomes one Scatter. The bodies of loops are left for their own plans.
Function with_updates_arranged(const Function& function, const Ports& ports, const Target& target);

/// Whether the node concatenates so many arrays that it is always stored.
bool has_many_parts(const Node& node);

}  // namespace weft::detail
