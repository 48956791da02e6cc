// Loads a plan's kernels.
#include "exec/step_binding.hpp"

#include <utility>

namespace weft::detail {

LoadedPlan::LoadedPlan(Plan whole, Context& context) : plan(std::move(whole)) {
  const std::vector<ir::Kernel> kernels = std::exchange(plan.kernels, {});
  const LoadedKernels loaded = load_kernels(kernels, context);
  for (std::size_t i = 0; i < kernels.size(); ++i)
    kernels_.push_back({loaded.modules[i], kernels[i].group_size, kernels[i].name});
  bytes = loaded.bytes;
  for (const FourierTable& table : plan.tables)
    bytes += table.rows->lengths.size() * sizeof(std::int64_t);
  for (const Step& step : plan.steps)
    bytes += sizeof step + step.arguments.size() + step.bindings.size() * sizeof(Binding);
}

}  // namespace weft::detail
