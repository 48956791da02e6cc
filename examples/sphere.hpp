// Spherical harmonics on an octahedral reduced Gaussian grid.
#pragma once

#include <algorithm>
#include <numbers>
#include <weft/weft.hpp>

namespace demo {

using namespace weft;
using namespace std::complex_literals;
using std::numbers::pi;

/// Values on the grid, whose last axis holds the rings end to end, from north to south.
using Fields = Array<double>;
/// Coefficients, whose last two axes are the order m and the degree n. Those with n < m are zero.
using Spectra = Array<std::complex<double>>;
using Spectral = Expr<std::complex<double>>;

/// The factor in the recurrence mu P(n) = epsilon(n + 1) P(n + 1) + epsilon(n) P(n - 1).
inline double epsilon(int m, int n) {
  return n > m ? std::sqrt((n * n - m * m) / (4.0 * n * n - 1)) : 0;
}

/// The Legendre functions of order `m` and degrees 0 to `degree`, each with a mean square of 1.
inline std::vector<double> legendre(int m, int degree, double mu) {
  std::vector<double> p(degree + 1);
  p[m] = 1;
  for (int k = 1; k <= m; ++k) p[m] *= std::sqrt((1 + 0.5 / k) * (1 - mu * mu));
  for (int n = m; n < degree; ++n)
    p[n + 1] = (mu * p[n] - (n > m ? epsilon(m, n) * p[n - 1] : 0)) / epsilon(m, n + 1);
  return p;
}

/// A circle of latitude.
struct Ring {
  double mu;    ///< the sine of its latitude
  double area;  ///< its weight in Gaussian quadrature, as a fraction of the sphere
  int length;   ///< 20 points at each pole, and 4 more with each ring toward the equator
};

/// The rings lie at the roots of a Legendre polynomial, which Newton's method finds.
inline std::vector<Ring> octahedral_rings(int count) {
  std::vector<Ring> rings;
  for (int j = 0; j < count; ++j) {
    double mu = std::cos(pi * (j + 0.75) / (count + 0.5)), squares = 0;
    for (int round = 0; round < 5; ++round) {
      const std::vector<double> p = legendre(0, count, mu);
      const double below = (2 * count + 1) * epsilon(0, count) * p[count - 1];
      mu -= p[count] * (1 - mu * mu) / (below - count * mu * p[count]);
    }
    for (const double p : legendre(0, count - 1, mu)) squares += p * p;
    rings.push_back({mu, 1 / squares, 20 + 4 * std::min(j, count - 1 - j)});
  }
  return rings;
}

/// The unit sphere. A transform is an FFT along each ring, and a matrix product for each order.
class Sphere {
 public:
  /// Fields have degrees up to `truncation`. Spectra have room for one more, which winds need.
  explicit Sphere(int truncation) : Sphere(truncation, octahedral_rings(2 * truncation + 2)) {}

  /// From (field, m, n) to (field, point).
  Fields synthesise(const Spectral& spectra) const {
    const Spectra waves = matmul(legendre_, permute(spectra, {1, 2, 0}));  // (m, ring, field)
    const auto bins = take(reshape(waves, {-1, spectra.shape(0)}), wave_of_bin_, 0);
    return rings.irfft(transpose(bins) * is_wave_, fft::Norm::forward);
  }

  /// From (field, point) to (field, m, n).
  Spectra analyse(const Expr<double>& fields) const {
    const Spectra bins = rings.rfft(fields, fft::Norm::forward);
    const auto waves = take(transpose(bins), bin_of_wave_, 0) * weight_(ellipsis, newaxis);
    return permute(matmul(swapaxes(legendre_, 1, 2), waves), {2, 0, 1});
  }

  /// The derivative by longitude.
  Spectral eastward(const Spectral& x) const { return 1i * order * x; }
  /// The derivative by latitude, times the cosine of the latitude.
  Spectral northward(const Spectral& x) const {
    return roll((degree + 1) * epsilon_ * x, -1, -1) - epsilon_ * roll(degree * x, 1, -1);
  }
  /// The divergence of a vector field, given its components over the cosine of the latitude.
  Spectral divergence(const Spectral& east, const Spectral& north) const {
    return eastward(east) + degree * roll(epsilon_ * north, -1, -1) -
           (degree + 1) * epsilon_ * roll(north, 1, -1);
  }

  /// The mean over the sphere.
  Array<double> average(const Expr<double>& fields) const { return sum(area * fields, -1); }

  fft::Ragged<double> rings;
  Fields latitude, longitude, area;
  Array<double> order, degree;  ///< these broadcast against Spectra

 private:
  Sphere(int truncation, const std::vector<Ring>& circles)
      : rings(lengths_of(circles)),
        order(arange<double>(truncation + 1)(all(), newaxis)),
        degree(arange<double>(truncation + 2)) {
    const int orders = truncation + 1, count = static_cast<int>(circles.size());
    std::vector<double> latitudes, longitudes, areas, table, factors, weights;
    std::vector<int> waves, bins;
    std::vector<std::uint8_t> is_wave;
    // A short ring resolves fewer orders than the spectrum has, and a long one more.
    const auto resolves = [&](int j, int m) { return m < orders && 2 * m < circles[j].length; };
    for (int j = 0; j < count; ++j) {
      const auto [mu, share, length] = circles[j];
      for (int i = 0; i < length; ++i) {
        latitudes.push_back(std::asin(mu));
        longitudes.push_back(2 * pi * i / length);
        areas.push_back(share / length);
      }
      for (int m = 0; m <= length / 2; ++m) {
        waves.push_back(m % orders * count + j);
        is_wave.push_back(resolves(j, m));
      }
    }
    for (int m = 0; m < orders; ++m) {
      for (int n = 0; n <= orders; ++n) factors.push_back(epsilon(m, n));
      for (int j = 0; j < count; ++j) {
        for (const double p : legendre(m, orders, circles[j].mu)) table.push_back(p);
        bins.push_back(static_cast<int>(rings.bin_offsets()[j]) + m % (circles[j].length / 2));
        weights.push_back(resolves(j, m) ? circles[j].area : 0);
      }
    }
    latitude = array(latitudes), longitude = array(longitudes), area = array(areas);
    legendre_ = array(table, {orders, count, orders + 1});
    epsilon_ = array(factors, {orders, orders + 1});
    wave_of_bin_ = array(waves), is_wave_ = array(is_wave);
    bin_of_wave_ = array(bins, {orders, count}), weight_ = array(weights, {orders, count});
  }

  static std::vector<int> lengths_of(const std::vector<Ring>& circles) {
    std::vector<int> lengths(circles.size());
    std::ranges::transform(circles, lengths.begin(), &Ring::length);
    return lengths;
  }

  Array<double> legendre_;  ///< (m, ring, n)
  Array<double> epsilon_;   ///< (m, n)
  // The FFT packs its bins ring by ring, and the products take a rectangle of waves, (m, ring).
  Array<int> wave_of_bin_, bin_of_wave_;
  Array<std::uint8_t> is_wave_;
  Array<double> weight_;
};

}  // namespace demo
