// The rules of the operation that factors and solves small matrices in one kernel.
#include "ops/linalg/small.hpp"

#include "ops/linalg/general.hpp"
#include "ops/op.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

/// (matrices[, right-hand sides]).
class SmallOp final : public OpDefWith<SmallProblem> {
 public:
  using OpDefWith::OpDefWith;

  const char* name() const override {
    constexpr const char* names[] = {"solve", "solve_triangular", "cholesky", "lu",
                                     "det",   "slogdet"};
    return names[static_cast<int>(kind)];
  }
  Inferred infer(std::span<const Formula> in) const override {
    Shape shape = in.back()->shape;
    if (kind == Kind::lu) ++shape[2];
    if (kind >= Kind::det) shape = {shape[0], 1, kind == Kind::det ? 1 : 2};
    if (is_transposed) std::swap(shape[1], shape[2]);
    return {is_wide ? wide_type(in[0]->type) : in[0]->type, shape};
  }

  Formula decompose(const Formula& node) const override {
    return oriented(convert(by_general_methods(node->operands), node->type));
  }

  /// The result gets its derivative from the SolutionOp or MatrixRuleOp that wraps it.
  Cotangents vjp(const BackwardStep& /*step*/, const Cotangents& /*results*/) const override {
    throw_bug("a derivative reached a small matrix problem that has no rule around it");
  }
  bool is_linear(const Formula& /*node*/, const std::vector<bool>& /*depends*/) const override {
    return true;
  }

  /// Replicas that share the matrix of a solve give it more right-hand sides.
  Formulas batch(const BatchStep& step) const override {
    SmallProblem problem = *this;
    Formulas in = step.operands;
    const int axis = step.is_batched[0] ? 0 : 2;
    if (in.size() > 1) in[1] = merged_into(step.batched(1), axis);
    if (step.is_batched[0]) in[0] = merged_into(replicas_to_check(step, 0, check), 0);
    else problem.is_transposed = is_transposed || step.node->shape[2] == 1;
    return {oriented(split_from(small_result(problem, in), axis, step.count))};
  }

  Formula select_implementation(const Formula& /*node*/, Device /*device*/) const override {
    return nullptr;
  }
  Traits traits() const override { return {.reads_transposes = true}; }
  bool accepts(std::span<const BufferRef> buffers, const Target& /*target*/) const override {
    const Layout& layout = buffers.back().layout;
    return std::ranges::all_of(layout.strides,
                               [&](std::int64_t it) { return it % size_of(layout.type) == 0; });
  }
  void schedule(const std::vector<BufferRef>& buffers, const Target& target,
                Plan& plan) const override {
    schedule_small(*this, buffers, target, plan);
  }

  Formula oriented(const Formula& result) const { return is_transposed ? swapped(result) : result; }

 private:
  Formula by_general_methods(const Formulas& in) const {
    const Formula& a = in[0];
    const auto as_matrices = [](const Formula& x) { return laid_along(x, 0, 3); };
    switch (kind) {
      case Kind::solve:
      case Kind::triangular_solve:
        return general_solution(
            {kind == Kind::solve ? Factoring::Kind::lu_solve : Factoring::Kind::triangular_solve,
             adjoint, lower, unit_diagonal},
            a, in.size() > 1 ? in[1] : identities_like(a), check);
      case Kind::cholesky: return general_cholesky(a, check);
      case Kind::lu: {
        const Formulas parts = general_lu(a, cpu());
        return concatenate({parts[0], convert(parts[1], a->type)}, 2);
      }
      case Kind::det: return as_matrices(general_determinants(a));
      case Kind::slogdet: {
        const Formulas parts = general_log_determinants(a);
        return concatenate({as_matrices(parts[0]), as_matrices(convert(parts[1], a->type))}, 2);
      }
    }
    throw_bug("a small matrix problem has no general form");
  }
};

}  // namespace

Formula replicas_to_check(const BatchStep& step, std::size_t operand, const MatrixCheck& check) {
  Formula a = step.batched(operand);
  if (!step.active || check.label == 0) return a;
  return choose(aligned_to(step.active, 4), a, identity_matrix(a->type, a->shape[2], a->shape[3]));
}

Formula small_result(const SmallProblem& problem, Formulas operands) {
  return SmallOp(problem).oriented(make_op<SmallOp>(problem, std::move(operands)));
}

}  // namespace weft::detail
