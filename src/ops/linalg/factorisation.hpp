// Factorisations and solves. All matrices here have one batch axis, and one of BLAS's types.
#pragma once

#include "ops/matmul/products.hpp"

namespace weft::detail {

/// Calls a routine, and gives the new value of each operand that it writes. The graph sees a
/// column-major matrix as its transpose. Operand 1, the status, is added here.
Formulas call_routine(const Factoring& routine, Formulas operands);
/// Adds the library call. The buffers are the routine's operands, and are dense.
void schedule_factorisation(const Factoring& routine, std::vector<BufferRef> buffers,
                            const Target& target, Plan& plan);

/// The column-major factors, and the pivots.
Formulas lu_factors(const Formula& a);
/// The same with no library, by a loop with partial pivoting. The matrices are column-major.
Formulas lu_by_loop(const Formula& matrices);
/// The routine `lu_solve`, as a permutation and two triangular solves.
Formula solved_by_triangles(bool adjoint, const Formula& b, const Formula& factors,
                            const Formula& pivots);
/// The pivots as a permutation: for each row of the matrix, its row in the factors, as i64.
Formula pivoted_rows(const Formula& pivots, std::int64_t rows);

/// How a bad matrix is reported. By default it is not.
struct MatrixCheck {
  std::uint64_t label = 0;
  std::int64_t count = 1;  ///< of the matrices of one replica, among which the bad one is numbered
};
/// For a LinalgError that says "<operation>: the matrix <fault>".
MatrixCheck matrix_check(std::int64_t count, const char* operation, const char* fault);
/// Gives `is_bad`, which has a flag for each matrix. Computing it reports the first that is set.
Formula reported(const Formula& is_bad, const MatrixCheck& check);

/// A solve that can be differentiated with respect to `a` and `b`, and reports nothing. `a` is
/// triangular for `triangular_solve`.
Formula solved(const Factoring& routine, const Formula& a, const Formula& b);
/// The same by the library. `factors` are the LU factors of `a`, or empty if it is triangular.
Formula solved_by_library(const Factoring& routine, const Formula& a, const Formula& b,
                          const Formulas& factors);
/// The same for small matrices. A null `b` stands for the identity. With `stores_rows`, the
/// elements of each column of the solution are adjacent in memory.
Formula solved_in_registers(const Factoring& routine, const Formula& a, const Formula& b,
                            const MatrixCheck& check, bool stores_rows = false);
/// The factor itself, with its derivative with respect to the lower triangle of `a`.
Formula as_cholesky_factor(const Formula& factor, const Formula& a);

/// The inverses, which can be differentiated. That of a singular matrix is NaN.
Formula inverses_of(const Formula& a, const MatrixCheck& check = {});
/// In the wide type, and with no derivative.
Formula determinants_of(const Formula& a);

Formula diagonals_of(const Formula& matrices);
Formula identities_like(const Formula& matrices);

}  // namespace weft::detail
