// The heuristics that choose a schedule, and the rules that the CPU's and the GPU's share.
#pragma once

#include <algorithm>

#include "loops/reducer.hpp"
#include "loops/schedules.hpp"

namespace weft::detail {

Schedule choose_gpu_map(const Nest& nest, const Target& target);
Schedule choose_gpu_reduction(const Nest& nest, const Target& target);
Schedule choose_gpu_scan(const Nest& nest, const Target& target);
Schedule choose_gpu_scatter(const Nest& nest, const Target& target);
Schedule choose_cpu_schedule(const Nest& nest, const Target& target);

/// Into how many parts to split each row of a reduction, so that about `wanted` groups run where
/// `groups` would without splitting. Each part has at least `min_terms` terms.
inline std::int64_t split_count(const Nest& nest, std::int64_t groups, std::int64_t wanted,
                                std::int64_t min_terms) {
  constexpr int bytes_read_per_partial_byte = 128;  // keeps the extra traffic under 1%
  min_terms =
      std::max<std::int64_t>(min_terms, bytes_read_per_partial_byte * Reducer::state_bytes(nest) /
                                            size_of(nest.main_read().type));
  return std::max<std::int64_t>(std::min(divide_up(wanted, groups), nest.row_length() / min_terms),
                                1);
}

/// The terms in each part of a scan's rows, as a multiple of `unit`. Whole rows would occupy
/// `workers`, and the device has room for `wanted`.
inline std::int64_t scan_split_length(const Nest& nest, std::int64_t workers, std::int64_t wanted,
                                      std::int64_t unit) {
  // Splitting reads the data twice, so rows stay whole if they fill a quarter of the device.
  constexpr std::int64_t min_gain = 4;
  constexpr std::int64_t max_splits = 2048;  // their totals are scanned with little parallelism
  const std::int64_t splits =
      min_gain * workers >= wanted ? 1 : std::min(wanted / workers, max_splits);
  return divide_up(divide_up(nest.extents.back(), splits), unit) * unit;
}

}  // namespace weft::detail
