// The orthogonal factorisations, and least squares.
#include <cfloat>
#include <cmath>

#include "frontend/jit/trace.hpp"
#include "ops/linalg/batch.hpp"
#include "ops/linalg/derivatives/rules.hpp"
#include "ops/linalg/equilibration.hpp"
#include "ops/linalg/scaled_matrices.hpp"
#include "ops/op.hpp"
#include "passes/autodiff/special_functions.hpp"
#include "support/float_mode.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

using Routine = Factoring::Kind;

Formula identities(const Batch& batch, std::int64_t rows, std::int64_t columns) {
  return broadcast(identity_matrix(batch.a->type, rows, columns),
                   {batch.a->shape[0], rows, columns}, batch.name);
}

/// rocSOLVER's Jacobi SVD works from AᴴA, which loses half the digits, and it does not sort.
bool has_accurate_jacobi_svd(Device device) {
  return !device.is_cpu() && device.backend() != Backend::hip;
}

/// The phase of a complex vector is free. LAPACK chooses the one that makes its first element real,
/// and derivatives rely on that choice. These factors, one for each column, make it on any device.
Formula phase_factors(const Formula& vectors) {
  const Formula first = part_along(vectors, 1, 0, 1);
  return choose(is_equal(call(Op::imag, first), 0), 1, conjugated(call(Op::sign, first)));
}

/// Gives `u`, `s` and `vh`. With no mode, `u` and `vh` may be null.
Formulas svd_of(const Batch& batch, std::optional<linalg::Mode> mode) {
  // The derivative of the values needs the vectors.
  if (!mode && is_differentiating()) mode = linalg::Mode::reduced;
  const bool is_wide = batch.columns > batch.rows, is_complete = mode == linalg::Mode::complete;
  const std::int64_t count = batch.a->shape[0];
  const auto [rank, height] = std::minmax(batch.rows, batch.columns);
  const std::int64_t width = is_complete ? height : rank;
  const Type type = batch.a->type;
  ScaledMatrices input(batch.a, batch.name);
  constexpr std::int64_t max_jacobi_rows = 32;  // the limit of cuSOLVER's batched routine
  const bool by_jacobi = (count > 1 || is_batching()) && height <= max_jacobi_rows &&
                         has_accurate_jacobi_svd(batch.place.device);
  const Factoring routine{.kind = by_jacobi ? Routine::jacobi_svd : Routine::svd,
                          .with_vectors = mode.has_value(),
                          .complete = is_complete || by_jacobi};
  const auto output_for = [&](std::int64_t columns, std::int64_t rows) {
    return unwritten(type, mode || by_jacobi ? Shape{count, columns, rows} : Shape{count, 1, 1});
  };
  // Read as column-major, a wide matrix is its tall transpose.
  const Formulas made = call_routine(
      routine, {is_wide ? input.matrices : swapped(input.matrices),
                unwritten(real_type(type), {count, rank}),
                output_for(routine.complete ? height : rank, height), output_for(rank, rank)});
  input.note_status(made[1]);
  if (!mode) return {nullptr, input.values(made[2]), nullptr};
  const Formula tall = rank == 0 ? identities(batch, width, height)
                                 : input.vectors(part_along(made[3], 1, 0, width));
  const Formula square = input.vectors(by_jacobi ? adjoint_of(made[4]) : made[4]);
  // The library decomposed the matrix, or its transpose if it is wide, as `u s vᴴ`.
  Formula u = swapped(tall), v = conjugated(square);
  if (is_complex(type) && rank > 0) {
    const Formula phases = phase_factors(v);
    v = v * phases;
    u = u * pad(phases, {0, 0, 0, 0, 0, width - rank}, PadMode::constant, scalar(1, type, "svd"));
  }
  const Formulas parts = with_rule(MatrixRule::svd, {u, input.values(made[2]), v},
                                   {is_wide ? swapped(batch.a) : batch.a});
  if (is_wide) return {conjugated(parts[2]), parts[1], swapped(parts[0])};
  return {parts[0], parts[1], adjoint_of(parts[2])};
}

