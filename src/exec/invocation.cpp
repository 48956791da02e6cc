// One run of an executable: its steps in order, as command graphs where the device has them.
#include <algorithm>
#include <utility>

#include "core/layout.hpp"
#include "exec/executable.hpp"
#include "exec/execute.hpp"
#include "exec/workspace.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

/// Iterations of a short body are captured together up to this many steps. A longer graph needs
/// fewer launches, but takes longer to build and to update.
constexpr std::int64_t max_repeated_steps = 64;

/// Waits for the flag. Throws any error in the data first, so that no branch depends on one.
bool read_flag(Buffer flag, MarkedWork& work) {
  std::uint8_t value = 0;
  const Layout layout = dense_layout(Type::u8, {});
  const std::shared_ptr<Storage> unowned(std::shared_ptr<Storage>(), flag.storage);
  copy_elements(borrow_host(&value, layout), {unowned, flag.address, layout});
  work.raise_any();
  return value != 0;
}

/// Everything that one run of a plan must allocate. It is all taken before the first step.
struct Allocations {
  explicit Allocations(const LoadedPlan& loaded)
      : resources(loaded.plan, loaded.context), work_areas(loaded.memory, resources) {
    if (!loaded.is_statement) {
      workspace = Workspace::take(loaded.serial, work_areas.end, loaded.context);
      memory = &workspace->memory;
    } else if (work_areas.end > 0 || !resources.calls.empty()) {
      memory = &scratch.emplace(loaded.context.device(), work_areas.end);
    }
  }

  PlanResources resources;
  WorkAreas work_areas;
  std::shared_ptr<Workspace> workspace;  ///< a function's, which is kept for its next call
  std::optional<Storage> scratch;        ///< a statement's, which goes back to the pool
  Storage* memory = nullptr;
};

/// What a run shares with the runs of the bodies inside it.
struct SharedState {
  void reserve_for_bodies(const LoadedPlan& loaded) {
    for (const auto& [step, bodies] : loaded.bodies) {
      for (const Executable& body : bodies) {
        if (reserved.try_emplace(&body.loaded(), body.loaded()).second)
          reserve_for_bodies(body.loaded());
      }
    }
  }

  MarkedWork& work;
  std::map<const LoadedPlan*, Allocations> reserved = {};
};

class Invocation {
 public:
  /// Runs the executable `iterations` times on the same values.
  static void run(const Executable& executable, const CallValues& values, SharedState& shared,
                  std::int64_t iterations = 1) {
    const LoadedPlan& loaded = executable.loaded();
    if (iterations <= 0 || loaded.plan.steps.empty()) return;
    const auto run_in = [&](const Allocations& allocations) {
      Invocation(executable, values, allocations, shared).run_iterations(iterations);
    };
    const auto reserved = shared.reserved.find(&loaded);
    if (reserved != shared.reserved.end()) run_in(reserved->second);
    else run_in(Allocations(loaded));
  }

 private:
  /// Which steps may go into a command graph.
  enum class Capture : std::uint8_t { nothing, launches, everything };

  Invocation(const Executable& executable, const CallValues& values, const Allocations& allocations,
             SharedState& shared)
      : loaded_(executable.loaded()),
        steps_(loaded_.plan.steps),
        binder_{loaded_,
                executable.constants(),
                values,
                allocations.resources,
                allocations.work_areas,
                allocations.memory,
                shared.work.status()},
        workspace_(allocations.workspace.get()),
        shared_(shared) {}

  void run_iterations(std::int64_t iterations) {
    if (workspace_ == nullptr) return run_steps(0, steps_.size(), Capture::nothing);
    const bool only_launches = loaded_.bodies.empty() && loaded_.plan.calls.empty();
    const std::int64_t max_batch =
        only_launches ? std::max<std::int64_t>(max_repeated_steps / std::ssize(steps_), 1) : 1;
    for (std::int64_t done = 0, batch = 0; done < iterations; done += batch) {
      if (done > 0 && shared_.work.has_failed()) return;  // the results will carry the error
      batch = std::min(max_batch, iterations - done);
      // A profile needs plain launches, as the steps of a graph cannot be timed one by one.
      const bool captures = std::exchange(workspace_->has_run, true) && !is_profiling() &&
                            command_graph_mode(loaded_.context) != CommandGraphMode::none;
      if (batch > 1 && captures && run_as_graph({0, steps_.size(), batch})) continue;
      for (std::int64_t iteration = 0; iteration < batch; ++iteration) {
        run_steps(0, steps_.size(), captures ? Capture::everything : Capture::nothing);
        if (shared_.work.has_failed()) return;
      }
    }
  }

