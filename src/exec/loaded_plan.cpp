// Loads a plan's kernels, compiles its bodies, and describes it.
#include "exec/loaded_plan.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "core/layout.hpp"
#include "exec/executable.hpp"
#include "exec/workspace.hpp"
#include "loops/traffic.hpp"
#include "plan/loop_outline.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

std::atomic<std::uint64_t> last_serial = 0;

/// For example `exp, multiply (3), add`.
std::string operation_list(const std::vector<const char*>& operations) {
  std::vector<std::string> names;
  for (const char* name : operations) {
    if (std::ranges::count(names, name) == 0) names.emplace_back(name);
  }
  for (std::string& name : names) {
    if (const auto count = std::ranges::count(operations, name); count > 1)
      name += text(" ({})", count);
  }
  return names.empty() ? "copy" : join(names, ", ");
}

}  // namespace

LoadedPlan::LoadedPlan(Plan unloaded, Context& owner, bool of_statement,
                       const Predicates& predicates)
    : context(owner),
      is_statement(of_statement),
      serial(++last_serial),
      plan(predicated(std::move(unloaded), predicates)) {
  kernels = load_kernels(std::exchange(plan.kernels, {}), context, bytes_);
  memory = !is_statement && command_graph_mode(context) == CommandGraphMode::branches
               ? memory_for_branches(*this)
               : MemoryPlan(plan);
  for (const ConstantTable& table : plan.tables) bytes_ += table.recipe_bytes;
  for (std::size_t number = 0; number < plan.steps.size(); ++number) {
    const Step& step = plan.steps[number];
    bytes_ += sizeof step + step.arguments.size() + step.bindings.size() * sizeof(Binding);
    if (step.traffic) bytes_ += step.traffic->size() * sizeof(Touch);
    if (step.control) load_bodies(number, predicates);
  }
  if (context.device().is_cpu()) expect_runs(1);
}

void LoadedPlan::expect_runs(double count) const {
  // Low estimates of the interpreter's time. A kernel that they miss is found when it runs.
  constexpr double launch_nanoseconds = 1000, group_nanoseconds = 5000, byte_nanoseconds = 0.1;
  for (std::size_t number = 0; number < plan.steps.size(); ++number) {
    const Step& step = plan.steps[number];
    if (step.control) {
      const bool repeats = step.control->form == ControlFlow::Form::repeat;
      for (const Executable& body : controls.at(number).bodies)
        body.loaded().expect_runs(repeats ? count * static_cast<double>(step.control->count)
                                          : count);
    } else if (!step.call && !kernels[step.kernel].code->is_loaded() && !is_statement) {
      double bytes = 0;
      for (const Touch& touch : step.traffic.value_or(std::vector<Touch>()))
        bytes += static_cast<double>(byte_count(touch.layout));
      const double each = std::max({launch_nanoseconds, byte_nanoseconds * bytes,
                                    group_nanoseconds * static_cast<double>(step.groups - 1)});
      kernels[step.kernel].code->expect_work(count * each);
    }
  }
}

LoadedPlan::~LoadedPlan() {
  if (!is_statement) Workspace::forget(serial, context);
}

void LoadedPlan::load_bodies(std::size_t step, const Predicates& outer) {
  const std::shared_ptr<const ControlPlan> planned = std::move(plan.steps[step].control_plan);
  const bool is_loop = plan.steps[step].control->form == ControlFlow::Form::while_loop;
  LoadedControl& control = controls[step];
  control.schedule = planned->schedule;
  for (const PlannedBody& body : planned->bodies) {
    Predicates predicates = outer;
    const LaunchPredicate side =
        control.bodies.empty() ? LaunchPredicate::if_set : LaunchPredicate::if_clear;
    if (control.schedule.is_predicated)
      predicates.push_back(is_loop ? LaunchPredicate::while_set : side);
    bytes_ += control.bodies.emplace_back(body, predicates, context).bytes();
  }
}

std::string_view LoadedPlan::name_of(const Step& step) const {
  constexpr std::string_view libraries[] = {"library_fft", "library_matmul", "library_solver",
                                            "library_conv", "library_attention"};
  static_assert(std::size(libraries) == std::variant_size_v<LibraryCall>);
  return step.call ? libraries[plan.calls[*step.call].index()] : kernels[step.kernel].name;
}

double LoadedPlan::bytes_moved() const {
  auto total = static_cast<double>(cost_of(plan).bytes);
  for (const auto& [step, control] : controls) {
    const ControlFlow& flow = *plan.steps[step].control;
    double once = 0;
    for (const Executable& body : control.bodies) {
      const double own = body.loaded().bytes_moved();
      once = flow.form == ControlFlow::Form::branch ? std::max(once, own) : once + own;
    }
    total += flow.form == ControlFlow::Form::repeat ? static_cast<double>(flow.count) * once : once;
  }
  return total;
}

std::string LoadedPlan::explain(const std::string& indent) const {
  std::string lines;
  for (std::size_t step = 0; const Note& note : plan.notes) {
    std::vector<std::string> names;
    std::vector<const Step*> firsts;  // the first launch of each kernel
    std::vector<int> counts;
    std::string nested;
    for (; step < note.end_step; ++step) {
      const Step& it = plan.steps[step];
      if (it.control) {
        nested = text("{}  {}:\n", indent, title_of(*it.control, controls.at(step).schedule));
        for (const Executable& body : controls.at(step).bodies)
          nested += body.loaded().explain(indent + "    ");
        continue;
      }
      const std::size_t number = std::ranges::find(names, name_of(it)) - names.begin();
      if (number == names.size()) {
        names.emplace_back(name_of(it));
        firsts.push_back(&it);
        counts.push_back(0);
      }
      ++counts[number];
    }
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (!firsts[i]->schedule.empty()) names[i] += text(" [{}]", firsts[i]->schedule);
      if (counts[i] > 1) names[i] += text(" x {}", counts[i]);
    }
    if (!names.empty()) {
      lines += text("{}  {}: {}; reads {}, writes {}\n", indent, join(names, " + "),
                    operation_list(note.operations), byte_text(note.bytes_read),
                    byte_text(note.bytes_written));
    }
    lines += nested;
  }
  const std::int64_t launches = cost_of(plan).launches;
  return text("{}{} kernel{}, {} moved, {} of temporaries\n{}", indent, launches,
              launches == 1 ? "" : "s",
              byte_text(static_cast<std::uint64_t>(std::min(bytes_moved(), 0x1p63))),
              byte_text(memory.bytes), lines);
}

}  // namespace weft::detail
