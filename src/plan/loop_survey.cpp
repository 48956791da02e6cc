// Weighs the launches that one kernel saves against running each step's groups one after another.
#include "plan/loop_survey.hpp"

#include <algorithm>
#include <cstring>

#include "codegen/inlining.hpp"
#include "codegen/path_length.hpp"

namespace weft::detail {
namespace {

/// Rough times, in nanoseconds. A GPU's instruction waits for the previous one of its item, and its
/// group for a load and a barrier. The CPU's launch includes what constant extents save.
struct StepTimes {
  double launch, group, instruction;
  std::int64_t max_serial_groups;  ///< a launch runs more than this in parallel
  double fork;                     ///< what that adds
};
constexpr StepTimes gpu_step_times{2000, 120, 3, 1, 0}, cpu_step_times{500, 5, 0.3, 4, 4000};

/// The kernel is compiled for its exact shapes, as one piece. So it must replace this many
/// launches, take at most this share of their time, and stay below this size.
constexpr double min_replaced_launches = 32, max_time_share = 0.9;
constexpr std::size_t max_spliced_instructions = 12000;
/// A GPU's compiler moves a step's addresses out of the loop. Those of a longer step would spill.
constexpr std::size_t max_gpu_step_instructions = 1500;

/// A loop within a kernel may have any length. It is taken as short where that only adds to both
/// ways, and as long in the groups that would no longer run in parallel.
constexpr int few_iterations = 4, many_iterations = 256;

std::vector<std::optional<std::int64_t>> known_integers(const Step& step,
                                                        const ir::Kernel& kernel) {
  std::vector<std::optional<std::int64_t>> values;
  for (const ir::Parameter& parameter : kernel.parameters) {
    std::optional<std::int64_t>& value = values.emplace_back();
    if (std::ranges::count(step.bindings, parameter.offset, &Binding::position) > 0) continue;
    std::memcpy(&value.emplace(0), &step.arguments[parameter.offset], size_of(parameter.type));
    if (parameter.type == Type::i32) value = static_cast<std::int32_t>(*value);
  }
  return values;
}

struct Surveyor {
  /// Adds a body that runs so many times in each iteration. False if it cannot be part of a kernel.
  bool add(const Plan& plan, double times) {
    // A tiled loop takes as long either way, and its kernel does not show how long that is.
    const double tiled = times * 1000 * plan.tiled_microseconds();
    apart += tiled;
    together += tiled;
    return !plan.prints && std::ranges::all_of(plan.steps, [&](const Step& step) {
      return !step.call && (step.control ? add_nested(step, times)
                                         : add_launch(step, plan.kernels[step.kernel], times));
    });
  }

  /// A nested loop that is small and long has become a kernel already.
  bool add_nested(const Step& step, double times) {
    const ControlFlow& flow = *step.control;
    const ControlPlan& control = *step.control_plan;
    if (flow.form == ControlFlow::Form::while_loop || !control.schedule.rotation.targets.empty())
      return false;
    times *= static_cast<double>(std::max<std::int64_t>(flow.count, 1));
    return std::ranges::all_of(control.bodies,
                               [&](const PlannedBody& body) { return add(body.plan, times); });
  }

  bool add_launch(const Step& step, const ir::Kernel& kernel, double times) {
    const auto known = known_integers(step, kernel);
    const auto group_time = [&](int iterations) {
      return cost.group + cost.instruction * ir::path_length(kernel, known, iterations);
    };
    const double first = group_time(few_iterations);
    launches += times;
    const double serial =
        first + static_cast<double>(step.groups - 1) * group_time(many_iterations);
    apart += times *
             (cost.launch + (step.groups <= cost.max_serial_groups ? serial : cost.fork + first));
    together += times * serial;
    instructions += kernel.instructions.size();
    longest_step = std::max(longest_step, kernel.instructions.size());
    survey.group_size = std::max(survey.group_size, kernel.group_size);
    survey.scratch_bytes = std::max(survey.scratch_bytes, ir::scratch_bytes(kernel));
    if (ir::has_collectives(kernel))
      smallest_collective = std::min(smallest_collective, kernel.group_size);
    return instructions <= max_spliced_instructions;
  }

  StepTimes cost;
  LoopSurvey survey = {};
  int smallest_collective = INT32_MAX;  ///< the least group size of the kernels that need all items
  std::size_t instructions = 0, longest_step = 0;
  double launches = 0, apart = 0, together = 0;
};

}  // namespace

std::optional<LoopSurvey> survey_small_loop(const ControlFlow& flow, const ControlPlan& control,
                                            const Target& target) {
  const bool is_while = flow.form == ControlFlow::Form::while_loop;
  if (!is_while && flow.form != ControlFlow::Form::repeat) return std::nullopt;
  Surveyor all{target.has_groups() ? gpu_step_times : cpu_step_times};
  if (!all.add(control.bodies[0].plan, 1) ||
      (is_while && !all.add(control.bodies[1].plan, control.schedule.step_tests ? 0 : 1)))
    return std::nullopt;
  const bool fits = target.has_groups() ? all.survey.group_size <= all.smallest_collective &&
                                              all.longest_step <= max_gpu_step_instructions &&
                                              all.survey.scratch_bytes < target.group_local_bytes()
                                        : all.survey.group_size == 1;
  const bool is_long =
      is_while || all.launches * static_cast<double>(flow.count) >= min_replaced_launches;
  if (!fits || !is_long || all.together > max_time_share * all.apart) return std::nullopt;
  return all.survey;
}

bool is_shorter_than_a_launch(const Step& step, const ir::Kernel& kernel) {
  const double length = ir::path_length(kernel, known_integers(step, kernel), many_iterations);
  return gpu_step_times.instruction * length < gpu_step_times.launch;
}

}  // namespace weft::detail
