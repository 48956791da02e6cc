// The range of numbers in host memory.
#include "io/picture/value_range.hpp"

#include <algorithm>
#include <tuple>

namespace weft::detail {
namespace {

template <class T>
struct Extremes {
  void widen(ValueRange& range) const {
    if (low > high) return;
    range.low = std::min<long double>(range.low, low);
    range.high = std::max<long double>(range.high, high);
  }

  T low = std::numeric_limits<T>::max(), high = std::numeric_limits<T>::lowest();
};

}  // namespace

void NumberSummary::add(const HostNumbers& numbers) {
  // Comparing long doubles is slow, so each kind of number is compared in its own type.
  std::tuple<Extremes<std::int64_t>, Extremes<std::uint64_t>, Extremes<double>> kinds;
  for_each_number(numbers, [&]<class T>(T x) {
    if (!std::isfinite(x)) {
      ++(std::isnan(x) ? nans : infinities);
      return;
    }
    auto& own = std::get<Extremes<T>>(kinds);
    own.low = std::min(own.low, x);
    own.high = std::max(own.high, x);
  });
  std::apply([&](const auto&... each) { (each.widen(finite), ...); }, kinds);
}

}  // namespace weft::detail
