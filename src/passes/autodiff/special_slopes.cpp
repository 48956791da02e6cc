// The slopes of the functions of <weft/special.hpp>. Their own derivatives come by the chain rule,
// so each avoids quotients where it has a removable singularity.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "codegen/special/special.hpp"
#include "passes/autodiff/derivatives.hpp"
#include "passes/autodiff/special_functions.hpp"
#include "support/text.hpp"
#include "weft/core/error.hpp"

namespace weft::detail {
namespace {

bool is_single(const Term& x) { return x.formula->type == Type::f32; }

/// The coefficients begin with the constant term.
Term power_sum(const std::vector<double>& coefficients, const Term& x) {
  Term total = coefficients.back();
  for (auto next = coefficients.rbegin() + 1; next != coefficients.rend(); ++next)
    total = total * x + *next;
  return total;
}

/// `J1(x) / x` if `sign` is -1, or `I1(x) / x` if it is 1, where `abs(x)` is below 2.
Term first_order_over_x(const Term& x, int sign) {
  std::vector<double> terms{0.5};
  for (int k = 1; k < (is_single(x) ? 9 : 14); ++k)
    terms.push_back(terms.back() * sign / (4 * k * (k + 1)));
  return power_sum(terms, call(Op::square, x));
}

/// `y / x`, where `y` is J1, I1 or the scaled I1.
Term quotient_by_x(Op op, const Term& x, const Term& y) {
  const Term is_near = is_less(call(Op::abs, x), 2);
  const Term near = choose(is_near, x, 0);
  Term series = first_order_over_x(near, op == Op::j1 ? -1 : 1);
  if (op == Op::i1e) series = series * call(Op::exp, -call(Op::abs, near));
  return choose(is_near, series, zero_if_infinite(y) / choose(is_near, 1, x));
}

/// The slope of a scaled I or K. `difference` is its closed form, which cancels ever more as `x`
/// grows, and so gives way to the derivative of Hankel's series.
Term scaled_bessel_slope(Op op, const Term& x, const Term& difference) {
  const bool is_i = op == Op::i0e || op == Op::i1e;
  const int order = op == Op::i1e || op == Op::k1e ? 1 : 0;
  const double start = is_single(x) ? 12 : 24;
  const double root = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  double term = is_i ? root : std::numbers::pi * root;
  std::vector<double> terms;
  for (int k = 0; k < (is_single(x) ? 14 : 28); ++k) {
    terms.push_back(-(k + 0.5) * term);
    term *= (is_i ? -1 : 1) * (4 * order - (2 * k + 1) * (2 * k + 1)) / (8 * (k + 1) * start);
  }
  const Term size = is_i ? call(Op::abs, x) : x;
  const Term is_far = is_less(start, size);
  const Term far = choose(is_far, size, start);
  const Term series = power_sum(terms, start / far) * call(Op::rsqrt, far) / far;
  return choose(is_far, op == Op::i0e ? call(Op::sign, x) * series : series, difference);
}

/// By reflection, ten steps of its recurrence, and its asymptotic series.
Term trigamma(const Term& x) {
  using std::numbers::pi;
  const Term is_reflected = is_less(x, 0);
  const Term start = choose(is_reflected, 1 - x, x);
  const Term inverse = 1 / (start + 10);
  const Term series = power_sum(
      {1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730, 7.0 / 6, -3617.0 / 510},
      call(Op::square, inverse));
  Term total = inverse * (1 + inverse * (0.5 + inverse * series));
  for (int step = 9; step >= 0; --step) total = total + call(Op::square, 1 / (start + step));
  const Term fraction = choose(is_reflected, x - call(Op::rint, x), 0.25);
  return choose(is_reflected, call(Op::square, pi / call(Op::sin, pi * fraction)) - total, total);
}

/// Of `y = erfinv(x)`, or with a `sign` of -1, of `erfcinv`. `tail` is exactly `erfc(abs(y))`.
Term erfinv_slope(const Term& x, const Term& y, const Term& tail, int sign) {
  // The exponential magnifies the rounding of `y` hundreds of times, so Newton's step corrects it.
  const Term size = call(Op::abs, y);
  const Term rough = 0.5 / std::numbers::inv_sqrtpi / gaussian(y, 1);
  const Term step = (call(Op::erfc, size) - tail) * rough;
  const Term slope = sign * rough * detach(choose(call(Op::isinf, rough), 1, 1 + 2 * size * step));
  return with_slope(slope, x, 2 * y * slope * slope);
}

Term slope_of_one(Op op, const Term& x, const Term& y) {
  const auto scaled = [&](const Term& slope) { return scaled_bessel_slope(op, x, slope); };
  // clang-format off
  switch (op) {
    case Op::j0:      return -call(Op::j1, x);
    case Op::j1:      return call(Op::j0, x) - quotient_by_x(op, x, y);
    case Op::y0:      return -call(Op::y1, x);
    case Op::y1:      return zero_if_infinite(call(Op::y0, x)) - y / call(Op::abs, x);
    case Op::i0:      return call(Op::i1, x);
    case Op::i1:      return call(Op::i0, x) - quotient_by_x(op, x, y);
    case Op::k0:      return -call(Op::k1, x);
    case Op::k1:      return -call(Op::k0, x) - y / call(Op::abs, x);
    case Op::i0e:     return scaled(call(Op::i1e, x) - call(Op::sign, x) * y);
    case Op::i1e:     return scaled(call(Op::i0e, x) - quotient_by_x(op, x, y) - call(Op::sign, x) * y);
    case Op::k0e:     return scaled(zero_if_infinite(y) - call(Op::k1e, x));
    case Op::k1e:     return scaled(zero_if_infinite(y) - call(Op::k0e, x) - y / call(Op::abs, x));
    case Op::digamma: return trigamma(x);
    case Op::erfinv:  return erfinv_slope(x, y, 1 - call(Op::abs, x), 1);
    default:          return erfinv_slope(x, y, call(Op::minimum, x, 2 - x), -1);
  }
  // clang-format on
}

/// The arguments of an incomplete gamma or beta function, and the derivatives of its density.
class Density {
 public:
  explicit Density(const Formulas& arguments)
      : is_beta_(arguments.size() == 3), a_(arguments[0]), b_(arguments[1]), x_(arguments.back()) {}

