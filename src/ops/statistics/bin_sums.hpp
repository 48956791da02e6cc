// Sums in bins, whose bits are the same at each run.
#pragma once

#include "graph/op_def.hpp"

namespace weft::detail {

/// Adds each row of the matrix `values` to the row of the result at its position, unless that is
/// -1. The sums have the given type. Neither operand is empty, and there is at least one bin.
Formula bin_sums(Formula positions, Formula values, std::int64_t bins, Type type);

/// The sums that one group of a GPU holds in local memory, at 16 bytes each. More would need fewer
/// passes over the values, but leave fewer groups on a compute unit to hide latency.
inline constexpr std::int64_t group_sums = 1024;

/// The buffers are dense: int16 positions, the values in single or double precision, and the
/// result. That has the sums of each chunk of the values, in double precision, along a new first
/// axis.
void schedule_chunk_sums(const std::vector<BufferRef>& buffers, const Target& target, Plan& plan);

/// As `segment_sum`, for i64 positions that are known to be in range, or -1.
Tensor sums_in_bins(const Formula& positions, const Formula& values, std::int64_t bins,
                    Place place);

}  // namespace weft::detail
