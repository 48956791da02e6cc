// Chains whose lines are too long for local memory, by the four-step algorithm.
#pragma once

#include "ops/fft/kernels/chain.hpp"

namespace weft::detail {

/// The number of rows of the matrix as which each line is transformed. None if the transforms are
/// real, or if the matrix's rows and columns would not suit a chain either.
std::optional<std::int64_t> four_step_rows(const FourierChain& chain, const Target& target);

/// The chain as one kernel more than it has transforms.
Formula in_four_steps(const FourierChain& chain, std::int64_t rows, const Formulas& operands);

}  // namespace weft::detail
