// A group's cooperative scan of a few lines, which may be in local or device memory.
#pragma once

#include "loops/scanner.hpp"
#include "loops/schedules.hpp"

namespace weft::detail {

/// Scans `count` lines with the items of a group. If there are fewer lines than items, each line is
/// cut into segments, whose totals are combined by a Hillis-Steele scan.
class LineScan {
 public:
  /// The largest total for which local memory has room.
  static constexpr int max_total_bytes = 32;

  /// Absorbs the positions `[begin, end)` of a line, and returns the new total.
  using Walk = std::function<ir::Number(ir::Value line, ir::Value begin, ir::Value end,
                                        const Total&, bool writes)>;

  LineScan(NestWriter& out, Scanner& scanner, std::int64_t count, std::int64_t length);

  ir::Value line() const { return item_ - segment_ * count_; }
  ir::Value starts_line() const { return ir::equal(segment_, 0); }

  /// The items that start a line pass what precedes it in `before`. `keep` gets each line's total.
  /// The results are stored only where it `writes`.
  void scan(ir::Value length, const RunningTotal& before, ir::Value writes, const Walk& walk,
            const std::function<void(ir::Value, const ir::Number&)>& keep) const;

 private:
  NestWriter& out_;
  Scanner& scanner_;
  ir::NumberStore sums_;  ///< the segments' totals, double-buffered
  ir::Value item_ = out_.as_index(out_.item_index());
  ir::Value count_, segment_, part_, last_, levels_;
};

/// Inserts a launch before the plan's last one, which scans the SplitTotals in `slot` in place.
void insert_scan_of_totals(const Nest& nest, Slot slot, std::int64_t rows, std::int64_t splits,
                           const Target& target, Plan& plan);

}  // namespace weft::detail
