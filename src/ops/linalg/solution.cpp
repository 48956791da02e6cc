// Solves and Cholesky factors, with derivatives in closed form.
#include "ops/linalg/derivatives/rules.hpp"
#include "ops/linalg/small.hpp"
#include "ops/op.hpp"

namespace weft::detail {
namespace {

/// I. Murray, "Differentiation of the Cholesky decomposition" (2016).
Formula through_cholesky(const Formula& factor, const Formula& g) {
  const Formula lower = masked(matrix_product(adjoint_of(factor), g), Op::less_equal, 0);
  const Term middle = 0.5 * (lower + adjoint_of(masked(lower, Op::less, 0)));
  const Factoring by_adjoint{Factoring::Kind::triangular_solve, true, true};
  return adjoint_of(solved(by_adjoint, factor, adjoint_of(solved(by_adjoint, factor, middle))));
}

struct SolutionAttributes {
  Factoring routine;
  bool is_in_registers = false;
  MatrixCheck check = {};  ///< which the solves of its derivative repeat, if it is in registers
};

/// Each column of the solution depends on its own right-hand side, and on all of its matrix.
Cotangents through_solve(const SolutionAttributes& how, const Formula& node, const Cotangent& g) {
  const Factoring& routine = how.routine;
  const auto& in = node->operands;
  const Region columns = g.live.region(node->shape).reduced_along(1);
  const Formula x = columns.select(node);
  Factoring by_adjoint = routine;
  by_adjoint.adjoint = !routine.adjoint;
  const Formula by_b = columns.select(
      how.is_in_registers
          ? solved_in_registers(by_adjoint, in[1], g.value, how.check)
          : solved_by_library(by_adjoint, in[1], g.value, {in.begin() + 3, in.end()}));
  Formula by_a = operate(Op::negative, routine.adjoint ? matrix_product(x, adjoint_of(by_b))
                                                       : matrix_product(by_b, adjoint_of(x)));
  Region read = columns.reduced_along(2).broadcast_to(in[1]->shape);
  if (routine.kind == Factoring::Kind::triangular_solve) {
    const int gap = routine.unit_diagonal ? 1 : 0;
    const Term numbers = diagonal_numbers(x->shape[1], x->shape[1]);
    const Term is_read = routine.lower ? is_less(numbers, 1 - gap) : is_less(gap - 1, numbers);
    by_a = choose(is_read, by_a, 0);
    read = read & Region::Condition{is_read};
  }
  return {{}, {by_a, {x->type, read}}, {by_b, {x->type, columns.broadcast_to(x->shape)}}};
}

/// (value, a[, b[, factors...]]): the value itself, with the derivative of its routine.
class SolutionOp final : public OpDefWith<SolutionAttributes> {
 public:
  using OpDefWith::OpDefWith;

  const char* name() const override { return routine.name(); }
  Inferred infer(std::span<const Formula> in) const override { return {in[0]->type, in[0]->shape}; }
  Formula decompose(const Formula& node) const override { return node->operands[0]; }

  /// Replicas that share the matrix of a solve give it more right-hand sides.
  Formulas batch(const BatchStep& step) const override {
    const auto is_side = [](std::size_t i) { return i == 0 || i == 2; };
    bool shares = routine.kind != Factoring::Kind::cholesky;
    for (std::size_t i = 0; i < step.operands.size(); ++i)
      shares = shares && (is_side(i) || !step.is_batched[i]);
    const int axis = shares ? 2 : 0;
    Formulas in = step.operands;
    for (std::size_t i = 0; i < in.size(); ++i) {
      if (shares && !is_side(i)) continue;
      in[i] = merged_into(i == 1 ? replicas_to_check(step, i, check) : step.batched(i), axis);
    }
    return {split_from(make_op<SolutionOp>(*this, in), axis, step.count)};
  }

  bool is_linear(const Formula& /*node*/, const std::vector<bool>& depends) const override {
    return !depends[1];
  }
  Cotangents vjp(const BackwardStep& step, const Cotangents& g) const override {
    const Formula& node = step.node;
    if (routine.kind != Factoring::Kind::cholesky) return through_solve(*this, node, g[0]);
    const Region matrices = g[0].live.region(node->shape).reduced_to({node->shape[0], 1, 1});
    return {{},
            {matrices.select(through_cholesky(node, g[0].value)),
             {node->type, matrices.broadcast_to(node->shape)}}};
  }
};

}  // namespace

Formula solved(const Factoring& routine, const Formula& a, const Formula& b) {
  if (are_small(a) && count_of(b->shape) > 0) return solved_in_registers(routine, a, b, {});
  return solved_by_library(routine, a, b,
                           routine.kind == Factoring::Kind::lu_solve ? lu_factors(a) : Formulas{});
}

Formula solved_in_registers(const Factoring& routine, const Formula& a, const Formula& b,
                            const MatrixCheck& check, bool stores_rows) {
  using Problem = SmallProblem::Kind;
  const SmallProblem problem{.kind = routine.kind == Factoring::Kind::lu_solve
                                         ? Problem::solve
                                         : Problem::triangular_solve,
                             .adjoint = routine.adjoint,
                             .lower = routine.lower,
                             .unit_diagonal = routine.unit_diagonal,
                             .is_transposed = stores_rows,
                             .check = check};
  const Formula x = small_result(problem, b ? Formulas{a, b} : Formulas{a});
  return make_op<SolutionOp>({routine, true, check}, {x, a, b ? b : identities_like(a)});
}

Formula solved_by_library(const Factoring& routine, const Formula& a, const Formula& b,
                          const Formulas& factors) {
  Formula x;
  if (factors.empty()) {
    // Read as column-major, the matrix is its own transpose, so it needs no copy. The routine can
    // transpose it back only together with conjugating it, so the whole system is conjugated.
    Factoring transposed = routine;
    transposed.adjoint = !transposed.adjoint;
    transposed.lower = !transposed.lower;
    x = conjugated(call_routine(transposed, {adjoint_of(b), a})[0]);
  } else {
    x = call_routine(routine, {swapped(b), factors[0], factors[1]})[0];
  }
  Formulas operands{swapped(x), a, b};
  operands.insert(operands.end(), factors.begin(), factors.end());
  return make_op<SolutionOp>({routine}, std::move(operands));
}

Formula as_cholesky_factor(const Formula& factor, const Formula& a) {
  // Only derivatives use `hermitian`, which makes them those of a function of the lower triangle.
  const Formula below = masked(a, Op::less, 0);
  const Formula hermitian = below + adjoint_of(below) + masked(operate(Op::real, a), Op::equal, 0);
  return make_op<SolutionOp>({{Factoring::Kind::cholesky}}, {factor, hermitian});
}

}  // namespace weft::detail
