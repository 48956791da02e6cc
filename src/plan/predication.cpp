// Wraps the body of each kernel in a test of the flags, which become its last arguments.
#include "plan/predication.hpp"

#include <algorithm>

#include "support/text.hpp"

namespace weft::detail {
namespace {

constexpr std::uint32_t pointer_bytes = sizeof(void*);

void predicate_kernel(ir::Kernel& kernel, const Predicates& predicates) {
  using ir::Code;
  using ir::Id;
  using ir::operand_list;
  const auto add_flag = [&](ir::Passing passing) {
    const std::size_t number = kernel.parameters.size();
    kernel.parameters.push_back(
        {text("flag_{}", number), Type::u8, passing, kernel.argument_bytes});
    kernel.argument_bytes += pointer_bytes;
    return kernel.add({Code::parameter, Type::u8, {}, number});
  };
  const auto constant = [&](Type type, std::uint64_t bits) {
    return kernel.add({Code::constant, type, {}, bits});
  };
  ir::Block head;
  const auto append = [&](ir::Instruction instruction) {
    return head.emplace_back(kernel.add(std::move(instruction)));
  };
  const auto apply = [&](Op op, Id a, Id b) {
    return append({Code::operation, result_type(op, kernel[a].type), operand_list({a, b}), 0, op});
  };
  const auto when = [&](Id condition, ir::Block body) {
    append({Code::when, Type::b8, operand_list({condition}), 0, Op::add, "", std::move(body)});
  };
  const Id first = constant(Type::i32, 0), one = constant(Type::u8, 1);
  Id runs = constant(Type::b8, 1);
  for (const LaunchPredicate predicate : predicates) {
    const Id flag =
        append({Code::load, Type::u8, operand_list({add_flag(ir::Passing::read_pointer), first})});
    const Id bit = apply(Op::bitwise_and, flag, one);
    runs =
        apply(Op::bitwise_and, runs,
              apply(predicate == LaunchPredicate::if_clear ? Op::not_equal : Op::equal, bit, one));
    if (predicate != LaunchPredicate::while_set) continue;
    const Id group = kernel.add({Code::group_index, Type::i64});
    const Id item = kernel.add({Code::item_index, Type::i32});
    Id passes_on = apply(Op::not_equal, bit, one);
    passes_on = apply(Op::bitwise_and, passes_on, apply(Op::equal, group, constant(Type::i64, 0)));
    passes_on = apply(Op::bitwise_and, passes_on, apply(Op::equal, item, first));
    const Id count = apply(Op::add, flag, constant(Type::u8, 2));
    const Id next = add_flag(ir::Passing::write_pointer);
    when(passes_on, {kernel.add({Code::store, Type::u8, operand_list({next, first, count})})});
  }
  when(runs, std::move(kernel.body));
  kernel.body = std::move(head);
}

}  // namespace

Plan predicated(Plan plan, const Predicates& predicates) {
  if (predicates.empty()) return plan;
  const std::size_t flags =
      predicates.size() + std::ranges::count(predicates, LaunchPredicate::while_set);
  for (Step& step : plan.steps) {
    if (step.control) continue;
    std::uint32_t position = plan.kernels[step.kernel].argument_bytes;
    for (std::uint32_t i = 0; i < flags; ++i, position += pointer_bytes)
      step.bindings.push_back({{Slot::Role::flag, i}, 0, position, pointer_bytes});
    step.arguments.resize(position);
  }
  for (ir::Kernel& kernel : plan.kernels) predicate_kernel(kernel, predicates);
  return plan;
}

}  // namespace weft::detail
