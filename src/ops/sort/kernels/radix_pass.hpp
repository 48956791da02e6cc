// The two kernels of one pass of a radix sort. Each row is cut into tiles, a group for each.
#pragma once

#include "codegen/number.hpp"
#include "loops/step_writer.hpp"
#include "ops/sort/op.hpp"

namespace weft::detail {

inline constexpr int digit_bits = 8;
inline constexpr int digit_count = 1 << digit_bits;

/// Dense rows, and what becomes of them.
struct SortTask {
  Type type;
  std::int64_t rows;
  std::int64_t length;
  Sort sort;

  bool is_narrow() const { return rows * length < (std::int64_t{1} << 31) - (1 << 24); }
  /// In which positions travel between passes.
  Type position_type() const { return length >> 32 == 0 ? Type::u32 : Type::u64; }
};

/// `ir::sort_key`, reversed if the task is.
class KeyOrder {
 public:
  KeyOrder(const SortTask& task, StepWriter& out);
  ir::Value operator()(ir::Value part) const { return ir::sort_key(part, type_) ^ reversal_; }

 private:
  Type type_;
  ir::Value reversal_;
};

/// Where one pass reads and writes. Keys stay as they were given, so NaNs and zeros keep their
/// bits.
struct PassSlots {
  Slot keys;
  Slot sorted_keys;
  Slot positions;
  Slot sorted_positions;
};

class RadixPass {
 public:
  enum class Job : std::uint8_t {
    count,  ///< writes how often each digit occurs in each tile, by row, then digit, then tile
    move,   ///< reads the exclusive scan of each row of those, unless a row is one tile
  };

  RadixPass(Job job, const SortTask& task, Slot counts, const Target& target);

  static std::int64_t tiles_per_row(const SortTask& task, const Target& target);

  void add_launch(int pass, const PassSlots& slots);
  void add_to(Plan& plan) { out_.add_to(plan); }

 private:
  ir::Value digit_of(ir::Value part);
  ir::Value count_slot(ir::Value digit);
  /// Of the tile's key `at`.
  ir::Value position_of(ir::Value at);
  void deliver(ir::Value place, ir::Value key, const std::function<ir::Value()>& position);

  /// Visits each key of the tile, with its digit.
  void for_each_key_on_host(const std::function<void(ir::Value, ir::Value)>& visit);
  void tally_on_host(ir::Value counts);
  void count_on_host();
  void move_on_host();
  void count_in_group();
  void move_in_group();
  /// Turns each subgroup's counts into the tile's first place for its keys of each digit, and gives
  /// what to add to such a place to get the one in the row.
  ir::Value lay_out_digits(ir::Value counters);

  SortTask task_;
  Job job_;
  int lanes_;
  std::int64_t tile_size_;
  std::int64_t tile_count_;
  StepWriter out_;
  KeyOrder order_;

  ir::Value shift_ = out_.number("shift", 0, Type::i32);
  ir::Value tiles_ = out_.number("tiles", tile_count_);
  ir::Value keys_;
  ir::Value counts_;
  ir::Value sorted_keys_;
  ir::Value positions_;
  ir::Value sorted_positions_;
  ir::Value row_;
  ir::Value tile_;
  ir::Value row_start_;
  ir::Value start_;  ///< of the tile, among all keys
  ir::Value size_;   ///< of this tile, as i32
};

}  // namespace weft::detail
