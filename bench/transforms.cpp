// The workloads of Fourier transforms, with samples of each result checked by the defining sum.
#include <numbers>

#include "measure.hpp"
#include "workloads.hpp"

namespace bench {
namespace {

/// The real or imaginary part of bin `k` of a transform of `length` samples.
double bin_part(Index length, Index k, bool imaginary,
                const std::function<std::complex<double>(Index)>& sample) {
  return total(length, [&](Index j) {
    const double turns = static_cast<double>(j * k % length) / static_cast<double>(length);
    const std::complex<double> term = sample(j) * std::polar(1.0, -2 * std::numbers::pi * turns);
    return imaginary ? term.imag() : term.real();
  });
}

double complex_rows(Index rows) {
  constexpr Index length = 4096;
  const Array<std::complex<float>> a = reinterpret<std::complex<float>>(random({rows, 2 * length}));
  return timed([&] { return reinterpret<float>(fft::fft(a)); },
               [](Index i) {
                 const Index row = i - i % (2 * length);
                 return bin_part(length, (i - row) / 2, i % 2 == 1, [&](Index j) {
                   return std::complex(noise(row + 2 * j), noise(row + 2 * j + 1));
                 });
               });
}

/// The filter is the spectrum of a few taps, so each result is a short sum.
double filtered_rows(Index rows, Index length) {
  using Waves = Array<std::complex<float>>;
  constexpr Index taps = 5;
  const Waves x = reinterpret<std::complex<float>>(random({rows, 2 * length}));
  const Waves h = fft::fft(random({taps}, 1), length, 0);
  const auto filter =
      jit([](const Waves& a, const Waves& gains) { return fft::ifft(fft::fft(a) * gains); });
  return timed([&] { return reinterpret<float>(filter(x, h)); },
               [=](Index i) {
                 const Index width = 2 * length, row = i - i % width;
                 return total(taps, [&](Index j) {
                   return noise(j, 1) * noise(row + (i + width - 2 * j) % width);
                 });
               });
}

double rings(Index per_hemisphere) {
  std::vector<Index> lengths(2 * per_hemisphere);
  for (Index j = 0; j < per_hemisphere; ++j) lengths[j] = lengths.rbegin()[j] = 20 + 4 * j;
  const fft::Ragged<float> grid(lengths);
  const Array<float> layers = random({8, grid.samples()});
  return timed([&] { return reinterpret<float>(grid.rfft(layers)); },
               [&](Index i) {
                 const std::vector<Index>& starts = grid.bin_offsets();
                 const Index bin = i / 2 % grid.bins();
                 const Index ring = std::ranges::upper_bound(starts, bin) - starts.begin() - 1;
                 const Index first =
                     i / 2 / grid.bins() * grid.samples() + grid.sample_offsets()[ring];
                 return bin_part(lengths[ring], bin - starts[ring], i % 2 == 1,
                                 [&](Index j) { return noise(first + j); });
               });
}

}  // namespace

void add_transforms(Index n, int shrink, std::vector<Workload>& table) {
  table.push_back({"fft", [=] { return complex_rows(n / 16384); }});
  table.push_back({"fft_filter_1024", [=] { return filtered_rows(n / 4 / 1024, 1024); }});
  table.push_back({"fft_filter_4096", [=] { return filtered_rows(n / 4 / 4096, 4096); }});
  table.push_back({"rings", [=] { return rings(192 / shrink); }});
}

}  // namespace bench
