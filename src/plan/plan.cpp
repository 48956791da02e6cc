// A graph to a plan. The passes, in order: choose what to store (fusion), turn each stored node
// into a loop nest (lowering), order and merge its loops (nest), and write its kernel (schedules).
#include "plan/plan.hpp"

#include <algorithm>

#include "plan/materialise.hpp"
#include "plan/planner.hpp"
#include "support/float_mode.hpp"
#include "weft/core/error.hpp"

namespace weft::detail {
namespace {

constexpr FusionSize largest_kernel{1000, 64, 100};

}  // namespace

bool fuses_whole(const Graph& graph) {
  const std::vector<bool> materialised = choose_materialised(graph, largest_kernel);
  return std::find(materialised.begin(), materialised.end(), true) == materialised.end();
}

// How many bytes of strides a kernel takes is known only once its loops are merged.
Plan plan_within_limits(const std::function<Plan(const FusionSize&)>& attempt) {
  for (FusionSize limit = largest_kernel; limit.operations > 0;) {
    Plan plan = attempt(limit);
    const auto fits = [](const Step& step) { return step.arguments.size() <= max_argument_bytes; };
    if (std::ranges::all_of(plan.steps, fits)) return plan;
    limit = {limit.operations / 2, limit.arrays / 2, limit.scalars / 2};
  }
  throw Unsupported("an operation has more strides or scalars than a kernel can take.");
}

Plan make_plan(const Graph& graph, const Tensor& result, const Target& target) {
  const DefaultFloatMode float_mode;
  return plan_within_limits([&](const FusionSize& limit) {
    const std::vector<bool> materialised = choose_materialised(graph, limit);
    Planner planner(graph, target);
    for (Graph::Index index = 0; index < graph.root(); ++index) {
      if (!materialised[index]) continue;
      const BufferRef buffer = planner.temporary_for(index);
      planner.compute(index, buffer);
      planner.buffers[index] = buffer;
    }
    planner.compute(graph.root(), {{Slot::Role::result}, result.layout, misalignment(result)});
    return planner.finish();
  });
}

}  // namespace weft::detail
