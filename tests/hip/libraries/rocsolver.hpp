// rocSOLVER's factorings of one matrix, which hipBLAS and hipSOLVER both call.
//
// LAPACK computes them, except where rocSOLVER guards less against overflow and underflow.
#pragma once

#include <cmath>
#include <complex>
#include <vector>
// NOLINTBEGIN(readability-identifier-naming): the names are LAPACKE's
#define lapack_complex_float std::complex<float>
#define lapack_complex_double std::complex<double>
// NOLINTEND(readability-identifier-naming)
#include <lapacke.h>

#include "algebra.hpp"

namespace stand_in::rocsolver {

inline char triangle_letter(int fill) { return fill == fill_lower ? 'L' : 'U'; }

template <class T>
T conjugate(T x) {
  if constexpr (is_complex<T>) return std::conj(x);
  else return x;
}

/// Returns `info`. It multiplies by each pivot's reciprocal even where that overflows.
template <class T>
int getrf(const Matrix<T>& a, int* pivots) {
  const auto size = [](T x) { return std::abs(std::real(x)) + std::abs(std::imag(x)); };
  int info = 0;
  for (int k = 0; k < std::min(a.rows, a.columns); ++k) {
    int pivot = k;
    for (int i = k + 1; i < a.rows; ++i) {
      if (size(a(i, k)) > size(a(pivot, k))) pivot = i;
    }
    pivots[k] = pivot + 1;
    for (int j = 0; j < a.columns; ++j) std::swap(a(k, j), a(pivot, j));
    if (a(k, k) == T(0) && info == 0) info = k + 1;
    const T reciprocal = a(k, k) == T(0) ? T(1) : T(1) / a(k, k);
    for (int i = k + 1; i < a.rows; ++i) a(i, k) *= reciprocal;
    for (int j = k + 1; j < a.columns; ++j) {
      for (int i = k + 1; i < a.rows; ++i) a(i, j) -= a(i, k) * a(k, j);
    }
  }
  return info;
}

template <class T>
void getrs(int operation, const Matrix<T>& factors, const int* pivots, const Matrix<T>& b) {
  for (int i = 0; i < b.rows; ++i) REQUIRE(pivots[i] >= 1 && pivots[i] <= b.rows);
  TYPED(LAPACKE_, getrs_work, getrs_work)
  (LAPACK_COL_MAJOR, "NTC"[operation - op_n], b.rows, b.columns, factors.data, factors.leading,
   pivots, b.data, b.leading);
}

/// Returns `info`.
template <class T>
int potrf(int fill, const Matrix<T>& a) {
  return TYPED(LAPACKE_, potrf_work, potrf_work)(LAPACK_COL_MAJOR, triangle_letter(fill), a.rows,
                                                 a.data, a.leading);
}

/// Makes the reflector that clears column `k` below the diagonal, and returns its scale. Unlike
/// LAPACK's, it sums the squares of the elements without scaling them.
template <class T>
T larfg(const Matrix<T>& a, int k) {
  const T alpha = a(k, k);
  Real<T> squares = 0;
  for (int i = k + 1; i < a.rows; ++i) squares += std::norm(a(i, k));
  if (!(squares > 0 || std::imag(alpha) * std::imag(alpha) > 0)) return 0;
  const Real<T> beta = -std::copysign(std::sqrt(squares + std::norm(alpha)), std::real(alpha));
  for (int i = k + 1; i < a.rows; ++i) a(i, k) /= alpha - beta;
  a(k, k) = beta;
  return (beta - alpha) / beta;
}

template <class T>
void geqrf(const Matrix<T>& a, T* scales) {
  for (int k = 0; k < std::min(a.rows, a.columns); ++k) {
    scales[k] = larfg(a, k);
    for (int j = k + 1; j < a.columns; ++j) {
      T projection = a(k, j);
      for (int i = k + 1; i < a.rows; ++i) projection += conjugate(a(i, k)) * a(i, j);
      projection *= conjugate(scales[k]);
      a(k, j) -= projection;
      for (int i = k + 1; i < a.rows; ++i) a(i, j) -= a(i, k) * projection;
    }
  }
}

template <class T>
void orgqr(const Matrix<T>& a, int reflectors, const T* scales) {
  std::vector<T> work(a.columns);
  REQUIRE(TYPED(LAPACKE_, orgqr_work, ungqr_work)(LAPACK_COL_MAJOR, a.rows, a.columns, reflectors,
                                                  a.data, a.leading, scales, work.data(),
                                                  a.columns) == 0);
}

/// The iterations begin with sums of squares too. LAPACK would scale the matrix and succeed, so
/// this refuses one whose squares are out of range.
template <class T>
void require_moderate(const Matrix<T>& a) {
  Real<T> squares = 0;
  bool is_zero = true;
  for (int j = 0; j < a.columns; ++j) {
    for (int i = 0; i < a.rows; ++i) {
      squares += std::norm(a(i, j));
      is_zero = is_zero && a(i, j) == T(0);
    }
  }
  REQUIRE(is_zero || std::isnormal(squares));
}

/// Returns `info`. The values ascend.
template <class T>
int syevd(bool with_vectors, int fill, const Matrix<T>& a, Real<T>* values) {
  require_moderate(a);
  return TYPED(LAPACKE_, syevd, heevd)(LAPACK_COL_MAJOR, with_vectors ? 'V' : 'N',
                                       triangle_letter(fill), a.rows, a.data, a.leading, values);
}

/// Returns `info`. The values descend.
template <class T>
int gesvd(char left, char right, const Matrix<T>& a, Real<T>* values, T* u, int ldu, T* vh, int ldv,
          Real<T>* unconverged) {
  require_moderate(a);
  return TYPED(LAPACKE_, gesvd, gesvd)(LAPACK_COL_MAJOR, left, right, a.rows, a.columns, a.data,
                                       a.leading, values, u, ldu, vh, ldv, unconverged);
}

}  // namespace stand_in::rocsolver
