// Complex functions as straight-line real code, so that every device takes the same branch cuts.
//
// The inverse functions and tanh follow W. Kahan, "Branch Cuts for Complex Elementary Functions"
// (1987); division follows R. L. Smith, "Algorithm 116" (1962), as NumPy's does.
#include <limits>
#include <numbers>

#include "codegen/number.hpp"
#include "support/text.hpp"

namespace weft::detail::ir {
namespace {

using std::numbers::ln10;
using std::numbers::ln2;
using std::numbers::pi;
constexpr double infinity = std::numeric_limits<double>::infinity();

Value of(Op op, Value x) { return call(op, {x}); }
Value magnitude(Value x) { return of(Op::abs, x); }
Value hypot(Value x, Value y) { return call(Op::hypot, {x, y}); }
Value atan2(Value y, Value x) { return call(Op::atan2, {y, x}); }
Value with_sign(Term size, Value sign) { return call(Op::copysign, {size, sign}); }
Value like(Value model, double number) { return model.builder->constant(model.type(), number); }
/// A constant that differs between float and double.
Value like(Value model, double single, double wide) {
  return like(model, model.type() == Type::f32 ? single : wide);
}
Value larger_part(const Number& z) {
  return call(Op::fmax, {magnitude(z.real), magnitude(z.imaginary)});
}
Value is_zero(const Number& z) { return equal(z.real, 0) & equal(z.imaginary, 0); }

Number swapped(const Number& z) { return {z.imaginary, z.real}; }
Number scaled(const Number& z, Term factor) { return {z.real * factor, z.imaginary * factor}; }
Number times_i(const Number& z) { return {-z.imaginary, z.real}; }
Number one_like(const Number& z) { return {like(z.real, 1), like(z.real, 0)}; }

Number multiply(const Number& a, const Number& b) {
  return {a.real * b.real - a.imaginary * b.imaginary, a.real * b.imaginary + a.imaginary * b.real};
}

Number divide(const Number& a, const Number& b) {
  const Value upright = magnitude(b.real) >= magnitude(b.imaginary);
  const Number top = choose(upright, a, swapped(a));
  const Number bottom = choose(upright, b, swapped(b));
  const Value ratio = bottom.imaginary / bottom.real;
  const Value size = bottom.real + bottom.imaginary * ratio;
  const Value cross = (top.imaginary - top.real * ratio) / size;
  const Number quotient{(top.real + top.imaginary * ratio) / size, select(upright, cross, -cross)};
  return choose(is_zero(b), {a.real / magnitude(b.real), a.imaginary / magnitude(b.real)},
                quotient);
}

/// A power of four that scales the modulus of `z` away from overflow and from the subnormal range.
Value safe_scale(const Number& z) {
  const Value size = larger_part(z);
  return select(size > like(size, 1e37, 1e307), 0.0625,
                select(size < like(size, 1e-30, 1e-290), like(size, 0x1p64), 1));
}

Number sqrt(const Number& z) {
  const Value scale = safe_scale(z);
  const Number w = scaled(z, scale);
  const Value major =
      of(Op::sqrt, (magnitude(w.real) + hypot(w.real, w.imaginary)) * 0.5) / of(Op::sqrt, scale);
  const Value minor = select(is_zero(z), 0, magnitude(z.imaginary) / (major * 2));
  const Value right = z.real >= 0;
  const Number root{select(right, major, minor),
                    with_sign(select(right, minor, major), z.imaginary)};
  return choose(of(Op::isinf, z.imaginary), {like(major, infinity), z.imaginary}, root);
}

Number log(const Number& z) {
  const Value scale = safe_scale(z);
  const Value modulus = hypot(z.real * scale, z.imaginary * scale);
  const Value major = larger_part(z);
  const Value minor = minimum(magnitude(z.real), magnitude(z.imaginary));
  const Value near_one = of(Op::log1p, (major - 1) * (major + 1) + minor * minor) * 0.5;
  const Value shift = select(scale < 1, 4 * ln2, select(scale > 1, like(scale, -64 * ln2), 0));
  return {select((major > 0.5) & (major < 2), near_one, of(Op::log, modulus) + shift),
          atan2(z.imaginary, z.real)};
}

Number log1p(const Number& z) {
  const Number far = log({z.real + 1, z.imaginary});
  const Value near = of(Op::log1p, z.real * (z.real + 2) + z.imaginary * z.imaginary) * 0.5;
  return {select(larger_part(z) < 0.5, near, far.real), far.imaginary};
}

/// A product in which a zero factor gives zero, even if the other is infinite or NaN.
Value keep_zero(Value a, Value b) {
  const Value product = a * b;
  return select(of(Op::isnan, product), select(equal(a, 0), a, select(equal(b, 0), b, product)),
                product);
}

/// Computes `exp(x) * weight * (cosine, sine)`, and overflows only if the result does.
Number scaled_exp(Value x, double weight, const Number& turn) {
  const Value large = x > like(x, 80, 700);
  const Value first = of(Op::exp, select(large, x * 0.5, x));
  const Value second = select(large, first, 1);
  const auto grow = [&](Value part) { return keep_zero(keep_zero(part, first * weight), second); };
  return {grow(turn.real), grow(turn.imaginary)};
}

Number cis(Value angle) { return {of(Op::cos, angle), of(Op::sin, angle)}; }
Number exp(const Number& z) { return scaled_exp(z.real, 1, cis(z.imaginary)); }

Number expm1(const Number& z) {
  const Number far = exp(z);
  const Value half_sine = of(Op::sin, z.imaginary * 0.5);
  const Value near = of(Op::expm1, z.real) * of(Op::cos, z.imaginary) - half_sine * half_sine * 2;
  return {select(magnitude(z.real) < 1, near, far.real - 1), far.imaginary};
}

/// cosh, or sinh if `odd`.
Number hyperbolic(const Number& z, bool odd) {
  const Number turn = cis(z.imaginary);
  const Number near{keep_zero(of(odd ? Op::sinh : Op::cosh, z.real), turn.real),
                    keep_zero(of(odd ? Op::cosh : Op::sinh, z.real), turn.imaginary)};
  Number far = scaled_exp(magnitude(z.real), 0.5, turn);
  Value& signed_part = odd ? far.real : far.imaginary;
  signed_part = signed_part * with_sign(1, z.real);
  return choose(magnitude(z.real) > 40, far, near);
}

Number tanh(const Number& z) {
  const Value tangent = of(Op::tan, z.imaginary);
  const Value secant2 = tangent * tangent + 1;
  const Value sine = of(Op::sinh, z.real);
  const Value below = secant2 * sine * sine + 1;
  const Number near{
      select(equal(z.real, 0), z.real, secant2 * of(Op::sqrt, sine * sine + 1) * sine / below),
      select(equal(z.imaginary, 0), z.imaginary, tangent / below)};
  const Number far{with_sign(1, z.real),
                   keep_zero(tangent / secant2 * 4, of(Op::exp, magnitude(z.real) * -2))};
  return choose(magnitude(z.real) > like(sine, 11, 22), far, near);
}

/// Whether 1 is negligible beside `z * z`, so that inverse functions can use asymptotic forms.
Value is_huge(const Number& z) { return larger_part(z) > like(z.real, 1e8, 1e16); }

/// The imaginary part of asin, from the square roots of `1 - z` and `1 + z`. acos has its negative.
Value arc_height(const Number& z, const Number& left, const Number& right) {
  const Value far = of(Op::log, hypot(z.real * 0.25, z.imaginary * 0.25)) + 3 * ln2;
  const Value near = of(Op::asinh, left.real * right.imaginary - left.imaginary * right.real);
  return with_sign(select(is_huge(z), far, near), z.imaginary);
}

Number asin(const Number& z) {
  const Number left = sqrt({1 - z.real, -z.imaginary});
  const Number right = sqrt({z.real + 1, z.imaginary});
  const Value base = left.real * right.real - left.imaginary * right.imaginary;
  return {atan2(z.real, select(is_huge(z), magnitude(z.imaginary), base)),
          arc_height(z, left, right)};
}

Number acos(const Number& z) {
  const Number left = sqrt({1 - z.real, -z.imaginary});
  const Number right = sqrt({z.real + 1, z.imaginary});
  return {
      select(is_huge(z), atan2(magnitude(z.imaginary), z.real), atan2(left.real, right.real) * 2),
      -arc_height(z, left, right)};
}

Number acosh(const Number& z) {
  const Number arc = acos(z);
  return {magnitude(arc.imaginary), with_sign(arc.real, z.imaginary)};
}

Number atanh(const Number& z) {
  const Value x = magnitude(z.real);
  const Value y = z.imaginary;
  const Value gap = hypot(1 - x, y);
  // This close to the pole, `|1 + z|` rounds to 2, and the square of the gap may underflow.
  const Value across = select(gap < 0x1p-60, (ln2 - of(Op::log, gap)) * 0.5,
                              of(Op::log1p, x * 4 / (gap * gap)) * 0.25);
  const Number near{across, atan2(y * 2, (1 - x) * (x + 1) - y * y) * 0.5};
  const Number far{select(of(Op::isinf, gap), 0, x / gap / gap),
                   select(of(Op::isnan, y), y, with_sign(pi / 2, y))};
  const Number arc = choose(is_huge(z), far, near);
  return {with_sign(arc.real, z.real), arc.imaginary};
}

/// Computed in double, as the angle's rounding error grows with the imaginary part.
Number exp2(const Number& narrow) {
  const Number z = convert(narrow, Type::c128);
  const Value whole = select(magnitude(z.real) < 1022, of(Op::rint, z.real), 0);
  const Number rest = exp(scaled({z.real - whole, z.imaginary}, ln2));
  return convert(scaled(rest, call(Op::ldexp, {1, whole})), narrow.type());
}

/// Multiplies `z` by an integer power of `i`, which is exact.
Number rotated(const Number& z, Value quarter_turns) {
  const Value turns = quarter_turns - of(Op::floor, quarter_turns * 0.25) * 4;
  const Number odd = choose(equal(turns, 1) | equal(turns, 3), {0 - z.imaginary, z.real}, z);
  return choose(turns >= 2, {0 - odd.real, 0 - odd.imaginary}, odd);
}

/// Splits the base's angle into whole quarter turns and a remainder, and rounds only the remainder.
/// So a power that should lie on an axis, such as (-1)^0.5, lies exactly on it.
Number polar_power(const Number& base, const Number& exponent) {
  const Value quarters =
      select(magnitude(base.imaginary) > magnitude(base.real), with_sign(1, base.imaginary),
             select(base.real < 0, with_sign(2, base.imaginary), 0));
  const Number upright = rotated(base, -quarters);
  const Value rest = atan2(upright.imaginary, upright.real);
  const Value log_size = log(base).real;
  const Value turns = exponent.real * quarters;
  const Value whole_turns = of(Op::rint, turns);
  const Value angle = exponent.real * rest + keep_zero(exponent.imaginary, log_size) +
                      (turns - whole_turns) * (pi / 2);
  const Number turn = rotated(cis(angle), whole_turns);

  // Prefer the real `pow`, which does not magnify the rounding error of a large logarithm. It
  // cannot be used where its factor would overflow although the result does not.
  const Value decay = exponent.imaginary * (rest + quarters * (pi / 2));
  const Value modulus = hypot(base.real, base.imaginary);
  const Value growth = exponent.real * log_size;
  const Value is_direct = (magnitude(log_size) < 708) & (magnitude(growth) < 708) &
                          (magnitude(decay) < 708) & (magnitude(growth - decay) < 708);
  const Value factor = select(is_direct, call(Op::pow, {modulus, exponent.real}), 1);
  return scaled(scaled_exp(select(is_direct, -decay, growth - decay), 1, turn), factor);
}

/// Integer exponents below 2 to this power use squaring. Each further bit adds two products.
constexpr int whole_exponent_bits = 7;

/// Uses repeated squaring, which is exact whenever the products are.
Number whole_power(Number base, Value exponent) {
  const Value bits = exponent.builder->convert(magnitude(exponent), Type::i32);
  Number power = one_like(base);
  for (int bit = 0; bit < whole_exponent_bits; ++bit, base = multiply(base, base))
    power = choose(equal(bits & (1 << bit), 0), power, multiply(power, base));
  return choose(exponent < 0, divide(one_like(base), power), power);
}

/// Computed in double, as the error grows with the exponent.
Number pow(const Number& base, const Number& exponent) {
  const Number z = convert(base, Type::c128);
  const Number w = convert(exponent, Type::c128);
  const Number product = whole_power(z, w.real);
  const Value is_whole = equal(w.imaginary, 0) & equal(w.real, of(Op::rint, w.real)) &
                         (magnitude(w.real) < (1 << whole_exponent_bits));
  const Value size = magnitude(product.real) + magnitude(product.imaginary);
  const Number power =
      choose(is_whole & (size > 1e-290) & (size < 1e290), product, polar_power(z, w));
  const Value at_zero =
      select(exponent.real > 0, like(base.real, 0), std::numeric_limits<double>::quiet_NaN());
  return choose(is_zero(exponent), one_like(base),
                choose(is_zero(base), {at_zero, at_zero}, convert(power, base.type())));
}

Number sign(const Number& z) {
  const Value is_infinite = of(Op::isinf, z.real) | of(Op::isinf, z.imaginary);
  const auto direction = [](Value part) {
    return with_sign(select(of(Op::isinf, part), like(part, 1), 0), part);
  };
  const Number w =
      choose(is_infinite, {direction(z.real), direction(z.imaginary)}, scaled(z, safe_scale(z)));
  const Value modulus = select(is_zero(z), 1, hypot(w.real, w.imaginary));
  return {w.real / modulus, w.imaginary / modulus};
}

}  // namespace

Number apply_complex(Op op, std::span<const Number> operands) {
  const Number& z = operands.front();
  const Number& w = operands.back();
  const auto each = [&] { return Number(of(op, z.real), of(op, z.imaginary)); };
  const auto pairwise = [&] {
    return Number(call(op, {z.real, w.real}), call(op, {z.imaginary, w.imaginary}));
  };
  const auto either = [](const Number& flags) { return flags.real | flags.imaginary; };
  const auto both = [](const Number& flags) { return flags.real & flags.imaginary; };
  switch (op) {
    case Op::add:
    case Op::subtract: return pairwise();
    case Op::multiply:
    case Op::square: return multiply(z, w);
    case Op::divide:
    case Op::true_divide: return divide(z, w);
    case Op::reciprocal: return divide(one_like(z), z);
    case Op::pow: return pow(z, w);
    case Op::negative:
    case Op::positive:
    case Op::round:
    case Op::rint: return each();
    case Op::abs: return hypot(z.real, z.imaginary);
    case Op::sign: return sign(z);
    case Op::equal: return both(pairwise());
    case Op::not_equal: return either(pairwise());
    case Op::isnan:
    case Op::isinf: return either(each());
    case Op::isfinite: return both(each());
    case Op::sqrt: return sqrt(z);
    case Op::exp: return exp(z);
    case Op::exp2: return exp2(z);
    case Op::expm1: return expm1(z);
    case Op::log: return log(z);
    case Op::log2: return scaled(log(z), 1 / ln2);
    case Op::log10: return scaled(log(z), 1 / ln10);
    case Op::log1p: return log1p(z);
    case Op::sin: return swapped(hyperbolic(swapped(z), true));
    case Op::cos: return hyperbolic(times_i(z), false);
    case Op::tan: return swapped(tanh(swapped(z)));
    case Op::asin: return asin(z);
    case Op::acos: return acos(z);
    case Op::atan: return swapped(atanh(swapped(z)));
    case Op::sinh: return hyperbolic(z, true);
    case Op::cosh: return hyperbolic(z, false);
    case Op::tanh: return tanh(z);
    case Op::asinh: return swapped(asin(swapped(z)));
    case Op::acosh: return acosh(z);
    case Op::atanh: return atanh(z);
    case Op::real: return z.real;
    case Op::imag: return z.imaginary;
    case Op::conj: return {z.real, -z.imaginary};
    case Op::angle: return atan2(z.imaginary, z.real);
    default: throw_bug(text("{} has no complex form", rule_of(op).name));
  }
}

}  // namespace weft::detail::ir
