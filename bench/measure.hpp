// What the workloads share: their data, and checks of a result by a plain loop.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <random>
#include <weft/weft.hpp>

#include "timing.hpp"

namespace bench {

using namespace weft;
using Index = std::int64_t;

inline constexpr Index noise_period = (Index{1} << 22) + 1;

inline const std::vector<float>& noise_table() {
  static const std::vector<float> table = [] {
    std::mt19937 engine(1);
    std::normal_distribution<float> normal;
    std::vector<float> values(noise_period);
    for (float& value : values) value = normal(engine);
    return values;
  }();
  return table;
}

/// Element `i`, in row-major order, of `random(shape, seed)`.
inline double noise(Index i, int seed = 0) {
  return noise_table()[(i + Index{1009} * seed) % noise_period];
}

template <class T = float>
Array<T> random(const Shape& shape, int seed = 0, Place place = default_device()) {
  Array<T> result = empty<T>(shape, place);
  const Array<T> period = roll(array<T>(noise_table(), place), -1009 * seed);
  const Index periods = result.size() / noise_period;
  reshape(ravel(result)(range(periods * noise_period)), {periods, noise_period}) = period;
  ravel(result)(range(periods * noise_period, none)) = period(range(result.size() % noise_period));
  return result;
}

using Expected = std::function<double(Index)>;

template <class A>
void check(const A& result, const Expected& expected, double tolerance = 2e-4) {
  constexpr Index samples = 64;
  for (Index sample = 0; sample <= std::min(samples, result.size() - 1); ++sample) {
    const Index i = result.size() <= samples ? sample : (result.size() - 1) * sample / samples;
    const double actual = ravel(result)(i).item();
    const double wanted = expected(i);
    if (std::abs(actual - wanted) <= tolerance * (1 + std::abs(wanted))) continue;
    throw Error("element " + std::to_string(i) + " is " + std::to_string(actual) + ", not " +
                std::to_string(wanted));
  }
}

/// Each call makes a new result.
template <class Call>
inline double timed(const Call& call, const Expected& expected) {
  check(call(), expected);
  return microseconds_for([&] { call(); });
}

inline double total(Index count, const Expected& term) {
  double sum = 0;
  for (Index i = 0; i < count; ++i) sum += term(i);
  return sum;
}

}  // namespace bench
