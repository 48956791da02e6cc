// A launch without its prints, for the derivatives that run it again.
#include "passes/autodiff/silent.hpp"

#include "ops/kernel/op.hpp"

namespace weft::detail {

Formulas silent_launch(const Formula& node) {
  if (const auto* user = node->as<node::UserKernel>()) {
    if (!user->launch->print_buffer_position) return {};
    Formulas operands;
    for (const Formula& operand : node->operands)
      operands.push_back(make_parameter(operand->type, operand->shape));
    return substituted(rewritten(as_operation(remade(node, operands)).results, Silencer()),
                       operands, node->operands);
  }
  const auto* op = dynamic_cast<const KernelOp*>(op_of(*node));
  if (op == nullptr) return {};
  const portable::Program program = without_prints(op->program());
  if (hash_of(program) == op->code->hash) return {};
  std::set<portable::ArrayId> outputs;
  for (portable::ArrayId id = 0; id < op->updated; ++id) outputs.insert(id);
  return launched(program, node->operands, outputs).results;
}

}  // namespace weft::detail
