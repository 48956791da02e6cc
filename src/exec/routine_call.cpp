// One call of a routine: its steps in order, as replays where the device has them.
#include <utility>

#include "base/layout.hpp"
#include "base/settings.hpp"
#include "exec/execute.hpp"
#include "exec/routine_state.hpp"

namespace weft::detail {
namespace {

bool is_plain_launch(const Step& step) { return !step.control && !step.call && !step.cleared; }

bool allows_replay() {
  static const bool allowed = integer_setting("WEFT_REPLAY", 0, 1).value_or(1) == 1;
  return allowed;
}

/// Waits for it.
bool truth_of(Buffer flag) {
  std::uint8_t value = 0;
  const Layout layout = dense_layout(Type::u8, {});
  const std::shared_ptr<Storage> unowned(std::shared_ptr<Storage>(), flag.storage);
  copy_elements(borrow_host(&value, layout), {unowned, flag.address, layout});
  return value != 0;
}

}  // namespace

class Routine::Call {
 public:
  Call(const Routine& routine, std::span<const Argument> arguments, std::span<const Buffer> results)
      : routine_(routine),
        compiled_(*routine.compiled_),
        steps_(compiled_.loaded.plan.steps),
        arguments_(arguments),
        results_(results),
        provisions_(compiled_.loaded.plan, routine.context_) {
    std::size_t work_bytes = 0;
    for (const PreparedCall& call : provisions_.calls)
      work_bytes = std::max(work_bytes, call.work_bytes);
    space_ = Workspace::take(compiled_.number,
                             compiled_.memory.bytes + static_cast<std::int64_t>(work_bytes),
                             routine.context_);
  }

  void run() {
    // A replay has no times for its parts.
    const bool replays = std::exchange(space_->has_run, true) && allows_replay() && !is_profiling();
    for (std::size_t first = 0, end = 0; first < steps_.size(); first = end) {
      for (end = first + 1;
           is_plain_launch(steps_[first]) && end < steps_.size() && is_plain_launch(steps_[end]);)
        ++end;
      if (steps_[first].control) {
        control(steps_[first], compiled_.bodies.at(first));
      } else if (!replays || end - first < 2 || !replay(first, end)) {
        for (std::size_t step = first; step < end; ++step)
          run_step(compiled_.loaded, steps_[step], *this, provisions_,
                   in_workspace(compiled_.memory.bytes), routine_.context_);
      }
    }
  }

  Buffer buffer(Slot slot) const {
    if (slot.role == Slot::Role::temporary)
      return in_workspace(compiled_.memory.offsets[slot.index]);
    if (slot.role == Slot::Role::result) return results_[slot.index];
    const auto [number, offset] = routine_.inputs_[slot.index];
    if (number < arguments_.size())
      return {arguments_[number].buffer.storage, arguments_[number].buffer.address + offset};
    const Tensor& constant = routine_.constants_[number - arguments_.size()];
    return {constant.storage.get(), constant.address + offset};
  }

  const std::byte* scalar(std::size_t index) const {
    const Scalar& it = routine_.scalars_[index];
    return it.parameter ? arguments_[*it.parameter].scalar : it.bits.data();
  }

 private:
  Buffer in_workspace(std::int64_t offset) const {
    return {&space_->memory, space_->memory.address() + offset};
  }

  /// Only the launches whose arguments changed are told so. False if the device cannot replay them.
  bool replay(std::size_t first, std::size_t end) {
    const auto [entry, is_new] = space_->replays.try_emplace(first);
    ReplayedSteps& known = entry->second;
    if (!is_new && !known.replay) return false;
    Context& context = routine_.context_;
    std::shared_lock<std::shared_mutex> open;
    std::uint64_t* reports = compiled_.loaded.plan.reports ? context.mailbox().words() : nullptr;
    if (reports != nullptr) open = context.mailbox().hold_open();
    Submission work(context);
    known.arguments.resize(end - first);
    std::vector<Replay::Entry> entries;
    for (std::size_t i = 0; i < end - first; ++i) {
      const Step& step = steps_[first + i];
      alignas(16) std::byte now[most_argument_bytes];
      bind_step(step, *this, provisions_, reports, work, now);
      std::vector<std::byte>& last = known.arguments[i];
      if (!is_new && std::memcmp(last.data(), now, last.size()) == 0) continue;
      last.assign(now, now + step.arguments.size());
      const LoadedPlan::Kernel& kernel = compiled_.loaded.kernel_of(step);
      const Replay::Entry launch{kernel.module, {step.groups, kernel.group_size, last}};
      if (is_new) entries.push_back(launch);
      else known.replay->change(i, launch);
    }
    if (is_new) known.replay = context.driver().make_replay(entries);
    if (!known.replay) return false;
    known.replay->run(work.stream());
    tally.launches.fetch_add(static_cast<std::int64_t>(end - first), std::memory_order_relaxed);
    return true;
  }

  void control(const Step& step, const std::vector<Routine>& bodies) const {
    using Form = ControlFlow::Form;
    const ControlFlow& flow = *step.control;
    const std::size_t taken = flow.bodies[0].parameters.size();
    const std::size_t first_made = taken + (flow.form == Form::branch ? 1 : 0);
    std::vector<Argument> arguments(taken);
    std::vector<Buffer> results(flow.carried + step.bindings.size() - first_made);
    const auto at_row = [&](std::size_t i, std::int64_t row) {
      const Buffer whole = buffer(step.bindings[i].slot);
      return Buffer{whole.storage, whole.address + row * step.bindings[i].offset};
    };
    const auto point_at = [&](std::int64_t row) {
      for (std::size_t i = 0; i < taken; ++i)
        arguments[i].buffer =
            at_row(i, i >= flow.carried && i < flow.carried + flow.sliced ? row : 0);
      for (std::size_t i = 0; i < results.size(); ++i)
        results[i] =
            i < flow.carried ? arguments[i].buffer : at_row(first_made + i - flow.carried, row);
    };
    point_at(0);
    if (flow.form == Form::repeat) {
      for (std::int64_t turn = 0; turn < flow.count; ++turn) {
        point_at(flow.backward ? flow.count - 1 - turn : turn);
        bodies[0].run(arguments, results);
      }
    } else if (flow.form == Form::while_loop) {
      const std::span flag(&results.back(), 1);
      for (bodies[1].run(arguments, flag); truth_of(flag[0]); bodies[1].run(arguments, flag))
        bodies[0].run(arguments, results);
    } else {
      bodies[flow.form == Form::branch && !truth_of(at_row(taken, 0)) ? 1 : 0].run(arguments,
                                                                                   results);
    }
  }

  const Routine& routine_;
  const Compiled& compiled_;
  const std::vector<Step>& steps_;
  std::span<const Argument> arguments_;
  std::span<const Buffer> results_;
  Provisions provisions_;
  std::shared_ptr<Workspace> space_;
};

void Routine::run(std::span<const Argument> arguments, std::span<const Buffer> results) const {
  if (!compiled_->loaded.plan.steps.empty()) Call(*this, arguments, results).run();
}

}  // namespace weft::detail
