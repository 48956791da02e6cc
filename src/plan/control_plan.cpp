// Plans bodies from the innermost out, as the way that one runs depends on those within it.
#include "plan/control_plan.hpp"

#include <algorithm>

#include "core/layout.hpp"
#include "graph/op_def.hpp"
#include "passes/simplify.hpp"
#include "passes/tiny_primitives.hpp"
#include "plan/buffer_rotation.hpp"
#include "plan/joined_steps.hpp"
#include "plan/loop_kernel.hpp"

namespace weft::detail {
namespace {

/// A wait for a flag idles a GPU for about ten microseconds, and ends a command graph. So a cond is
/// predicated if skipping a branch costs about as much.
constexpr double max_skipped_branch_microseconds = 40;
/// A short repeat joins the command graph around it, which then keeps its temporaries for longer.
constexpr double max_joined_microseconds = 100;

/// A shorter loop would not repay further kernels to compile, or copies at its end.
constexpr std::int64_t min_long_iterations = 16;

/// A while loop's step, with the next test as one more result. It is empty if the test has to stay
/// apart. Fusing may reorder a floating sum, and so change the number of iterations.
std::optional<Function> step_with_test(const ControlFlow& flow) {
  const Function &step = flow.bodies[0], &test = flow.bodies[1];
  const auto rounds_by_order = [](const Formula& node) {
    const auto* reduce = node->as<node::Reduce>();
    const bool accumulates = reduce != nullptr && (reduce->reduction == Reduction::sum ||
                                                   reduce->reduction == Reduction::prod);
    return op_of(*node) != nullptr || (accumulates && kind_of(node->type) >= Kind::floating);
  };
  if (!test.effects.empty() || std::ranges::any_of(in_order(test.results), rounds_by_order))
    return std::nullopt;
  Formulas after = step.parameters;
  std::ranges::copy(step.results, after.begin());
  Function both = step;
  both.results.push_back(substituted(test.results, test.parameters, after)[0]);
  return simplified(both);
}

double expected_runs(const ControlFlow& flow) {
  if (flow.form == ControlFlow::Form::while_loop) return min_long_iterations;
  return flow.form == ControlFlow::Form::repeat ? static_cast<double>(flow.count) : 1;
}

void add_launches(LaunchCount& total, const LaunchCount& part) {
  total = {total.launches + part.launches, total.groups + part.groups,
           std::max(total.argument_bytes, part.argument_bytes)};
}

/// Empty if the host has more to do than to queue them.
std::optional<LaunchCount> count_launches(std::span<const PlannedBody> bodies) {
  LaunchCount total;
  for (const PlannedBody& body : bodies) {
    for (const Step& step : body.plan.steps) {
      const std::optional<LaunchCount> part =
          step.control ? step.control_plan->schedule.whole
                       : LaunchCount{1, step.groups, step.arguments.size()};
      if (step.call || !part) return std::nullopt;
      add_launches(total, *part);
    }
  }
  return total;
}

/// Decides what a GPU may queue without waiting. Bodies that print always wait, as each wait
/// empties the print buffer, and no line should be printed after an error.
void choose_queueing(const ControlFlow& flow, ControlPlan& control) {
  ControlSchedule& schedule = control.schedule;
  const std::span<const PlannedBody> bodies = control.bodies;
  const std::optional<LaunchCount> all = count_launches(bodies);
  if (!all || flow.form == ControlFlow::Form::call) return;
  const auto skips_within = [&](std::span<const PlannedBody> some, double microseconds) {
    return count_launches(some).value().skipped_microseconds() <= microseconds;
  };
  const bool may_predicate = all->argument_bytes + 2 * sizeof(void*) <= max_argument_bytes &&
                             !bodies.front().plan.prints && !bodies.back().plan.prints;
  if (flow.form == ControlFlow::Form::branch) {
    schedule.is_predicated = may_predicate &&
                             skips_within(bodies.first(1), max_skipped_branch_microseconds) &&
                             skips_within(bodies.last(1), max_skipped_branch_microseconds);
    if (schedule.is_predicated)
      schedule.whole = {all->launches, all->groups, all->argument_bytes + sizeof(void*)};
  } else if (flow.form == ControlFlow::Form::while_loop) {
    const std::span repeated = bodies.first(schedule.step_tests ? 1 : 2);
    schedule.iteration = count_launches(repeated);
    schedule.is_predicated = may_predicate;
  } else {
    schedule.iteration = all;
    const auto count = static_cast<double>(flow.count);
    if (schedule.rotation.targets.empty() && all->launches > 0 &&
        count * all->skipped_microseconds() <= max_joined_microseconds)
      schedule.whole = {flow.count * all->launches, flow.count * all->groups, all->argument_bytes};
  }
}

class ControlPlanner {
 public:
  explicit ControlPlanner(const PlanOptions& options) : options_(options) {
    options_.is_statement = false;
  }

