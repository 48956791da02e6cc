// The constants of Fourier transforms, computed on the host in a wider type than the kernel's.
#pragma once

#include <complex>
#include <cstdint>
#include <numbers>
#include <vector>

namespace weft::detail {

/// `exp(-2 pi i k / order)`, exact at each quarter turn.
template <class Wide>
std::complex<Wide> unit_root(std::int64_t k, std::int64_t order) {
  k %= order;
  const std::int64_t quarters = (8 * k + order) / (2 * order);
  const Wide angle = std::numbers::pi_v<Wide> / 2 * static_cast<Wide>(4 * k - quarters * order) /
                     static_cast<Wide>(order);
  std::complex<Wide> root(std::cos(angle), -std::sin(angle));
  for (std::int64_t quarter = 0; quarter < quarters; ++quarter) root = {root.imag(), -root.real()};
  return root;
}

/// The transform of values whose count is the product of the radices.
template <class Wide>
std::vector<std::complex<Wide>> spectrum_of(std::vector<std::complex<Wide>> values,
                                            const std::vector<int>& radices) {
  const std::int64_t size = std::ssize(values);
  std::vector<std::complex<Wide>> roots(size);
  std::vector<std::complex<Wide>> next(size);
  for (std::int64_t k = 0; k < size; ++k)
    roots[k] = 2 * k <= size ? unit_root<Wide>(k, size) : std::conj(roots[size - k]);
  for (std::int64_t done = 1; const int radix : radices) {
    const std::int64_t part = size / radix;
    for (std::int64_t t = 0; t < part; ++t) {
      const std::int64_t start = t - t % done;
      for (int k = 0; k < radix; ++k) {
        std::complex<Wide> sum = values[t];
        for (int j = 1; j < radix; ++j) sum += values[t + j * part] * roots[j * k % radix * part];
        next[t + start * (radix - 1) + k * done] = sum * roots[start * k];
      }
    }
    values.swap(next);
    done *= radix;
  }
  return values;
}

/// For Bluestein's algorithm. First comes the chirp, `exp(-pi i k^2 / points)` for each point. Then
/// comes the filter: the spectrum of the conjugate chirp, wrapped to the product of the radices and
/// divided by that size.
template <class Wide>
std::vector<std::complex<Wide>> chirp_and_filter(std::int64_t points,
                                                 const std::vector<int>& radices) {
  std::int64_t size = 1;
  for (const int radix : radices) size *= radix;
  std::vector<std::complex<Wide>> numbers(points);
  std::vector<std::complex<Wide>> circle(size);
  for (std::int64_t k = 0, square = 0; k < points; square = (square + 2 * k++ + 1) % (2 * points)) {
    numbers[k] = unit_root<Wide>(square, 2 * points);
    circle[k] = circle[(size - k) % size] = std::conj(numbers[k]) / static_cast<Wide>(size);
  }
  circle = spectrum_of(std::move(circle), radices);
  numbers.insert(numbers.end(), circle.begin(), circle.end());
  return numbers;
}

}  // namespace weft::detail
