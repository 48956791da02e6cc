// What the kernels of sorts and selections are asked to do, and the functions that write them.
#pragma once

#include "codegen/number.hpp"
#include "loops/step_writer.hpp"
#include "ops/sort/op.hpp"

namespace weft::detail {

inline constexpr int digit_bits = 8;
inline constexpr int digit_count = 1 << digit_bits;

/// A sort of dense rows, of which the first `count` results are wanted.
struct SortTask {
  Type type;
  std::int64_t rows;
  std::int64_t length;
  std::int64_t count;
  Sort sort;
  Type position_type;  ///< of the positions between kernels

  bool is_narrow() const { return rows * length < (std::int64_t{1} << 31) - (1 << 24); }
  Type bits_type() const { return integer_type(false, size_of(type)); }
  /// The type of `ordered_key`.
  Type key_type() const { return size_of(type) == 8 ? Type::u64 : Type::u32; }
  std::uint64_t last_key() const { return UINT64_MAX >> (64 - 8 * size_of(type)); }
  int digits() const { return 8 * size_of(type) / digit_bits; }
};

/// Maps an element's bits to an unsigned integer in the wanted order, ascending or descending.
inline ir::Value ordered_key(const SortTask& task, ir::Value element) {
  const ir::Value key = ir::sort_key(element, task.type);
  return task.sort.descending ? key ^ task.last_key() : key;
}

/// Dense rows in memory. Keys are stored unchanged, so NaNs and zeros keep their bits.
struct KeyRows {
  Slot keys;
  /// Where each key was in its original row. Without them, it is still there.
  std::optional<Slot> positions = {};
};

/// The arguments by which a kernel reads `KeyRows`.
class KeyReader {
 public:
  KeyReader(StepWriter& out, const SortTask& task, const KeyRows& rows);

  /// Reads other rows in the launches that are added later.
  void rebind(const KeyRows& rows);
  ir::Value element(ir::Value index) const { return out_.load(keys_, index); }
  /// The original position of the element at `index`, whose row begins at `row_start`.
  ir::Value position(ir::Value index, ir::Value row_start) const;

 private:
  StepWriter& out_;
  ir::Value keys_, positions_, has_positions_;
};

/// Removes from the plan the steps that `add` appends to it, and gives them.
std::vector<Step> steps_of(Plan& plan, const std::function<void()>& add);
/// Adds the steps that replace dense rows of counts by their exclusive sums.
void add_running_counts(Slot counts, Type type, std::int64_t rows, std::int64_t length,
                        const Target& target, Plan& plan);

void sort_by_radix(const SortTask& task, const KeyRows& from, Slot result, const Target& target,
                   Plan& plan);

/// Finds the `count` elements that a sort would put first in each row, and keeps them in their
/// present order.
KeyRows select_first(const SortTask& task, Slot keys, const Target& target, Plan& plan);

}  // namespace weft::detail
