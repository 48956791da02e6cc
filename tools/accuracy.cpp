// Checks the device's math library against the host's in long double. All the functions of one type
// share a kernel, because compilation takes most of the time.
#include <algorithm>
#include <numbers>
#include <random>

#include "expect.hpp"
#include "stages.hpp"
#include "support/text.hpp"

namespace weft::check {
namespace {

using Wide = long double;
constexpr Wide pi = std::numbers::pi_v<Wide>;
constexpr int points = 256;

/// The arguments at which a function is tested, and its error bound.
struct Trial {
  double low;
  double high;
  /// Arguments at which math libraries go wrong.
  std::vector<double> hard_points = {};
  double max_ulps = 4;
  /// The error is measured in ulp of the result or of this value, whichever is larger.
  double min_scale = 0;
};

template <class T>
struct Function {
  const char* name;
  int arity;
  Val<T> (*on_device)(const Val<T>&, const Val<T>&);
  Wide (*exact)(Wide, Wide);
  Trial trial;
};

// clang-format off
#define WEFT_OF_X(name, exact) #name, 1,                                   \
  [](const Val<T>& x, const Val<T>&) -> Val<T> { return weft::name(x); }, \
  [](Wide x, Wide) { return exact; }
#define WEFT_OF_X_Y(name, exact) #name, 2,                                      \
  [](const Val<T>& x, const Val<T>& y) -> Val<T> { return weft::name(x, y); }, \
  [](Wide x, Wide y) { return exact; }
// clang-format on

template <class T>
std::vector<Function<T>> functions() {
  const std::vector<double> large_angles{355, 1e6, 1e22, std::numbers::pi, std::numbers::pi / 2};
  const std::vector<double> around_one{1 - 0x1p-20, 1 + 0x1p-20, 1e-40, 1e38};
  return {
      {WEFT_OF_X_Y(pow, std::pow(x, y)), {0, 20}},
      {WEFT_OF_X(rsqrt, 1 / std::sqrt(x)), {0, 1000, {1e-40}}},
      {WEFT_OF_X(cbrt, std::cbrt(x)), {-1000, 1000, {1e-40}}},
      {WEFT_OF_X_Y(hypot, std::hypot(x, y)), {-1000, 1000, {1e30}}},
      {WEFT_OF_X(exp, std::exp(x)), {-80, 80, {88.7, -100}}},
      {WEFT_OF_X(exp2, std::exp2(x)), {-120, 120, {127.9, -140.5}}},
      {WEFT_OF_X(expm1, std::expm1(x)), {-20, 20, {1e-20}}},
      {WEFT_OF_X(log, std::log(x)), {0, 1000, around_one}},
      {WEFT_OF_X(log2, std::log2(x)), {0, 1000, around_one}},
      {WEFT_OF_X(log10, std::log10(x)), {0, 1000, around_one}},
      {WEFT_OF_X(log1p, std::log1p(x)), {-1, 10, {1e-20}}},
      {WEFT_OF_X_Y(logaddexp, std::log(std::exp(x) + std::exp(y))), {-20, 20, {1000}, 4, 1}},
      {WEFT_OF_X_Y(logaddexp2, std::log2(std::exp2(x) + std::exp2(y))), {-20, 20, {1000}, 4, 1}},
      {WEFT_OF_X(sin, std::sin(x)), {-100, 100, large_angles}},
      {WEFT_OF_X(cos, std::cos(x)), {-100, 100, large_angles}},
      {WEFT_OF_X(tan, std::tan(x)), {-100, 100, large_angles}},
      {WEFT_OF_X(asin, std::asin(x)), {-1, 1, {1 - 0x1p-20}}},
      {WEFT_OF_X(acos, std::acos(x)), {-1, 1, {1 - 0x1p-20}}},
      {WEFT_OF_X(atan, std::atan(x)), {-20, 20, {1e30}}},
      {WEFT_OF_X_Y(atan2, std::atan2(x, y)), {-20, 20}},
      {WEFT_OF_X(sinc, std::sin(pi * x) / (pi * x)), {-20, 20, {1e-20}, 8}},
      {WEFT_OF_X(deg2rad, pi / 180 * x), {-720, 720}},
      {WEFT_OF_X(rad2deg, 180 / pi * x), {-20, 20}},
      {WEFT_OF_X(sinh, std::sinh(x)), {-20, 20, {1e-20, 89.2}}},
      {WEFT_OF_X(cosh, std::cosh(x)), {-20, 20, {89.2}}},
      {WEFT_OF_X(tanh, std::tanh(x)), {-5, 5, {1e-20, 1000}}},
      {WEFT_OF_X(asinh, std::asinh(x)), {-20, 20, {1e-20, 1e38}}},
      {WEFT_OF_X(acosh, std::acosh(x)), {1, 20, {1 + 0x1p-20, 1e38}}},
      {WEFT_OF_X(atanh, std::atanh(x)), {-1, 1, {1e-20, 1 - 0x1p-20}}},
      {WEFT_OF_X(erf, std::erf(x)), {-4, 4, {1e-20}}},
      {WEFT_OF_X(erfc, std::erfc(x)), {-4, 9, {9.5, 26}, 5}},
      {WEFT_OF_X(gamma, std::tgamma(x)), {-30, 34, {-31.5, -35.5, 35, 1e-20}, 10}},
      {WEFT_OF_X(lgamma, std::lgamma(x)), {-20, 100, {-9.0000131006351829, -2.457, 1e30}, 6, 1}},
  };
}

#undef WEFT_OF_X
#undef WEFT_OF_X_Y

/// Each function has a row of `points` arguments, and of results.
template <class T>
std::vector<T> on_device(const std::vector<Function<T>>& all, const std::vector<T>& x,
                         const std::vector<T>& y) {
  const Shape shape{std::ssize(all), points};
  Array<T> results = empty<T>(shape);
  kernel([&](Item it, Ref<T> first, Ref<T> second, Ref<T> out) {
    const Val<std::int64_t> i = it.index(0);
    for (int row = 0; row < std::ssize(all); ++row)
      out(row, i) = all[row].on_device(first(row, i), second(row, i));
  }).launch({points}, reshape(array(x), shape), reshape(array(y), shape), results);
  return results.to_vector();
}

/// The distance in units in the last place; infinite for a NaN.
template <class T>
double ulps_between(T value, Wide exact, double min_scale) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(value)) return HUGE_VAL;
  const Wide scale = std::max({std::abs(exact), Wide{min_scale}, Wide{Limits::min()}});
  const Wide ulp = std::ldexp(Wide{Limits::epsilon()}, std::ilogb(scale));
  return static_cast<double>(std::abs(value - exact) / ulp);
}

