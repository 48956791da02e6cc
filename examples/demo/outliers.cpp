// Starts from the bulk of the values, and takes in their neighbours up to a wide jump.
#include "outliers.hpp"

#include <algorithm>
#include <cmath>

namespace demo {
namespace {

using namespace weft;

/// Leaves the distinct finite values, ascending, and returns how often each occurred. This works in
/// place, where `unique_counts` would need several copies of a large photograph.
std::vector<std::int64_t> keep_distinct(std::vector<double>& values) {
  std::erase_if(values, [](double value) { return !std::isfinite(value); });
  std::sort(values.begin(), values.end());
  std::vector<std::int64_t> counts;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (i == 0 || values[i] != values[i - 1]) counts.push_back(0);
    ++counts.back();
  }
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return counts;
}

/// The first and the last of the closest `levels` that make two thirds of the values.
std::pair<std::size_t, std::size_t> bulk(const std::vector<double>& levels,
                                         std::vector<std::int64_t> counts) {
  // Fills may cover most of a field, so no level counts for more than the fourth commonest.
  std::int64_t commonest[4] = {1, 1, 1, 1}, total = 0, inside = 0;
  std::ranges::partial_sort_copy(counts, commonest, std::greater());
  for (std::int64_t& count : counts) total += count = std::min(count, commonest[3]);

  std::size_t first = 0, last = levels.size() - 1;
  for (std::size_t from = 0, to = 0; to < levels.size(); ++to) {
    for (inside += counts[to]; 3 * inside >= 2 * total; inside -= counts[from++])
      if (levels[to] - levels[from] < levels[last] - levels[first]) first = from, last = to;
  }
  return {first, last};
}

/// Whether the marked values form patches that vary. A fill is constant, and a hot pixel is alone.
bool is_textured(const Expr<double>& planes, const Array<bool>& marked) {
  const Range head = range(none, -1), tail = range(1, none);
  const auto unequal_pairs = [&](Range y0, Range x0, Range y1, Range x1) {
    return count_nonzero(marked(all(), y0, x0) && marked(all(), y1, x1) &&
                         planes(all(), y0, x0) != planes(all(), y1, x1))
        .item();
  };
  const std::int64_t pairs =
      unequal_pairs(head, all(), tail, all()) + unequal_pairs(all(), head, all(), tail);
  return 4 * pairs >= 3 * count_nonzero(marked).item();  // a line of four pixels just passes
}

}  // namespace

Interval range_of_data(const Expr<double>& planes) {
  std::vector<double> levels = planes.to_vector();
  std::vector<std::int64_t> counts = keep_distinct(levels);
  if (levels.empty()) return {};
  // Two levels give no scale to judge a jump by, so only the customary sizes of a fill count.
  if (levels.size() == 2 && levels[0] <= -999) return {levels[1], levels[1]};
  if (levels.size() == 2 && levels[1] >= 1e9) return {levels[0], levels[0]};

  std::size_t first = 0, last = 0;
  std::tie(first, last) = bulk(levels, std::move(counts));
  // Whether the data go on from the level `edge` to `next`. `inner` is a few levels further in.
  const auto reaches = [&](double inner, double edge, double next) {
    const double jump = std::abs(next - edge), spread = levels[last] - levels[first];
    if (jump <= spread || jump <= 20 * std::abs(edge - inner)) return true;  // a tail thins out
    if (jump > 1000 * spread) return false;
    return is_textured(planes, isfinite(planes) && (next > edge ? planes > edge : planes < edge));
  };
  for (std::size_t before = levels.size(); before != last - first;) {
    before = last - first;
    const auto few = [&] { return std::min<std::size_t>(4, last - first); };
    while (first > 0 && reaches(levels[first + few()], levels[first], levels[first - 1])) --first;
    while (last + 1 < levels.size() &&
           reaches(levels[last - few()], levels[last], levels[last + 1]))
      ++last;
  }
  return {levels[first], levels[last]};
}

}  // namespace demo
