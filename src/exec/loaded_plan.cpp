// Loads a plan's kernels, compiles its bodies, and describes it.
#include "exec/loaded_plan.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "core/layout.hpp"
#include "exec/executable.hpp"
#include "exec/workspace.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

std::atomic<std::uint64_t> last_serial = 0;

/// Every port of a body is dense and aligned, and the carried values are updated in place.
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

std::string title_of(const ControlFlow& flow) {
  if (flow.form == ControlFlow::Form::repeat) return text("repeat {} times", flow.count);
  if (flow.form == ControlFlow::Form::call) return "checkpoint";
  return flow.form == ControlFlow::Form::branch ? "cond" : "while_loop, the body and then the test";
}

}  // namespace

LoadedPlan::LoadedPlan(Plan unloaded, Context& owner, bool of_statement)
    : context(owner), is_statement(of_statement), serial(++last_serial), plan(std::move(unloaded)) {
  kernels = load_kernels(std::exchange(plan.kernels, {}), context, bytes_);
  memory = !is_statement && command_graph_mode(context) == CommandGraphMode::branches
               ? memory_for_branches(*this)
               : MemoryPlan(plan);
  for (const ConstantTable& table : plan.tables) bytes_ += table.recipe_bytes;
  for (std::size_t number = 0; number < plan.steps.size(); ++number) {
    const Step& step = plan.steps[number];
    bytes_ += sizeof step + step.arguments.size() + step.bindings.size() * sizeof(Binding);
    if (step.traffic) bytes_ += step.traffic->size() * sizeof(Touch);
    if (step.control) compile_bodies(number, *step.control);
  }
}

LoadedPlan::~LoadedPlan() {
  if (!is_statement) Workspace::forget(serial, context);
}

void LoadedPlan::compile_bodies(std::size_t step, const ControlFlow& flow) {
  for (std::size_t i = 0; i < flow.bodies.size(); ++i) {
    const bool is_test = flow.form == ControlFlow::Form::while_loop && i == 1;
    const Executable& body = bodies[step].emplace_back(
        flow.bodies[i], ports_of_body(flow.bodies[i], is_test ? 0 : flow.carried), context);
    bytes_ += body.bytes();
    plan.checks = plan.checks || body.plan().checks;
    plan.prints = plan.prints || body.plan().prints;
  }
}

std::string_view LoadedPlan::name_of(const Step& step) const {
  constexpr std::string_view libraries[] = {"library_fft", "library_matmul", "library_solver",
                                            "library_conv"};
  return step.call ? libraries[plan.calls[*step.call].index()] : kernels[step.kernel].name;
}

std::string LoadedPlan::explain(const std::string& indent) const {
  std::string lines;
  std::size_t launches = 0;
  std::int64_t moved = 0;
  for (std::size_t step = 0; const Note& note : plan.notes) {
    std::vector<std::string> names;
    std::string nested;
    for (; step < note.end_step; ++step) {
      const Step& it = plan.steps[step];
      if (!it.control) {
        names.emplace_back(name_of(it));
        if (!it.schedule.empty()) names.back() += text(" [{}]", it.schedule);
        continue;
      }
      nested = text("{}  {}:\n", indent, title_of(*it.control));
      for (const Executable& body : bodies.at(step))
        nested += body.loaded().explain(indent + "    ");
    }
    if (!names.empty()) {
      lines += text("{}  {}: {}; reads {}, writes {}\n", indent, join(names, " + "),
                    operation_list(note.operations), byte_text(note.bytes_read),
                    byte_text(note.bytes_written));
      moved += note.bytes_read + note.bytes_written;
    }
    lines += nested;
    launches += names.size();
  }
  return text("{}{} kernel{}, {} moved, {} of temporaries\n{}", indent, launches,
              launches == 1 ? "" : "s", byte_text(moved), byte_text(memory.bytes), lines);
}

}  // namespace weft::detail
