// Factorisations and solves of small matrices, each as one kernel that also scales and checks them.
#pragma once

#include "ops/linalg/factorisation.hpp"

namespace weft::detail {

/// Beyond this, the rows that an item holds no longer fit in its registers.
inline constexpr std::int64_t max_small_rows = 16;

/// Whether these matrices, of the shape (batch, rows, columns), are square, small and not empty.
inline bool are_small(const Formula& a) {
  return a->shape[1] == a->shape[2] && a->shape[1] <= max_small_rows && count_of(a->shape) > 0;
}

/// What the kernel computes for `count` matrices of `n` rows. A matrix that is singular for a
/// solve, or not positive definite for `cholesky`, gives NaN. Only a triangle with no check is
/// substituted regardless, so that the elements which are not divided by a zero keep their values.
struct SmallProblem {
  enum class Kind : std::uint8_t {
    solve,             ///< (count, n, sides); with no right-hand sides, the inverse
    triangular_solve,  ///< (count, n, sides)
    cholesky,          ///< (count, n, n)
    lu,                ///< (count, n, n + 1): `l` and `u`, then each row's place in them
    det,               ///< (count, 1, 1)
    slogdet,           ///< (count, 1, 2): the sign, and the logarithm as a real part
  };

  bool solves() const { return kind <= Kind::triangular_solve; }

  Kind kind;
  bool adjoint = false, lower = false, unit_diagonal = false;  ///< as in `Factoring`
  bool is_wide = false;                                        ///< the result has the wide type
  bool is_transposed = false;  ///< the result's last two axes are swapped
  MatrixCheck check = {};
};

/// The operands are the matrices, and any right-hand sides. No derivative passes through it.
Formula small_result(const SmallProblem& problem, Formulas operands);

/// The matrices of all replicas. Those of an inactive one become identities, which pass the check.
Formula replicas_to_check(const BatchStep& step, std::size_t operand, const MatrixCheck& check);

/// The buffers are the operands', with any strides, and then the result's.
void schedule_small(const SmallProblem& problem, std::vector<BufferRef> buffers,
                    const Target& target, Plan& plan);

}  // namespace weft::detail
