// One call of a routine: its steps in order, as replays where the device has them.
#include <utility>

#include "core/layout.hpp"
#include "exec/execute.hpp"
#include "exec/routine_state.hpp"

namespace weft::detail {
namespace {

/// Waits for it. Nothing is decided by a flag that may come of an error.
bool truth_of(Buffer flag, MarkedWork& work) {
  std::uint8_t value = 0;
  const Layout layout = dense_layout(Type::u8, {});
  const std::shared_ptr<Storage> unowned(std::shared_ptr<Storage>(), flag.storage);
  copy_elements(borrow_host(&value, layout), {unowned, flag.address, layout});
  work.raise_any();
  return value != 0;
}

}  // namespace

/// All that a call must allocate.
struct Routine::Supplies {
  /// For the bodies of a call, where they were taken beforehand.
  using Reserved = std::map<const Prepared*, Supplies>;

  explicit Supplies(const Prepared& compiled)
      : provisions(compiled.loaded.plan, compiled.context),
        work_areas(compiled.memory, provisions),
        space(Workspace::take(compiled.number, work_areas.end, compiled.context)) {}

  static void reserve_for_bodies(const Prepared& compiled, Reserved& reserved) {
    for (const auto& [step, bodies] : compiled.bodies) {
      for (const Routine& body : bodies) {
        if (reserved.try_emplace(body.compiled_.get(), *body.compiled_).second)
          reserve_for_bodies(*body.compiled_, reserved);
      }
    }
  }

  Provisions provisions;
  WorkAreas work_areas;
  std::shared_ptr<Workspace> space;
};

class Routine::Call final : public StepSource {
 public:
  /// What a call shares with those of the bodies within it.
  struct Shared {
    Supplies::Reserved reserved;
    std::span<const Argument> literals;
    MarkedWork& work;
  };

  /// All the turns have the same arguments.
  static void run(const Routine& routine, std::span<const Argument> arguments,
                  std::span<const Buffer> results, const Shared& shared, std::int64_t turns = 1) {
    const Prepared& compiled = *routine.compiled_;
    if (turns <= 0 || compiled.loaded.plan.steps.empty()) return;
    std::optional<Supplies> own;
    const auto known = shared.reserved.find(&compiled);
    Call(routine, arguments, results,
         known != shared.reserved.end() ? known->second : own.emplace(compiled), shared)
        .run_turns(turns);
  }

  Buffer buffer(Slot slot) const override {
    if (slot.role == Slot::Role::temporary)
      return in_workspace(compiled_.memory.offsets[slot.index]);
    if (slot.role == Slot::Role::result) return results_[slot.index];
    const auto [number, offset] = routine_.inputs_[slot.index];
    const Buffer whole = number < arguments_.size()
                             ? arguments_[number].buffer
                             : buffer_of(routine_.constants_[number - arguments_.size()]);
    return {whole.storage, whole.address + offset};
  }

  const std::byte* scalar(Slot slot) const override {
    if (slot.role == Slot::Role::literal) return shared_.literals[slot.index].scalar;
    const Scalar& it = routine_.scalars_[slot.index];
    if (it.literal) return shared_.literals[*it.literal].scalar;
    return it.parameter ? arguments_[*it.parameter].scalar : it.bits.data();
  }

  std::uint64_t* status() const override { return shared_.work.status(); }

 private:
  Call(const Routine& routine, std::span<const Argument> arguments, std::span<const Buffer> results,
       const Supplies& supplies, const Shared& shared)
      : routine_(routine),
        compiled_(*routine.compiled_),
        steps_(compiled_.loaded.plan.steps),
        arguments_(arguments),
        results_(results),
        provisions_(supplies.provisions),
        work_areas_(supplies.work_areas),
        space_(supplies.space.get()),
        shared_(shared) {}

  Buffer buffer_of(const Constant& constant) const {
    if (constant.literal) return shared_.literals[*constant.literal].buffer;
    return {constant.elements.storage.get(), constant.elements.address};
  }

  /// Several turns of a short plan go in one replay.
  void run_turns(std::int64_t turns) {
    constexpr std::int64_t replay_steps = 64;
    const bool is_straight = compiled_.bodies.empty() && provisions_.calls.empty();
    const std::int64_t most =
        is_straight ? std::max<std::int64_t>(replay_steps / std::ssize(steps_), 1) : 1;
    for (std::int64_t done = 0, now = 0; done < turns; done += now) {
      if (done > 0 && shared_.work.has_failed()) return;  // the results are marked
      now = std::min(most, turns - done);
      // A replay has no times for its parts.
      const bool replays = std::exchange(space_->has_run, true) && !is_profiling() &&
                           replay_mode(routine_.context_) != ReplayMode::none;
      if (now > 1 && replays && replay({0, steps_.size(), now})) continue;
      for (std::int64_t turn = 0; turn < now; ++turn) {
        run_steps(0, steps_.size(), replays ? Joined::all : Joined::none);
        if (shared_.work.has_failed()) return;
      }
    }
  }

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

  bool replay(const StepRange& stretch) {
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
      run(bodies[0], arguments, results, shared_, flow.count);
    } else if (flow.form == Form::repeat) {
      for (std::int64_t turn = 0; turn < flow.count; ++turn) {
        point_at(flow.backward ? flow.count - 1 - turn : turn);
        run(bodies[0], arguments, results, shared_);
        if (shared_.work.has_failed()) break;
      }
    } else if (flow.form == Form::while_loop) {
      const std::span flag(&results.back(), 1);
      const auto goes_on = [&] {
        run(bodies[1], arguments, flag, shared_);
        return truth_of(flag[0], shared_.work);
      };
      while (goes_on()) run(bodies[0], arguments, results, shared_);
    } else {
      const bool is_second = flow.form == Form::branch && !truth_of(at_row(taken, 0), shared_.work);
      run(bodies[is_second ? 1 : 0], arguments, results, shared_);
    }
  }

  const Routine& routine_;
  const Prepared& compiled_;
  const std::vector<Step>& steps_;
  std::span<const Argument> arguments_;
  std::span<const Buffer> results_;
  const Provisions& provisions_;
  const WorkAreas& work_areas_;
  Workspace* space_;
  const Shared& shared_;
};

void Routine::run(MarkedWork& work, std::span<const Argument> arguments,
                  std::span<const Buffer> results, std::span<const Argument> literals) const {
  Call::Shared shared{{}, literals, work};
  // Only a function that changes its arguments pays for having all its bodies' memory at once.
  const auto is_in_place = [](const auto& region) { return region.has_value(); };
  if (!compiled_->bodies.empty() && std::ranges::any_of(compiled_->regions.results, is_in_place)) {
    Supplies::reserve_for_bodies(*compiled_, shared.reserved);
    if (prints_) context_.print_buffer().words();
    if (!context_.device().is_cpu()) context_.staging().reserve();
  }
  const auto for_each_storage = [&](const auto& visit) {
    for (const Argument& argument : arguments) {
      if (argument.buffer.storage != nullptr) visit(*argument.buffer.storage);
    }
  };
  as_statement(for_each_storage,
               [&] { work.run([&] { Call::run(*this, arguments, results, shared); }); });
  if (prints_ && context_.device().is_cpu()) context_.print_buffer().deliver();
}

}  // namespace weft::detail
