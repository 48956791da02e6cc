// What the tests of XLA share. WEFT_PJRT_PLUGIN names XLA's plugin for the CPU or for CUDA.
#pragma once

#include <weft/xla.hpp>

#include "../trace_support.hpp"

namespace test {

inline std::string plugin_path() {
  const char* path = std::getenv("WEFT_PJRT_PLUGIN");
  return path == nullptr ? "" : path;
}

inline xla::Options plugin_options() {
  if (plugin_path().ends_with("cuda_plugin.so")) return {{"preallocate", false}};
  return {{"cpu_device_count", 4}};
}

inline const xla::Client& client() {
  static const xla::Client shared(plugin_path(), plugin_options());
  return shared;
}

/// Wherever in a vector the NaN is.
inline void expect_nan_kept(const xla::Sharding& sharding) {
  const auto extremes = [](const Array<float>& x) {
    const Array<float> all_nan =
        stack(std::tuple(max(x), min(x), cummax(x)(-1), sum(minimum(x, 9)), sum(maximum(-9, x))));
    return std::tuple(all_nan, eval(argmax(x)), eval(argmin(x)));
  };
  const auto compiled = client().compile(extremes, xla::Shardings{sharding}, zeros<float>({8}));
  for (int position = 0; position < 8; ++position) {
    Array<float> x = counted<float>({8});
    x(position) = NAN;
    const auto [values, highest, lowest] = compiled(x);
    EXPECT_THAT(values.to_vector(), testing::Each(testing::IsNan())) << position;
    EXPECT_EQ(highest.item(), position);
    EXPECT_EQ(lowest.item(), position);
  }
  EXPECT_ELEMENTS(std::get<0>(compiled(counted<float>({8}))), 7, 0, 7, 28, 28);
}

}  // namespace test
