// Sorts the updates by position, and scans each run of equal positions.
#include "ops/kernel/export/serial_updates.hpp"

#include "graph/term.hpp"
#include "ops/sort/op.hpp"

namespace weft::detail {

SerialUpdates updated_serially(
    const Formula& array, const Formula& positions, const Formula& values,
    const std::function<Formula(const Formula&, const Formula&)>& combine, bool only_first) {
  const std::int64_t count = positions->shape[0];
  const Formula order = sort_along(positions, 0, {.gives_positions = true, .descending = false});
  const Formula sorted = gather(positions, order, 0);
  const Formula places = iota(count);
  const auto earlier = [](const Formula& list, std::int64_t gap) {
    return roll(list, {gap}, Axes{0});
  };
  const auto shares_run = [&](std::int64_t gap) {
    return is_less(gap - 1, places) & is_equal(earlier(sorted, gap), sorted);
  };

  // The Hillis-Steele scan: each round combines totals that are twice as far apart.
  Formula totals = gather(values, order, 0);
  for (std::int64_t gap = 1; gap < count; gap *= 2) {
    const Formula left = earlier(totals, gap);
    totals = choose(shares_run(gap), only_first ? left : combine(left, totals), totals);
  }
  const Formula initial = gather(array, sorted, 0);
  const Formula after = combine(initial, totals);
  const Formula before = choose(shares_run(1), earlier(after, 1), initial);
  const Formula is_followed = earlier(shares_run(1), -1);
  constexpr node::Scatter::Mode distinct = node::Scatter::Mode::distinct;
  return {scattered(array, choose(is_followed, -1, sorted), after, 0, distinct),
          scattered(zeros_like(values), order, before, 0, distinct)};
}

}  // namespace weft::detail
