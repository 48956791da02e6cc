// Queues the iterations of loops in batches, and keeps ahead of the device where a flag decides.
#include "exec/control_steps.hpp"

#include <algorithm>

#include "exec/body_values.hpp"

namespace weft::detail {
namespace {

/// Iterations of a short body are captured together up to this many steps. A longer graph needs
/// fewer launches, but takes longer to build and to update.
constexpr std::int64_t max_batch_steps = 64;

/// If a batch that may fail takes longer than this, the host waits for it. Otherwise an error would
/// be found only after all the batches that the driver's queue can hold.
constexpr double max_unwatched_microseconds = 1e4;

/// A profile should show only the work that was done, so it waits for each flag.
bool runs_ahead(const LoadedControl& control) {
  return control.schedule.is_predicated && !is_profiling();
}

class LoopRun {
 public:
  LoopRun(const Step& step, const LoadedControl& control, const StepBinder& outer,
          SharedState& shared)
      : control_(control),
        context_(outer.loaded.context),
        shared_(shared),
        values_(step, control.schedule, outer),
        body_(control.bodies[0], values_.call(), shared) {}

  void repeat(std::int64_t count) {
    const std::optional<LaunchCount>& each = control_.schedule.iteration;
    const std::int64_t batch =
        whole_periods(each ? max_batch_steps / std::max<std::int64_t>(each->launches, 1) : 1);
    const Plan& plan = control_.bodies[0].plan();
    const bool waits = plan.checks && static_cast<double>(batch) * plan.tiled_microseconds() >
                                          max_unwatched_microseconds;
    for (std::int64_t done = 0; done < count && !plan.steps.empty(); done += batch) {
      run_batch(done, std::min(batch, count - done));
      // A batch that is held back cannot fail yet, so a thousand more would be queued behind it.
      if (plan.checks && done == 0 && count > batch) context_.current_queue().flush();
      if (waits && count - done > batch) context_.current_queue().finish();
      if (shared_.work.has_failed()) return;  // the results will carry the error
    }
    values_.restore_state(count);
  }

  void run_while() {
    Invocation test(control_.bodies[1], values_.call(), shared_);
    if (control_.schedule.is_predicated) set_flag(values_.flag(1));  // which the first test obeys
    values_.select_test(0);
    test.run(test.begin_batch());
    if (!control_.schedule.step_tests) test_ = &test;
    is_while_ = true;
    std::int64_t done = 0;
    const std::int64_t awaited = awaited_iterations();
    while (done < awaited && read_flag(values_.flag(done), shared_.work)) run_batch(done++, 1);
    values_.restore_state(done < awaited ? done : run_ahead(done));
  }

 private:
  /// A batch of whole periods has the same arguments each time, so its graph needs no update.
  std::int64_t whole_periods(std::int64_t iterations) const {
    const std::int64_t period = values_.period();
    return iterations < period ? std::max<std::int64_t>(iterations, 1)
                               : iterations / period * period;
  }

  void set_flag(Buffer flag) const {
    Submission work(context_);
    work.use(*flag.storage, Intent::write);
    context_.driver().fill(flag.address, std::byte{1}, 1, work.stream());
  }

  /// The first iterations, for each of whose flags the host waits. Running ahead saves a wait in
  /// every iteration, and costs a skipped iteration at the end. If that is long, the loop runs
  /// ahead only once its waits have cost about as much, since it may end before then.
  std::int64_t awaited_iterations() const {
    constexpr double wait_microseconds = 10, tolerated_microseconds = 200;
    if (!runs_ahead(control_)) return INT64_MAX;
    const double excess =
        control_.schedule.iteration.value().skipped_microseconds() - tolerated_microseconds;
    return static_cast<std::int64_t>(std::max(excess, 0.0) / wait_microseconds);
  }

