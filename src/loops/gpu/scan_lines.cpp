// Writes a group's scan of a few lines, and the kernel that scans the totals of split rows.
#include "loops/gpu/scan_lines.hpp"

#include <algorithm>
#include <bit>

namespace weft::detail {

using ir::Number;
using ir::Value;

LineScan::LineScan(NestWriter& out, Scanner& scanner, std::int64_t count, std::int64_t length)
    : out_(out), scanner_(scanner), sums_(out, "sums", scanner.type(), 2L * group_items) {
  // An odd length puts neighbouring segments in different banks.
  const std::int64_t part = divide_up(length, std::max<std::int64_t>(group_items / count, 1)) | 1;
  const std::int64_t segments = divide_up(length, part);
  const Divisor lines = out.divisor("lines", count);
  count_ = lines.value;
  segment_ = out.named("segment", lines.divide(item_));
  part_ = out.number("part", part);
  last_ = out.number("last_segment", segments - 1);
  levels_ =
      out.number("levels", std::bit_width(static_cast<std::uint64_t>(std::max(segments - 2, 0L))));
}

void LineScan::scan(Value length, const RunningTotal& before, Value writes, const Walk& walk,
                    const std::function<void(Value, const Number&)>& keep) const {
  const Value begin = segment_ * part_;
  const Value end = ir::minimum(begin + part_, length);
  out_.when(last_ > 0, [&] {
    out_.when((segment_ < last_) & (begin < end),
              [&] { sums_.store(item_, walk(line(), begin, end, before.read(), false)); });
    out_.barrier();
    out_.loop(0, levels_, 1, [&](Value level) {
      const Value from = (level & 1) * group_items + item_;
      const Value distance = 1 << level;
      const Value reaches = segment_ >= distance;
      const Number earlier = sums_.load(from - ir::select(reaches, distance * count_, 0));
      sums_.store(from ^ group_items, scanner_.extended({earlier, reaches}, sums_.load(from)));
      out_.barrier();
    });
    out_.when(segment_ > 0,
              [&] { before.assign(sums_.load((levels_ & 1) * group_items + item_ - count_)); });
  });
  out_.when((segment_ <= last_) & (begin < end) & (writes | ir::equal(segment_, last_)), [&] {
    out_.loop(line(), count_, group_items, [&](Value own) {
      const Number total = walk(own, begin, end, before.read(), true);
      out_.when(ir::equal(segment_, last_), [&] { keep(own, total); });
    });
  });
}

void insert_scan_of_totals(const Nest& nest, Slot slot, std::int64_t rows, std::int64_t splits,
                           const Target& target, Plan& plan) {
  if (splits < 2) return;
  NestWriter out(nest, "scan_totals", group_items, target);
  Scanner scanner(out);
  const SplitTotals totals(out, scanner.type(), slot, rows);
  const std::int64_t per_group = divide_up(group_items, splits);
  const LineScan lines(out, scanner, per_group, splits);
  const Value first = out.as_index(out.group_index()) * out.number("lines", per_group);
  const Value row_count = out.number("rows", rows);
  const auto walk = [&](Value line, Value begin, Value end, const Total& before, bool stores) {
    const RunningTotal total(before);
    out.loop(begin, ir::select(first + line < row_count, end, begin), 1, [&](Value split) {
      total.assign(scanner.extended(total.read(), totals.load(split, first + line)));
      if (stores) totals.store(split, first + line, total.read().value);
    });
    return total.read().value;
  };
  lines.scan(out.number("pieces", splits), RunningTotal(scanner.nothing()),
             out.constant(Type::b8, true), walk, [](Value /*line*/, const Number& /*total*/) {});
  out.add_launch(divide_up(rows, per_group));
  out.add_to(plan);
  std::swap(plan.steps.end()[-1], plan.steps.end()[-2]);
}

}  // namespace weft::detail
