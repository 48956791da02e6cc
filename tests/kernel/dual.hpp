// Hyper-dual numbers: a value with its derivatives along two directions, and the mixed second one.
#pragma once

#include <cmath>

namespace test {

struct Dual {
  Dual(double v = 0, double du = 0, double dw = 0, double duw = 0)
      : value(v), by_u(du), by_w(dw), by_both(duw) {}

  /// A function of it, given that function's value and first two derivatives.
  Dual through(double f, double slope, double curvature) const {
    return {f, slope * by_u, slope * by_w, slope * by_both + curvature * by_u * by_w};
  }

  double value, by_u, by_w, by_both;
};

inline Dual operator+(const Dual& a, const Dual& b) {
  return {a.value + b.value, a.by_u + b.by_u, a.by_w + b.by_w, a.by_both + b.by_both};
}
inline Dual operator*(const Dual& a, const Dual& b) {
  return {a.value * b.value, a.by_u * b.value + a.value * b.by_u,
          a.by_w * b.value + a.value * b.by_w,
          a.by_both * b.value + a.by_u * b.by_w + a.by_w * b.by_u + a.value * b.by_both};
}
inline Dual operator-(const Dual& a, const Dual& b) { return a + b * -1; }
inline Dual operator/(const Dual& a, const Dual& b) {
  const double r = 1 / b.value;
  return a * b.through(r, -r * r, 2 * r * r * r);
}
inline Dual sin(const Dual& x) {
  return x.through(std::sin(x.value), std::cos(x.value), -std::sin(x.value));
}
inline Dual cos(const Dual& x) {
  return x.through(std::cos(x.value), -std::sin(x.value), -std::cos(x.value));
}
inline Dual exp(const Dual& x) {
  const double e = std::exp(x.value);
  return x.through(e, e, e);
}
inline Dual sqrt(const Dual& x) {
  const double r = std::sqrt(x.value);
  return x.through(r, 0.5 / r, -0.25 / (r * x.value));
}

}  // namespace test
