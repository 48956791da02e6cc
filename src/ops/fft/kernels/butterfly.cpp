// Transforms of a few points held in registers.
#include "ops/fft/kernels/butterfly.hpp"

#include "ops/fft/kernels/roots.hpp"

namespace weft::detail {
namespace {

ir::Value fma(ir::Term a, ir::Term b, ir::Term c) { return ir::call(Op::fma, {a, b, c}); }

std::complex<double> root_of(std::int64_t k, std::int64_t order) {
  return std::complex<double>(unit_root<long double>(k, order));
}

Phasor times_root(Phasor a, std::int64_t k, std::int64_t order) {
  if (k == 0) return a;
  if (order % 4 == 0 && 4 * k >= order) return times_minus_i(times_root(a, k - order / 4, order));
  const std::complex<double> root = root_of(k, order);
  return multiply_add(a, root.real(), times_minus_i(a) * -root.imag());
}

std::vector<Phasor> radix_2_split(const std::vector<Phasor>& points) {
  const std::int64_t half = std::ssize(points) / 2;
  std::vector<Phasor> sums;
  std::vector<Phasor> differences;
  for (std::int64_t j = 0; j < half; ++j) {
    sums.push_back(points[j] + points[j + half]);
    differences.push_back(times_root(points[j] - points[j + half], j, 2 * half));
  }
  sums = butterfly(sums);
  differences = butterfly(differences);
  std::vector<Phasor> bins;
  for (std::int64_t k = 0; k < half; ++k) bins.insert(bins.end(), {sums[k], differences[k]});
  return bins;
}

/// Bins `k` and `-k` share their products, as do points `j` and `-j`.
std::vector<Phasor> odd_radix_dft(const std::vector<Phasor>& points) {
  const std::int64_t count = std::ssize(points);
  std::vector<Phasor> bins(count, points[0]);
  for (std::int64_t k = 1; k <= count / 2; ++k) {
    Phasor even = points[0];
    Phasor odd;
    for (std::int64_t j = 1; j <= count / 2; ++j) {
      const std::complex<double> root = root_of(j * k, count);
      const Phasor difference = points[j] - points[count - j];
      even = multiply_add(points[j] + points[count - j], root.real(), even);
      odd = j == 1 ? difference * root.imag() : multiply_add(difference, root.imag(), odd);
    }
    bins[0] = bins[0] + (points[k] + points[count - k]);
    bins[k] = even - times_minus_i(odd);
    bins[count - k] = even + times_minus_i(odd);
  }
  return bins;
}

}  // namespace

Phasor operator*(Phasor a, Phasor b) {
  return {fma(a.real, b.real, -(a.imaginary * b.imaginary)),
          fma(a.real, b.imaginary, a.imaginary * b.real)};
}

Phasor multiply_add(Phasor a, ir::Term b, Phasor c) {
  return {fma(a.real, b, c.real), fma(a.imaginary, b, c.imaginary)};
}

std::vector<Phasor> butterfly(const std::vector<Phasor>& points) {
  return points.size() % 2 == 0 ? radix_2_split(points) : odd_radix_dft(points);
}

}  // namespace weft::detail
