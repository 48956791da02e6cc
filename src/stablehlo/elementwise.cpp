// Each scalar operation of the kernel IR, as operations on tensors.
#include "stablehlo/elementwise.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numbers>

#include "support/text.hpp"

namespace weft::detail::hlo {
namespace {

Value same(const char* name, const Values& operands) {
  return operands[0].writer->op(name, operands, operands.back().type, operands[0].shape);
}
Value as(const Value& a, Type type, const char* name = "convert") {
  return a.type == type ? a : a.writer->op(name, {a}, type, a.shape);
}
Value like(const Value& model, Literal number) {
  return model.writer->number(number, model.type, model.shape);
}
Value select(const Value& condition, const Value& a, const Value& b) {
  return same("select", {condition, a, b});
}

Value operator+(const Value& a, const Value& b) { return same("add", {a, b}); }
Value operator-(const Value& a, const Value& b) { return same("subtract", {a, b}); }
Value operator*(const Value& a, const Value& b) { return same("multiply", {a, b}); }
Value operator/(const Value& a, const Value& b) { return same("divide", {a, b}); }
Value operator&(const Value& a, const Value& b) { return same("and", {a, b}); }
Value operator|(const Value& a, const Value& b) { return same("or", {a, b}); }
Value operator-(const Value& a) {
  return is_unsigned(a.type) ? like(a, 0) - a : same("negate", {a});
}
Value operator*(const Value& a, double b) { return a * like(a, b); }
Value is(const Value& a, Literal number) { return compare("EQ", a, like(a, number)); }
Value is_negative(const Value& a) { return compare("LT", a, like(a, 0)); }
Value is_nan(const Value& a) { return compare("NE", a, a); }
Value unsigned_bits(const Value& a) {
  return as(a, integer_type(false, size_of(a.type)), "bitcast_convert");
}
Value has_sign_bit(const Value& a) {
  return is_negative(as(a, integer_type(true, size_of(a.type)), "bitcast_convert"));
}
Value magnitude(const Value& a) { return is_unsigned(a.type) ? a : same("abs", {a}); }
Value with_sign_of(const Value& a, const Value& b) {
  return select(has_sign_bit(b), -magnitude(a), magnitude(a));
}

/// Two doubles of at most 26 digits each, whose sum is `a`.
std::array<Value, 2> halves_of(const Value& a) {
  constexpr std::uint64_t unit = 1 << 27;
  const Value bits = unsigned_bits(a);
  const Value high =
      as((bits + like(bits, unit / 2)) & like(bits, ~(unit - 1)), Type::f64, "bitcast_convert");
  return {high, a - high};
}

/// StableHLO has no fused multiply-add. The products of the halves are exact, so it makes no
/// difference whether XLA fuses them, and the five terms are added by compensated summation.
Value multiply_add(const Value& a, const Value& b, const Value& c) {
  const Value plain = as(a, Type::f64) * as(b, Type::f64) + as(c, Type::f64);
  if (a.type != Type::f64) return as(plain, a.type);
  Value total = c;
  Value lost = like(c, 0);
  for (const Value& left : halves_of(a)) {
    for (const Value& right : halves_of(b)) {
      const Value term = left * right;
      const Value sum = total + term;
      const Value taken = sum - total;
      lost = lost + ((total - (sum - taken)) + (term - taken));
      total = sum;
    }
  }
  total = total + lost;
  // The unfused result has the right sign for a zero, and the right infinities.
  const Value is_zero = is(total, 0) & is(plain, 0);
  return select(is_zero, plain, select(as(total, Type::b8, "is_finite"), total, plain));
}

/// Whether a remainder that truncates differs from one that floors.
Value needs_flooring(const Value& rest, const Value& b) {
  return compare("NE", rest, like(rest, 0)) & compare("NE", is_negative(rest), is_negative(b));
}

/// The name of the StableHLO operation, if one serves for every type; else null.
const char* direct_name(Op op) {
  // clang-format off
  static constexpr std::pair<Op, const char*> names[] = {
      {Op::add, "add"}, {Op::subtract, "subtract"}, {Op::multiply, "multiply"},
      {Op::true_divide, "divide"}, {Op::fabs, "abs"}, {Op::rint, "round_nearest_even"},
      {Op::minimum, "minimum"}, {Op::maximum, "maximum"}, {Op::where, "select"},
      {Op::logical_and, "and"}, {Op::bitwise_and, "and"},
      {Op::logical_or, "or"},   {Op::bitwise_or, "or"},
      {Op::logical_xor, "xor"}, {Op::bitwise_xor, "xor"},
      {Op::logical_not, "not"}, {Op::bitwise_not, "not"},
      {Op::sqrt, "sqrt"}, {Op::rsqrt, "rsqrt"}, {Op::cbrt, "cbrt"},
      {Op::exp, "exponential"}, {Op::expm1, "exponential_minus_one"},
      {Op::log, "log"},         {Op::log1p, "log_plus_one"},
      {Op::sin, "sine"},         {Op::cos, "cosine"},       {Op::tan, "tan"},
      {Op::asin, "chlo.asin"},   {Op::acos, "chlo.acos"},   {Op::atan, "chlo.atan"},
      {Op::sinh, "chlo.sinh"},   {Op::cosh, "chlo.cosh"},   {Op::tanh, "tanh"},
      {Op::asinh, "chlo.asinh"}, {Op::acosh, "chlo.acosh"}, {Op::atanh, "chlo.atanh"},
      {Op::erf, "chlo.erf"}, {Op::erfc, "chlo.erfc"}, {Op::lgamma, "chlo.lgamma"},
      {Op::atan2, "atan2"}, {Op::nextafter, "chlo.next_after"}};
  // clang-format on
  const auto* found = std::ranges::find(names, op, &std::pair<Op, const char*>::first);
  return found == std::end(names) ? nullptr : found->second;
}

/// Division by 0 gives 0 in Weft, while XLA's quotient is -1 and its remainder is the dividend.
Value integer_division(Op op, const Value& a, const Value& b) {
  const Value zero = like(a, 0);
  const Value is_flip = is_signed(a.type) ? is(b, -1) : is(b, 0);
  const Value divisor = select(is(b, 0) | is_flip, like(b, 1), b);
  Value rest = same("remainder", {a, divisor});
  if (op == Op::fmod) return rest;
  if (op == Op::mod) return select(needs_flooring(rest, b), rest + b, rest);
  const Value whole = select(is(b, 0), zero, select(is_flip, -a, a / divisor));
  return op == Op::divide ? whole : whole - as(needs_flooring(rest, b), a.type);
}

Value integer_power(const Value& a, const Value& b) {
  const Value one = like(a, 1);
  Value result = one;
  Value base = a;
  for (int bit = 0; bit < 8 * size_of(a.type); ++bit, base = base * base)
    result =
        select(is(same("shift_right_logical", {b, like(b, bit)}) & one, 1), result * base, result);
  if (!is_signed(a.type)) return result;
  return select(is_negative(b), select(is(a, 1) | is(a, -1), result, like(a, 0)), result);
}

Value common_divisor(const Value& a, const Value& b) {
  const Value m = unsigned_bits(magnitude(a));
  const Value n = unsigned_bits(magnitude(b));
  Value x = m;
  Value y = n;
  // Euclid's method takes under 1.5 steps for each bit.
  for (int step = 0; step < 12 * size_of(a.type) + 1; ++step) {
    const Value rest = integer_division(Op::fmod, x, y);
    x = select(is(y, 0), x, y);
    y = rest;
  }
  return x;
}

Value of_integers(Op op, const Value& a, const Value& b) {
  const auto is_short = [&] {
    return compare("LT", unsigned_bits(b), like(unsigned_bits(b), 8 * size_of(a.type)));
  };
  // clang-format off
  switch (op) {
    case Op::divide: case Op::floor_divide: case Op::fmod: case Op::mod: return integer_division(op, a, b);
    case Op::pow:           return integer_power(a, b);
    case Op::abs:           return magnitude(a);
    case Op::sign:          return is_signed(a.type) ? same("sign", {a}) : same("minimum", {a, like(a, 1)});
    case Op::reciprocal:    return integer_division(Op::divide, like(a, 1), a);
    case Op::gcd:           return as(common_divisor(a, b), a.type, "bitcast_convert");
    case Op::lcm:           return as(integer_division(Op::divide, unsigned_bits(magnitude(a)), common_divisor(a, b)) *
                                      unsigned_bits(magnitude(b)), a.type, "bitcast_convert");
    case Op::left_shift:    return select(is_short(), same("shift_left", {a, b}), like(a, 0));
    case Op::right_shift:   return is_signed(a.type)
                                ? same("shift_right_arithmetic", {a, select(is_short(), b, like(b, 8 * size_of(a.type) - 1))})
                                : select(is_short(), same("shift_right_logical", {a, b}), like(a, 0));
    default:                return as(same("popcnt", {magnitude(a)}), Type::u8);
  }
  // clang-format on
}

Value floating_floor_divide(const Value& a, const Value& b) {
  const Value rest = same("remainder", {a, b});
  const Value whole = (a - rest) / b - as(needs_flooring(rest, b), a.type);
  const Value below = same("floor", {whole});
  const Value rounded =
      select(compare("GT", whole - below, like(a, 0.5)), below + like(a, 1), below);
  return select(is(b, 0), a / b, select(is(whole, 0), with_sign_of(like(a, 0), a / b), rounded));
}

Value floating_mod(const Value& a, const Value& b) {
  const Value rest = same("remainder", {a, b});
  return select(is(rest, 0), with_sign_of(rest, b),
                select(needs_flooring(rest, b), rest + b, rest));
}

/// `ldexp`, as a product with three powers of two, each of which is a normal number.
Value scaled_by_power(const Value& a, const Value& b) {
  const int fraction = a.type == Type::f32 ? 23 : 52;
  const int bias = a.type == Type::f32 ? 127 : 1023;
  const Value limit = like(b, 3 * (bias - 1));
  Value rest = as(same("clamp", {-limit, b, limit}), integer_type(true, size_of(a.type)));
  Value result = a;
  for (int left = 3; left > 0; --left) {
    const Value part = rest / like(rest, left);
    result = result * as(same("shift_left", {part + like(part, bias), like(part, fraction)}),
                         a.type, "bitcast_convert");
    rest = rest - part;
  }
  return result;
}

Value hypotenuse(const Value& a, const Value& b) {
  const Value large = same("maximum", {magnitude(a), magnitude(b)});
  const Value ratio = same("minimum", {magnitude(a), magnitude(b)}) / large;
  const Value finite =
      select(is(large, 0), large, large * same("sqrt", {like(a, 1) + ratio * ratio}));
  return select(is(magnitude(a), INFINITY) | is(magnitude(b), INFINITY), like(a, INFINITY), finite);
}

Value log_of_sum(const Value& a, const Value& b, double base_log) {
  const Value gap = select(compare("EQ", a, b), like(a, 0), -magnitude(a - b));
  return same("maximum", {a, b}) +
         same("log_plus_one", {same("exponential", {gap * base_log})}) * (1 / base_log);
}

Value sinc_of(const Value& a) {
  const Value whole = same("round_nearest_even", {a});
  const Value is_even = compare("EQ", whole, same("round_nearest_even", {whole * 0.5}) * 2);
  const Value sine = same("sine", {select(is_even, a - whole, whole - a) * std::numbers::pi});
  return select(is(a, 0), like(a, 1), sine / (a * std::numbers::pi));
}

Value gamma_of(const Value& a) {
  const Value below = same("floor", {a});
  const Value is_odd = compare("NE", same("remainder", {below, like(a, 2)}), like(a, 0));
  const Value size = same("exponential", {same("chlo.lgamma", {a})});
  const Value negative = select(compare("EQ", a, below), like(a, NAN), select(is_odd, -size, size));
  return select(is_negative(a), negative, with_sign_of(size, a));
}

Value of_floats(Op op, const Values& in) {
  const Value& a = in.front();
  const Value& b = in.back();
  // clang-format off
  switch (op) {
    case Op::divide:       return a / b;
    case Op::floor_divide: return floating_floor_divide(a, b);
    case Op::fmod:         return same("remainder", {a, b});
    case Op::mod:          return floating_mod(a, b);
    case Op::pow:          return same("power", {a, b});
    case Op::fma:          return multiply_add(a, in[1], b);
    case Op::abs:          return magnitude(a);
    case Op::sign:         return select(is(a, 0), like(a, 0), same("sign", {a}));
    case Op::reciprocal:   return like(a, 1) / a;
    case Op::floor:        return same("floor", {a});
    case Op::ceil:         return same("ceil", {a});
    case Op::trunc:        return select(is_negative(a), same("ceil", {a}), same("floor", {a}));
    case Op::round:        return same("round_nearest_even", {a});
    case Op::isinf:        return is(magnitude(a), INFINITY);
    case Op::isfinite:     return as(a, Type::b8, "is_finite");
    case Op::signbit:      return has_sign_bit(a);
    case Op::copysign:     return with_sign_of(a, b);
    case Op::ldexp:        return scaled_by_power(a, b);
    case Op::heaviside:    return select(is_nan(a), a, select(is(a, 0), b, as(compare("GT", a, like(a, 0)), a.type)));
    case Op::hypot:        return hypotenuse(a, b);
    case Op::exp2:         return same("power", {like(a, 2), a});
    case Op::log2:         return same("log", {a}) / like(a, std::numbers::ln2);
    case Op::log10:        return same("log", {a}) / like(a, std::numbers::ln10);
    case Op::logaddexp:    return log_of_sum(a, b, 1);
    case Op::logaddexp2:   return log_of_sum(a, b, std::numbers::ln2);
    case Op::sinc:         return sinc_of(a);
    case Op::deg2rad:      return a * (std::numbers::pi / 180);
    case Op::rad2deg:      return a * (180 / std::numbers::pi);
    case Op::gamma:        return gamma_of(a);
    case Op::angle:        return same("atan2", {like(a, 0), a});
    default:               throw_bug(text("{} has no form in StableHLO", rule_of(op).name));
  }
  // clang-format on
}

Value operation(Op op, const Values& in) {
  const Value& a = in.front();
  const Value& b = in.back();
  const bool is_floating = kind_of(b.type) == Kind::floating;
  if (b.type == Type::b8 && op == Op::add) return a | b;
  if (const char* name = direct_name(op)) return same(name, in);
  if (op >= Op::equal && op <= Op::greater_equal) {
    constexpr const char* directions[] = {"EQ", "NE", "LT", "LE", "GT", "GE"};
    return compare(directions[static_cast<int>(op) - static_cast<int>(Op::equal)], a, b);
  }
  if (op == Op::positive || op == Op::real || op == Op::conj) return a;
  if (op == Op::imag) return like(a, false);
  if (op == Op::negative) return -a;
  if (op == Op::square) return a * a;
  if (op == Op::isnan) return is_nan(a);
  if (op == Op::fmin || op == Op::fmax)
    return select(compare(op == Op::fmin ? "LT" : "GT", a, b) | is_nan(b), a, b);
  if (is_floating) return of_floats(op, in);
  if (op == Op::isinf || op == Op::isfinite)
    return a.writer->number(op == Op::isfinite, Type::b8, a.shape);
  return a.type == Type::b8 || (op >= Op::floor && op <= Op::round) ? a : of_integers(op, a, b);
}

/// A conversion to an integer saturates, and NaN gives 0.
Value converted(const Value& a, Type type) {
  if (type == Type::b8) return compare("NE", a, like(a, 0));
  Value plain = as(a, type);
  if (kind_of(a.type) != Kind::floating || kind_of(type) != Kind::integer) return plain;
  const double limit = std::ldexp(1, 8 * size_of(type) - (is_signed(type) ? 1 : 0));
  plain = select(compare("GE", a, like(a, limit)), like(plain, extreme_value(type, true)), plain);
  plain = select(compare("LE", a, like(a, is_signed(type) ? -limit : 0)),
                 like(plain, extreme_value(type, false)), plain);
  return select(is_nan(a), like(plain, 0), plain);
}

/// Writes an instruction and its operands, unless `known`. Constants take the shape of `model`.
Value translated(const ir::Kernel& kernel, ir::Id id, const Value& model,
                 std::map<ir::Id, Value>& known) {
  if (known.contains(id)) return known[id];
  const ir::Instruction& step = kernel[id];
  Values in;
  for (const ir::Id operand : step.operands)
    in.push_back(translated(kernel, operand, model, known));
  return known[id] = value_of_instruction(step, in, model);
}

}  // namespace

Value value_of_instruction(const ir::Instruction& step, const Values& in, const Value& model) {
  switch (step.code) {
    case ir::Code::constant: return model.writer->splat(&step.immediate, step.type, model.shape);
    case ir::Code::operation:
    case ir::Code::arithmetic:
      return is_special(step.op) ? special_function_of(step.op, in) : operation(step.op, in);
    case ir::Code::convert: return converted(in[0], step.type);
    case ir::Code::bitcast: return as(in[0], step.type, "bitcast_convert");
    default: throw_bug("an elementwise operation has control or memory");
  }
}

Value compare(const char* direction, const Value& a, const Value& b) {
  // Left out, the type means unsigned to a plugin that folds a comparison of constants.
  const char* kind = is_signed(a.type)                  ? "SIGNED"
                     : kind_of(a.type) <= Kind::integer ? "UNSIGNED"
                                                        : "FLOAT";
  return a.writer->op("compare", {a, b}, Type::b8, a.shape,
                      text("compare_type = #stablehlo<comparison_type {}>, comparison_direction = "
                           "#stablehlo<comparison_direction {}>",
                           kind, direction));
}

Parts elementwise(const Arrays& operands, const Computation& compute) {
  ir::Builder builder("elementwise", 1);
  std::map<ir::Id, Value> known;
  std::vector<ir::Number> numbers;
  for (const Parts& operand : operands) {
    std::vector<ir::Value> parts;
    for (const Value& value : operand.values) {
      parts.push_back(builder.parameter("part", value.type, ir::Passing::value));
      known[parts.back().id] = value;
    }
    numbers.emplace_back(operand.type, std::move(parts));
  }
  const ir::Number number = compute(numbers);
  Parts result{number.type(), {}};
  for (const ir::Value& part : number.parts())
    result.values.push_back(translated(builder.kernel(), part.id, operands[0].values[0], known));
  return result;
}

}  // namespace weft::detail::hlo
