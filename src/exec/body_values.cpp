// A control step binds its bodies' operands, then its flag or its new results, and last the buffers
// that a rotation adds.
#include "exec/body_values.hpp"

#include <algorithm>
#include <numeric>

#include "plan/multi_output_steps.hpp"

namespace weft::detail {

BodyValues::BodyValues(const Step& step, const ControlSchedule& schedule, const StepBinder& outer)
    : step_(step),
      flow_(*step.control),
      schedule_(schedule),
      outer_(outer),
      period_(std::lcm(schedule.rotation.period(),
                       flow_.form == ControlFlow::Form::while_loop ? 2 : 1)),
      arguments_(flow_.bodies[0].parameters.size()),
      results_(flow_.form == ControlFlow::Form::while_loop ? flow_.carried + 1
                                                           : flow_.bodies[0].results.size()),
      flags_(outer.values.flags.begin(), outer.values.flags.end()),
      iteration_{flow_.iteration.value_or(0), 0, outer.values.iteration} {
  if (schedule.is_predicated)
    flags_.insert(flags_.end(), flow_.form == ControlFlow::Form::branch ? 1 : 2, flag());
  call_ = {arguments_, results_, outer.values.literals, &iteration_, flags_};
  for (std::size_t i = 0; i < arguments_.size(); ++i) arguments_[i].buffer = bound(i);
  select(0);
}

Buffer BodyValues::bound(std::size_t binding, std::int64_t row) const {
  const Buffer whole = outer_.buffer(step_.bindings[binding].slot);
  return {whole.storage, whole.address + row * step_.bindings[binding].offset};
}

Buffer BodyValues::flag(std::int64_t iteration) const {
  const Buffer first = bound(arguments_.size());
  return {first.storage, first.address + iteration % 2 * flag_spacing};
}

std::size_t BodyValues::holder_of(std::size_t number, std::int64_t iterations) const {
  const std::vector<std::size_t>& targets = schedule_.rotation.targets;
  for (std::int64_t i = targets.empty() ? 0 : iterations % period_; i > 0; --i)
    number = targets[number];
  return number;
}

// The buffer for exchanges counts as one past the last of the rotation.
Buffer BodyValues::state_buffer(std::size_t holder) const {
  if (holder < flow_.carried) return bound(holder);
  return bound(step_.bindings.size() - 1 - schedule_.rotation.targets.size() + holder);
}

void BodyValues::select(std::int64_t iteration) {
  iteration_.number = iteration;
  for (std::size_t i = 0; i < flow_.carried; ++i) {
    arguments_[i].buffer = state_buffer(holder_of(i, iteration));
    results_[i] = state_buffer(holder_of(i, iteration + 1));
  }
  call_.results = results_;
  if (flow_.form == ControlFlow::Form::while_loop) {
    results_.back() = flag(iteration + 1);
    if (schedule_.is_predicated) flags_[0] = flag(iteration), flags_[1] = results_.back();
    return;
  }
  const std::int64_t row = flow_.backward ? flow_.count - 1 - iteration : iteration;
  for (std::size_t i = flow_.carried; i < flow_.carried + flow_.sliced; ++i)
    arguments_[i].buffer = bound(i, row);
  const std::size_t first_new =
      arguments_.size() + (flow_.form == ControlFlow::Form::branch ? 1 : 0);
  for (std::size_t i = flow_.carried; i < results_.size(); ++i)
    results_[i] = bound(first_new + i - flow_.carried, row);
}

// It runs under the flag of the iteration before.
void BodyValues::select_test(std::int64_t iteration) {
  select(iteration);
  results_.back() = flag(iteration);
  call_.results = std::span(results_).last(1);
  if (schedule_.is_predicated) std::swap(flags_[0], flags_[1]);
}

void BodyValues::restore_state(std::int64_t iterations) const {
  const BufferRotation& rotation = schedule_.rotation;
  if (rotation.targets.empty()) return;
  std::vector<std::size_t> holders(flow_.carried);
  for (std::size_t i = 0; i < holders.size(); ++i) holders[i] = holder_of(i, iterations);
  const auto move = [&](std::size_t value, std::size_t holder) {
    const Buffer from = state_buffer(holders[value]), to = state_buffer(holder);
    holders[value] = holder;
    if (rotation.bytes[value] == 0) return;
    Submission work(outer_.loaded.context);
    work.use(*from.storage, Intent::read);
    work.use(*to.storage, Intent::write);
    timed_copy(work, "copy", to.address, from.address, rotation.bytes[value], 2);
  };
  // Each move frees a buffer for the value that owns it. Once the chains that end in a spare buffer
  // are done, only cycles are left, and each is broken by setting one value aside.
  const auto move_chain = [&](std::size_t value) {
    while (value < holders.size() && std::ranges::count(holders, value) == 0) {
      const std::size_t freed = holders[value];
      move(value, value);
      value = freed;
    }
  };
  for (std::size_t i = 0; i < holders.size(); ++i) move_chain(i);
  for (std::size_t i = 0; i < holders.size(); ++i) {
    const std::size_t freed = holders[i];
    if (freed == i) continue;
    move(i, rotation.targets.size());
    move_chain(freed);
  }
}

}  // namespace weft::detail
