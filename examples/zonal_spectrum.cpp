// The zonal spectrum of a field on an octahedral grid, whose rings of latitude lengthen by four
// points from each pole to the equator. All rings and layers are transformed in one launch.
#include <iostream>
#include <numbers>
#include <weft/weft.hpp>

using namespace weft;

int main() try {
  constexpr int rings = 2 * 96, layers = 8, wavenumbers = 10;
  constexpr double pi = std::numbers::pi;
  std::vector<int> lengths(rings);
  for (int j = 0; j < rings; ++j) lengths[j] = 20 + 4 * std::min(j, rings - 1 - j);
  const fft::Ragged<float> grid(lengths);

  // Two waves, which fade toward the poles and shift from layer to layer.
  const Array<int> counts = array(lengths);
  const Array<double> latitudes = pi * (0.5 - (arange(rings) + 0.5) / rings);
  const Array<std::int64_t> starts = array(grid.sample_offsets())(range(rings));
  const Array<double> longitude =
      2 * pi * (arange(grid.samples()) - repeat(starts, counts)) / repeat(counts, counts);
  const Array<double> phase = arange<double>(layers)(all(), newaxis);
  const Array<float> field =
      cast<float>(repeat(cos(latitudes), counts) *
                  (3 * cos(2 * longitude + phase) + sin(7 * longitude - phase)));

  const std::int64_t before = counters().launches;
  const Array<std::complex<float>> spectra = grid.rfft(field, fft::Norm::forward);
  std::cout << rings << " rings of " << layers << " layers in " << counters().launches - before
            << " launch\n";

  // The variance at each wavenumber, averaged over the sphere and the layers.
  const Array<std::int64_t> bins =
      array(grid.bin_offsets())(range(rings), newaxis) + arange(1, wavenumbers);
  const Array<double> areas = cos(latitudes)(all(), newaxis);
  const Array<double> variance =
      sum(2 * square(abs(take(spectra, bins, 1))) * areas, {0, 1}) / (layers * sum(areas));
  std::cout << "variance at wavenumbers 1 to 9: " << round(variance * 1000) / 1000 << '\n';

  // A wave of amplitude a has the variance a^2 / 2, and the squared cosine averages 2 / 3.
  const bool is_right =
      allclose(variance, array<double>({0, 3, 0, 0, 0, 0, 1.0 / 3, 0, 0}), 1e-3, 1e-6).item() &&
      allclose(grid.irfft(spectra, fft::Norm::forward), field, 0, 1e-5).item();
  return is_right ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