  void plan_steps(Plan& plan) {
    for (Step& step : plan.steps) {
      if (!step.control) continue;
      const auto [entry, is_new] = known_.try_emplace(step.control->hash);
      Outcome& outcome = entry->second;
      if (is_new) {
        const double outer_runs = options_.runs;
        options_.runs *= expected_runs(*step.control);
        outcome = plan_control(*step.control);
        options_.runs = outer_runs;
      }
      for (const PlannedBody& body : outcome.control->bodies) {
        plan.checks = plan.checks || body.plan.checks;
        plan.prints = plan.prints || body.plan.prints;
        plan.has_while_kernel = plan.has_while_kernel || body.plan.has_while_kernel;
      }
      if (outcome.kernel) {
        replace_by_loop_kernel(step, *outcome.kernel, plan);
        continue;
      }
      step.control_plan = outcome.control;
      bind_spare_buffers(outcome.control->schedule.rotation, step, plan);
    }
  }

 private:
  struct Outcome {
    std::shared_ptr<const ControlPlan> control;
    std::optional<Plan> kernel = {};
  };

  PlannedBody plan_body(const Function& body, Ports ports) const {
    BoundFunction function = optimise_and_bind(body, std::move(ports), options_);
    Plan plan = make_plan(function, options_);
    return {std::move(function), std::move(plan)};
  }

  Outcome plan_control(const ControlFlow& flow) {
    const auto control = std::make_shared<ControlPlan>();
    const bool is_while = flow.form == ControlFlow::Form::while_loop;
    const bool is_long = is_while || flow.count >= min_long_iterations;
    std::vector<Function> functions = flow.bodies;
    if (std::optional<Function> fused = is_while ? step_with_test(flow) : std::nullopt) {
      functions[0] = std::move(*fused);
      control->schedule.step_tests = true;
    }
    for (Function& body : functions) {
      if (is_long) body = with_tiny_primitives_decomposed(body);
      const std::size_t carried = is_while && !control->bodies.empty() ? 0 : flow.carried;
      control->bodies.push_back(plan_body(body, ports_of_body(body, carried)));
    }
    const PlannedBody in_place = control->bodies[0];
    for (PlannedBody& body : control->bodies) plan_steps(body.plan);
    if (std::optional<Plan> kernel = loop_kernel(flow, *control, options_.target))
      return {control, std::move(kernel)};
    if (is_long) shorten_iterations(flow.carried, functions[0], in_place, *control);
    if (options_.target.has_groups()) choose_queueing(flow, *control);
    return {control};
  }

  /// `step` is the plan of the loop's first body, before its own bodies were planned.
  void shorten_iterations(std::size_t carried, const Function& body, PlannedBody step,
                          ControlPlan& control) {
    control.schedule.rotation = rotate_buffers(
        carried, body, step, [&](Ports ports) { return plan_body(body, std::move(ports)); });
    if (!control.schedule.rotation.targets.empty()) {
      plan_steps(step.plan);
      control.bodies[0] = std::move(step);
    }
    if (!options_.target.has_groups()) return;
    join_short_steps(control.bodies[0].plan, options_.target);
    if (control.bodies.size() > 1 && !control.schedule.step_tests)
      join_short_steps(control.bodies[1].plan, options_.target);
  }

  PlanOptions options_;
  std::unordered_map<Hash, Outcome> known_;  ///< a C++ loop may have made many equal ones
};

}  // namespace

// Estimates for a large GPU, on which even a group that does nothing has to be dispatched.
double LaunchCount::skipped_microseconds() const {
  constexpr double for_each_launch = 1.5, for_each_group = 0.0007;
  return for_each_launch * static_cast<double>(launches) +
         for_each_group * static_cast<double>(groups);
}

Ports ports_of_body(const Function& body, std::size_t carried) {
  Ports ports;
  const auto add = [&](std::vector<Port>& list, const Formula& node) {
    list.push_back({dense_layout(node->type, node->shape)});
    if (list.size() <= carried) list.back().region = list.size() - 1;
  };
  for (const Formula& parameter : body.parameters) add(ports.parameters, parameter);
  for (const Formula& result : body.results) add(ports.results, result);
  return ports;
}

Plan plan_bodies(Plan plan, const PlanOptions& options) {
  ControlPlanner(options).plan_steps(plan);
  return plan;
}

}  // namespace weft::detail
