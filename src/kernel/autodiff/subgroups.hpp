// The transposes of what a subgroup does together. All values are encoded signals.
#pragma once

#include "kernel/analysis.hpp"
#include "kernel/program_builder.hpp"

namespace weft::detail::portable {

/// The item's lane, as an i64.
Formula lane_of(const Grid& grid);

/// The subgroup's sum, which only lane 0 gets.
Formula subgroup_sum(Builder& out, Formula value);

/// The sum of the cotangents of the items that read this item's value. `source` is the shuffle's
/// lane in the analysed program, which `primal` maps.
Formula unshuffled(const Copier& primal, const Analysis& analysis, const Formula& source,
                   const Formula& cotangent);

}  // namespace weft::detail::portable
