// LU in terms of other nodes, for export and for the cases that a library gets wrong.
#include "graph/term.hpp"
#include "ops/linalg/factorisation.hpp"

namespace weft::detail {

Formula solved_by_triangles(bool adjoint, const Formula& b, const Formula& factors,
                            const Formula& pivots) {
  const auto by = [&](bool lower, const Formula& side) {
    return call_routine({Factoring::Kind::triangular_solve, adjoint, lower, lower},
                        {side, factors})[0];
  };
  const Shape& shape = b->shape;
  const Formula rows =
      broadcast(reshape(pivoted_rows(pivots, shape[2]), {shape[0], 1, shape[2]}), shape, "solve");
  if (adjoint) return gather_along(by(true, by(false, b)), rows, 2);
  return by(false, by(true, scattered(zeros_like(b), rows, b, 2, node::Scatter::Mode::distinct)));
}

Formulas lu_by_loop(const Formula& matrices) {
  const Shape& shape = matrices->shape;
  const Formula given = make_parameter(matrices->type, shape), step = make_parameter(Type::i64, {});
  const Formula rows = iota(shape[2]), columns = laid_along(iota(shape[1]), 1, 3);
  const Formula here = reshape(step, {1});
  const Term sizes = choose(is_less(rows, step), -1, call(Op::abs, gather(given, here, 1)));
  const Formula pivot = reduce(Reduction::argmax, sizes, Axes{2}, 0);
  const Term order = choose(is_equal(rows, step), pivot, choose(is_equal(rows, pivot), step, rows));
  const Formula all = gather_along(given, order, 2);
  const Formula column = gather(all, here, 1);
  const Formula corner = gather(column, here, 2);
  const Term factors = column / choose(is_equal(corner, 0), 1, corner);
  const Term later = choose(is_equal(columns, step), factors, all - factors * gather(all, here, 2));
  const Term next = choose(is_less(step, rows) & call(Op::less_equal, step, columns), later, all);
  const Formula number = convert(flattened(pivot + 1), Type::i32);
  const std::int64_t steps = std::min(shape[1], shape[2]);
  const Formulas made =
      make_control({ControlFlow::Form::repeat, {{{given, step}, {next, number}}}, 1, 1, steps},
                   {matrices, iota(steps)})
          .results;
  return {made[0], swapped(made[1])};
}

}  // namespace weft::detail
