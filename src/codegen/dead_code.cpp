// Copy propagation and dead code elimination.
#include "codegen/dead_code.hpp"

#include <numeric>
#include <optional>

namespace weft::detail::ir {
namespace {

class Liveness {
 public:
  explicit Liveness(const Kernel& kernel)
      : kernel_(kernel), live_(kernel.instructions.size()), implied_(live_.size()) {
    survey(kernel.body, std::nullopt, std::nullopt);
    while (!pending_.empty()) {
      const Id id = pending_.back();
      pending_.pop_back();
      if (live_[id]) continue;
      live_[id] = true;
      pending_.insert(pending_.end(), kernel[id].operands.begin(), kernel[id].operands.end());
      pending_.insert(pending_.end(), implied_[id].begin(), implied_[id].end());
    }
  }

  bool operator[](Id id) const { return live_[id]; }

 private:
  /// `condition` is the enclosing guard, if any. An effect in a guard's error branch is live only
  /// if the guard is live for another reason.
  void survey(const Block& block, std::optional<Id> parent, std::optional<Id> condition) {
    for (const Id id : block) {
      const Instruction& instruction = kernel_[id];
      if (parent) implied_[id].push_back(*parent);
      if (instruction.code == Code::assign)
        implied_[condition.value_or(instruction.operands[0])].push_back(id);
      if (has_effect(instruction.code)) (condition ? implied_[*condition] : pending_).push_back(id);
      survey(instruction.body, id, condition);
      survey(instruction.otherwise, id,
             instruction.code == Code::when && instruction.immediate != 0 ? id : condition);
    }
  }

  const Kernel& kernel_;
  std::vector<bool> live_;
  std::vector<std::vector<Id>> implied_;  ///< for each instruction, what else it keeps live
  std::vector<Id> pending_;
};

}  // namespace

void forward_variables(Kernel& kernel) {
  std::vector<bool> assigned(kernel.instructions.size());
  for (const Instruction& instruction : kernel.instructions) {
    if (instruction.code == Code::assign) assigned[instruction.operands[0]] = true;
  }
  // Operands are numbered before their users.
  std::vector<Id> stands_for(assigned.size());
  std::iota(stands_for.begin(), stands_for.end(), 0);
  for (Id id = 0; id < stands_for.size(); ++id) {
    Operands& operands = kernel[id].operands;
    for (Id& operand : operands) operand = stands_for[operand];
    if (kernel[id].code == Code::bitcast && kernel[operands[0]].code == Code::constant) {
      const Id constant =
          kernel.add({Code::constant, kernel[id].type, {}, kernel[operands[0]].immediate});
      stands_for[id] = constant;
    } else if (kernel[id].code == Code::read && !assigned[operands[0]])
      stands_for[id] = kernel[operands[0]].operands[0];
  }
}

void eliminate_dead_code(Kernel& kernel) {
  const Liveness live(kernel);
  const auto sweep = [&](Block& block) { std::erase_if(block, [&](Id id) { return !live[id]; }); };
  sweep(kernel.body);
  for (Instruction& instruction : kernel.instructions) {
    sweep(instruction.body);
    sweep(instruction.otherwise);
  }
}

}  // namespace weft::detail::ir
