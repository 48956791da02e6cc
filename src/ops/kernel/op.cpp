// Makes the node for a portable program.
#include "ops/kernel/op.hpp"

#include "kernel/slices.hpp"

namespace weft::detail {
namespace {

using portable::ArrayId;

/// The arrays that the program uses: the operands that it writes, the other operands, and its own.
std::vector<ArrayId> arrays_in_order(const portable::Program& program, std::size_t& updated) {
  std::vector<bool> is_used(program.arrays.size());
  program.for_each([&](const portable::Statement& it) {
    if (it.has_access() || it.code == portable::Statement::Code::declare)
      is_used[it.access.array] = true;
  });
  const std::vector<bool> is_written = program.written();
  std::vector<ArrayId> order;
  for (const int rank : {0, 1, 2}) {
    for (ArrayId id = 0; id < is_used.size(); ++id) {
      const bool is_operand = program.arrays[id].space == portable::Array::Space::operand;
      if (is_used[id] && rank == (!is_operand ? 2 : is_written[id] ? 0 : 1)) order.push_back(id);
    }
    if (rank == 0) updated = order.size();
  }
  return order;
}

void renumber(portable::Block& block, const std::vector<ArrayId>& numbers) {
  for (portable::Statement& it : block) {
    if (it.has_access() || it.code == portable::Statement::Code::declare)
      it.access.array = numbers[it.access.array];
    renumber(it.body, numbers);
    renumber(it.otherwise, numbers);
  }
}

}  // namespace

Controlled launched(const portable::Program& program, const Formulas& operands,
                    const std::set<ArrayId>& outputs) {
  portable::Program lean = without_dead_code(program, outputs);
  std::size_t updated = 0;
  const std::vector<ArrayId> order = arrays_in_order(lean, updated);
  std::vector<portable::Array> arrays;
  Formulas kept;
  // A multi-output operation must update something, even if it only prints.
  if (updated == 0) {
    arrays.push_back({portable::Array::Space::operand, Type::u8, {}});
    kept.push_back(zeros_of(Type::u8, {}));
  }
  std::vector<ArrayId> numbers(lean.arrays.size());
  for (const ArrayId id : order) {
    numbers[id] = arrays.size();
    arrays.push_back(lean.arrays[id]);
    const portable::Array& array = arrays.back();
    if (array.space != portable::Array::Space::operand) continue;
    const bool is_empty = count_of(array.shape) == 0;  // so nothing is planned to compute it
    kept.push_back(is_empty ? unwritten(array.type, array.shape) : operands[id]);
  }
  lean.arrays = std::move(arrays);
  renumber(lean.body, numbers);

  Controlled made{make_op<KernelOp>({std::make_shared<const HashedProgram>(std::move(lean)),
                                     std::max<std::size_t>(updated, 1)},
                                    std::move(kept)),
                  operands};
  for (std::size_t i = 0; i < updated; ++i) {
    const ArrayId id = order[i];
    if (outputs.contains(id))
      made.results[id] = get_result(made.node, i, operands[id]->type, operands[id]->shape);
  }
  return made;
}

}  // namespace weft::detail
