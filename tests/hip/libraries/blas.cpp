// A stand-in for ROCm's libhipblas: its handle, triangular solves and batched LU.
#include <cblas.h>

#include "rocsolver.hpp"

namespace stand_in {
namespace {

constexpr int non_unit = 131, unit = 132, side_left = 141, side_right = 142;

/// The arguments of `trsm` that a batch shares. hipBLAS's constants have the values of CBLAS's.
template <class T>
struct TriangularSolve {
  int side, fill, operation, diagonal, m, n;
  T alpha;
  int lda, ldb;

  void operator()(const Handle& handle, const T* a, T* b) const {
    REQUIRE((side == side_left || side == side_right) && is_triangle(fill));
    REQUIRE(is_operation(operation) && (diagonal == non_unit || diagonal == unit));
    const int order = side == side_left ? m : n;
    REQUIRE(!overlap(a, handle.matrix(a, order, order, lda).bytes(), b,
                     handle.matrix(b, m, n, ldb).bytes()));
    TYPED(cblas_, trsm, trsm)
    (CblasColMajor, static_cast<CBLAS_SIDE>(side), static_cast<CBLAS_UPLO>(fill),
     static_cast<CBLAS_TRANSPOSE>(operation), static_cast<CBLAS_DIAG>(diagonal), m, n,
     cblas_scalar(alpha), a, lda, b, ldb);
  }
};

template <class T>
int trsm(Handle* handle, const TriangularSolve<T>& solve, const T* a, T* b) {
  return handle->run("trsm", [=] { solve(*handle, a, b); });
}

template <class T>
int trsm_batched(Handle* handle, const TriangularSolve<T>& solve, const T* const* a, T* const* b,
                 int count) {
  REQUIRE(is_batch(count));
  return handle->run("trsmBatched", [=] {
    for (int i = 0; i < count; ++i)
      solve(*handle, handle->vector(a, count)[i], handle->vector(b, count)[i]);
  });
}

template <class T>
int getrf_batched(Handle* handle, int n, T* const* a, int lda, int* pivots, int* info, int count) {
  REQUIRE(is_batch(count));
  return handle->run("getrfBatched", [=] {
    for (std::int64_t i = 0; i < count; ++i) {
      handle->vector(info, count)[i] =
          rocsolver::getrf(handle->matrix(handle->vector(a, count)[i], n, n, lda),
                           handle->vector(pivots + i * n, n));
    }
  });
}

/// Its `info` is one number on the host, which reports only on the arguments.
template <class T>
int getrs_batched(Handle* handle, int operation, int n, int columns, T* const* a, int lda,
                  const int* pivots, T* const* b, int ldb, int* info, int count) {
  REQUIRE(is_operation(operation) && is_batch(count));
  REQUIRE(info != nullptr && !holds(info, sizeof *info, current_device()));
  *info = 0;
  return handle->run("getrsBatched", [=] {
    for (std::int64_t i = 0; i < count; ++i) {
      rocsolver::getrs(operation, handle->matrix(handle->vector(a, count)[i], n, n, lda),
                       handle->vector(pivots + i * n, n),
                       handle->matrix(handle->vector(b, count)[i], n, columns, ldb));
    }
  });
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, bugprone-macro-parentheses): the names are ROCm's
extern "C" {

int hipblasCreate(Handle** handle) { return *handle = new Handle, 0; }
int hipblasSetStream(Handle* handle, Stream* stream) { return handle->set_stream(stream); }
int hipblasSetAtomicsMode(Handle* handle, int mode) {
  REQUIRE(mode == 0 || mode == 1);
  return handle->allows_atomics = mode == 1, 0;
}

#define ROUTINES(X, T)                                                                             \
  int hipblas##X##trsm(Handle* handle, int side, int fill, int operation, int diagonal, int m,     \
                       int n, const T* alpha, const T* a, int lda, T* b, int ldb) {                \
    return trsm<T>(handle,                                                                         \
                   {side, fill, operation, diagonal, m, n, handle->scalar<T>(alpha), lda, ldb}, a, \
                   b);                                                                             \
  }                                                                                                \
  int hipblas##X##trsmBatched(Handle* handle, int side, int fill, int operation, int diagonal,     \
                              int m, int n, const T* alpha, const T* const* a, int lda,            \
                              T* const* b, int ldb, int count) {                                   \
    return trsm_batched<T>(                                                                        \
        handle, {side, fill, operation, diagonal, m, n, handle->scalar<T>(alpha), lda, ldb}, a, b, \
        count);                                                                                    \
  }                                                                                                \
  int hipblas##X##getrfBatched(Handle* handle, int n, T* const* a, int lda, int* pivots,           \
                               int* info, int count) {                                             \
    return getrf_batched(handle, n, a, lda, pivots, info, count);                                  \
  }                                                                                                \
  int hipblas##X##getrsBatched(Handle* handle, int operation, int n, int columns, T* const* a,     \
                               int lda, const int* pivots, T* const* b, int ldb, int* info,        \
                               int count) {                                                        \
    return getrs_batched(handle, operation, n, columns, a, lda, pivots, b, ldb, info, count);      \
  }
ROUTINES(S, float)
ROUTINES(D, double)
ROUTINES(C, std::complex<float>)
ROUTINES(Z, std::complex<double>)
#undef ROUTINES
}
// NOLINTEND(readability-identifier-naming, bugprone-macro-parentheses)

}  // namespace stand_in
