// Lowers a KernelOp for a device, which makes it a UserKernel node.
#include "core/layout.hpp"
#include "device/runtime/context.hpp"
#include "frontend/kernels/user_kernel.hpp"
#include "frontend/recording/history.hpp"
#include "kernel/autodiff/replicas.hpp"
#include "kernel/autodiff/shadows.hpp"
#include "kernel/lowering.hpp"
#include "kernel/to_tape.hpp"
#include "ops/kernel/op.hpp"
#include "support/thread_pool.hpp"

namespace weft::detail {
namespace {

Formula lowered_launch(const Formula& node, Context& context, bool items_are_tasks) {
  const auto& op = static_cast<const KernelOp&>(*op_of(*node));
  const portable::Program& program = op.program();
  std::vector<KernelArgument> arguments;
  std::vector<bool> is_scalar;
  Formulas arrays;
  std::vector<std::size_t> array_number;
  std::vector<RunTimeLiteral> run_time;
  for (std::size_t i = 0; i < node->operands.size(); ++i) {
    const Formula& operand = node->operands[i];
    const auto* constant = i >= op.updated ? operand->as<node::Argument>() : nullptr;
    arguments.push_back({{nullptr, nullptr, dense_layout(operand->type, operand->shape)},
                         constant != nullptr ? operand : nullptr,
                         program.arrays[i].path});
    is_scalar.push_back(constant != nullptr);
    array_number.push_back(arrays.size());
    if (constant != nullptr) run_time.push_back(constant->literal);
    else arrays.push_back(operand);
  }

  const KernelIdentity identity{
      std::make_shared<History>(Subject{program.label, Subject::Language::kernel}, Hash{}),
      program.name,
      {.is_exact = program.is_exact}};
  const auto no_body = [](const Symbol* /*arguments*/) {};
  const portable::Grid& grid = program.grid;
  const KernelCall call{identity,          arguments,   no_body,    nullptr,
                        grid.has_groups(), &grid.range, &grid.group};
  KernelForm form = form_of(call, true);
  for (std::size_t i = 0; i < form.arguments.size(); ++i) {
    form.arguments[i].replica_axes = program.arrays[i].replica_axes;
    form.arguments[i].shape = program.arrays[i].shape;
  }
  const Target& target = context.driver().info().target;
  CompiledKernel kernel(lower_kernel(to_tape(program, is_scalar), {}, form, target), call, context,
                        CompiledKernel::Use::describe);
  if (items_are_tasks) kernel.use_a_task_for_each_item();
  KernelLaunch launch = kernel.describe(call, {});
  for (KernelLaunch::Pointer& pointer : launch.pointers)
    pointer.operand = array_number[pointer.operand];
  launch.writes.assign(arrays.size(), false);
  std::fill_n(launch.writes.begin(), op.updated, true);
  launch.run_time = std::move(run_time);
  KeyWriter structure;
  structure.add_hash(op.code->hash);
  for (const bool it : is_scalar) structure.add(it);
  launch.structure = structure.hash();

  return make_multi_output(
      node::UserKernel{std::make_shared<const KernelLaunch>(std::move(launch))}, std::move(arrays));
}

}  // namespace

Formula KernelOp::select_implementation(const Formula& node, Device device) const {
  Context& context = context_of(device);
  const std::optional<portable::Replicated> spread =
      !program().is_derived ? std::nullopt
      : device.is_cpu()     ? portable::replicated_for_threads(program(), thread_count())
                            : portable::replicated_for_lanes(program());
  if (!spread) return lowered_launch(node, context, false);

  Formulas operands = node->operands;
  for (const auto& [id, stand_in] : spread->stand_ins)
    operands[id] = portable::dead_shadow(stand_in.array.type, stand_in.array.shape, true);
  const auto spread_code = std::make_shared<const HashedProgram>(spread->program);
  const Formula launch =
      lowered_launch(make_op<KernelOp>({spread_code, updated}, operands), context, device.is_cpu());
  Formulas results;
  for (std::size_t i = 0; i < updated; ++i) {
    results.push_back(get_result(launch, i, operands[i]->type, operands[i]->shape));
    if (spread->stand_ins.contains(i))
      results[i] = spread->stand_ins.at(i).merge(node->operands[i], results[i]);
  }
  return make_multi_output(node::Tuple{}, std::move(results));
}

}  // namespace weft::detail
