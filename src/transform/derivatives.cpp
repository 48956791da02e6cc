// The table of derivatives.
#include "transform/derivatives.hpp"

#include <numbers>

#include "base/text.hpp"
#include "transform/term.hpp"

namespace weft::detail {
namespace {

using std::numbers::ln2;
using std::numbers::pi;

Term square(const Term& x) { return call(Op::square, x); }
Term root(const Term& x) { return call(Op::sqrt, x); }
Term as_type_of(const Term& x, const Term& model) {
  return convert(x.formula, model.formula->type);
}
/// `x`, but 1 where it is 0: for a quotient that is then not chosen, and must not be NaN.
Term nonzero(const Term& x) { return choose(is_equal(x, 0), 1, x); }

/// By reflection, ten steps of its recurrence, and its asymptotic series.
Term digamma(const Term& narrow) {
  const Term x = convert(narrow.formula, promote(narrow.formula->type, Type::f32));
  const Term is_reflected = is_less(x, 0.5);
  const Term start = choose(is_reflected, 1 - x, x);
  const Term far = start + 10;
  const Term inverse_square = 1 / square(far);
  Term series = inverse_square / 12;
  for (const double term : {-691.0 / 32760, 1.0 / 132, -1.0 / 240, 1.0 / 252, -1.0 / 120, 1.0 / 12})
    series = (series + term) * inverse_square;
  Term total = call(Op::log, far) - 0.5 / far - series;
  for (int step = 0; step < 10; ++step) total = total - 1 / (start + step);
  const Term turn = choose(is_reflected, x - call(Op::rint, x), 0.25);
  return as_type_of(choose(is_reflected, total - pi / call(Op::tan, pi * turn), total), narrow);
}

/// Of a function of one argument `x` that gives `y`.
std::optional<Term> slope(Op op, const Term& x, const Term& y) {
  // clang-format off
  switch (op) {
    case Op::fabs:       return call(Op::sign, x);
    case Op::square:     return 2 * x;
    case Op::reciprocal: return -square(y);
    case Op::sqrt:       return 0.5 / y;
    case Op::rsqrt:      return -0.5 * y / x;
    case Op::cbrt:       return 1 / (3 * square(y));
    case Op::exp:        return y;
    case Op::exp2:       return ln2 * y;
    case Op::expm1:      return call(Op::exp, x);
    case Op::log:        return 1 / x;
    case Op::log2:       return 1 / (ln2 * x);
    case Op::log10:      return 1 / (std::numbers::ln10 * x);
    case Op::log1p:      return 1 / (1 + x);
    case Op::sin:        return call(Op::cos, x);
    case Op::cos:        return -call(Op::sin, x);
    case Op::tan:        return 1 + square(y);
    case Op::asin:       return 1 / root((1 - x) * (1 + x));
    case Op::acos:       return -1 / root((1 - x) * (1 + x));
    case Op::atan:       return 1 / (1 + square(x));
    case Op::sinc:       return choose(is_equal(x, 0), x * (-pi * pi / 3), (call(Op::cos, pi * x) - y) / nonzero(x));
    case Op::sinh:       return call(Op::cosh, x);
    case Op::cosh:       return call(Op::sinh, x);
    case Op::tanh:       return (1 - y) * (1 + y);
    case Op::asinh:      return 1 / root(1 + square(x));
    case Op::acosh:      return 1 / (root(x - 1) * root(x + 1));
    case Op::atanh:      return 1 / ((1 - x) * (1 + x));
    case Op::erf:        return 2 * std::numbers::inv_sqrtpi * call(Op::exp, -square(x));
    case Op::erfc:       return -2 * std::numbers::inv_sqrtpi * call(Op::exp, -square(x));
    case Op::gamma:      return y * digamma(x);
    case Op::lgamma:     return digamma(x);
    default:             return std::nullopt;
  }
  // clang-format on
}

/// Of a function that gives `y`, by its first argument `a` or else by its second `b`.
std::optional<Term> slope(Op op, bool first, const Term& a, const Term& b, const Term& y) {
  const Term& own = first ? a : b;
  const Term& other = first ? b : a;
  // clang-format off
  switch (op) {
    case Op::multiply:   return other;
    case Op::pow:        return first ? b * call(Op::pow, choose(is_equal(b, 0), nonzero(a), a), b - 1)
                                      : y * call(Op::log, nonzero(a));
    case Op::hypot:      return own / nonzero(y);
    case Op::atan2:      return (first ? b : -a) / (square(a) + square(b));
    case Op::logaddexp:  return call(Op::exp, own - y);
    case Op::logaddexp2: return call(Op::exp2, own - y);
    default:             return std::nullopt;
  }
  // clang-format on
}

/// Operands that tie share the cotangent.
Term of_extreme(const Term& own, const Term& other, const Term& y, const Term& g) {
  return choose(is_equal(own, y), choose(is_equal(other, y), 0.5 * g, g), 0);
}

Term times_i(const Term& z) {
  return call(Op::make_complex, -call(Op::imag, z), call(Op::real, z));
}

/// For `imag`, `angle` and `sign`.
Term of_complex_part(Op op, const Term& z, const Term& y, const Term& g) {
  const Term size = nonzero(call(Op::abs, z));
  if (op == Op::imag) return times_i(as_type_of(g, z));
  if (op == Op::angle) return times_i(z / size) * (g / size);
  return times_i(y) * (call(Op::imag, g * call(Op::conj, y)) / size);
}

}  // namespace

Formula operand_cotangent(const Formula& node, std::size_t operand, const Formula& cotangent) {
  const Op op = node->as<node::Apply>()->op;
  const Formulas& all = node->operands;
  const bool first = operand == 0;
  const Term g = cotangent;
  const Term y = node;
  const Term a = all.front();
  const Term b = all.back();
  // clang-format off
  switch (op) {
    case Op::add: case Op::positive: return cotangent;
    case Op::subtract:     return first ? cotangent : (-g).formula;
    case Op::negative:     return (-g).formula;
    case Op::divide: case Op::true_divide:
                           return (first ? g / call(Op::conj, b) : -g * call(Op::conj, y / b)).formula;
    case Op::fmod:         return first ? cotangent : (-g * call(Op::rint, (a - y) / b)).formula;
    case Op::mod:          return first ? cotangent : (-g * call(Op::floor_divide, a, b)).formula;
    case Op::fma:          return operand == 2 ? cotangent : (g * all[1 - operand]).formula;
    case Op::abs:          return (g * call(Op::sign, a)).formula;
    case Op::minimum: case Op::maximum: case Op::fmin: case Op::fmax:
                           return of_extreme(all[operand], all[1 - operand], y, g).formula;
    case Op::where: {
      const Formula zero = scalar(false, node->type, "where");
      return (operand == 1 ? choose(a, g, zero) : choose(a, zero, g)).formula;
    }
    case Op::copysign:     return first ? (g * call(Op::sign, a) * call(Op::copysign, 1, b)).formula : nullptr;
    case Op::nextafter:    return first ? cotangent : nullptr;
    case Op::ldexp:        return first ? plain_node(node::Apply{op}, node->type, node->shape, {cotangent, all[1]}) : nullptr;
    case Op::heaviside:    return first ? nullptr : choose(is_equal(a, 0), g, 0).formula;
    case Op::deg2rad: case Op::rad2deg: case Op::conj:
                           return call(op, g).formula;
    case Op::real:         return as_type_of(g, a).formula;
    case Op::imag: case Op::angle: case Op::sign:
                           return is_complex(all[0]->type) ? of_complex_part(op, a, y, g).formula : nullptr;
    case Op::make_complex: return call(first ? Op::real : Op::imag, g).formula;
    case Op::floor: case Op::ceil: case Op::trunc: case Op::round: case Op::rint: case Op::floor_divide:
                           return nullptr;
    default: break;
  }
  // clang-format on
  const std::optional<Term> factor = all.size() == 1 ? slope(op, a, y) : slope(op, first, a, b, y);
  if (factor) return (g * call(Op::conj, *factor)).formula;
  throw_bug(text("{} has no derivative", rule_of(op).name));
}

}  // namespace weft::detail
