// save_picture's labels and typed interface. tests/numpy/test_pictures.py checks its pixels.
#include <filesystem>
#include <random>

#include "io/picture/colour_bar.hpp"
#include "support.hpp"

namespace weft {
namespace {

std::string bar_labels(long double low, long double high, bool whole = false) {
  std::string labels;
  for (const detail::Tick& tick : detail::ticks_for({low, high}, whole))
    labels += (labels.empty() ? "" : " ") + tick.label;
  return labels;
}

TEST(Picture, LabelsAreRoundNumbers) {
  EXPECT_EQ(bar_labels(-0.1F, 0.7F), "-0.1 0 0.1 0.2 0.3 0.4 0.5 0.6 0.7");
  EXPECT_EQ(bar_labels(3, 950), "200 400 600 800");
  EXPECT_EQ(bar_labels(0, 1, true), "0 1");
  EXPECT_EQ(bar_labels(1e9, 1e9 + 0.5),
            "1000000000.0 1000000000.1 1000000000.2 1000000000.3 1000000000.4 1000000000.5");
  EXPECT_EQ(bar_labels(0, 2e-300), "0 5e-301 1e-300 1.5e-300 2e-300");
  EXPECT_EQ(bar_labels(-1.7e308, 1.7e308), "-1.5e308 -1e308 -5e307 0 5e307 1e308 1.5e308");
  EXPECT_EQ(bar_labels(UINT64_MAX - 1, UINT64_MAX, true),
            "18446744073709551614 18446744073709551615");
  EXPECT_EQ(bar_labels(0.1F, 0.1F), "0.1");
  EXPECT_EQ(bar_labels(-1e300, -1e300), "-1e300");
  EXPECT_EQ(bar_labels(1 << 30, 1 << 30), "1073741824");
}

TEST(Picture, EachLabelIsTheValueAtItsTick) {
  std::mt19937_64 engine(1);
  std::uniform_real_distribution<double> uniform(-1, 1);
  for (int round = 0; round < 2000; ++round) {
    const double size = std::pow(10, (round % 2 == 0 ? 300 : 9) * uniform(engine));
    const double low = size * uniform(engine);
    const double high = std::nextafter(low + size * std::pow(10, 9 * uniform(engine) - 8), 1e308);
    const std::vector<detail::Tick> ticks = detail::ticks_for({low, high}, false);
    SCOPED_TRACE(bar_labels(low, high));
    ASSERT_GE(ticks.size(), 3);
    ASSERT_LE(ticks.size(), 9);
    double previous = -1;
    for (const auto& [shade, label] : ticks) {
      ASSERT_NEAR((std::stold(label) - low) / (high - low), shade, 0.004);
      ASSERT_GT(shade, previous + 0.1);
      previous = shade;
    }
  }
}

TEST(Picture, IsNotDrawnWhileTracing) {
  const std::string path = testing::TempDir() + "weft-" + std::to_string(getpid()) + ".png";
  const auto draw = [&](const Array<float>& u) {
    save_picture(path, u(0), {.vmin = 0, .cmap = Colormap::gray});
  };
  const Array<float> u = array<float>({{1, 2}, {3, 4}});
  EXPECT_THROW(jit(draw)(u), TraceError);
  EXPECT_FALSE(std::filesystem::exists(path));
  draw(u);
  EXPECT_TRUE(std::filesystem::remove(path));
}

}  // namespace
}  // namespace weft
