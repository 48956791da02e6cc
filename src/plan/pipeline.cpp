// Every pass between a function and its plan, in order. Statements take the same path.
#include "plan/pipeline.hpp"

#include <algorithm>

#include "passes/fuse_primitives.hpp"
#include "passes/loop_operands.hpp"
#include "passes/scatter_windows.hpp"
#include "passes/select_implementation.hpp"
#include "passes/short_reductions.hpp"
#include "passes/simplify.hpp"
#include "passes/unroll.hpp"
#include "plan/buffer_assignment.hpp"
#include "plan/tiling.hpp"
#include "plan/updates.hpp"
#include "support/float_mode.hpp"
#include "weft/core/error.hpp"

namespace weft::detail {
namespace {

/// Larger kernels move less memory, but take longer to compile and run out of registers.
constexpr FusionSize max_kernel_size{.operations = 1000, .arrays = 64, .scalars = 100};

Plan plan_with_limit(const BoundFunction& function, const PlanOptions& options,
                     const FusionSize& limit) {
  const Graph& graph = function.graph();

  // Materialise: choose the nodes that get a buffer. The rest are computed inside their users.
  std::vector<bool> materialised(graph.size());
  materialise_required(graph, materialised);
  materialise_around_updates(graph, materialised);
  if (options.materialises_shared)
    materialise_shared(graph, options.target, options.is_statement, materialised);
  materialise_to_fit(graph, limit, materialised);

  // Fuse: put materialised nodes together in kernels, and order the kernels.
  FusionRules rules{graph, std::move(materialised), Aliasing(function), limit, options.target};
  std::vector<FusionGroup> groups = fuse_greedily(order_around_overwrites(rules), rules);
  sink_results(groups, rules);
  merge_by_recomputing(groups, rules);

  // Assign buffers, lower and schedule: give each group its memory, in place where that is safe,
  // turn it into a loop nest, and write the kernel for that nest.
  return assign_buffers_and_schedule(function, std::move(groups), rules);
}

}  // namespace

BoundFunction optimise_and_bind(Function function, Ports ports, const PlanOptions& options) {
  // Simplify: share common subexpressions, and fold constants and chains of views. Other functions
  // arrive simplified, because their callers need to know which parameters remain.
  if (options.is_statement) function = simplified(function);

  // Fuse primitives: let each take the formulas around it into its own kernels, where that beats
  // a library call. No earlier pass knows the device.
  function = with_fused_primitives(function, options.device, options.target, options.is_statement);

  // Select implementations: replace each primitive by a library call, kernels of its own, or its
  // decomposition.
  function = select_implementation(function, options.device);

  // Tile: run loops and chains of stencils in tiles, many steps in each launch, where that pays.
  if (!options.is_statement && options.tiles_stencils)
    function = with_tiled_stencils(function, ports, options);

  // Unroll long loops by two, so that consecutive iterations fuse and copy no state. An odd
  // iteration moves out of its loop, with primitives whose implementations are yet to be selected.
  function = unrolled_by_two(function, options.max_unrolled_bytes);
  function = select_implementation(function, options.device);

  // Take counters out of the state of loops, and constant arrays out of their bodies.
  function = with_constants_as_operands(without_counters(function));

  // Write short reductions as formulas, so that they fuse with their users.
  if (!options.is_statement) function = with_short_reductions_unrolled(function, options.target);

  // Fuse primitives again, for those that were selected.
  function = with_fused_primitives(function, options.device, options.target, options.is_statement);

  // Let a scatter into a view write the whole array in place.
  function = with_scatter_windows(function);

  // Choose how each slice update and concatenation is written: in place, or into a new array.
  function = with_updates_arranged(function, ports, options.target);

  // Bind: give the parameters their layouts, and fold rearrangements of them into views.
  return {function, std::move(ports)};
}

Plan make_plan(const BoundFunction& function, const PlanOptions& options) {
  const DefaultFloatMode float_mode;
  if (function.graph().size() == 1) return {};  // an empty tuple of results

  // The size of a kernel's arguments is known only once its loops are merged. If some kernel's are
  // too large, plan again with smaller kernels.
  const auto fits = [](const Step& step) { return step.arguments.size() <= max_argument_bytes; };
  for (FusionSize limit = max_kernel_size; limit.operations > 0;
       limit = {limit.operations / 2, limit.arrays / 2, limit.scalars / 2}) {
    Plan plan = plan_with_limit(function, options, limit);
    if (std::ranges::all_of(plan.steps, fits)) return plan;
  }
  throw Unsupported("an operation has more strides or scalars than a kernel can take.");
}

bool fuses_whole(const Graph& graph) {
  std::vector<bool> materialised(graph.size());
  for (Graph::Index index = 0; index < graph.size(); ++index)
    materialised[index] = has_many_parts(graph[index]);
  materialise_required(graph, materialised);
  materialise_to_fit(graph, max_kernel_size, materialised);
  return std::find(materialised.begin(), materialised.end(), true) == materialised.end();
}

}  // namespace weft::detail
