// Measures the time and memory that many different FFT lengths cost. Prints `figure value` rows.
#include <sys/resource.h>

#include <cstdio>
#include <cstdlib>

#include "measure.hpp"

namespace bench {
namespace {

constexpr double mebibyte = 1 << 20;
constexpr Index layers = 8;

double free_mebibytes() { return static_cast<double>(memory_info().free) / mebibyte; }

double peak_host_mebibytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

void check_round_trip(const Array<float>& back, const View<const float>& samples) {
  if (max(abs(back - samples)).item() < 1e-4) return;
  throw Error("a round trip of " + to_string(samples.shape()) + " is wrong");
}

/// `rfft` and `irfft`, once each, for the lengths 16, 18, 20 and so on. The time includes
/// compiling.
void sweep_lengths(Index count) {
  const Array<float> field = random({layers, 16 + 2 * count});
  const double free_before = free_mebibytes();
  const double host_before = peak_host_mebibytes();
  double least_free = free_before;
  const auto start = Clock::now();
  for (Index length = 16; length < 16 + 2 * count; length += 2) {
    const View<const float> samples = field(all(), range(length));
    check_round_trip(fft::irfft(fft::rfft(samples), length), samples);
    least_free = std::min(least_free, free_mebibytes());
  }
  std::printf("lengths_seconds %.2f\n",
              std::chrono::duration<double>(Clock::now() - start).count());
  std::printf("lengths_device_mib %.1f\n", free_before - least_free);
  std::printf("lengths_host_mib %.1f\n", peak_host_mebibytes() - host_before);
}

/// Creates, uses and drops library plans. Reports how much the driver's count of free memory varies
/// once the cache is full.
void sweep_plans(Index count) {
  setenv("WEFT_FFT", "vendor", 1);
  fft::set_cache_limit(default_device(), 32, fft::cache_info().byte_limit);
  const Array<float> field = random({layers, 16 + 2 * count});
  std::vector<double> free;
  for (Index step = 0; step < count; ++step) {
    const View<const float> samples = field(all(), range(16 + 2 * step));
    const auto plan = fft::plan_rfft(samples, {1});
    check_round_trip(plan.inverse()(plan(samples)), samples);
    if (step >= count / 6) free.push_back(free_mebibytes());
  }
  std::printf("plans_drift_mib %.1f\n", std::ranges::max(free) - std::ranges::min(free));
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  const std::string sweep = argc == 3 ? argv[1] : "";
  const long count = argc == 3 ? std::atol(argv[2]) : 0;
  if (count < 1 || (sweep != "lengths" && sweep != "plans"))
    throw weft::Error("it takes `lengths` or `plans`, and then how many");
  (sweep == "lengths" ? bench::sweep_lengths : bench::sweep_plans)(count);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "weft_fft_sweep: %s\n", error.what());
  return 1;
}
