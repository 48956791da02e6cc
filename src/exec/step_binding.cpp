// Loads a plan's kernels, and describes its steps.
#include "exec/step_binding.hpp"

#include <utility>

#include "core/footprint.hpp"
#include "exec/kernels.hpp"

namespace weft::detail {

LoadedPlan::LoadedPlan(Plan whole, Context& context) : plan(std::move(whole)) {
  const std::vector<ir::Kernel> kernels = std::exchange(plan.kernels, {});
  const LoadedKernels loaded = load_kernels(kernels, context);
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    kernels_.push_back({loaded.modules[i], kernels[i].group_size, kernels[i].name, {}});
    for (const ir::Parameter& parameter : kernels[i].parameters) {
      if (parameter.passing == ir::Passing::read_pointer)
        kernels_.back().read_only.push_back(parameter.offset);
    }
  }
  bytes = loaded.bytes;
  for (const FourierTable& table : plan.tables)
    bytes += table.rows->lengths.size() * sizeof(std::int64_t);
  for (const Step& step : plan.steps) {
    bytes += sizeof step + step.arguments.size() + step.bindings.size() * sizeof(Binding);
    if (step.traffic) bytes += step.traffic->size() * sizeof(Touch);
  }
}

std::string_view LoadedPlan::name_of(const Step& step) const {
  constexpr std::string_view libraries[] = {"library_fft", "library_matmul", "library_solver",
                                            "library_conv"};
  return step.call ? libraries[plan.calls[*step.call].index()] : kernel_of(step).name;
}

std::int64_t traffic_of(const Step& step, const std::function<Buffer(Slot)>& buffer) {
  if (!step.traffic) return unknown_bytes;
  std::vector<Footprint> reads, writes;
  for (const Touch& touch : *step.traffic) {
    const auto address = reinterpret_cast<std::intptr_t>(buffer(touch.slot).address);
    (touch.writes ? writes : reads).push_back({address + touch.offset, touch.layout});
  }
  return distinct_bytes(reads) + distinct_bytes(writes);
}

}  // namespace weft::detail
