// A launch of a portable program, as a multi-output operation.
#pragma once

#include <set>

#include "kernel/program.hpp"
#include "ops/op.hpp"

namespace weft::detail {

struct HashedProgram {
  explicit HashedProgram(portable::Program whole)
      : program(std::move(whole)), hash(hash_of(program)) {}

  portable::Program program;
  Hash hash;
};

struct KernelAttributes {
  std::shared_ptr<const HashedProgram> code;
  std::size_t updated;
};

/// Operand `i` is array `i` of the program. Those that it writes come first.
class KernelOp final : public OpDefWith<KernelAttributes> {
 public:
  using OpDefWith::OpDefWith;

  const portable::Program& program() const { return code->program; }

  const char* name() const override { return "kernel"; }
  Inferred infer(std::span<const Formula> /*operands*/) const override { return {Type::u8, {0}}; }
  Traits traits() const override { return {.updated_operands = updated}; }
  bool is_linear(const Formula& /*node*/, const std::vector<bool>& /*depends*/) const override {
    return true;  // it is assumed, as for a UserKernel
  }
  Cotangents vjp(const BackwardStep& step, const Cotangents& results) const override;
  Formulas batch(const BatchStep& step) const override;
  Formula select_implementation(const Formula& node, Device device) const override;
};

/// Runs what the `outputs` need of the program. `operands` has a value for each of its arrays that
/// is an operand. So has the result, in which those among the outputs are the new values.
Controlled launched(const portable::Program& program, const Formulas& operands,
                    const std::set<portable::ArrayId>& outputs);

}  // namespace weft::detail