  Term value() const {
    return is_beta_ ? call(Op::beta_density, a_, b_, x_) : call(Op::gamma_density, a_, x_);
  }

  Term by_x() const {
    if (!is_beta_) return lowered(a_, x_, call(Op::gamma_density, a_ - 1, x_)) - value();
    const Term factor = a_ + b_ - 1;
    return lowered(a_, x_, factor * call(Op::beta_density, a_ - 1, b_, x_)) -
           lowered(b_, 1 - x_, factor * call(Op::beta_density, a_, b_ - 1, x_));
  }

  /// By no parameter, or by one or two, each of which is `a` or `b`.
  Term by(std::string_view parameters) const {
    Term density = value();
    if (parameters.empty()) return density;
    Term ratio = slope_of_logarithm(parameters[0]);
    if (parameters.size() == 2) {
      ratio = ratio * slope_of_logarithm(parameters[1]);
      if (is_beta_) ratio = ratio + trigamma(a_ + b_);
      if (parameters[0] == parameters[1]) ratio = ratio - trigamma(parameter(parameters[0]));
    }
    // At an end of the support, a power of `x` vanishes faster than its logarithm grows.
    const Term is_end = is_equal(x_, 0) | is_equal(x_, is_beta_ ? 1.0 : INFINITY);
    return density * choose(is_end & is_equal(density, 0), 0, ratio);
  }

 private:
  const Term& parameter(char name) const { return name == 'a' ? a_ : b_; }

  Term slope_of_logarithm(char name) const {
    const Term own = name == 'a' ? call(Op::log, x_) : call(Op::log1p, -x_);
    const Term& shape = parameter(name);
    if (!is_beta_) return own - call(Op::digamma, shape);
    // The two poles of digamma would cancel if the other parameter is far smaller.
    const Term poles = (name == 'a' ? b_ : a_) / (a_ + b_) / shape;
    return own + poles + (call(Op::digamma, a_ + b_ + 1) - call(Op::digamma, shape + 1));
  }

  /// `(shape - 1) / distance` times the density. `neighbour` is the same as a density whose shape
  /// is lower by 1, which has no singularity at the end of the support.
  Term lowered(const Term& shape, const Term& distance, const Term& neighbour) const {
    const Term divisor = choose(is_less(shape, 1), distance, one_if_zero(distance));
    return choose(is_less(1, shape) & is_less(shape, 16), neighbour,
                  (shape - 1) * value() / divisor);
  }

  bool is_beta_;
  Term a_, b_, x_;
};

/// The operation that is the derivative of `gammainc` or `betainc` by these parameters.
Op derivative_by(bool is_beta, std::string parameters) {
  std::ranges::sort(parameters);
  for (Op op = is_beta ? Op::betainc : Op::gammainc; is_special(op);
       op = static_cast<Op>(static_cast<int>(op) + 1)) {
    if (ir::parameters_differentiated(op) == parameters) return op;
  }
  throw_bug("a derivative of an incomplete function is missing from the table");
}

}  // namespace

Term special_slope(const Formula& node, std::size_t operand) {
  const Op op = node->as<node::Apply>()->op;
  const Formulas& in = node->operands;
  if (in.size() == 1) return slope_of_one(op, in[0], node);
  const Density density(in);
  const bool is_beta = in.size() == 3, is_x = operand + 1 == in.size();
  const std::string parameter = operand == 0 ? "a" : "b";
  if (op == Op::gamma_density || op == Op::beta_density)
    return is_x ? density.by_x() : density.by(parameter);

  const std::string before(ir::parameters_differentiated(op));
  if (before.size() == 3) {
    throw Unsupported(
        text("{}: its third derivative by parameters cannot be differentiated again. Use finite "
             "differences for that, or stop_gradient on the parameters.",
             is_beta ? "betainc" : "gammainc"));
  }
  const Term slope = is_x ? density.by(before)
                          : Term(plain_node(node::Apply{derivative_by(is_beta, before + parameter)},
                                            node->type, node->shape, in));
  return op == Op::gammaincc || op == Op::betaincc ? -slope : slope;
}

}  // namespace weft::detail
