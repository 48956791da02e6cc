// Steps for users' kernels and for control flow.
#include "plan/multi_output_steps.hpp"

#include <algorithm>

#include "core/layout.hpp"

namespace weft::detail {
namespace {

/// A stack of `count` arrays, each dense and aligned, so that one compiled body can take any of
/// them.
Layout stack_layout(Type type, std::int64_t count, const Shape& shape) {
  const Layout row = dense_layout(type, shape);
  Layout layout{type, {count}, {divide_up(byte_count(row), vector_bytes) * vector_bytes}};
  layout.shape.append(row.shape.data(), row.shape.size());
  layout.strides.append(row.strides.data(), row.strides.size());
  return layout;
}

BufferRef new_stack(Type type, std::int64_t count, const Shape& shape, Plan& plan) {
  const Layout layout = stack_layout(type, count, shape);
  return {plan.add_temporary(count * layout.strides[0]), layout};
}

}  // namespace

BufferRef buffer_to_read(const Node& producer, std::size_t number, Graph::Index operand,
                         Planner& planner) {
  BufferRef buffer = planner.buffers[operand].value();
  const auto* control = producer.as<node::Control>();
  if (control != nullptr && number < control->flow->carried + control->flow->sliced) {
    const Node& row = *control->flow->bodies[0].parameters[number];
    const std::int64_t count = control->flow->count;
    if (buffer.misalignment == 0 && buffer.layout == stack_layout(row.type, count, row.shape))
      return buffer;
    buffer = new_stack(row.type, count, row.shape, planner.plan);
  } else {
    if (is_plain(buffer)) return buffer;
    buffer = planner.temporary_for(operand);
  }
  planner.copy(operand, buffer);
  return buffer;
}

void add_kernel_step(const KernelLaunch& launch, const std::vector<BufferRef>& operands,
                     Plan& plan) {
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
  if (launch.print_buffer_position) {
    step.bindings.push_back(
        {{Slot::Role::print_buffer}, 0, *launch.print_buffer_position, sizeof(void*)});
    plan.prints = true;
  }
  plan.kernels.push_back(*launch.kernel);
  plan.steps.push_back(std::move(step));
}

std::vector<BufferRef> add_control_step(const std::shared_ptr<const ControlFlow>& flow,
                                        const std::vector<BufferRef>& operands, Plan& plan) {
  std::vector<BufferRef> made;
  const Formulas& results = flow->bodies[0].results;
  if (flow->form == ControlFlow::Form::while_loop)
    made.push_back({plan.add_temporary(2 * flag_spacing), dense_layout(Type::b8, {})});
  for (std::size_t i = flow->carried; i < results.size(); ++i) {
    const Layout layout = dense_layout(results[i]->type, results[i]->shape);
    made.push_back(flow->form == ControlFlow::Form::repeat
                       ? new_stack(layout.type, flow->count, layout.shape, plan)
                       : BufferRef{plan.add_temporary(byte_count(layout)), layout});
  }
  Step step;
  step.control = flow;
  const auto bind = [&](const BufferRef& buffer) {
    const std::int64_t stride = buffer.layout.strides.empty() ? 0 : buffer.layout.strides[0];
    step.bindings.push_back({buffer.slot, stride, 0, 0});
  };
  std::ranges::for_each(operands, bind);
  std::ranges::for_each(made, bind);
  plan.steps.push_back(std::move(step));
  return made;
}

}  // namespace weft::detail