/// The pseudo-inverse as two factors, and the parts of `Lstsq` that depend on `a` alone.
struct PseudoInverse {
  PseudoInverse(Batch batch, std::optional<double> cutoff) {
    if (cutoff && !(*cutoff >= 0))
      throw Error(text("{}: rcond is {}, and must not be negative.", batch.name, *cutoff));
    const auto [short_side, long_side] = std::minmax(batch.rows, batch.columns);
    // Floats are decomposed in double, so only their own rounding can hide a singular value.
    const double noise = real_type(batch.a->type) == Type::f64
                             ? DBL_EPSILON * static_cast<double>(long_side)
                             : FLT_EPSILON * std::sqrt(short_side);
    batch.a = convert(batch.a, wide_type(batch.a->type));
    const Formulas parts = svd_of(batch, linalg::Mode::reduced);
    const Formula largest =
        part_along(parts[1], 1, 0, std::min<std::int64_t>(parts[1]->shape[1], 1));
    const Term is_kept = is_less(largest * cutoff.value_or(noise), parts[1]);
    const Formula scales = choose(is_kept, parts[1], INFINITY);
    left = batch.restored(adjoint_of(parts[2]));
    divisors = batch.restored(reshape(scales, extended(scales->shape, {1})));
    right = batch.restored(adjoint_of(parts[0]));
    rank = batch.restored(flattened(reduce(Reduction::sum, is_kept, Axes{1}, 0)));
    values = batch.restored(parts[1]);

    // The rule takes the adjoint of a wide matrix.
    const bool is_wide = batch.columns > batch.rows;
    const auto upright = [&](const Formula& x) { return is_wide ? adjoint_of(x) : x; };
    const Formula& u = parts[0];
    const Formula v = adjoint_of(parts[2]);
    Formulas inputs{upright(batch.a)};
    // The default cutoff drops only rounding errors, which add nothing to the derivative.
    if (cutoff) inputs.insert(inputs.end(), {is_wide ? v : u, parts[1], is_wide ? u : v, is_kept});
    const Formula product = matrix_product(v, adjoint_of(u) / as_column(scales));
    matrices = batch.restored(upright(with_rule(MatrixRule::pinv, {upright(product)}, inputs)[0]));
  }

  Formula left, divisors, right, rank, values;
  Formula matrices;  ///< the product of the factors
};

}  // namespace

std::vector<Tensor> qr_parts(const Formula& a, linalg::Mode mode) {
  const Batch batch("qr", a);
  const std::int64_t count = batch.a->shape[0], rank = std::min(batch.rows, batch.columns);
  const std::int64_t width = mode == linalg::Mode::complete ? batch.rows : rank;
  // Scaling the columns leaves `q` as it is, and scales the columns of `r`. rocSOLVER sums squares
  // without scaling them, so it needs a narrower range.
  const bool scales = count_of(batch.a->shape) > 0;
  const Formula exponents =
      scales ? exponents_for_reflections(batch.a, batch.place.device.backend() == Backend::hip)
             : nullptr;
  const Formula scaled = scales ? scaled_by_power(batch.a, exponents) : batch.a;
  const Formulas made =
      call_routine({Routine::qr}, {swapped(scaled), unwritten(batch.a->type, {count, rank})});
  const Formula reflectors = concatenate(
      {part_along(made[0], 1, 0, rank), zeros_of(batch.a->type, {count, width - rank, batch.rows})},
      1);
  const Formula q = rank == 0
                        ? identities(batch, batch.rows, width)
                        : swapped(call_routine({Routine::qr_basis}, {reflectors, made[2]})[0]);
  const Formula r = masked(part_along(swapped(made[0]), 1, 0, width), Op::greater_equal, 0);
  return batch.evaluated(
      with_rule(MatrixRule::qr,
                {q, scales ? scaled_by_power(r, operate(Op::negative, exponents)) : r}, {batch.a}));
}