/// Describes the function's largest error, or returns nothing if it is within the bound.
template <class T>
std::string complaint_about(const Function<T>& function, const T* x, const T* y, const T* results) {
  std::string complaint;
  double worst = function.trial.max_ulps;
  for (int i = 0; i < points; ++i) {
    const Wide exact = function.exact(x[i], y[i]);
    const double ulps = ulps_between(results[i], exact, function.trial.min_scale);
    if (ulps <= worst) continue;
    worst = ulps;
    complaint =
        detail::text("\n  {}({}{}) is {}, and should be {}: {:.3g} ulps off, where {} are allowed",
                     function.name, x[i], function.arity == 2 ? detail::text(", {}", y[i]) : "",
                     results[i], static_cast<T>(exact), ulps, function.trial.max_ulps);
  }
  return complaint;
}

}  // namespace

template <class T>
void math_accuracy() {
  const std::vector<Function<T>> all = functions<T>();
  std::vector<T> x, y;
  std::mt19937 engine(1);  // NOLINT(bugprone-random-generator-seed): each run tries the same points
  for (const Function<T>& function : all) {
    const Trial& trial = function.trial;
    std::uniform_real_distribution<double> any(trial.low, trial.high);
    for (std::size_t i = 0; i < points; ++i) {
      x.push_back(
          static_cast<T>(i < trial.hard_points.size() ? trial.hard_points[i] : any(engine)));
      y.push_back(static_cast<T>(any(engine)));
    }
  }

  const std::vector<T> found = on_device(all, x, y);
  std::string complaints;
  for (std::size_t row = 0; row < all.size(); ++row) {
    const std::size_t start = row * points;
    complaints += complaint_about(all[row], &x[start], &y[start], &found[start]);
  }
  if (!complaints.empty()) throw Error("the math library is inaccurate" + complaints);
}

template void math_accuracy<float>();
template void math_accuracy<double>();

}  // namespace weft::check
