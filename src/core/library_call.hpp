// Descriptions of calls to vendor libraries. The planner writes them, and device/vendor runs them.
#pragma once

#include <array>
#include <variant>
#include <vector>

#include "core/fourier.hpp"

namespace weft::detail {

/// The most arrays that any library call takes.
inline constexpr int max_library_operands = 8;

/// What cuBLASLt adds to a single real product. Each is a dense operand, before the result.
struct Addends {
  bool bias = false;  ///< to each row
  bool matrix = false;
};

/// `c = a b` for each matrix of a batch. The operands are `a`, `b` and `c`, which is dense.
struct LibraryProduct {
  struct Matrices {
    bool is_row_major;
    std::int64_t leading;  ///< elements between rows, or between columns if not row-major
    Shape steps;           ///< the batch strides, in elements; never negative
  };

  /// The offset in elements of the matrix with that row-major `number` in the batch.
  std::int64_t offset_of(const Matrices& matrices, std::int64_t number) const {
    std::int64_t offset = 0;
    for (std::size_t axis = batch.size(); axis-- > 0; number /= batch[axis])
      offset += number % batch[axis] * matrices.steps[axis];
    return offset;
  }

  Type type;
  bool allows_tf32;
  std::int64_t rows, columns, depth;  ///< each at least 2, and below 2^31
  Shape batch;                        ///< of at least one axis
  Matrices a, b;
  Addends adds = {};
};

/// One of LAPACK's routines, on dense batches of column-major matrices. Operand 0 is a matrix that
/// it overwrites, and operand 1 receives an i32 status for each matrix. The other operands follow,
/// with outputs before inputs.
struct Factoring {
  enum class Kind : std::uint8_t {
    lu,                ///< writes the pivots, as i32 row numbers from 1
    lu_solve,          ///< reads the factors and their pivots
    cholesky,          ///< uses the lower triangle
    triangular_solve,  ///< reads the triangle
    qr,                ///< writes the reflectors' scales
    qr_basis,          ///< reads the reflectors' scales
    eigh,              ///< uses the lower triangle, and writes the values
    eig,               ///< on doubles; writes complex values, and vectors of any size and phase
    svd,               ///< writes the values, `u` and `vh`; needs at least as many rows as columns
    jacobi_svd,        ///< writes the values and the complete `u` and `v`; takes at most 32 rows
  };

  std::size_t written() const {
    if (kind >= Kind::eig) return kind == Kind::eig ? 4 : 5;
    return kind == Kind::lu || kind == Kind::qr || kind == Kind::eigh ? 3 : 2;
  }
  const char* name() const {
    constexpr const char* names[] = {
        "lu", "solve", "cholesky", "solve_triangular", "qr", "qr", "eigh", "eig", "svd", "svd"};
    return names[static_cast<int>(kind)];
  }

  Kind kind;
  bool adjoint = false;  ///< a solve is by the conjugate transpose
  bool lower = false;
  bool unit_diagonal = false;
  bool with_vectors = false;
  bool complete = false;  ///< `u` is square
};

struct LibraryFactoring : Factoring {
  Type type;
  int rows, columns;  ///< of operand 0
  int reflectors;     ///< for `qr_basis`
  std::int64_t batch;
  std::vector<std::int64_t> steps;  ///< the bytes of each operand for one matrix
  /// If set, one more operand holds the address of each matrix of operand 0, and then of operand 2.
  bool has_addresses;
};

/// A correlation relates a signal, a filter and an output. Any two of them give the third: the
/// output by the forward pass, and either of the others as a gradient.
struct Correlation {
  enum Role : std::uint8_t { signal, filter, output };

  /// (batch, channels, ...), (outputs, channels / groups, ...) and (batch, outputs, ...).
  std::array<Shape, 3> shapes;
  Shape stride, padding, dilation;
  std::int64_t groups;
  Role result;  ///< the operands are the other two, in order
};

/// The operands are dense, and the result follows them.
struct LibraryCorrelation : Correlation {
  Type type;
  bool allows_tf32;
};

/// `softmax(scale * q k^T) v`. The operands are the output, a float for each query that receives
/// the log-sum-exp of its scores, `q`, `k` and `v`. The first two are dense. Each has the axes
/// (samples, heads, length, width), and equal runs of query heads share a head of `k` and `v`.
struct LibraryAttention {
  Type type;
  std::int64_t samples, heads, key_heads;
  std::int64_t queries, keys;
  std::int64_t depth, width;  ///< of a key, and of a value
  bool causal;
  std::uint32_t scale_bits;      ///< of a positive float
  std::array<Shape, 3> strides;  ///< of `q`, `k` and `v`, in elements, along the first three axes
};

using LibraryCall = std::variant<LibraryFft, LibraryProduct, LibraryFactoring, LibraryCorrelation,
                                 LibraryAttention>;

}  // namespace weft::detail
