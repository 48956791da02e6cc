// Propagates "may differ between items" from the item's index to a fixed point.
#include "codegen/uniformity.hpp"

#include <algorithm>
#include <utility>

namespace weft::detail::ir {
namespace {

class Divergence {
 public:
  explicit Divergence(const Kernel& kernel)
      : kernel_(kernel), varies_(kernel.instructions.size()), is_uniform_(varies_.size()) {
    for (Id id = 0; id < varies_.size(); ++id) {
      varies_[id] = kernel[id].code == Code::item_index || kernel[id].code == Code::private_array;
    }
    // A written argument varies, as another group may write it between two items' loads.
    walk(kernel, kernel.body, [&](Id id) {
      const Code code = kernel[id].code;
      if (code != Code::store && code != Code::store_vector && code != Code::atomic) return;
      const Id memory = memory_of(kernel, kernel[id].operands[0]);
      if (kernel[memory].code == Code::parameter) varies_[memory] = true;
    });
    while (std::exchange(changed_, false)) visit(kernel.body, false, 0);
  }

  bool found() const { return found_; }
  const std::vector<bool>& uniform() const { return is_uniform_; }

 private:
  void mark(Id id) {
    changed_ = changed_ || !varies_[id];
    varies_[id] = true;
  }

  /// A loop or a branch varies if items may take different paths through it.
  void visit(const Block& block, bool divergent, Id loop) {
    for (const Id id : block) {
      const Instruction& instruction = kernel_[id];
      const Code code = instruction.code;
      const bool depends = std::ranges::any_of(
          instruction.operands, [&](Id operand) { return varies_[memory_of(kernel_, operand)]; });
      if (depends || is_collective(code) || code == Code::atomic) mark(id);
      if (code == Code::assign && (depends || divergent)) mark(instruction.operands[0]);
      if (code == Code::jump && divergent) mark(loop);
      found_ = found_ || (is_collective(code) && divergent);
      is_uniform_[id] = !divergent && !varies_[id];
      visit(instruction.body, divergent || varies_[id], code == Code::when ? loop : id);
      visit(instruction.otherwise, divergent || varies_[id], loop);
    }
  }

  const Kernel& kernel_;
  std::vector<bool> varies_;
  std::vector<bool> is_uniform_;
  bool changed_ = true;
  bool found_ = false;
};

}  // namespace

bool has_divergent_collective(const Kernel& kernel) { return Divergence(kernel).found(); }

std::vector<bool> uniform_control(const Kernel& kernel) { return Divergence(kernel).uniform(); }

}  // namespace weft::detail::ir
