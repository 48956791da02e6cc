// A cycle of GMRES, preconditioned on the right.
//
// Shapes are fixed, so a step works on more rows of the basis than it has filled, and the rest are
// 0. The Givens rotations are kept as one small matrix, so that applying them all is a product and
// not a loop.
#include "ops/krylov/methods.hpp"
#include "ops/matmul/matrices.hpp"

namespace weft::detail {
namespace {

Term sum_along(const Term& terms, int axis) {
  return flattened(reduce(Reduction::sum, terms, Axes{axis}, 0));
}
Term column_matrix(const Term& vector) { return laid_along(vector, 0, 2); }
Term row_matrix(const Term& vector) { return laid_along(vector, 1, 2); }

/// The sum of the rows, each times its weight.
Term combined_rows(const Formula& rows, const Term& weights) {
  return convert(sum_along(column_matrix(convert(weights, rows->type)) * rows, 0), rows->type);
}

Formula with_row(const Formula& rows, const Formula& number, const Formula& row) {
  const Shape shape{1, rows->shape[1]};
  return scattered(rows, broadcast(number, shape, "gmres"), reshape(row, shape), 0,
                   node::Scatter::Mode::distinct);
}

/// Solves an upper triangular system, from its last row up.
Formula back_substituted(const Formula& triangle, const Formula& right) {
  const std::int64_t size = right->shape[0];
  const Formula y = make_parameter(right->type, {size}), row = make_parameter(right->type, {size});
  const Formula number = make_parameter(Type::i64, {});
  // The elements from `number` down still hold the right side.
  const Term known = sum_along(choose(is_less(number, iota(size)), row * Term(y), 0), 0);
  const Formula next = choose(is_equal(iota(size), number), (y - known) / row, y);
  return make_control({ControlFlow::Form::repeat, {{{y, row, number}, {next}}}, 1, 2, size, true},
                      {right, triangle, iota(size)})
      .results[0];
}

/// A cycle runs as stages, each a loop that reads this many rows of the basis. More stages would
/// read fewer empty rows, but each takes time to plan, and a wait to end.
std::vector<std::int64_t> stage_heights(std::int64_t restart) {
  constexpr std::int64_t max_first_height = 32;
  std::vector<std::int64_t> heights{restart};
  while (heights.front() > max_first_height) heights.insert(heights.begin(), heights.front() / 2);
  return heights;
}

}  // namespace

CycleOutcome gmres_cycle(const KrylovCycle& cycle, std::int64_t restart) {
  const Type type = cycle.residual->type, wide = wide_type(type);
  const Shape& shape = cycle.residual->shape;
  const std::int64_t size = count_of(shape);
  const LinearMap& preconditioner = cycle.preconditioner;
  // Flexible GMRES keeps the preconditioned basis too, and so allows an inexact preconditioner.
  const bool is_flexible = !preconditioner.is_diagonal();
  const Term norm = call(Op::sqrt, cycle.squared);
  const Formula count = zeros_of(Type::i64, {}), index = iota(restart + 1);

  // `columns` counts the steps that the solution uses, which leaves out one that broke down.
  enum Part : std::uint8_t {
    latest,
    basis,
    preconditioned,
    rotations,
    factor,
    squared,
    columns,
    steps
  };
  Formulas state{times(choose(is_less(0, norm), 1 / norm, 0), cycle.residual),
                 zeros_of(type, {restart, size}),
                 zeros_of(type, is_flexible ? Shape{restart, size} : Shape{}),
                 identity_matrix(wide, restart + 1, restart + 1),
                 identity_matrix(wide, restart + 1, restart + 1),
                 cycle.squared,
                 count,
                 count};
  const auto goes_on = [&](const Formulas& s, std::int64_t height) {
    return is_equal(s[columns], s[steps]) & is_less(s[steps], height) &
           cycle.goes_on(s[squared], s[steps]);
  };
  const auto advanced = [&](const Formulas& s, std::int64_t height) {
    const Term j = s[steps], done = j + 1;
    const Formula rows = with_row(s[basis], j, s[latest]), z = preconditioner(s[latest]);

    // Classical Gram-Schmidt, twice, is as accurate as the modified kind and needs no loop.
    const Formula used = part_along(rows, 0, 0, height);
    Term w = flattened(cycle.product(z)), h = zeros_of(wide, {height});
    for (int pass = 0; pass < 2; ++pass) {
      const Term parts =
          sum_along(call(Op::conj, convert(used, wide)) * row_matrix(convert(w, wide)), 1);
      w = w - combined_rows(used, parts);
      h = h + parts;
    }
    const Term below = call(Op::sqrt, squared_norm(w));

    // The earlier rotations act on the new column, and one more zeroes the element below it.
    const Term column = sum_along(part_along(s[rotations], 1, 0, height) * row_matrix(h), 1);
    const Term top = gather(column, j, 0), pivot = call(Op::hypot, call(Op::abs, top), below);
    const Term is_usable = is_less(0, pivot) & call(Op::isfinite, pivot);
    const Term cosine = top / pivot, sine = below / pivot;
    const Term old = row_matrix(gather(s[rotations], j, 0)),
               unit = row_matrix(is_equal(index, done));
    const Term turned =
        choose(is_equal(column_matrix(index), j), choose(unit, sine, call(Op::conj, cosine) * old),
               choose(is_equal(column_matrix(index), done), choose(unit, cosine, -sine * old),
                      s[rotations]));
    const Term reduced = choose(is_less(index, j), column, choose(is_equal(index, j), pivot, 0));

    return Formulas{
        reshape(times(choose(is_less(0, below), 1 / below, 0), w), shape),
        rows,
        is_flexible ? with_row(s[preconditioned], j, z) : s[preconditioned],
        choose(is_usable, turned, s[rotations]),
        choose(is_usable & row_matrix(is_equal(index, j)), column_matrix(reduced), s[factor]),
        choose(is_usable, s[squared] * sine * sine, s[squared]),
        choose(is_usable, done, j),
        done};
  };
  for (const std::int64_t height : stage_heights(restart)) {
    const auto with_test = [&](Formulas s) {
      s.push_back(goes_on(s, height));
      return s;
    };
    state = iterate(with_test(state), cycle.limits(),
                    [&](const Formulas& s) { return with_test(advanced(s, height)); });
    state.pop_back();
  }

  const Term right = norm * flattened(part_along(state[rotations], 1, 0, 1));
  const Formula weights =
      part_along(back_substituted(state[factor], choose(is_less(index, state[columns]), right, 0)),
                 0, 0, restart);
  const Formula sum =
      reshape(combined_rows(state[is_flexible ? preconditioned : basis], weights), shape);
  return {is_flexible ? sum : preconditioner(sum), state[squared], state[steps]};
}

}  // namespace weft::detail
