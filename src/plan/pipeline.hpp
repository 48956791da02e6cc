// The passes that turn a function or a statement into a plan.
#pragma once

#include "loops/steps.hpp"
#include "plan/bound_function.hpp"

namespace weft::detail {

struct PlanOptions {
  const Target& target;
  Device device = {};  ///< chooses the libraries; a plain formula needs none
  /// A statement's kernels are launched one by one, and its user expects it to need little memory.
  /// So a shared value must save more work before it is materialised.
  bool is_statement = false;
  /// If not set, a shared value is always recomputed, so a formula stays one kernel.
  bool materialises_shared = true;
  bool tiles_stencils = true;
  /// About how often the function runs in one call, if it is the body of loops.
  double runs = 1;
  /// The largest loop state that unrolling may keep a second copy of.
  std::int64_t max_unrolled_bytes = 0;
};

/// The first half of the pipeline. The key of its result identifies the plan.
BoundFunction optimise_and_bind(Function function, Ports ports, const PlanOptions& options);

/// The second half, which a hit in the plan cache skips.
Plan make_plan(const BoundFunction& function, const PlanOptions& options);

/// Whether no node of the formula must have a buffer. Computing it slab by slab then does not
/// repeat a reduction, a sort or the like.
bool fuses_whole(const Graph& graph);

}  // namespace weft::detail
