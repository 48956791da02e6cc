// A correlation with a box of weights, at the positions where the box fits inside the input.
#pragma once

#include "ops/ndimage/neighbourhood.hpp"

namespace weft::detail {

struct BufferRef;
struct Plan;
struct Target;

/// The two have one rank, and are floating or complex in one precision. With `skips_zeros`, a
/// weight of 0 leaves its element out even if that is a NaN, as in SciPy's filters of several axes.
Formula box_correlated(const Formula& padded, const Formula& weights, bool skips_zeros);

/// The buffers are dense and real: the input, the weights and the result.
void schedule_box_correlation(const std::vector<BufferRef>& buffers, bool skips_zeros,
                              const Target& target, Plan& plan);

}  // namespace weft::detail