std::vector<Tensor> eigh_parts(const Formula& a, bool with_vectors) {
  const Batch batch("eigh", a);
  batch.require_square();
  // Not every library ignores the other triangle, or the imaginary part of the diagonal.
  const Term numbers = diagonal_numbers(batch.rows, batch.rows);
  const Formula hermitian =
      choose(is_less(numbers, 0), batch.a,
             choose(is_less(0, numbers), adjoint_of(batch.a), call(Op::real, batch.a)));
  ScaledMatrices input(hermitian, "eigh");
  // The derivative of the values needs the vectors.
  const bool finds_vectors = with_vectors || is_differentiating();
  const Formulas made =
      call_routine({.kind = Routine::eigh, .with_vectors = finds_vectors},
                   {swapped(input.matrices),
                    unwritten(real_type(batch.a->type), {batch.a->shape[0], batch.rows})});
  input.note_status(made[1]);
  if (!finds_vectors) return batch.evaluated({input.values(made[2])});
  Formula vectors = input.vectors(swapped(made[0]));
  if (is_complex(vectors->type) && batch.rows > 0) vectors = vectors * phase_factors(vectors);
  Formulas results = with_rule(MatrixRule::eigh, {input.values(made[2]), vectors}, {hermitian});
  results.resize(with_vectors ? 2 : 1);
  return batch.evaluated(results);
}

Formula singular_values_of(const Batch& batch) { return svd_of(batch, std::nullopt)[1]; }

Tensor singular_values(const Formula& a) {
  const Batch batch("svdvals", a);
  return batch.evaluated({singular_values_of(batch)})[0];
}

std::vector<Tensor> svd_parts(const Formula& a, linalg::Mode mode) {
  const Batch batch("svd", a);
  return batch.evaluated(svd_of(batch, mode));
}

Tensor rank_of_matrices(const Formula& a, const Formula& tolerance) {
  if (a->shape.rank() < 2) {
    const Formula any = reduce(Reduction::any, call(Op::not_equal, a, 0), std::nullopt, 0);
    return evaluate(reshape(convert(any, Type::i64), {}));
  }
  Batch batch("matrix_rank", detach(a));
  const bool is_empty = count_of(batch.a->shape) == 0;
  // The default tolerance is relative, so scaling can keep the singular values in range.
  if (!tolerance && !is_empty)
    batch.a = scaled_by_power(batch.a, -Term(binary_exponents(largest_size(batch.a))));
  const Formula values = batch.restored(singular_values_of(batch));
  const double noise =
      epsilon_of(values->type) * static_cast<double>(std::max(batch.rows, batch.columns));
  const Term limit = tolerance  ? Term(reshape(tolerance, extended(tolerance->shape, {1})))
                     : is_empty ? Term(0)
                                : noise * part_along(values, values->shape.rank() - 1, 0, 1);
  const Formula ranks = reduce(Reduction::sum, is_less(limit, values), Axes{-1}, 0);
  return evaluate_together({reshape(ranks, taken_shape(ranks->shape, {}, ranks->shape.rank() - 1))},
                           batch.place)[0];
}

Tensor pseudo_inverse(const Formula& a, std::optional<double> cutoff) {
  const DefaultFloatMode float_mode;
  const Batch batch("pinv", a);
  const PseudoInverse inverse(batch, cutoff);
  return evaluate_together({convert(inverse.matrices, batch.a->type)}, batch.place)[0];
}

std::vector<Tensor> least_squares(const Formula& a, const Formula& b,
                                  std::optional<double> cutoff) {
  const Batch batch("lstsq", a, b);
  const auto [sides, shape] = right_side(batch, b);
  const PseudoInverse inverse(batch, cutoff);
  const Type type = batch.a->type, wide = wide_type(type);
  Formula x = matrix_product(
      inverse.left, matrix_product(inverse.right, convert(sides, wide)) / inverse.divisors);
  if (is_differentiating())
    x = with_derivatives_of(x, matrix_product(inverse.matrices, convert(sides, wide)));
  const Term errors = matrix_product(convert(batch.restored(batch.a), wide), x) - sides;
  const Formula residuals = reduce(Reduction::sum, squared_magnitude(errors), Axes{-2}, 0);
  return evaluate_together(
      {reshape(convert(x, type), shape),
       reshape(convert(residuals, real_type(type)), taken_shape(shape, {}, x->shape.rank() - 2)),
       inverse.rank, convert(inverse.values, real_type(type))},
      batch.place);
}

}  // namespace weft::detail
