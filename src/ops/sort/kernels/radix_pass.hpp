// The two kernels of one pass of a radix sort. Each row is cut into tiles, a group for each.
#pragma once

#include "codegen/number.hpp"
#include "loops/step_writer.hpp"
#include "ops/sort/op.hpp"

namespace weft::detail {

inline constexpr int digit_bits = 8;
inline constexpr int digit_count = 1 << digit_bits;

/// A sort of dense rows.
struct SortTask {
  Type type;
  std::int64_t rows;
  std::int64_t length;
  Sort sort;

  bool is_narrow() const { return rows * length < (std::int64_t{1} << 31) - (1 << 24); }
  /// The type of the positions between passes.
  Type position_type() const { return length >> 32 == 0 ? Type::u32 : Type::u64; }
};

/// Maps a key to an unsigned integer in the wanted order, ascending or descending.
ir::Value ordered_key(const SortTask& task, ir::Value element);

/// The buffers of one pass. Keys are stored unchanged, so NaNs and zeros keep their bits.
struct PassSlots {
  Slot keys;
  Slot sorted_keys;
  Slot positions;
  Slot sorted_positions;
};

enum class RadixJob : std::uint8_t {
  count,  ///< writes the histogram of each tile's digits, ordered by row, then digit, then tile
  move,   ///< moves the keys, by the exclusive scan of each row's counts unless a row is one tile
};

std::int64_t tiles_per_row(const SortTask& task, const Target& target);
/// Adds one launch of the job's kernel for each pass.
void add_radix_launches(RadixJob job, const SortTask& task, Slot counts,
                        const std::vector<PassSlots>& passes, const Target& target, Plan& plan);

}  // namespace weft::detail
