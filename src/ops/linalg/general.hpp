// Factorisations and solves of matrices of any size, as the library's routines with formulas around
// them. Small matrices take this form only for export.
#pragma once

#include "ops/linalg/factorisation.hpp"

namespace weft::detail {

/// These two can be differentiated. A bad matrix gives NaN.
Formula general_solution(const Factoring& routine, const Formula& a, const Formula& sides,
                         const MatrixCheck& check);
Formula general_cholesky(const Formula& a, const MatrixCheck& check);
/// Reports each triangular factor with a zero or subnormal pivot, and makes its solutions NaN.
Formula checked_by_pivots(const Formula& solutions, const Formula& factors,
                          const MatrixCheck& check);

/// `l` and `u` in one matrix, and the place in them of each row, of the shape (batch, rows, 1).
Formulas general_lu(const Formula& a, Device device);
/// In the wide type.
Formula general_determinants(const Formula& a);
/// The signs, and the logarithms of the magnitudes.
Formulas general_log_determinants(const Formula& a);

}  // namespace weft::detail
