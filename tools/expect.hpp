// What the stages of `weft check` share. A stage fails by throwing.
#pragma once

#include <cmath>
#include <functional>
#include <numeric>
#include <weft/weft.hpp>

namespace weft::check {

inline constexpr int count = 5000;

template <class A>
void expect(const A& result, const std::function<double(int)>& expected, double tolerance = 0) {
  const auto values = result.to_vector();
  for (int i = 0; i < std::ssize(values); ++i) {
    const auto value = static_cast<double>(values[i]);
    if (std::abs(value - expected(i)) <= tolerance * std::abs(expected(i))) continue;
    throw Error("element " + std::to_string(i) + " is " + std::to_string(value) +
                ", and should be " + std::to_string(expected(i)));
  }
}

inline Array<int> counted(int size = count, Memory memory = Memory::device) {
  std::vector<int> values(size);
  std::iota(values.begin(), values.end(), 0);
  return array(values, {default_device(), memory});
}

}  // namespace weft::check
