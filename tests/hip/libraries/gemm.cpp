// The matrix products of the stand-in for hipBLAS.
#include <cblas.h>

#include <bit>
#include <cmath>
#include <vector>

#include "algebra.hpp"

namespace stand_in {
namespace {

constexpr int not_supported = 7, invalid_enum = 10;
constexpr int r_32f = 0, r_64f = 1, r_16f = 2, c_32f = 4, c_64f = 5, r_16bf = 14;
constexpr int compute_32f = 2, compute_64f = 7, default_algorithm = 160;

/// The upper half of a float.
class BFloat16 {
 public:
  explicit BFloat16(float value) {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    bits_ = std::isnan(value) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
  explicit operator float() const { return std::bit_cast<float>(std::uint32_t{bits_} << 16); }

 private:
  std::uint16_t bits_;
};

/// One matrix of each product of a batch.
struct Operand {
  void* first;
  int operation;
  int leading;
  long long stride;

  /// The extents are those after the operation.
  template <class Stored>
  Matrix<Stored> matrix(const Handle& handle, int number, int rows, int columns) const {
    REQUIRE(is_operation(operation) && stride >= 0);
    if (operation != op_n) std::swap(rows, columns);
    return handle.matrix(static_cast<Stored*>(first) + number * stride, rows, columns, leading);
  }
};

struct Products {
  int m, n, k, count;
  const void *alpha, *beta;
  Operand a, b, c;
};

template <class T, class Stored>
std::vector<T> dense_copy(const Matrix<Stored>& matrix) {
  std::vector<T> elements;
  for (int j = 0; j < matrix.columns; ++j) {
    for (int i = 0; i < matrix.rows; ++i) elements.push_back(static_cast<T>(matrix(i, j)));
  }
  return elements;
}

/// It computes in `T`, and rounds once to `Stored`.
template <class Stored, class T = Stored>
int multiply(Handle* handle, const Products& it) {
  const T alpha = handle->scalar<T>(it.alpha), beta = handle->scalar<T>(it.beta);
  REQUIRE(is_batch(it.count) && (it.count == 1 || it.c.stride >= 1LL * it.c.leading * it.n));
  return handle->run("gemm", [=] {
    for (int number = 0; number < it.count; ++number) {
      const auto a = it.a.matrix<Stored>(*handle, number, it.m, it.k);
      const auto b = it.b.matrix<Stored>(*handle, number, it.k, it.n);
      const auto c = it.c.matrix<Stored>(*handle, number, it.m, it.n);
      REQUIRE(!overlap(a.data, a.bytes(), c.data, c.bytes()));
      REQUIRE(!overlap(b.data, b.bytes(), c.data, c.bytes()));
      std::vector<T> sums = dense_copy<T>(c);
      TYPED(cblas_, gemm, gemm)
      (CblasColMajor, static_cast<CBLAS_TRANSPOSE>(it.a.operation),
       static_cast<CBLAS_TRANSPOSE>(it.b.operation), it.m, it.n, it.k, cblas_scalar(alpha),
       dense_copy<T>(a).data(), a.rows, dense_copy<T>(b).data(), b.rows, cblas_scalar(beta),
       sums.data(), c.rows);
      auto sum = sums.begin();
      for (int j = 0; j < c.columns; ++j) {
        for (int i = 0; i < c.rows; ++i) c(i, j) = static_cast<Stored>(*sum++);
      }
    }
  });
}

/// It takes hipDataType and hipblasComputeType_t. Products of mixed types are not modelled.
int gemm_ex(Handle* handle, int a_operation, int b_operation, int m, int n, int k,
            const void* alpha, void* a, int a_type, int lda, long long a_stride, void* b,
            int b_type, int ldb, long long b_stride, const void* beta, void* c, int type, int ldc,
            long long c_stride, int count, int compute, int algorithm) {
  if (algorithm != default_algorithm) return invalid_enum;
  if (a_type != type || b_type != type) return not_supported;
  if (compute != (type == r_64f || type == c_64f ? compute_64f : compute_32f)) return not_supported;
  const Operand left{a, a_operation, lda, a_stride}, right{b, b_operation, ldb, b_stride};
  const Products products{m, n, k, count, alpha, beta, left, right, {c, op_n, ldc, c_stride}};
  switch (type) {
    case r_16f: return multiply<_Float16, float>(handle, products);
    case r_16bf: return multiply<BFloat16, float>(handle, products);
    case r_32f: return multiply<float>(handle, products);
    case r_64f: return multiply<double>(handle, products);
    case c_32f: return multiply<std::complex<float>>(handle, products);
    case c_64f: return multiply<std::complex<double>>(handle, products);
    default: return not_supported;
  }
}

using GemmEx = decltype(gemm_ex);

/// ROCm 6's plain function takes hipblasDatatype_t, which starts at 150, and so rejects every
/// hipDataType.
template <class... Arguments>
int gemm_ex_of_old_types(Arguments... /*arguments*/) {
  return invalid_enum;
}

}  // namespace

// One file serves as both versions, so each symbol is resolved when it is looked up.
// NOLINTBEGIN(readability-identifier-naming): the names are ROCm's
extern "C" {

GemmEx* resolve_gemm() {
  if (rocm_version() == 6) return gemm_ex_of_old_types;
  return gemm_ex;
}
GemmEx* resolve_gemm_v2() { return rocm_version() == 6 ? gemm_ex : nullptr; }

[[gnu::ifunc("resolve_gemm")]] GemmEx hipblasGemmStridedBatchedEx;
[[gnu::ifunc("resolve_gemm_v2")]] GemmEx hipblasGemmStridedBatchedEx_v2;
}
// NOLINTEND(readability-identifier-naming)

}  // namespace stand_in
