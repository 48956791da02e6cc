// The derivatives of the factorisations, and of what is built on them. Each is in closed form, in
// terms of the results themselves, so it ignores how they were scaled and computed.
#pragma once

#include <cfloat>

#include "ops/linalg/factorisation.hpp"
#include "passes/autodiff/backward.hpp"

namespace weft::detail {

/// Each lists its results, and then the inputs that it has besides the matrices.
enum class MatrixRule : std::uint8_t {
  det,             ///< the determinants, in the wide type
  cofactors,       ///< the gradient of `det`, conjugated
  cofactor_slope,  ///< the derivative of the cofactors; its direction
  slogdet,         ///< sign, logabsdet
  lu,              ///< `l` and `u` in one matrix; the row of the factors for each row
  qr,              ///< q, r
  eigh,            ///< values, vectors; the matrices are Hermitian
  eig,             ///< values, vectors; both are complex, in the wide type
  svd,             ///< u, s, v; the matrices are not wide
  pinv,            ///< the inverse; if the user gave a cutoff: u, s, v, and which values are kept
  limit,           ///< see `Spectrum::divided`
};

/// The results themselves, with the rule's derivative by the inputs, of which the matrices come
/// first. Every array has one batch axis. It adds nothing unless a derivative is being traced.
Formulas with_rule(MatrixRule rule, Formulas results, const Formulas& inputs);
/// The same within a rule, where the results may always be differentiated again.
Formula with_inner_rule(MatrixRule rule, const Formula& result, const Formulas& inputs);

/// What a rule is given.
struct MatrixStep {
  /// The cotangent of a result, or zeros if it has none.
  Formula cotangent(std::size_t i) const { return has(i) ? g[i].value : zeros_like(results[i]); }
  bool has(std::size_t i) const { return g[i].value != nullptr; }
  Region live(std::size_t i) const { return g[i].liveness().region(results[i]->shape); }

  Formula node;
  Formulas results, inputs;
  Cotangents g;  ///< one for each result
  bool first_input_varies;
  const Sweep& sweep;
  const Variation& variation;
};

// Each gives the cotangents of the first inputs; a null one is 0.
Formulas through_det(const MatrixStep& step);
Formulas through_cofactors(const MatrixStep& step);
Formulas through_cofactor_slope(const MatrixStep& step);
Formulas through_slogdet(const MatrixStep& step);
Formulas through_lu(const MatrixStep& step);
Formulas through_qr(const MatrixStep& step);
Formulas through_eigh(const MatrixStep& step);
Formulas through_eig(const MatrixStep& step);
Formulas through_svd(const MatrixStep& step);
Formulas through_pinv(const MatrixStep& step);
Formulas through_limit(const MatrixStep& step);

inline double epsilon_of(Type type) {
  return real_type(type) == Type::f64 ? DBL_EPSILON : double{FLT_EPSILON};
}
inline Formula conjugated(const Formula& x) {
  return is_complex(x->type) ? operate(Op::conj, x) : x;
}
inline Formula skew_part(const Formula& x) { return 0.5 * (x - adjoint_of(x)); }
/// A stack of vectors as matrices of one row, and of one column.
inline Formula as_row(const Formula& x) { return reindex(x, expand_dims_map(x->shape, {1})); }
inline Formula as_column(const Formula& x) { return reindex(x, expand_dims_map(x->shape, {2})); }
inline Formula diagonal_matrices(const Formula& x) {
  return choose(is_equal(diagonal_numbers(x->shape[1], x->shape[1]), 0), as_row(x), 0);
}
/// Of the shape (batch, 1, 1), and constant for derivatives.
inline Formula largest_size(const Formula& x) {
  return reduce(Reduction::max, call(Op::abs, detach(x)), Axes{1, 2}, 0);
}

/// Whether a unitary factor may be live beyond its first `rank` columns.
bool uses_complement(const Region& live, std::int64_t rank);

/// The last columns of a complete unitary factor span the complement of its first ones.
struct Complement {
  /// `rank` is the number of first columns, and less than that of all.
  Complement(const Formula& basis, const Formula& g, std::int64_t rank);

  /// NaN for each matrix that `is_unknown` marks and whose loss depends on the choice of the last
  /// columns within their span, and otherwise 0. It is linear in the cotangent, so in forward mode
  /// it makes the tangent of the last columns NaN.
  Formula nan_if_turned(const Term& is_unknown) const;

  Formula first, last;
  Formula by_first;  ///< the cotangent of the first columns, with what the span adds to it
  Formula by_turns;  ///< that of a rotation among the last columns, which is skew-Hermitian
  Formula scale;     ///< the size against which rounding errors in `by_turns` are judged
};

}  // namespace weft::detail
