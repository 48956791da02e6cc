// A stand-in for ROCm's libhipsolver. As ROCm 6 it follows 6.0, which has the fewest functions.
#include "rocsolver.hpp"

namespace stand_in {
namespace {

constexpr int no_vectors = 201, vectors = 202;
constexpr int deterministic = 241, non_deterministic = 242;

/// What `lwork` counts. ROCm 6 has bytes throughout, and ROCm 7 changed only some routines.
enum class Unit : std::uint8_t { bytes, elements_in_7 };

/// A routine's work area: a mebibyte, so that a test can see its size, and a copy of the matrices.
template <class T>
class Workspace {
 public:
  Workspace(Unit unit, int rows, int columns, int count = 1)
      : unit_(unit == Unit::elements_in_7 && rocm_version() == 7 ? sizeof(T) : 1),
        bytes_((1 << 20) + sizeof(T) * rows * columns * count) {
    REQUIRE(rows > 0 && columns > 0 && is_batch(count));
  }

  int lwork() const { return static_cast<int>(bytes_ / unit_); }

  /// Queues the routine, which overwrites the area. Without one, rocBLAS allocates its own, and
  /// frees that again at the next call that has one.
  template <class Routine>
  int run(Handle* handle, const std::string& name, T* area, int lwork, Routine routine) const {
    if (area == nullptr) return handle->run(name + " allocates", routine);
    REQUIRE(lwork >= this->lwork());
    return handle->run(name, [=, bytes = lwork * unit_] {
      // Before and after, so that it spoils any operand that it overlaps.
      handle->clobber(area, bytes);
      routine();
      handle->clobber(area, bytes);
    });
  }

 private:
  std::size_t unit_;
  std::size_t bytes_;
};

/// The settings of a Jacobi iteration. By default it sorts its results.
struct JacobiSettings {};

template <class T>
struct Solver {
  using Area = Workspace<T>;

  static Area getrf_area(int m, int n) { return {Unit::bytes, m, n}; }
  static int getrf(Handle* handle, int m, int n, T* a, int lda, T* work, int* pivots, int* info) {
    const Area area = getrf_area(m, n);
    return area.run(handle, "getrf", work, area.lwork(), [=] {
      *handle->vector(info, 1) =
          rocsolver::getrf(handle->matrix(a, m, n, lda), handle->vector(pivots, std::min(m, n)));
    });
  }

  static Area getrs_area(int n, int columns) { return {Unit::bytes, n, columns}; }
  static int getrs(Handle* handle, int operation, int n, int columns, T* a, int lda, int* pivots,
                   T* b, int ldb, T* work, int lwork, int* info) {
    REQUIRE(is_operation(operation));
    return getrs_area(n, columns).run(handle, "getrs", work, lwork, [=] {
      rocsolver::getrs(operation, handle->matrix(a, n, n, lda), handle->vector(pivots, n),
                       handle->matrix(b, n, columns, ldb));
      *handle->vector(info, 1) = 0;
    });
  }

  static Area potrf_area(int n, int count = 1) { return {Unit::bytes, n, n, count}; }
  static int potrf(Handle* handle, int fill, int n, T* a, int lda, T* work, int lwork, int* info) {
    REQUIRE(is_triangle(fill));
    return potrf_area(n).run(handle, "potrf", work, lwork, [=] {
      *handle->vector(info, 1) = rocsolver::potrf(fill, handle->matrix(a, n, n, lda));
    });
  }
  static int potrf_batched(Handle* handle, int fill, int n, T** a, int lda, T* work, int lwork,
                           int* info, int count) {
    REQUIRE(is_triangle(fill));
    return potrf_area(n, count).run(handle, "potrfBatched", work, lwork, [=] {
      for (int i = 0; i < count; ++i) {
        handle->vector(info, count)[i] =
            rocsolver::potrf(fill, handle->matrix(handle->vector(a, count)[i], n, n, lda));
      }
    });
  }

  static Area geqrf_area(int m, int n) { return {Unit::bytes, m, n}; }
  static int geqrf(Handle* handle, int m, int n, T* a, int lda, T* scales, T* work, int lwork,
                   int* info) {
    return geqrf_area(m, n).run(handle, "geqrf", work, lwork, [=] {
      rocsolver::geqrf(handle->matrix(a, m, n, lda), handle->vector(scales, std::min(m, n)));
      *handle->vector(info, 1) = 0;
    });
  }

  static Area orgqr_area(int m, int n) { return {Unit::elements_in_7, m, n}; }
  static int orgqr(Handle* handle, int m, int n, int k, T* a, int lda, T* scales, T* work,
                   int lwork, int* info) {
    REQUIRE(m >= n && n >= k);
    return orgqr_area(m, n).run(handle, "orgqr", work, lwork, [=] {
      rocsolver::orgqr(handle->matrix(a, m, n, lda), k, handle->vector(scales, k));
      *handle->vector(info, 1) = 0;
    });
  }

