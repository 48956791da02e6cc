// The algebra that no library is to do, in terms of other nodes.
#pragma once

#include "core/target.hpp"
#include "graph/function.hpp"

namespace weft::detail {

/// As `lu_factors`, by a loop of eliminations with partial pivoting. The matrices are (batch,
/// column, row).
Formulas lu_by_loop(const Formula& matrices);

/// A rule that replaces `lu` by a loop, and `lu_solve` by two triangular solves.
Formula without_lu(const Formula& node);

/// The last rewrite before planning; until then each was one node, to be differentiated and
/// exported as such. Bodies are not entered.
Function with_own_algebra(const Function& function, const Target& target);

}  // namespace weft::detail
