// Weft's functions in the forms whose arguments the interpreter can read.
#pragma once

#include <functional>
#include <weft/krylov.hpp>
#include <weft/lobpcg.hpp>
#include <weft/weft.hpp>

namespace adapters {

using namespace weft;
using namespace weft::detail;

// What exists only in typed form, for one type each.
inline Tensor are_close(const Formula& a, const Formula& b, bool with_nan) {
  const auto x = make_expr<double>(a), y = make_expr<double>(b);
  const Array<bool> answer = with_nan ? allclose(x, y, equal_nan) : allclose(x, y);
  return Internals::state(answer);
}
inline Tensor sums_without_nan(const Formula& terms, Bound axis) {
  const Array<double> totals = nancumsum(make_expr<double>(terms), axis);
  return Internals::state(totals);
}
inline Tensor running_xor(const Formula& terms, std::int64_t start, Bound axis) {
  const auto totals = scan(make_expr<std::int64_t>(terms), start, std::bit_xor(), axis);
  return Internals::state(totals);
}
/// Folds by `-a b`, from 3.
inline Tensor negated_products(const Formula& terms, const Axes& axes, bool keep) {
  const Type type = element_type_of(terms);
  const Formula a = scan_side(0, type), b = scan_side(1, type);
  return folded(terms, axes, keep, scalar(3, type, "reduce"),
                operate(Op::negative, operate(Op::multiply, a, b)));
}

inline Tensor transform_of(const Formula& source, FourierKind kind, const std::optional<Axes>& axes,
                           const std::optional<Shape>& lengths, fft::Norm norm) {
  return transformed(source, {"fft", kind, axes, lengths, norm});
}
inline Tensor hermitian_of(const Formula& source, FourierKind kind, const std::optional<Axes>& axes,
                           const std::optional<Shape>& lengths, fft::Norm norm) {
  return hermitian_transformed(source, {"hfft", kind, axes, lengths, norm});
}
inline Tensor waves_of(const Formula& source, Wave wave, FourierKind kind, std::int64_t type,
                       const std::optional<Axes>& axes, const std::optional<Shape>& lengths,
                       fft::Norm norm) {
  return wave_transformed(source, wave, type, {"dct", kind, axes, lengths, norm});
}
inline void by_plan_into(const Tensor& destination, const Formula& source, const Formula& model,
                         FourierKind kind, const std::optional<Axes>& axes, fft::Norm norm) {
  const FourierKind forward = is_inverse(kind) ? inverse_of(kind) : kind;
  const PlanHandle plan = plan_transform(model, {"plan", forward, axes, {}, norm});
  write_exactly(destination, by_plan(is_inverse(kind) ? inverse_plan(plan) : plan, source));
}
inline Tensor by_ragged(const Formula& source, const Shape& lengths, FourierKind kind,
                        fft::Norm norm) {
  return evaluate(by_rows(ragged_rows({lengths.begin(), lengths.end()}), source, kind, norm));
}
inline Tensor frequencies_of(std::int64_t length, double spacing, bool real_samples) {
  return frequencies(Type::f64, length, spacing, real_samples, default_device());
}

/// The operator is `a`, or `dense` if that is not null. The preconditioner is none, a dense matrix,
/// or Jacobi's for a diagonal. A negative tolerance stands for the default.
inline std::vector<Tensor> by_iteration(KrylovMethod method, const SparseFormulas& a,
                                        const Formula& dense, const Formula& b,
                                        const Formula& preconditioner, const Formula& guess,
                                        double tolerance, std::int64_t restart) {
  const auto product = [&](const Tensor& x) {
    return read(dense ? detail::matmul(dense, read(x), Precision::full)
                      : sparse_times(a, read(x), true));
  };
  const auto precondition = [&](const Tensor& x) {
    if (shape_of(preconditioner).rank() == 1)
      return with_scaled_rows(read(inverse_diagonal(a.shape, preconditioner)), read(x));
    return read(detail::matmul(preconditioner, read(x), Precision::full));
  };
  linalg::SolveOptions options{.restart = restart};
  if (tolerance >= 0) options.tolerance = tolerance;
  options.guess.formula = guess;
  return krylov_solution(method, {product, a.shape}, b,
                         preconditioner ? LinearOperator{precondition} : LinearOperator{}, options);
}

/// The first draw of a new Generator. A distribution of one parameter ignores `b`.
inline Tensor drawn(const std::string& name, std::uint64_t seed, Type type, const Operand& a,
                    const Operand& b, const std::optional<Shape>& extents) {
  const GeneratorHandle state = new_generator({seed}, default_device());
  const Shape* shape = extents ? &*extents : nullptr;
  if (name == "uniform") return random_uniform(state, type, a, b, shape);
  if (name == "normal") return random_normal(state, type, a, b, shape);
  if (name == "exponential") return random_exponential(state, type, a, shape);
  if (name == "gamma") return random_gamma(state, type, a, b, shape);
  if (name == "poisson") return random_poisson(state, type, a, shape);
  if (name == "integers") return random_integers(state, type, a, b, shape);
  return random_bernoulli(state, a, shape);
}

inline Tensor by_labels(const std::string& subscripts, const std::vector<Formula>& operands) {
  return summed_by_labels(subscripts, operands, Precision::full);
}
inline Tensor norm_of_order(const Formula& a, const std::string& order,
                            const std::optional<Axes>& axes, bool keep) {
  if (order == "fro" || order == "nuc")
    return norm_over(a, static_cast<linalg::MatrixNorm>(order == "nuc"), axes, keep);
  return norm_over(a, order == "None" ? NormOrder(none) : NormOrder(std::stod(order)), axes, keep);
}
inline Tensor vector_norm(const Formula& a, std::optional<double> order) {
  return norm_over(a, order ? NormOrder(*order) : NormOrder(none), std::nullopt, false);
}
inline Tensor max_pooled(const Formula& x, const Shape& window, const nn::PoolOptions& options) {
  return pooled(x, Reduction::max, window, options);
}
inline Tensor mean_pooled(const Formula& x, const Shape& window, const nn::PoolOptions& options) {
  return pooled(x, Reduction::mean, window, options);
}
inline Tensor activation_of(const Formula& x, Activation activation, double parameter) {
  return evaluate(activated(x, activation, parameter));
}

/// `lobpcg` of a dense matrix. The preconditioner is null, or a matrix.
inline std::vector<Tensor> extreme_pairs(const Formula& a, const Formula& start,
                                         const Formula& preconditioner, double tolerance,
                                         bool largest) {
  const auto operator_of = [](const Formula& matrix) -> LinearOperator {
    if (!matrix) return {};
    return {[&](const Tensor& x) { return read(detail::matmul(matrix, read(x), Precision::full)); },
            shape_of(matrix)};
  };
  return lobpcg_parts(operator_of(a), start, operator_of(preconditioner),
                      {.tolerance = tolerance, .largest = largest});
}

}  // namespace adapters
