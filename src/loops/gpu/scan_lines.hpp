// A group's scan of a few lines, in local memory or anywhere else.
#pragma once

#include "loops/scanner.hpp"
#include "loops/schedules.hpp"

namespace weft::detail {

/// Scans `count` lines with the items of a group. Where there are fewer lines than items, each is
/// cut into segments.
class Lines {
 public:
  /// Goes through the positions `[begin, end)` of a line, and gives the new total.
  using Walk = std::function<ir::Number(ir::Value line, ir::Value begin, ir::Value end,
                                        const Total&, bool writes)>;

  Lines(NestWriter& out, Scanner& scanner, std::int64_t count, std::int64_t length);

  ir::Value line() const { return item_ - segment_ * count_; }
  ir::Value starts_line() const { return ir::equal(segment_, 0); }

  /// `before` counts for the items that start a line. Unless it `writes`, it only calls `keep` with
  /// the total of each whole line. Beyond `length` lies rubbish, on which no result depends.
  void scan(ir::Value length, const RunningTotal& before, ir::Value writes, const Walk& walk,
            const std::function<void(ir::Value, const ir::Number&)>& keep) const;

 private:
  NestWriter& out_;
  Scanner& scanner_;
  ir::NumberStore sums_;  ///< of segments, in two halves that take turns
  ir::Value item_ = out_.as_index(out_.item_index());
  ir::Value count_, segment_, part_, last_, levels_;
};

/// The largest total for which a group has room.
inline constexpr int max_line_bytes = 32;

/// Puts a launch before the plan's last, that makes each of the PieceTotals in `slot` a running
/// total.
void insert_scan_of_totals(const Nest& nest, Slot slot, std::int64_t rows, std::int64_t pieces,
                           const Target& target, Plan& plan);

}  // namespace weft::detail
