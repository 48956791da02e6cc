// The derivatives of `eigh`, `svd` and `pinv`.
#include <cmath>

#include "ops/linalg/derivatives/spectrum.hpp"

namespace weft::detail {
namespace {

using Gap = Spectrum::Gap;

/// Whether any element of each of the first columns is live, as a row.
Formula live_columns(const Region& live, std::int64_t count) {
  return part_along(live.reduced_along(1).full_mask(), 2, 0, count);
}

Term is_off_diagonal(std::int64_t size) {
  return call(Op::not_equal, diagonal_numbers(size, size), 0);
}

/// The cotangent of turning the phase of each column, as a row.
Formula by_phases(const Formula& vectors, const Formula& g) {
  const Formula total = reduce(Reduction::sum, call(Op::imag, conjugated(vectors) * g), Axes{1}, 0);
  return convert(total, real_type(g->type));
}

/// Adds to the cotangent of complex vectors what keeps their first elements real. Where one of
/// those is 0 the phase has no derivative, which matters only if the loss depends on it.
Formula with_fixed_phases(const Formula& vectors, const Formula& g, const Formula& by_phase,
                          const Formula& scale) {
  const double noise = std::sqrt(epsilon_of(g->type));
  const Formula first = call(Op::real, part_along(vectors, 1, 0, 1));
  const Term is_ignored = is_less(call(Op::abs, first), std::sqrt(noise)) &
                          call(Op::less_equal, call(Op::abs, by_phase), scale * noise);
  const Formula pull = by_phase * choose(is_ignored, 0, 1 / choose(is_ignored, 1, first));
  const Term is_first = is_equal(laid_along(iota(g->shape[1]), 1, 3), 0);
  return g - choose(is_first, call(Op::make_complex, 0, pull), 0);
}

Formula sandwiched(const Formula& left, const Formula& middle, const Formula& right) {
  return matrix_product(left, matrix_product(middle, adjoint_of(right)));
}

/// What dropping singular values that are not 0 adds to the cotangent of `pinv`'s matrix.
Formula through_cutoff(const Formula& g, const Formula& u, const Formula& s, const Formula& v,
                       const Formula& is_kept) {
  const Term is_split = as_column(is_kept) & call(Op::logical_not, as_row(is_kept));
  const Term kept = choose(is_split, as_column(s), 1);
  const Term ratio = choose(is_split, as_row(s), 0) / kept;
  const Formula direct = ratio / ((1 - ratio) * (1 + ratio) * kept * kept),
                mirrored = direct * ratio;
  const Formula inner = matrix_product(adjoint_of(v), matrix_product(g, u));
  return sandwiched(
      u, (direct + swapped(direct)) * inner + (mirrored + swapped(mirrored)) * adjoint_of(inner),
      v);
}

}  // namespace

Formulas through_eigh(const MatrixStep& step) {
  const Spectrum spectrum(step, 0, false);
  const Formula& v = step.results[1];
  if (!step.has(1)) return {matrix_product(v * as_row(spectrum.shared()), adjoint_of(v))};
  const std::int64_t size = v->shape[1];
  Formula g = step.cotangent(1);
  const Formula scale = largest_size(g) * std::sqrt(size);
  if (is_complex(v->type)) g = with_fixed_phases(v, g, by_phases(v, g), scale);
  const Formula is_live = live_columns(step.live(1), size);
  const Formulas found =
      spectrum.divided({{skew_part(matrix_product(adjoint_of(v), g)), Gap::difference,
                         (is_live | Term(swapped(is_live))) & is_off_diagonal(size)}},
                       scale);
  return {sandwiched(v, found[0] + diagonal_matrices(found[1]), v)};
}

Formulas through_svd(const MatrixStep& step) {
  const Spectrum spectrum(step, 1, true);
  const Formula& v = step.results[2];
  const std::int64_t rows = step.results[0]->shape[1], rank = v->shape[1];
  const Formula u = part_along(step.results[0], 2, 0, rank);
  if (!step.has(0) && !step.has(2))
    return {matrix_product(u * as_row(spectrum.shared()), adjoint_of(v))};

  Formula by_u = part_along(step.cotangent(0), 2, 0, rank), by_v = step.cotangent(2);
  Formula is_u_live = live_columns(step.live(0), rank), unknown;
  if (uses_complement(step.live(0), rank)) {
    // Nothing fixes how the library turns the last columns within their span.
    const Complement parts(step.results[0], step.cotangent(0), rank);
    by_u = parts.by_first;
    unknown = parts.nan_if_turned(scalar(true, Type::b8, "grad"));
    is_u_live = Region::all(is_u_live->shape).full_mask();
  }
  const Formula scale =
      call(Op::maximum, largest_size(step.cotangent(0)), largest_size(by_v)) * std::sqrt(rows);
  if (is_complex(v->type))
    by_v = with_fixed_phases(v, by_v, by_phases(u, by_u) + by_phases(v, by_v), scale);

  const Formula is_live = is_u_live | Term(live_columns(step.live(2), rank));
  const Term is_pair = is_live | Term(swapped(is_live));
  const Term is_distinct_pair = is_pair & is_off_diagonal(rank);
  const Formula within = matrix_product(adjoint_of(u), by_u);
  const Formula left = skew_part(within), right = skew_part(matrix_product(adjoint_of(v), by_v));
  std::vector<Spectrum::Quotient> quotients{
      {left + right, Gap::difference, is_distinct_pair},
      {left - right, Gap::sum, is_complex(v->type) ? is_pair : is_distinct_pair}};
  const bool leaves_span = rows > rank && step.has(0);
  if (leaves_span) quotients.push_back({by_u - matrix_product(u, within), Gap::value, is_u_live});
  const Formulas found = spectrum.divided(quotients, scale);

  Formula total = matrix_product(u, found[0] + found[1] + diagonal_matrices(found.back()));
  if (leaves_span) total = total + found[2];
  if (unknown) total = total + unknown;
  return {matrix_product(total, adjoint_of(v))};
}

/// The derivative among matrices of the same rank, which needs no gaps: G. H. Golub and V. Pereyra,
/// "The differentiation of pseudo-inverses" (1973). The matrices are not wide, and the products are
/// ordered so that none is larger than they are.
Formulas through_pinv(const MatrixStep& step) {
  const Formulas& in = step.inputs;
  const Formula &a = in[0], &x = step.results[0];
  const Formula g = step.cotangent(0), xh = adjoint_of(x);
  const Formula gxh = matrix_product(g, xh), xgh = adjoint_of(gxh);
  const Formula xxh = matrix_product(x, xh);
  Formula total = matrix_product(xh, xgh - gxh - matrix_product(xgh, matrix_product(x, a))) +
                  matrix_product(adjoint_of(g) - matrix_product(a, xgh), xxh);
  if (in.size() > 1) total = total + through_cutoff(g, in[1], in[2], in[3], in[4]);
  return {total};
}

}  // namespace weft::detail