  bool may_capture(const Step& step, Capture capture) const {
    if (capture == Capture::nothing || step.control) return false;
    if (capture == Capture::launches) return !step.call && !step.cleared;
    return !step.call || binder_.resources.calls[*step.call].plan != nullptr;
  }

  /// If capturing some steps as a command graph fails, retries with kernel launches only, and then
  /// with no graph.
  void run_steps(std::size_t first, std::size_t last, Capture capture) {
    for (std::size_t end = first; first < last; first = end) {
      while (end < last && may_capture(steps_[end], capture)) ++end;
      end = std::max(end, first + 1);
      const Step& step = steps_[first];
      if (end - first > 1) {
        if (!run_as_graph({first, end}))
          run_steps(first, end,
                    capture == Capture::everything ? Capture::launches : Capture::nothing);
      } else if (step.control) {
        run_control(step, loaded_.bodies.at(first));
      } else {
        binder_.run(step);
      }
    }
  }

  bool run_as_graph(const StepRange& range) {
    return workspace_->captured[range].run(range, binder_);
  }

  void run_control(const Step& step, const std::vector<Executable>& bodies) const {
    using Form = ControlFlow::Form;
    const ControlFlow& flow = *step.control;
    const std::size_t parameters = flow.bodies[0].parameters.size();
    const std::size_t first_new = parameters + (flow.form == Form::branch ? 1 : 0);
    std::vector<ArgumentValue> arguments(parameters);
    std::vector<Buffer> results(flow.carried + step.bindings.size() - first_new);
    const CallValues values{arguments, results, binder_.values.literals};
    const auto at_row = [&](std::size_t i, std::int64_t row) {
      const Buffer whole = binder_.buffer(step.bindings[i].slot);
      return Buffer{whole.storage, whole.address + row * step.bindings[i].offset};
    };
    const auto bind_row = [&](std::int64_t row) {
      for (std::size_t i = 0; i < parameters; ++i)
        arguments[i].buffer =
            at_row(i, i >= flow.carried && i < flow.carried + flow.sliced ? row : 0);
      for (std::size_t i = 0; i < results.size(); ++i)
        results[i] =
            i < flow.carried ? arguments[i].buffer : at_row(first_new + i - flow.carried, row);
    };
    bind_row(0);
    if (flow.form == Form::repeat && flow.sliced == 0 && results.size() == flow.carried) {
      run(bodies[0], values, shared_, flow.count);
    } else if (flow.form == Form::repeat) {
      for (std::int64_t iteration = 0; iteration < flow.count; ++iteration) {
        bind_row(flow.backward ? flow.count - 1 - iteration : iteration);
        run(bodies[0], values, shared_);
        if (shared_.work.has_failed()) break;
      }
    } else if (flow.form == Form::while_loop) {
      const std::span flag(&results.back(), 1);
      const auto continues = [&] {
        run(bodies[1], {arguments, flag, values.literals}, shared_);
        return read_flag(flag[0], shared_.work);
      };
      while (continues()) run(bodies[0], values, shared_);
    } else {
      const bool is_second =
          flow.form == Form::branch && !read_flag(at_row(parameters, 0), shared_.work);
      run(bodies[is_second ? 1 : 0], values, shared_);
    }
  }

  const LoadedPlan& loaded_;
  const std::vector<Step>& steps_;
  StepBinder binder_;
  Workspace* workspace_;  ///< null for a statement
  SharedState& shared_;
};

/// A body normally allocates when it is reached. If the caller's arrays may have been written by
/// then, all bodies allocate first, so that running out of memory changes nothing.
void reserve_before_writing(const LoadedPlan& loaded, SharedState& shared) {
  const auto is_in_place = [](const auto& region) { return region.has_value(); };
  if (loaded.bodies.empty() ||
      (!loaded.is_statement && std::ranges::none_of(loaded.plan.result_regions, is_in_place)))
    return;
  shared.reserve_for_bodies(loaded);
  if (loaded.plan.prints) loaded.context.print_buffer().words();
  if (!loaded.context.device().is_cpu()) loaded.context.staging().reserve();
}

}  // namespace

void Executable::enqueue(MarkedWork& work, const CallValues& values) const {
  if (plan().checks && work.status() == nullptr) throw_bug("a plan has nowhere to report errors");
  SharedState shared{work};
  reserve_before_writing(*loaded_, shared);
  Invocation::run(*this, values, shared);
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
