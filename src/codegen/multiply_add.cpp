// Contracts products and sums, in program order.
#include "codegen/multiply_add.hpp"

#include <algorithm>

namespace weft::detail::ir {
namespace {

class Contraction {
 public:
  explicit Contraction(Kernel& kernel)
      : kernel_(kernel), uses_(kernel.instructions.size()), held_(uses_.size()) {
    walk(kernel, kernel.body, [&](Id id) {
      for (const Id operand : kernel[id].operands) ++uses_[operand];
    });
  }

  Block contracted(const Block& block) {
    Block result;
    for (const Id id : block) {
      if (fuse(id, result)) held_[id] = Held::contracted_product;
      else note_products(id);
      for (Block Instruction::*inner : {&Instruction::body, &Instruction::otherwise}) {
        Block nested = contracted(Block(kernel_[id].*inner));
        kernel_[id].*inner = std::move(nested);
      }
      result.push_back(id);
    }
    return result;
  }

 private:
  /// The kind of product that a value is or has among its terms. The largest kind present counts.
  enum class Held : std::uint8_t { no_product, contracted_product, rounded_product };

  bool is_floating(Id id, std::initializer_list<Op> ops) const {
    const Instruction& it = kernel_[id];
    return it.code == Code::operation && kind_of(it.type) == Kind::floating &&
           std::ranges::count(ops, it.op) > 0;
  }

  /// Whether a factor of the product is a negation.
  bool is_negated(Id product) const {
    return std::ranges::any_of(kernel_[product].operands,
                               [&](Id factor) { return is_floating(factor, {Op::negative}); });
  }

  /// Turns the instruction into an `fma` if that is allowed, appending any negation to `block`.
  bool fuse(Id id, Block& block) {
    if (!is_floating(id, {Op::add, Op::subtract})) return false;
    const Instruction sum = kernel_[id];
    for (int side = 0; side < 2; ++side) {
      const Id product = sum.operands[side];
      const Id other = sum.operands[1 - side];
      if (!is_floating(product, {Op::multiply}) || uses_[product] != 1) continue;
      const bool is_difference = sum.op == Op::subtract || is_negated(product);
      if (held_[other] > (is_difference ? Held::no_product : Held::contracted_product)) continue;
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

  /// Propagates `Held` through sums, signs, selections, variables and the words of structs.
  void note_products(Id id) {
    const Instruction& it = kernel_[id];
    Held given = Held::no_product;
    for (const Id operand : it.operands) given = std::max(given, held_[operand]);
    const bool passes_on =
        it.code == Code::variable || it.code == Code::read || it.code == Code::bitcast ||
        is_floating(id, {Op::add, Op::subtract, Op::negative, Op::positive, Op::abs, Op::fabs,
                         Op::where, Op::minimum, Op::maximum});
    if (it.code == Code::assign) held_[it.operands[0]] = given;
    else if (is_floating(id, {Op::multiply, Op::square, Op::pow}))
      held_[id] = Held::rounded_product;
    else if (passes_on) held_[id] = given;
  }

  Kernel& kernel_;
  std::vector<int> uses_;
  std::vector<Held> held_;
};

}  // namespace

void fuse_multiply_add(Kernel& kernel) {
  kernel.body = Contraction(kernel).contracted(kernel.body);
}

}  // namespace weft::detail::ir
