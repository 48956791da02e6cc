// An arm holds only arithmetic. Its loads and checks stay outside the branch.
#include "loops/skipped_arms.hpp"

#include <algorithm>

#include "codegen/spelling.hpp"

namespace weft::detail {
namespace {

bool is_where(const Instruction& it) {
  return it.form == Instruction::Form::apply && it.op == Op::where;
}

bool is_arithmetic(const Instruction& it) {
  return it.form == Instruction::Form::apply || it.form == Instruction::Form::convert;
}

/// A branch keeps later loads from starting early. These operations have branches already.
bool is_slow_in_double(const Instruction& it) {
  return it.form == Instruction::Form::apply && it.type == Type::f64 &&
         ir::cost_of(it.op, it.type) > 1;
}

/// A nested `where` is left out, so that branches do not nest.
std::vector<std::size_t> only_needed_by(std::size_t value, const Nest& nest,
                                        const std::vector<int>& uses) {
  std::vector<std::size_t> arm, pending{value};
  std::map<std::size_t, int> seen;
  while (!pending.empty()) {
    const std::size_t i = pending.back();
    pending.pop_back();
    const Instruction& it = nest.program[i];
    if (!is_arithmetic(it) || is_where(it) || ++seen[i] != uses[i]) continue;
    arm.push_back(i);
    pending.insert(pending.end(), it.operands.begin(), it.operands.end());
  }
  std::ranges::sort(arm);
  return arm;
}

}  // namespace

SkippedArms find_skipped_arms(const Nest& nest, const std::vector<int>& uses) {
  SkippedArms arms;
  std::vector<bool> is_positional(uses.size());
  for (std::size_t i = 0; i < uses.size(); ++i) {
    const Instruction& it = nest.program[i];
    is_positional[i] =
        it.form == Instruction::Form::index || it.form == Instruction::Form::negative ||
        it.form == Instruction::Form::argument ||
        (is_arithmetic(it) &&
         std::ranges::all_of(it.operands, [&](std::size_t from) { return is_positional[from]; }));
    if (uses[i] == 0 || !is_where(it) || !is_positional[it.operands[0]]) continue;
    for (const std::size_t side : {1, 2}) {
      std::vector<std::size_t> arm = only_needed_by(it.operands[side], nest, uses);
      const auto is_slow = [&](std::size_t own) { return is_slow_in_double(nest.program[own]); };
      if (std::ranges::any_of(arm, is_slow)) arms[{i, side}] = std::move(arm);
    }
  }
  return arms;
}

}  // namespace weft::detail
