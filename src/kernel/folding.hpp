// Exact identities on the values of a portable program.
#pragma once

#include "kernel/program.hpp"

namespace weft::detail::portable {

/// A simpler formula for the 0-d node, whose operands are folded already; or null.
Formula folded(const Formula& node);

}  // namespace weft::detail::portable
