// Factorings and solves as nodes.
#include "ops/linalg/factoring.hpp"

#include "core/reports.hpp"
#include "graph/indexing.hpp"
#include "support/text.hpp"

namespace weft::detail {

Formula diagonals_of(const Formula& matrices) {
  return reindex(matrices, diagonal_map(matrices->shape, 0, -2, -1));
}

Formulas factored(const Factoring& routine, Formulas operands) {
  const Shape shape = operands[0]->shape;
  for (const Formula& operand : operands) {
    // A complete factor may be far larger than its matrix.
    const Shape& own = operand->shape;
    if (own.rank() != 3 || (operand != operands[0] && operand->as<node::Undef>() == nullptr))
      continue;
    if (own[1] > INT32_MAX / std::max<std::int64_t>(own[2], 1))
      throw Unsupported(text(
          "{}: the libraries take matrices of fewer than 2^31 elements, and these are {} by {}.",
          routine.name(), own[2], own[1]));
    check_shape(own, routine.name());
  }
  operands.insert(operands.begin() + 1, blank(Type::i32, {shape[0]}));
  const Formula whole = make_multi_output(routine, operands);
  Formulas results;
  for (std::size_t i = 0; i < routine.written(); ++i)
    results.push_back(count_of(shape) == 0
                          ? zeros_like(operands[i])
                          : get_result(whole, i, operands[i]->type, operands[i]->shape));
  return results;
}

Formulas lu_factors(const Formula& a) {
  const Shape& shape = a->shape;
  const Formulas all =
      factored({Factoring::Kind::lu},
               {swapped(a), blank(Type::i32, {shape[0], std::min(shape[1], shape[2])})});
  return {all[0], all[2]};
}

Formula pivoted_rows(const Formula& pivots, std::int64_t rows) {
  const Shape shape{pivots->shape[0], rows};
  const std::int64_t steps = pivots->shape[1];
  Formula start = broadcast(iota(rows), shape, "lu");
  if (count_of(pivots->shape) == 0) return start;
  const Formula row = make_parameter(Type::i64, shape), step = make_parameter(Type::i64, {});
  const Formula pivot = make_parameter(Type::i32, {shape[0]});
  const Formula other =
      laid_along(operate(Op::subtract, convert(pivot, Type::i64), Literal(1)), 0, 2);
  const Formula next = operate(Op::where, operate(Op::equal, row, step), other,
                               operate(Op::where, operate(Op::equal, row, other), step, row));
  return make_control({ControlFlow::Form::repeat, {{{row, step, pivot}, {next}}}, 1, 2, steps},
                      {start, iota(steps), swapped(pivots)})
      .results[0];
}

Formula solved(const node::Solution& how, const Formula& a, const Formula& b,
               const Formulas& factors) {
  Formula x;
  if (factors.empty() && !is_complex(a->type)) {
    // As it lies, the matrix is its own transpose, and needs no copy.
    Factoring turned = how.routine;
    turned.adjoint = !turned.adjoint;
    turned.lower = !turned.lower;
    x = factored(turned, {swapped(b), a})[0];
  } else if (factors.empty()) {
    x = factored(how.routine, {swapped(b), swapped(a)})[0];
  } else {
    x = factored(how.routine, {swapped(b), factors[0], factors[1]})[0];
  }
  Formulas operands{swapped(x), a, b};
  operands.insert(operands.end(), factors.begin(), factors.end());
  return plain_node(how, b->type, b->shape, std::move(operands));
}

Formulas cholesky_of(const Formula& a, const ProductMethod& method) {
  const Factoring routine{Factoring::Kind::cholesky};
  const Formulas all = factored(routine, {swapped(a)});
  // Only derivatives use it. They are those of a function that reads the lower triangle alone.
  const Formula below = masked(a, Op::less, 0);
  const Formula hermitian = operate(Op::add, operate(Op::add, below, adjoint_of(below)),
                                    masked(operate(Op::real, a), Op::equal, 0));
  return {plain_node(node::Solution{routine, method}, a->type, a->shape,
                     {masked(swapped(all[0]), Op::less_equal, 0), hermitian}),
          all[1]};
}

Formula reported(const Formula& is_bad, const char* operation, const char* fault) {
  const std::int64_t count = is_bad->shape[0];
  if (count == 0) return is_bad;
  const Formula first = reduce(
      Reduction::min, operate(Op::where, is_bad, iota(count), Literal(count)), std::nullopt, 0);
  const Formula number = operate(Op::where, operate(Op::less, first, Literal(count)),
                                 operate(Op::add, first, Literal(1)), Literal(0));
  const std::string message = text(
      "{}: {} {}", operation,
      count == 1 ? "the matrix" : "matrix {} of the batch (from 0, in row-major order)", fault);
  const Formula check = plain_node(node::Check{1, false, label_number(message, Fault::matrix)},
                                   Type::i64, {1}, {number});
  return operate(Op::logical_and, is_bad, operate(Op::less, check, Literal(0)));
}

}  // namespace weft::detail
