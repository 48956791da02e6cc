// Philox4x32-10 in kernel IR, and the distributions drawn from it.
#pragma once

#include "codegen/distribution.hpp"
#include "codegen/number.hpp"

namespace weft::detail::ir {

/// The operands are u64: the low and high halves of the counter, the key, and for `below` the
/// count. The result has the `block_type`.
Number draw(Distribution distribution, std::span<const Number> operands);

}  // namespace weft::detail::ir
