// Splices kernels with barriers between them. Their arguments stay arguments.
#include "plan/joined_steps.hpp"

#include <algorithm>
#include <cstring>

#include "codegen/inlining.hpp"
#include "loops/step_writer.hpp"
#include "plan/loop_outline.hpp"
#include "plan/loop_survey.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

/// The end of the steps from `first` on that can share a launch.
std::size_t end_of_short_steps(const Plan& plan, std::size_t first, const Target& target) {
  // Half of the limit leaves room for the flags of predication.
  constexpr std::size_t max_bytes = max_argument_bytes / 2;
  std::size_t end = first;
  for (std::size_t bytes = 0; end < plan.steps.size(); ++end) {
    const Step& step = plan.steps[end];
    if (step.control || step.call || step.cleared || step.groups != 1) break;
    const ir::Kernel& kernel = plan.kernels[step.kernel];
    bytes += step.arguments.size();
    if (bytes > max_bytes || !is_shorter_than_a_launch(step, kernel) ||
        kernel.group_size != plan.kernels[plan.steps[first].kernel].group_size ||
        ir::scratch_bytes(kernel) > target.group_local_bytes())
      break;
  }
  return end;
}

ir::InlinedArguments passed_through(StepWriter& out, const Step& step, const ir::Kernel& kernel) {
  ir::InlinedArguments arguments;
  for (const ir::Parameter& it : kernel.parameters) {
    const auto bound = std::ranges::find(step.bindings, it.offset, &Binding::position);
    if (bound == step.bindings.end()) {
      std::int64_t bits = 0;
      std::memcpy(&bits, &step.arguments[it.offset], size_of(it.type));
      arguments.emplace_back(out.number(it.name, bits, it.type));
      continue;
    }
    const ir::Value value = out.bound(it.name, it.type, it.passing, bound->slot, bound->offset);
    if (it.passing == ir::Passing::value) arguments.emplace_back(value);
    else arguments.emplace_back(ir::Address{value});
  }
  return arguments;
}

/// Appends one step that does the work of these.
void add_joined(std::span<const Step> steps, const Target& target, Plan& plan) {
  std::int64_t bytes = 0;
  std::optional<std::vector<Touch>> traffic{std::in_place};
  for (const Step& step : steps) {
    bytes = std::max(bytes, ir::scratch_bytes(plan.kernels[step.kernel]));
    if (traffic && step.traffic) std::ranges::copy(*step.traffic, std::back_inserter(*traffic));
    else traffic.reset();
  }
  const ir::Kernel& first = plan.kernels[steps.front().kernel];
  StepWriter out(text("{}_and_{}", first.name, plan.kernels[steps.back().kernel].name),
                 first.group_size, false, target);
  const ir::Value scratch = out.array("local", Type::u64, bytes / size_of(Type::u64));
  for (const Step& step : steps) {
    const ir::Kernel& kernel = plan.kernels[step.kernel];
    if (&step != steps.data()) out.barrier();
    ir::inline_group(out, kernel, passed_through(out, step, kernel), out.index(0), scratch);
  }
  out.add_launch(1);
  out.add_to(plan);
  plan.steps.back().traffic = std::move(traffic);
  plan.steps.back().schedule = text("steps={}", steps.size());
}

void drop_unused_kernels(Plan& plan) {
  std::vector<ir::Kernel> all = std::exchange(plan.kernels, {});
  std::map<std::size_t, std::size_t> kept;
  for (Step& step : plan.steps) {
    if (step.control || step.call) continue;
    const auto [entry, is_new] = kept.try_emplace(step.kernel, plan.kernels.size());
    if (is_new) plan.kernels.push_back(std::move(all[step.kernel]));
    step.kernel = entry->second;
  }
}

/// `places` has the new number of each step.
void renumber_steps(const std::vector<std::size_t>& places, Plan& plan) {
  for (Temporary& temporary : plan.temporaries) temporary.last_step = places[temporary.last_step];
  for (Note& note : std::exchange(plan.notes, {})) {
    if (note.end_step > 0) note.end_step = places[note.end_step - 1] + 1;
    if (plan.notes.empty() || plan.notes.back().end_step != note.end_step)
      plan.notes.push_back({note.end_step, {}, 0, 0});
    add_to_note(plan.notes.back(), note);
  }
}

}  // namespace

void join_short_steps(Plan& plan, const Target& target) {
  std::vector<std::size_t> ends;
  for (std::size_t first = 0; first < plan.steps.size(); first = ends.back())
    ends.push_back(std::max(end_of_short_steps(plan, first, target), first + 1));
  if (ends.size() == plan.steps.size()) return;
  std::vector<Step> steps = std::exchange(plan.steps, {});
  std::vector<std::size_t> places;
  for (const std::size_t end : ends) {
    const std::span run = std::span(steps).first(end).subspan(places.size());
    places.resize(end, plan.steps.size());
    if (run.size() > 1) add_joined(run, target, plan);
    else plan.steps.push_back(std::move(run[0]));
  }
  drop_unused_kernels(plan);
  renumber_steps(places, plan);
}

}  // namespace weft::detail
