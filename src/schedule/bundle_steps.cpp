// Steps for users' kernels and for control flow.
#include "schedule/bundle_steps.hpp"

#include <algorithm>

#include "base/layout.hpp"

namespace weft::detail {
namespace {

/// Rows of the shape, each dense and aligned, so that one compiled body takes any of them.
Layout stack_layout(Type type, std::int64_t count, const Shape& shape) {
  const Layout row = dense_layout(type, shape);
  Layout layout{type, {count}, {divide_up(byte_count(row), pack_bytes) * pack_bytes}};
  layout.shape.append(row.shape.data(), row.shape.size());
  layout.strides.append(row.strides.data(), row.strides.size());
  return layout;
}

Home new_stack(Type type, std::int64_t count, const Shape& shape, Plan& plan) {
  const Layout layout = stack_layout(type, count, shape);
  return {plan.add_temporary(count * layout.strides[0]), layout};
}

}  // namespace

Home home_to_read(const Node& bundle, std::size_t number, Graph::Index operand, Planner& planner) {
  Home home = planner.homes[operand].value();
  const auto* control = bundle.as<node::Control>();
  if (control != nullptr && number < control->flow->carried + control->flow->sliced) {
    const Node& row = *control->flow->bodies[0].parameters[number];
    const std::int64_t count = control->flow->count;
    if (home.misalignment == 0 && home.layout == stack_layout(row.type, count, row.shape))
      return home;
    home = new_stack(row.type, count, row.shape, planner.plan);
  } else {
    if (is_plain(home)) return home;
    home = planner.temporary_for(operand);
  }
  planner.compute(operand, home);
  return home;
}

void add_kernel_step(const KernelLaunch& launch, const std::vector<Home>& operands, Plan& plan) {
  Step step{plan.kernels.size(), launch.groups, launch.arguments, {}};
  for (const KernelLaunch::Pointer& pointer : launch.pointers)
    step.bindings.push_back(
        {operands[pointer.operand].slot, pointer.offset, pointer.position, sizeof(void*)});
  for (const KernelLaunch::Scalar& scalar : launch.scalars) {
    if (const RunTimeLiteral literal = launch.run_time_literal(scalar.literal))
      step.bindings.push_back(
          {{Slot::Role::literal, *literal}, scalar.offset, scalar.position, scalar.size});
  }
  if (launch.status_position) {
    step.bindings.push_back({{Slot::Role::status}, 0, *launch.status_position, sizeof(void*)});
    plan.checks = true;
  }
  if (launch.mailbox_position) {
    step.bindings.push_back({{Slot::Role::mailbox}, 0, *launch.mailbox_position, sizeof(void*)});
    plan.prints = true;
  }
  plan.kernels.push_back(*launch.kernel);
  plan.steps.push_back(std::move(step));
}

std::vector<Home> add_control_step(const std::shared_ptr<const ControlFlow>& flow,
                                   const std::vector<Home>& operands, Plan& plan) {
  std::vector<Home> made;
  const Formulas& results = flow->bodies.back().results;
  // A while loop's last body is its test, whose result needs a place too.
  for (std::size_t i = flow->form == ControlFlow::Form::while_loop ? 0 : flow->carried;
       i < results.size(); ++i) {
    const Layout layout = dense_layout(results[i]->type, results[i]->shape);
    made.push_back(flow->form == ControlFlow::Form::repeat
                       ? new_stack(layout.type, flow->count, layout.shape, plan)
                       : Home{plan.add_temporary(byte_count(layout)), layout});
  }
  Step step;
  step.control = flow;
  const auto bind = [&](const Home& home) {
    const std::int64_t stride = home.layout.strides.empty() ? 0 : home.layout.strides[0];
    step.bindings.push_back({home.slot, stride, 0, 0});
  };
  std::ranges::for_each(operands, bind);
  std::ranges::for_each(made, bind);
  plan.steps.push_back(std::move(step));
  return made;
}

}  // namespace weft::detail
