// Contracts products and sums, in the order of the program.
#include "kernel/multiply_add.hpp"

#include <algorithm>

namespace weft::detail::ir {
namespace {

class Contraction {
 public:
  explicit Contraction(Kernel& kernel)
      : kernel_(kernel), uses_(kernel.instructions.size()), holds_product_(uses_.size()) {
    walk(kernel, kernel.body, [&](Id id) {
      for (const Id operand : kernel[id].operands) ++uses_[operand];
    });
  }

  Block contracted(const Block& block) {
    Block result;
    for (const Id id : block) {
      if (!fuse(id, result)) note_products(id);
      for (Block Instruction::*inner : {&Instruction::body, &Instruction::otherwise}) {
        Block nested = contracted(Block(kernel_[id].*inner));
        kernel_[id].*inner = std::move(nested);
      }
      result.push_back(id);
    }
    return result;
  }

 private:
  bool is_floating(Id id, std::initializer_list<Op> ops) const {
    const Instruction& it = kernel_[id];
    return it.code == Code::operation && kind_of(it.type) == Kind::floating &&
           std::ranges::count(ops, it.op) > 0;
  }

  /// Makes the instruction an `fma` if it may be one. A negation that this needs joins the block.
  bool fuse(Id id, Block& block) {
    if (!is_floating(id, {Op::add, Op::subtract})) return false;
    const Instruction sum = kernel_[id];
    for (int side = 0; side < 2; ++side) {
      const Id product = sum.operands[side];
      const Id other = sum.operands[1 - side];
      if (!is_floating(product, {Op::multiply}) || uses_[product] != 1 || holds_product_[other])
        continue;
      Operands operands = kernel_[product].operands;
      operands.push_back(other);
      if (sum.op == Op::subtract) {
        Id& negated = operands[side == 0 ? 2 : 0];
        negated =
            kernel_.add({Code::operation, sum.type, operand_list({negated}), 0, Op::negative});
        block.push_back(negated);
      }
      kernel_[id] = {Code::operation, sum.type, operands, 0, Op::fma};
      return true;
    }
    return false;
  }

  /// A rounded product stays one through sums, signs, choices, variables and a struct's words.
  void note_products(Id id) {
    const Instruction& it = kernel_[id];
    const bool is_given =
        std::ranges::any_of(it.operands, [&](Id operand) { return holds_product_[operand]; });
    if (it.code == Code::assign) {
      holds_product_[it.operands[0]] = is_given;
      return;
    }
    const bool passes_on =
        it.code == Code::variable || it.code == Code::read || it.code == Code::bitcast ||
        is_floating(id, {Op::add, Op::subtract, Op::negative, Op::positive, Op::abs, Op::fabs,
                         Op::where, Op::minimum, Op::maximum});
    holds_product_[id] =
        is_floating(id, {Op::multiply, Op::square, Op::pow}) || (passes_on && is_given);
  }

  Kernel& kernel_;
  std::vector<int> uses_;
  std::vector<bool> holds_product_;
};

}  // namespace

void fuse_multiply_add(Kernel& kernel) {
  kernel.body = Contraction(kernel).contracted(kernel.body);
}

}  // namespace weft::detail::ir
