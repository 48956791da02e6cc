// The algebra that StableHLO lacks, in terms of other nodes.
#include "base/text.hpp"
#include "graph/correlation.hpp"
#include "graph/factoring.hpp"
#include "hlo/expand.hpp"
#include "transform/term.hpp"

namespace weft::detail {
namespace {

/// A loop of eliminations with partial pivoting. The matrices are (batch, column, row).
Formulas lu_by_loop(const Formulas& in) {
  const Shape& shape = in[0]->shape;
  const Formula given = make_parameter(in[0]->type, shape), step = make_parameter(Type::i64, {});
  const Formula rows = counting(shape[2]), columns = laid_along(counting(shape[1]), 1, 3);
  const Formula here = reshape(step, {1});
  const Term sizes = choose(is_less(rows, step), -1, call(Op::abs, gather(given, here, 1)));
  const Formula pivot = reduce(Reduction::argmax, sizes.formula, Axes{2}, 0);
  const Term order = choose(is_equal(rows, step), pivot, choose(is_equal(rows, pivot), step, rows));
  const Formula all = gather_along(given, order.formula, 2);
  const Formula column = gather(all, here, 1);
  const Formula corner = gather(column, here, 2);
  const Term factors = Term(column) / choose(is_equal(corner, 0), 1, corner);
  const Term later =
      choose(is_equal(columns, step), factors, Term(all) - factors * gather(all, here, 2));
  const Term next = choose(is_less(step, rows) & call(Op::less_equal, step, columns), later, all);
  const Formula number = convert(flattened((Term(pivot) + 1).formula), Type::i32);
  const std::int64_t steps = in[2]->shape[1];
  const Formulas made =
      make_control(
          {ControlFlow::Form::repeat, {{{given, step}, {next.formula, number}}}, 1, 1, steps},
          {in[0], counting(steps)})
          .results;
  return {made[0], zeros_like(in[1]), swapped(made[1])};
}

}  // namespace

Formula with_plain_algebra(const Formula& node) {
  const Formulas& in = node->operands;
  if (node->as<node::Correlate>() != nullptr) return as_forward(node);
  if (node->as<node::SparseProduct>() != nullptr)
    return scattered_product(in[2], in[3], in[1], SparseRows{in[0], in[1], in[2]}.rows(),
                             node->shape[0]);
  if (const auto* picked = node->as<node::Pick>();
      picked != nullptr && in[0]->as<node::Tuple>() != nullptr)
    return in[0]->operands[picked->index];
  const auto* routine = node->as<Factoring>();
  if (routine == nullptr) return node;
  switch (routine->kind) {
    case Factoring::Kind::lu: return make_bundle(node::Tuple{}, lu_by_loop(in));
    case Factoring::Kind::lu_solve:
      return make_bundle(node::Tuple{}, {solved_by_triangles(routine->adjoint, in[0], in[2], in[3]),
                                         zeros_like(in[1])});
    case Factoring::Kind::cholesky:
    case Factoring::Kind::triangular_solve: return node;
    default:
      throw Unsupported(
          text("to_stablehlo: {} has no form in StableHLO. Compute it outside, and pass it in.",
               routine->name()));
  }
}

}  // namespace weft::detail
