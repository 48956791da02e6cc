// LU in terms of other nodes, for export and where a library cannot be trusted.
#pragma once

#include "graph/function.hpp"

namespace weft::detail {

/// As `lu_factors`, by a loop of eliminations with partial pivoting. The matrices are (batch,
/// column, row).
Formulas lu_by_loop(const Formula& matrices);

/// As the routine `lu_solve`, by a permutation and two triangular solves.
Formula solved_by_triangles(bool adjoint, const Formula& b, const Formula& factors,
                            const Formula& pivots);

}  // namespace weft::detail
