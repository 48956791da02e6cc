// Proposes rotations, and keeps one only if the body's plan then has fewer steps.
#include "plan/buffer_rotation.hpp"

#include <algorithm>
#include <numeric>

#include "core/layout.hpp"
#include "plan/grouping.hpp"

namespace weft::detail {
namespace {

using Targets = std::vector<std::size_t>;

/// The value that this one is, or that it would overwrite if every update were in place.
Formula first_version(Formula value) {
  while (Formula base = updated_base(*value)) value = std::move(base);
  return value;
}

/// Leaves each value in the buffer that it came from, as swapping Arrays does. The new values take
/// the buffers that are left, and their own if they can.
Targets targets_by_origin(const Function& body, std::size_t carried) {
  Targets targets(carried, carried);
  std::vector<bool> is_taken(carried);
  const auto assign = [&](const auto& suits) {
    for (std::size_t i = 0; i < carried; ++i) {
      const Node& value = *body.parameters[i];
      for (std::size_t k = 0; k < carried && targets[i] == carried; ++k) {
        const Node& old = *body.parameters[k];
        if (is_taken[k] || old.type != value.type || old.shape != value.shape || !suits(i, k))
          continue;
        targets[i] = k;
        is_taken[k] = true;
      }
    }
  };
  const auto comes_from = [&](std::size_t i, std::size_t k) {
    return first_version(body.results[i]) == body.parameters[k];
  };
  assign([&](std::size_t i, std::size_t k) { return i == k && comes_from(i, k); });
  assign(comes_from);
  assign(std::equal_to());
  assign([](std::size_t /*i*/, std::size_t /*k*/) { return true; });
  return targets;
}

/// Gives a spare buffer to each value that the plan copies from a temporary.
Targets with_spares(Targets targets, const Plan& plan) {
  const std::size_t carried = targets.size();
  for (const Step& step : plan.steps) {
    if (step.control || step.call || !plan.kernels[step.kernel].name.starts_with("copy") ||
        std::ranges::none_of(
            step.bindings, [](const Binding& it) { return it.slot.role == Slot::Role::temporary; }))
      continue;
    for (const Binding& binding : step.bindings) {
      const std::size_t i = binding.slot.index;
      if (binding.slot.role != Slot::Role::result || i >= carried || targets[i] >= carried)
        continue;
      targets.push_back(targets[i]);
      targets[i] = targets.size() - 1;
    }
  }
  return targets;
}

}  // namespace

std::int64_t BufferRotation::period() const {
  std::int64_t period = 1;
  for (std::size_t i = 0; i < targets.size(); ++i) {
    std::int64_t length = 1;
    for (std::size_t k = targets[i]; k != i; k = targets[k]) ++length;
    period = std::lcm(period, length);
  }
  return period;
}

BufferRotation rotate_buffers(std::size_t carried, const Function& body, PlannedBody& planned,
                              const std::function<PlannedBody(Ports)>& replan) {
  constexpr std::int64_t max_period = 12;  // each of its iterations may need its own command graph
  Targets best(carried);
  std::iota(best.begin(), best.end(), 0);
  BufferRotation rotation;
  const auto consider = [&](const Targets& targets) {
    if (targets == best || BufferRotation{targets, {}}.period() > max_period) return;
    Ports ports = planned.function.ports();
    for (std::size_t i = 0; i < carried; ++i)
      ports.results[i].region = targets[i] < carried ? std::optional(targets[i]) : std::nullopt;
    PlannedBody candidate = replan(std::move(ports));
    if (candidate.plan.steps.size() >= planned.plan.steps.size()) return;
    planned = std::move(candidate);
    rotation.targets = best = targets;
  };
  consider(targets_by_origin(body, carried));
  consider(with_spares(best, planned.plan));

  const std::vector<Port>& ports = planned.function.ports().parameters;
  for (std::size_t i = 0; i < rotation.targets.size(); ++i) {
    rotation.bytes.push_back(byte_count(ports[i < carried ? i : best[i]].layout));
    // Two values may end up in each other's buffers, unless the only other buffer is a spare.
    const bool is_alone = best[i] == i || (best[i] >= carried && best[best[i]] == i);
    if (i < carried && !is_alone)
      rotation.exchange_bytes = std::max(rotation.exchange_bytes, rotation.bytes[i]);
  }
  return rotation;
}

void bind_spare_buffers(const BufferRotation& rotation, Step& step, Plan& plan) {
  if (rotation.targets.empty()) return;
  const auto bind = [&](std::int64_t bytes) {
    step.bindings.push_back({plan.add_temporary(bytes), 0, 0, 0});
    plan.temporaries.back().last_step = &step - plan.steps.data();
  };
  std::ranges::for_each(std::span(rotation.bytes).subspan(step.control->carried), bind);
  bind(rotation.exchange_bytes);
}

}  // namespace weft::detail
