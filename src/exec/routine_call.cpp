// One call of a routine: its steps in order, as replays where the device has them.
#include <utility>

#include "base/layout.hpp"
#include "exec/execute.hpp"
#include "exec/routine_state.hpp"

namespace weft::detail {
namespace {

/// Waits for it.
bool truth_of(Buffer flag) {
  std::uint8_t value = 0;
  const Layout layout = dense_layout(Type::u8, {});
  const std::shared_ptr<Storage> unowned(std::shared_ptr<Storage>(), flag.storage);
  copy_elements(borrow_host(&value, layout), {unowned, flag.address, layout});
  return value != 0;
}

}  // namespace

class Routine::Call final : public StepSource {
 public:
  Call(const Routine& routine, std::span<const Argument> arguments, std::span<const Buffer> results)
      : routine_(routine),
        compiled_(*routine.compiled_),
        steps_(compiled_.loaded.plan.steps),
        arguments_(arguments),
        results_(results),
        provisions_(compiled_.loaded.plan, routine.context_),
        work_areas_(compiled_.memory, provisions_) {
    space_ = Workspace::take(compiled_.number, work_areas_.end, routine.context_);
  }

  /// Several turns of a short plan go in one replay.
  void run(std::int64_t turns) {
    constexpr std::int64_t replay_steps = 64;
    const bool is_straight = compiled_.bodies.empty() && provisions_.calls.empty();
    const std::int64_t most =
        is_straight ? std::max<std::int64_t>(replay_steps / std::ssize(steps_), 1) : 1;
    for (std::int64_t done = 0, now = 0; done < turns; done += now) {
      now = std::min(most, turns - done);
      // A replay has no times for its parts.
      const bool replays = std::exchange(space_->has_run, true) && !is_profiling() &&
                           replay_mode(routine_.context_) != ReplayMode::none;
      if (now > 1 && replays && replay({0, steps_.size(), now})) continue;
      for (std::int64_t turn = 0; turn < now; ++turn)
        run_steps(0, steps_.size(), replays ? Joined::all : Joined::none);
    }
  }

  Buffer buffer(Slot slot) const override {
    if (slot.role == Slot::Role::temporary)
      return in_workspace(compiled_.memory.offsets[slot.index]);
    if (slot.role == Slot::Role::result) return results_[slot.index];
    const auto [number, offset] = routine_.inputs_[slot.index];
    if (number < arguments_.size())
      return {arguments_[number].buffer.storage, arguments_[number].buffer.address + offset};
    const Tensor& constant = routine_.constants_[number - arguments_.size()];
    return {constant.storage.get(), constant.address + offset};
  }

  const std::byte* scalar(std::size_t index) const override {
    const Scalar& it = routine_.scalars_[index];
    return it.parameter ? arguments_[*it.parameter].scalar : it.bits.data();
  }

 private:
  enum class Joined : std::uint8_t { none, launches, all };

  Buffer in_workspace(std::int64_t offset) const {
    return {&space_->memory, space_->memory.address() + offset};
  }

  bool may_join(const Step& step, Joined joined) const {
    if (joined == Joined::none || step.control) return false;
    if (joined == Joined::launches) return !step.call && !step.cleared;
    return !step.call || provisions_.calls[*step.call].plan != nullptr;
  }

  /// A stretch that the device cannot replay is tried again with less joined.
  void run_steps(std::size_t first, std::size_t last, Joined joined) {
    for (std::size_t end = first; first < last; first = end) {
      while (end < last && may_join(steps_[end], joined)) ++end;
      end = std::max(end, first + 1);
      const Step& step = steps_[first];
      if (end - first > 1) {
        if (!replay({first, end}))
          run_steps(first, end, joined == Joined::all ? Joined::launches : Joined::none);
      } else if (step.control) {
        control(step, compiled_.bodies.at(first));
      } else {
        run_step(compiled_.loaded, step, *this, provisions_,
                 step.call ? in_workspace(work_areas_.offsets[*step.call]) : Buffer{},
                 routine_.context_);
      }
    }
  }

  bool replay(const Stretch& stretch) {
    return space_->replays[stretch].run(
        stretch, {compiled_.loaded, compiled_.regions, compiled_.memory, work_areas_, provisions_,
                  space_->memory, *this});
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
    if (flow.form == Form::repeat && flow.sliced == 0 && results.size() == flow.carried) {
      bodies[0].run(arguments, results, flow.count);
    } else if (flow.form == Form::repeat) {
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
  WorkAreas work_areas_;
  std::shared_ptr<Workspace> space_;
};

void Routine::run(std::span<const Argument> arguments, std::span<const Buffer> results,
                  std::int64_t turns) const {
  if (turns > 0 && !compiled_->loaded.plan.steps.empty())
    Call(*this, arguments, results).run(turns);
}

}  // namespace weft::detail