  static Area syev_area(int n, int count = 1) { return {Unit::elements_in_7, n, n, count}; }
  /// Serves as both `syevd` and `syevjBatched`. The matrices are destroyed even without vectors.
  static int syev(Handle* handle, const char* name, int job, int fill, int n, T* a, int lda,
                  Real<T>* values, T* work, int lwork, int* info, int count) {
    REQUIRE((job == vectors || job == no_vectors) && is_triangle(fill));
    return syev_area(n, count).run(handle, name, work, lwork, [=] {
      for (std::int64_t i = 0; i < count; ++i) {
        const Matrix<T> matrix = handle->matrix(a + i * lda * n, n, n, lda);
        handle->vector(info, count)[i] =
            rocsolver::syevd(job == vectors, fill, matrix, handle->vector(values + i * n, n));
        if (job == no_vectors) handle->clobber(matrix.data, matrix.bytes());
      }
    });
  }

  static Area gesvd_area(int m, int n) { return {Unit::elements_in_7, m, n}; }
  static int gesvd(Handle* handle, char left, char right, int m, int n, T* a, int lda,
                   Real<T>* values, T* u, int ldu, T* vh, int ldv, T* work, int lwork,
                   Real<T>* unconverged, int* info) {
    for (const char job : {left, right}) REQUIRE(job == 'A' || job == 'S' || job == 'N');
    return gesvd_area(m, n).run(handle, "gesvd", work, lwork, [=] {
      const int rank = std::min(m, n);
      const Matrix<T> matrix = handle->matrix(a, m, n, lda);
      if (left != 'N') handle->matrix(u, m, left == 'A' ? m : rank, ldu);
      if (right != 'N') handle->matrix(vh, right == 'A' ? n : rank, n, ldv);
      handle->clobber(unconverged, (rank - 1) * sizeof(Real<T>));
      *handle->vector(info, 1) = rocsolver::gesvd(left, right, matrix, handle->vector(values, rank),
                                                  u, ldu, vh, ldv, unconverged);
      handle->clobber(a, matrix.bytes());
    });
  }
};

/// rocSOLVER's Jacobi SVD takes the eigenvectors of AᴴA, which loses half the digits, and does not
/// sort the values that it then derives. No caller should rely on it.
int refuse_jacobi_svd() { breach(__FILE__, __LINE__, "an SVD that does not work from AᴴA"); }

int set_deterministic_mode(Handle* handle, int mode) {
  REQUIRE(mode == deterministic || mode == non_deterministic);
  return handle->allows_atomics = mode == non_deterministic, 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, bugprone-macro-parentheses): the names are ROCm's
extern "C" {

int hipsolverDnCreate(Handle** handle) { return *handle = new Handle, 0; }
int hipsolverDnSetStream(Handle* handle, Stream* stream) { return handle->set_stream(stream); }
int hipsolverDnCreateSyevjInfo(JacobiSettings** made) { return *made = new JacobiSettings, 0; }
int hipsolverDnCreateGesvdjInfo(JacobiSettings** made) { return *made = new JacobiSettings, 0; }

// It came in ROCm 6.3. One file serves as both versions, so it is resolved when it is looked up.
using SetMode = int(Handle*, int);
SetMode* resolve_set_mode() { return rocm_version() == 6 ? nullptr : set_deterministic_mode; }
[[gnu::ifunc("resolve_set_mode")]] SetMode hipsolverDnSetDeterministicMode;

// The letter and the type, and how the names of orthogonal and of symmetric routines begin.
#define ROUTINES(X, T, ORG, SY)                                                                    \
  int hipsolverDn##X##getrf_bufferSize(Handle*, int m, int n, T*, int, int* lwork) {               \
    return *lwork = Solver<T>::getrf_area(m, n).lwork(), 0;                                        \
  }                                                                                                \
  int hipsolverDn##X##getrf(Handle* handle, int m, int n, T* a, int lda, T* work, int* pivots,     \
                            int* info) {                                                           \
    return Solver<T>::getrf(handle, m, n, a, lda, work, pivots, info);                             \
  }                                                                                                \
  int hipsolver##X##getrs_bufferSize(Handle*, int, int n, int columns, T*, int, int*, T*, int,     \
                                     int* lwork) {                                                 \
    return *lwork = Solver<T>::getrs_area(n, columns).lwork(), 0;                                  \
  }                                                                                                \
  int hipsolver##X##getrs(Handle* handle, int operation, int n, int columns, T* a, int lda,        \
                          int* pivots, T* b, int ldb, T* work, int lwork, int* info) {             \
    return Solver<T>::getrs(handle, operation, n, columns, a, lda, pivots, b, ldb, work, lwork,    \
                            info);                                                                 \
  }                                                                                                \
  int hipsolverDn##X##getrs(Handle* handle, int operation, int n, int columns, T* a, int lda,      \
                            int* pivots, T* b, int ldb, int* info) {                               \
    return Solver<T>::getrs(handle, operation, n, columns, a, lda, pivots, b, ldb, nullptr, 0,     \
                            info);                                                                 \
  }                                                                                                \
  int hipsolverDn##X##potrf_bufferSize(Handle*, int, int n, T*, int, int* lwork) {                 \
    return *lwork = Solver<T>::potrf_area(n).lwork(), 0;                                           \
  }                                                                                                \
  int hipsolverDn##X##potrf(Handle* handle, int fill, int n, T* a, int lda, T* work, int lwork,    \
                            int* info) {                                                           \
    return Solver<T>::potrf(handle, fill, n, a, lda, work, lwork, info);                           \
  }                                                                                                \
  int hipsolver##X##potrfBatched_bufferSize(Handle*, int, int n, T**, int, int* lwork,             \
                                            int count) {                                           \
    return *lwork = Solver<T>::potrf_area(n, count).lwork(), 0;                                    \
  }                                                                                                \
  int hipsolver##X##potrfBatched(Handle* handle, int fill, int n, T** a, int lda, T* work,         \
                                 int lwork, int* info, int count) {                                \
    return Solver<T>::potrf_batched(handle, fill, n, a, lda, work, lwork, info, count);            \
  }                                                                                                \
  int hipsolverDn##X##potrfBatched(Handle* handle, int fill, int n, T** a, int lda, int* info,     \
                                   int count) {                                                    \
    return Solver<T>::potrf_batched(handle, fill, n, a, lda, nullptr, 0, info, count);             \
  }                                                                                                \
  int hipsolverDn##X##geqrf_bufferSize(Handle*, int m, int n, T*, int, int* lwork) {               \
    return *lwork = Solver<T>::geqrf_area(m, n).lwork(), 0;                                        \
  }                                                                                                \
  int hipsolverDn##X##geqrf(Handle* handle, int m, int n, T* a, int lda, T* scales, T* work,       \
                            int lwork, int* info) {                                                \
    return Solver<T>::geqrf(handle, m, n, a, lda, scales, work, lwork, info);                      \
  }                                                                                                \
  int hipsolverDn##X##ORG##qr_bufferSize(Handle*, int m, int n, int, T*, int, T*, int* lwork) {    \
    return *lwork = Solver<T>::orgqr_area(m, n).lwork(), 0;                                        \
  }                                                                                                \
  int hipsolverDn##X##ORG##qr(Handle* handle, int m, int n, int k, T* a, int lda, T* scales,       \
                              T* work, int lwork, int* info) {                                     \
    return Solver<T>::orgqr(handle, m, n, k, a, lda, scales, work, lwork, info);                   \
  }                                                                                                \
  int hipsolverDn##X##SY##evd_bufferSize(Handle*, int, int, int n, T*, int, Real<T>*,              \
                                         int* lwork) {                                             \
    return *lwork = Solver<T>::syev_area(n).lwork(), 0;                                            \
  }                                                                                                \
  int hipsolverDn##X##SY##evd(Handle* handle, int job, int fill, int n, T* a, int lda,             \
                              Real<T>* values, T* work, int lwork, int* info) {                    \
    return Solver<T>::syev(handle, "syevd", job, fill, n, a, lda, values, work, lwork, info, 1);   \
  }                                                                                                \
  int hipsolverDn##X##SY##evjBatched_bufferSize(Handle*, int, int, int n, T*, int, Real<T>*,       \
                                                int* lwork, JacobiSettings* settings, int count) { \
    REQUIRE(settings != nullptr);                                                                  \
    return *lwork = Solver<T>::syev_area(n, count).lwork(), 0;                                     \
  }                                                                                                \
  int hipsolverDn##X##SY##evjBatched(Handle* handle, int job, int fill, int n, T* a, int lda,      \
                                     Real<T>* values, T* work, int lwork, int* info,               \
                                     JacobiSettings* settings, int count) {                        \
    REQUIRE(settings != nullptr);                                                                  \
    return Solver<T>::syev(handle, "syevjBatched", job, fill, n, a, lda, values, work, lwork,      \
                           info, count);                                                           \
  }                                                                                                \
  int hipsolverDn##X##gesvd_bufferSize(Handle*, int m, int n, int* lwork) {                        \
    return *lwork = Solver<T>::gesvd_area(m, n).lwork(), 0;                                        \
  }                                                                                                \
  int hipsolverDn##X##gesvd(Handle* handle, char left, char right, int m, int n, T* a, int lda,    \
                            Real<T>* values, T* u, int ldu, T* vh, int ldv, T* work, int lwork,    \
                            Real<T>* unconverged, int* info) {                                     \
    return Solver<T>::gesvd(handle, left, right, m, n, a, lda, values, u, ldu, vh, ldv, work,      \
                            lwork, unconverged, info);                                             \
  }                                                                                                \
  int hipsolverDn##X##gesvdjBatched_bufferSize() { return refuse_jacobi_svd(); }                   \
  int hipsolverDn##X##gesvdjBatched() { return refuse_jacobi_svd(); }
ROUTINES(S, float, org, sy)
ROUTINES(D, double, org, sy)
ROUTINES(C, std::complex<float>, ung, he)
ROUTINES(Z, std::complex<double>, ung, he)
#undef ROUTINES
}
// NOLINTEND(readability-identifier-naming, bugprone-macro-parentheses)

}  // namespace stand_in
