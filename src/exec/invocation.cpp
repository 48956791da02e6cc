// One run of an executable: its steps in order, as command graphs where the device has them.
#include "exec/invocation.hpp"

#include <algorithm>
#include <utility>

#include "exec/control_steps.hpp"
#include "exec/execute.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

Outlook outlook_of(const MarkedWork& work) {
  if (work.has_failed()) return Outlook::has_failed;
  return work.status() != nullptr ? Outlook::see_status : Outlook::nothing_checks;
}

/// A body normally allocates when it is reached. If the caller's arrays may have been written by
/// then, all bodies allocate first, so that running out of memory changes nothing.
void reserve_before_writing(const LoadedPlan& loaded, SharedState& shared) {
  const auto is_in_place = [](const auto& region) { return region.has_value(); };
  if (loaded.controls.empty() ||
      (!loaded.is_statement && std::ranges::none_of(loaded.plan.result_regions, is_in_place)))
    return;
  for (const auto& [step, control] : loaded.controls)
    shared.reserve(loaded.plan.steps[step], control);
  if (loaded.plan.prints) loaded.context.print_buffer().words();
  if (!loaded.context.device().is_cpu()) loaded.context.staging().reserve();
}

/// A while loop within a kernel sees the errors of its own call, but not those of earlier work. It
/// might never end on their results.
void raise_if_inputs_failed(MarkedWork& work, const CallValues& values) {
  if (!work.has_doubtful_input()) return;
  for (const ArgumentValue& argument : values.arguments) {
    if (argument.buffer.storage != nullptr) argument.buffer.storage->wait_for_streams(Intent::read);
  }
  work.raise_any();
}

}  // namespace

Allocations::Allocations(const LoadedPlan& loaded)
    : resources(loaded.plan, loaded.context), work_areas(loaded.memory, resources) {
  if (!loaded.is_statement) {
    workspace = Workspace::take(loaded.serial, work_areas.end, loaded.context);
    memory = &workspace->memory;
  } else if (work_areas.end > 0 || !resources.calls.empty()) {
    memory = &scratch.emplace(loaded.context.device(), work_areas.end);
  }
}

void SharedState::reserve(const Step& step, const LoadedControl& control) {
  if (control.schedule.is_predicated && step.control->form == ControlFlow::Form::while_loop)
    flag_reader(control.bodies[0].loaded().context);
  for (const Executable& body : control.bodies) {
    if (!reserved.try_emplace(&body.loaded(), body.loaded()).second) continue;
    for (const auto& [number, inner] : body.loaded().controls)
      reserve(body.plan().steps[number], inner);
  }
}

Invocation::Invocation(const Executable& executable, const CallValues& values, SharedState& shared)
    : loaded_(executable.loaded()),
      steps_(loaded_.plan.steps),
      shared_(shared),
      allocations_(shared.reserved.contains(&loaded_) ? shared.reserved.at(&loaded_)
                                                      : own_.emplace(loaded_)),
      binder_{loaded_,
              executable.constants(),
              values,
              allocations_.resources,
              allocations_.work_areas,
              allocations_.memory,
              shared.work.status(),
              outlook_of(shared.work)} {
  // Nothing can be allocated while the steps of a graph are being listed.
  for (const auto& [step, control] : loaded_.controls) {
    if (control.schedule.whole) shared.reserve(steps_[step], control);
  }
}

// A profile needs plain launches, as the steps of a graph cannot be timed one by one.
bool Invocation::begin_batch() {
  return allocations_.workspace && std::exchange(allocations_.workspace->has_run, true) &&
         !is_profiling() && command_graph_mode(loaded_.context) != CommandGraphMode::none;
}

void Invocation::run(bool captures) {
  run_steps(0, steps_.size(), captures ? Capture::everything : Capture::nothing);
}

bool Invocation::may_capture(std::size_t number, Capture capture) const {
  const Step& step = steps_[number];
  if (capture == Capture::nothing) return false;
  if (capture == Capture::launches) return !step.call && !step.cleared && !step.control;
  if (step.control) return loaded_.controls.at(number).schedule.whole.has_value();
  return !step.call || binder_.resources.calls[*step.call].plan != nullptr;
}

// If capturing some steps as a command graph fails, this retries with kernel launches only, and
// then with no graph.
void Invocation::run_steps(std::size_t first, std::size_t last, Capture capture) {
  for (std::size_t end = first; first < last; first = end) {
    while (end < last && may_capture(end, capture)) ++end;
    end = std::max(end, first + 1);
    const Step& step = steps_[first];
    if (end - first > 1) {
      const auto list = [&](StepList& steps) { list_steps(first, end, steps); };
      if (!graph({first, end}).run(loaded_.context, loaded_.plan.prints, list))
        run_steps(first, end,
                  capture == Capture::everything ? Capture::launches : Capture::nothing);
    } else if (step.control) {
      run_control(step, loaded_.controls.at(first), binder_, shared_);
    } else {
      binder_.run(step);
    }
  }
}

void Invocation::list_steps(std::size_t first, std::size_t last, StepList& list) const {
  for (std::size_t number = first; number < last; ++number) {
    const Step& step = steps_[number];
    if (step.control) list_control(step, loaded_.controls.at(number), binder_, shared_, list);
    else list.add(step, binder_);
  }
}

void Executable::enqueue(MarkedWork& work, const CallValues& values) const {
  if (plan().checks && work.status() == nullptr) throw_bug("a plan has nowhere to report errors");
  if (plan().steps.empty()) return;
  if (plan().has_while_kernel) raise_if_inputs_failed(work, values);
  SharedState shared{work};
  reserve_before_writing(*loaded_, shared);
  Invocation whole(*this, values, shared);
  whole.run(whole.begin_batch());
  if (plan().has_while_kernel && plan().checks) {  // it throws, as a loop that reads its flag would
    loaded_->context.current_queue().finish();
    work.raise_any();
  }
}

void Executable::run(MarkedWork& work, const CallValues& values) const {
  const auto for_each_storage = [&](const auto& visit) {
    for (const ArgumentValue& argument : values.arguments) {
      if (argument.buffer.storage != nullptr) visit(*argument.buffer.storage);
    }
  };
  as_statement(for_each_storage, [&] { work.run([&] { enqueue(work, values); }); });
  if (plan().prints && loaded_->context.device().is_cpu())
    loaded_->context.print_buffer().deliver();
}

}  // namespace weft::detail
