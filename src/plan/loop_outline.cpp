// Summarises the plans of bodies.
#include "plan/loop_outline.hpp"

#include "support/text.hpp"

namespace weft::detail {
namespace {

void add_operations(const ControlPlan& control, std::vector<const char*>& operations) {
  for (const PlannedBody& body : control.bodies) {
    for (const Note& note : body.plan.notes)
      operations.insert(operations.end(), note.operations.begin(), note.operations.end());
    for (const Step& step : body.plan.steps) {
      if (step.control) add_operations(*step.control_plan, operations);
    }
  }
}

}  // namespace

std::string title_of(const ControlFlow& flow, const ControlSchedule& schedule) {
  std::string title = flow.form == ControlFlow::Form::branch ? "cond" : "checkpoint";
  if (flow.form == ControlFlow::Form::repeat) title = text("repeat {} times", flow.count);
  if (flow.form == ControlFlow::Form::while_loop) {
    title = schedule.step_tests ? "while_loop, the body with the next test and then the first test"
                                : "while_loop, the body and then the test";
  }
  return text("{}{}{}", title, schedule.is_predicated ? ", predicated" : "",
              schedule.rotation.targets.empty() ? "" : ", rotating buffers");
}

std::string outline_of(const ControlFlow& flow, const ControlPlan& control) {
  std::string outline = title_of(flow, {.step_tests = control.schedule.step_tests});
  for (const PlannedBody& body : control.bodies) {
    std::vector<std::string> names;
    names.reserve(body.plan.steps.size());
    for (const Step& step : body.plan.steps) {
      names.push_back(step.control ? outline_of(*step.control, *step.control_plan)
                                   : body.plan.kernels[step.kernel].name);
    }
    outline += text(" ({})", join(names, " + "));
  }
  return outline;
}

void add_to_note(Note& note, const Note& more) {
  note.operations.insert(note.operations.end(), more.operations.begin(), more.operations.end());
  note.bytes_read += more.bytes_read;
  note.bytes_written += more.bytes_written;
}

Note note_on_loop(const ControlFlow& flow, const ControlPlan& control) {
  Note note{1, {}, 0, 0};
  add_operations(control, note.operations);
  const Function& body = flow.bodies[0];
  const auto bytes_of = [&](const Formula& value, bool has_rows) {
    return count_of(value->shape) * size_of(value->type) * (has_rows ? flow.count : 1);
  };
  for (std::size_t i = 0; i < body.parameters.size(); ++i) {
    note.bytes_read +=
        bytes_of(body.parameters[i], i >= flow.carried && i < flow.carried + flow.sliced);
  }
  for (std::size_t i = 0; i < body.results.size(); ++i)
    note.bytes_written += bytes_of(body.results[i], i >= flow.carried);
  return note;
}

}  // namespace weft::detail
