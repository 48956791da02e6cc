// What the tests of Fourier transforms share.
#pragma once

#include "../support.hpp"

namespace test {

/// Runs with `WEFT_FFT` set to the parameter.
class EitherPath : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    try {
      static_cast<void>(fft::fft(ones({2})));
    } catch (const Unsupported& error) {
      const char* required = std::getenv("WEFT_REQUIRE_ALL");
      if (required != nullptr && *required == '1') throw;
      GTEST_SKIP() << error.what();
    }
  }

 private:
  ScopedSetting path_{"WEFT_FFT", GetParam()};
};

inline std::string path_name(const testing::TestParamInfo<const char*>& info) { return info.param; }

/// The largest difference between two arrays of one shape, found on the host.
template <class A, class B>
double distance(const A& a, const B& b) {
  if (a.shape() != b.shape()) return NAN;
  const auto left = a.to_vector();
  const auto right = b.to_vector();
  double largest = 0;
  for (std::size_t i = 0; i < left.size() && !std::isnan(largest); ++i) {
    const double gap = std::abs(std::complex<double>(left[i]) - std::complex<double>(right[i]));
    if (!(gap <= largest)) largest = gap;
  }
  return largest;
}

}  // namespace test