  /// Queues each batch before it looks at the flag after the previous one, so that the device never
  /// idles. Returns the number of iterations that really ran, with those that were `done`.
  std::int64_t run_ahead(std::int64_t done) {
    // Up to two batches are skipped at the end, so they start short. They grow until they hide the
    // host's work and the copy of the flag. A flag can count 127 skipped iterations.
    constexpr double first_microseconds = 12, max_microseconds = 100;
    constexpr std::int64_t max_iterations = 64;
    const double each = control_.schedule.iteration.value().skipped_microseconds();
    const auto lasting = [&](double microseconds) {
      return whole_periods(
          std::min(static_cast<std::int64_t>(microseconds / each), max_iterations));
    };
    FlagReader& reader = shared_.flag_reader(context_);
    std::int64_t batch = lasting(first_microseconds), queued = done;
    for (std::int64_t reading = 0;; ++reading) {
      const std::int64_t before = queued;
      if (queued >= 2 * batch)
        batch = std::min(whole_periods(2 * batch), lasting(max_microseconds));
      run_batch(queued, batch);
      queued += batch;
      reader.start(reading, values_.flag(queued));
      if (reading == 0) continue;
      const std::uint8_t flag = reader.finish(reading - 1, shared_.work);
      if (flag % 2 == 0) return before - flag / 2;
    }
  }

  template <class Visit>
  void visit_iteration(std::int64_t iteration, const Visit& visit) {
    values_.select(iteration);
    visit(body_);
    if (test_ == nullptr) return;
    values_.select_test(iteration + 1);
    visit(*test_);
  }

  void run_batch(std::int64_t first, std::int64_t count) {
    const bool captures = body_.begin_batch();
    if (captures && control_.schedule.iteration && (count > 1 || test_ != nullptr) &&
        run_as_graph(first, count))
      return;
    for (std::int64_t iteration = first; iteration < first + count; ++iteration) {
      visit_iteration(iteration, [&](Invocation& body) { body.run(captures); });
      if (!is_while_ && shared_.work.has_failed()) return;
    }
  }

  bool run_as_graph(std::int64_t first, std::int64_t count) {
    // Steps of different iterations may overlap only if each array keeps its role.
    const bool has_cycle = values_.period() > 1;
    const auto list = [&](StepList& steps) {
      for (std::int64_t iteration = first; iteration < first + count; ++iteration) {
        visit_iteration(iteration, [&](const Invocation& body) {
          if (has_cycle) steps.fence();
          body.list(steps);
        });
      }
    };
    const GraphKey key{.iterations = count,
                       .phase = has_cycle ? first % values_.period() : -1,
                       .test = test_ != nullptr ? control_.bodies[1].loaded().serial : 0};
    const bool prints =
        control_.bodies.front().plan().prints || control_.bodies.back().plan().prints;
    return body_.graph(key).run(context_, prints, list);
  }

  const LoadedControl& control_;
  Context& context_;
  SharedState& shared_;
  BodyValues values_;
  Invocation body_;
  Invocation* test_ = nullptr;  ///< set if the test follows each iteration as steps of its own
  bool is_while_ = false;
};

}  // namespace

void run_control(const Step& step, const LoadedControl& control, const StepBinder& outer,
                 SharedState& shared) {
  const ControlFlow& flow = *step.control;
  if (flow.form == ControlFlow::Form::repeat)
    return LoopRun(step, control, outer, shared).repeat(flow.count);
  if (flow.form == ControlFlow::Form::while_loop)
    return LoopRun(step, control, outer, shared).run_while();
  const BodyValues values(step, control.schedule, outer);
  std::span<const Executable> bodies = control.bodies;
  if (flow.form == ControlFlow::Form::branch && !runs_ahead(control))
    bodies = bodies.subspan(read_flag(values.flag(), shared.work) ? 0 : 1, 1);
  for (const Executable& body : bodies) {
    Invocation side(body, values.call(), shared);
    side.run(side.begin_batch());
  }
}

void list_control(const Step& step, const LoadedControl& control, const StepBinder& outer,
                  SharedState& shared, StepList& list) {
  BodyValues values(step, control.schedule, outer);
  const bool is_loop = step.control->form == ControlFlow::Form::repeat;
  for (const Executable& body : control.bodies) {
    const Invocation listed(body, values.call(), shared);
    list.fence();
    for (std::int64_t iteration = 0; iteration < (is_loop ? step.control->count : 1); ++iteration) {
      values.select(iteration);
      listed.list(list);
    }
  }
  list.fence();
}

}  // namespace weft::detail
