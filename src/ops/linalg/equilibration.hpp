// Scales the rows and columns of matrices by powers of two, which is exact, so that their pivots
// are normal numbers with normal reciprocals. The libraries multiply by those reciprocals.
#pragma once

#include <cfloat>

#include "ops/linalg/factorisation.hpp"

namespace weft::detail {

/// The normal numbers of a type have binary exponents from `lowest` to `highest`.
struct ExponentRange {
  int lowest, highest, digits;
};

inline ExponentRange exponent_range(Type type) {
  if (real_type(type) == Type::f32) return {FLT_MIN_EXP - 1, FLT_MAX_EXP - 1, FLT_MANT_DIG};
  return {DBL_MIN_EXP - 1, DBL_MAX_EXP - 1, DBL_MANT_DIG};
}

/// A number this many bits below the largest has a normal reciprocal, even if it is complex.
inline constexpr int reciprocal_bits = 3;
/// The headroom that a scaled-up column keeps for the growth of its elements during elimination.
inline constexpr int growth_bits = 12;

/// `x` times real factors, by parts.
Formula scaled_by(const Formula& x, const Formula& factors);
/// `x` times two to the power of integers, which may lie beyond the range of its type.
Formula scaled_by_power(const Formula& x, const Formula& exponents);
/// The nearest integer to the binary logarithm of each size, as i32; 0 if that is not finite.
Formula binary_exponents(const Formula& sizes);
/// The powers of two that keep each column in range while `qr` reflects it, of the shape (batch, 1,
/// columns). `squares_elements` is for a library that sums a column's squares without scaling.
Formula exponents_for_reflections(const Formula& a, bool squares_elements);

/// Matrices whose rows and columns have been multiplied by two to these powers.
struct Equilibrated {
  Formula matrices;
  Formula rows, columns;  ///< i32, of the shapes (batch, rows, 1) and (batch, 1, columns)
  Formula largest = {};   ///< by `for_elimination`: the size of each column before it was scaled

  /// Powers of two, in the real type of the matrices. They must be normal numbers.
  Formula factors(const Formula& exponents) const;
  /// Applies the row scaling to the original matrices, or to a right-hand side.
  Formula with_scaled_rows(const Formula& x) const;
};

Equilibrated unscaled(const Formula& a);
/// Scaling for an LU factorisation, whose pivots are not known yet. Scaling columns changes neither
/// the choice of pivots nor `l`. Scaling rows does, so a row is scaled only if it is near underflow
/// or far smaller than another, and never so far that the right-hand `sides` overflow.
Equilibrated for_elimination(const Formula& a, bool scales_rows, const Formula& sides = nullptr);
/// The column exponents for a solve by the factors, given those of `for_elimination` and the
/// resulting pivots. They are 0 for an ordinary pivot, so that the solution keeps its full range.
Formula for_substitution(const Formula& columns, const Formula& pivots);
/// Only the rows and columns with an extreme diagonal element change. The row's exponent and the
/// column's are equal, so a Hermitian matrix stays so.
Equilibrated by_diagonal(const Formula& a);

}  // namespace weft::detail
