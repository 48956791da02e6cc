// Derivatives of products, convolutions and solves.
#include <algorithm>

#include "graph/correlation.hpp"
#include "graph/factoring.hpp"
#include "transform/backward.hpp"
#include "transform/term.hpp"

namespace weft::detail {
namespace {

/// The product, summed over the batch axes along which the operand is broadcast. Those axes join
/// the inner one, so that no product of the whole batch is stored.
Formula product_like(const Formula& operand, const Formula& x, const Formula& y,
                     const ProductMethod& method) {
  const int rank = operand->shape.rank();
  Axes kept, summed;
  for (int axis = 0; axis < rank - 2; ++axis)
    (operand->shape[axis] == 1 ? summed : kept).push_back(axis);
  const auto as_rows = [&](const Formula& matrices) {
    const Shape& whole = matrices->shape;
    Shape shape;
    for (const std::int64_t axis : kept) shape.push_back(whole[axis]);
    const IndexMap map =
        permute_map(whole, extended(extended(extended(kept, {rank - 2}), summed), {rank - 1}));
    return reshape(reindex(matrices, map), extended(shape, {whole[rank - 2], -1}));
  };
  if (std::ranges::all_of(summed, [&](std::int64_t axis) { return x->shape[axis] == 1; }))
    return matrix_product(x, y, method);
  return reshape(matrix_product(as_rows(x), swapped(as_rows(swapped(y))), method), operand->shape);
}

Formulas through_sparse(const Formulas& in, const Formula& g) {
  const Formula rows = SparseRows{in[0], in[1], in[2]}.rows();
  const Term terms =
      Term(gather(g, rows, 0)) * call(Op::conj, gather(in[3], convert(in[1], Type::i64), 0));
  return {nullptr, nullptr, flattened(reduce(Reduction::sum, terms.formula, Axes{1}, 0)),
          scattered_product(operate(Op::conj, in[2]), g, rows, in[1], in[3]->shape[0])};
}

Formulas through_correlation(const node::Correlate& how, const Formulas& in, const Formula& g) {
  Formulas given;
  for (int role = 0; role < 3; ++role) {
    if (role == how.geometry.result) continue;
    node::Correlate own = how;
    own.geometry.result = static_cast<Correlation::Role>(role);
    const Formula other = operate(Op::conj, in[1 - given.size()]);
    const bool is_first = how.geometry.result < 3 - role - how.geometry.result;
    given.push_back(is_first ? correlated(own, g, other) : correlated(own, other, g));
  }
  return given;
}

/// I. Murray, "Differentiation of the Cholesky decomposition" (2016).
Formula through_cholesky(const ProductMethod& method, const Formula& factor, const Formula& g) {
  const Formula lower = masked(matrix_product(adjoint_of(factor), g, method), Op::less_equal, 0);
  const Term middle = 0.5 * (Term(lower) + adjoint_of(masked(lower, Op::less, 0)));
  const node::Solution by_adjoint{{Factoring::Kind::triangular_solve, true, true}, method};
  return adjoint_of(
      solved(by_adjoint, factor, adjoint_of(solved(by_adjoint, factor, middle.formula, {})), {}));
}

Formulas through_solve(node::Solution how, const Formula& x, const Formula& g) {
  const Formulas& in = x->operands;
  const Factoring routine = how.routine;
  how.routine.adjoint = !routine.adjoint;
  const Formula by_b = solved(how, in[1], g, {in.begin() + 3, in.end()});
  Formula by_a =
      operate(Op::negative, routine.adjoint ? matrix_product(x, adjoint_of(by_b), how.method)
                                            : matrix_product(by_b, adjoint_of(x), how.method));
  if (routine.kind == Factoring::Kind::triangular_solve) {
    const int gap = routine.unit_diagonal ? 1 : 0;
    by_a =
        routine.lower ? masked(by_a, Op::less_equal, -gap) : masked(by_a, Op::greater_equal, gap);
  }
  return {nullptr, by_a, by_b};
}

}  // namespace

Formulas through_algebra(const Formula& node, const Formula& cotangent) {
  const Formula& g = cotangent;
  const Formulas& in = node->operands;
  if (const auto* product = node->as<node::Product>())
    return {product_like(in[0], g, adjoint_of(in[1]), product->method),
            product_like(in[1], adjoint_of(in[0]), g, product->method)};
  if (const auto* how = node->as<node::Correlate>()) return through_correlation(*how, in, g);
  const auto* how = node->as<node::Solution>();
  if (how == nullptr) return through_sparse(in, g);
  if (how->routine.kind != Factoring::Kind::cholesky) return through_solve(*how, node, g);
  return {nullptr, through_cholesky(how->method, node, g)};
}

}  // namespace weft::detail
