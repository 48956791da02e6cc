// A launch without its prints, for the derivatives that run it again.
#include "passes/autodiff/silent.hpp"

#include "ops/kernel/op.hpp"

namespace weft::detail {
namespace {

/// Returns how many it removed.
std::size_t remove_prints(portable::Block& block) {
  std::size_t count = std::erase_if(block, [](const portable::Statement& it) {
    return it.code == portable::Statement::Code::print;
  });
  for (portable::Statement& it : block)
    count += remove_prints(it.body) + remove_prints(it.otherwise);
  return count;
}

}  // namespace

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
  portable::Program program = op->program();
  if (remove_prints(program.body) == 0) return {};
  std::set<portable::ArrayId> outputs;
  for (portable::ArrayId id = 0; id < op->updated; ++id) outputs.insert(id);
  return launched(program, node->operands, outputs).results;
}

}  // namespace weft::detail
