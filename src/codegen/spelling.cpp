// The table of scalar operations. Complex forms are in complex.cpp.
#include "codegen/spelling.hpp"

namespace weft::detail::ir {
namespace {

/// An empty column falls back on the one before it.
struct Row {
  Op op;
  std::string_view floating = {};
  std::string_view with_sign = {};
  std::string_view without_sign = {};
  std::string_view boolean = {};
};

constexpr std::string_view floating_floor_divide =
    "if (b == 0) return a / b;\n"
    "const T rest = @fmod(a, b);\n"
    "const T whole = (a - rest) / b - (rest != 0 && (b < 0) != (rest < 0) ? (T)1 : (T)0);\n"
    "if (whole == 0) return @copysign((T)0, a / b);\n"
    "const T below = @floor(whole);\n"
    "return whole - below > (T)0.5 ? below + 1 : below;";

constexpr std::string_view floating_mod =
    "const T rest = @fmod(a, b);\n"
    "if (rest == 0) return @copysign((T)0, b);\n"
    "return (b < 0) != (rest < 0) ? rest + b : rest;";

/// Removes the integer part, which is exact, before multiplying by pi, which rounds.
constexpr std::string_view sinc_function =
    "const T pi = (T)3.141592653589793, whole = @rint(a);\n"
    "const T sine = @sin((whole == 2 * @rint(whole / 2) ? a - whole : whole - a) * pi);\n"
    "return a == 0 ? (T)1 : sine / (a * pi);";

/// Near its poles from -2 to -23, the GPUs' lgamma loses digits to cancellation. This uses the
/// recurrence to reach a positive argument, and keeps the product of the steps in double length.
constexpr std::string_view lgamma_by_recurrence =
    "const b8 steps = a < -2 && a > -32;\n"
    "T high = 1, low = 0;\n"
    "for (; steps && a < 1; a += 1) {\n"
    "  const T product = high * a;\n"
    "  low = @fma(high, a, -product) + low * a;\n"
    "  high = product;\n"
    "}\n"
    "const T base = @lgamma(a);\n"
    "return steps ? base - @log(@fabs(high + low)) : base;";

/// A GPU's pow takes several times as long as a root and a division. Physics mostly asks for small
/// multiples of a half, which take at most four roundings this way, and cannot overflow here.
constexpr std::string_view power_by_halves =
    "const T size = @fabs(b), whole = @floor(size);\n"
    "const T limit = sizeof(T) == 8 ? (T)0x1p120 : (T)0x1p40;\n"
    "const b8 is_simple = size <= 3 && (size == whole || size == whole + (T)0.5);\n"
    "if (!(is_simple && a > 1 / limit && a < limit)) return @pow(a, b);\n"
    "T power = whole == 0 ? (T)1 : whole == 1 ? a : whole == 2 ? a * a : a * a * a;\n"
    "if (size != whole) power *= @sqrt(a);\n"
    "return b < 0 ? 1 / power : power;";

constexpr std::string_view signed_mod =
    "if (b == 0 || b == -1) return 0;\n"
    "const T rest = a % b;\n"
    "return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;";

constexpr std::string_view integer_power =
    "if (b < 0) return a == 1 || a == -1 ? (b & 1 ? a : 1) : 0;\n"
    "U result = 1, base = a;\n"
    "for (; b != 0; b >>= 1, base *= base) result *= b & 1 ? base : 1;\n"
    "return result;";

#define WEFT_EUCLID                                               \
  "const U m = a < 0 ? -(U)a : (U)a, n = b < 0 ? -(U)b : (U)b;\n" \
  "U x = m, y = n;\n"                                             \
  "while (y != 0) { const U rest = x % y; x = y; y = rest; }\n"

constexpr std::string_view count_bits =
    "u64 x = a < 0 ? -(u64)a : (u64)a;\n"
    "x -= x >> 1 & 0x5555555555555555;\n"
    "x = (x & 0x3333333333333333) + (x >> 2 & 0x3333333333333333);\n"
    "return ((x + (x >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;";

// clang-format off
constexpr Row rows[] = {
    {Op::add,           "a + b", "(U)a + (U)b", "", "a | b"},
    {Op::subtract,      "a - b", "(U)a - (U)b"},
    {Op::multiply,      "a * b", "(U)a * (U)b", "", "a & b"},
    {Op::divide,        "a / b", "b == 0 ? 0 : b == -1 ? (T)-(U)a : a / b", "b == 0 ? 0 : a / b"},
    {Op::true_divide,   "a / b"},
    {Op::floor_divide,  floating_floor_divide,
                        "b == 0 ? 0 : b == -1 ? (T)-(U)a : a / b - (a % b != 0 && (a < 0) != (b < 0))",
                        "b == 0 ? 0 : a / b"},
    {Op::fmod,          "@fmod", "b == 0 || b == -1 ? 0 : a % b", "b == 0 ? 0 : a % b"},
    {Op::mod,           floating_mod, signed_mod, "b == 0 ? 0 : a % b"},
    {Op::pow,           "@pow", integer_power},
    {Op::fma,           "@fma"},
    {Op::negative,      "-a", "-(U)a"},
    {Op::positive,      "a"},
    {Op::abs,           "@fabs", "a < 0 ? -(U)a : (U)a", "a"},
    {Op::fabs,          "@fabs"},
    {Op::sign,          "a != a ? a : (T)((a > 0) - (a < 0))", "(a > 0) - (a < 0)", "a > 0"},
    {Op::square,        "a * a", "(U)a * (U)a"},
    {Op::reciprocal,    "1 / a", "a == 1 || a == -1 ? a : 0", "a == 1"},
    {Op::gcd,           "", WEFT_EUCLID "return x;"},
    {Op::lcm,           "", WEFT_EUCLID "return x == 0 ? 0 : m / x * n;"},
    {Op::minimum,       "(a < b) | (a != a) ? a : b", "a < b ? a : b", "", "a & b"},
    {Op::maximum,       "(a > b) | (a != a) ? a : b", "a > b ? a : b", "", "a | b"},
    {Op::fmin,          "(a < b) | (b != b) ? a : b", "a < b ? a : b", "", "a & b"},
    {Op::fmax,          "(a > b) | (b != b) ? a : b", "a > b ? a : b", "", "a | b"},
    {Op::where,         "a ? b : c"},
    {Op::equal,         "a == b"},
    {Op::not_equal,     "a != b"},
    {Op::less,          "a < b"},
    {Op::less_equal,    "a <= b"},
    {Op::greater,       "a > b"},
    {Op::greater_equal, "a >= b"},
    {Op::logical_and,   "a & b"},
    {Op::logical_or,    "a | b"},
    {Op::logical_xor,   "a != b"},
    {Op::logical_not,   "!a"},
    {Op::bitwise_and,   "a & b"},
    {Op::bitwise_or,    "a | b"},
    {Op::bitwise_xor,   "a ^ b"},
    {Op::bitwise_not,   "~a", "", "", "!a"},
    {Op::left_shift,    "", "(U)b < BITS ? (U)a << b : 0"},
    {Op::right_shift,   "", "a >> ((U)b < BITS ? b : BITS - 1)", "b < BITS ? a >> b : 0"},
    {Op::bitwise_count, "", count_bits},
    {Op::floor,         "@floor", "a"},
    {Op::ceil,          "@ceil", "a"},
    {Op::trunc,         "@trunc", "a"},
    {Op::round,         "@rint", "a"},
    {Op::rint,          "@rint"},
    {Op::isnan,         "a != a", "0"},
    {Op::isinf,         "@fabs(a) > LARGEST", "0"},
    {Op::isfinite,      "@fabs(a) <= LARGEST", "1"},
    {Op::signbit,       "@copysign((T)1, a) < 0"},
    {Op::copysign,      "@copysign"},
    {Op::nextafter,     "@nextafter"},
    {Op::ldexp,         "@ldexp(a, (i32)(b < -9999 ? -9999 : b > 9999 ? 9999 : b))"},
    {Op::heaviside,     "a != a ? a : a == 0 ? b : (T)(a > 0)"},
    {Op::sqrt,          "@sqrt"},
    {Op::rsqrt,         "1 / @sqrt(a)"},
    {Op::cbrt,          "@cbrt"},
    {Op::hypot,         "@hypot"},
    {Op::exp,           "@exp"},
    {Op::exp2,          "@exp2"},
    {Op::expm1,         "@expm1"},
    {Op::log,           "@log"},
    {Op::log2,          "@log2"},
    {Op::log10,         "@log10"},
    {Op::log1p,         "@log1p"},
    {Op::logaddexp,     "(a > b ? a : b) + @log1p(@exp(a == b ? (T)0 : -@fabs(a - b)))"},
    {Op::logaddexp2,    "(a > b ? a : b) + @log1p(@exp2(a == b ? (T)0 : -@fabs(a - b))) * (T)1.4426950408889634"},
    {Op::sin,           "@sin"},
    {Op::cos,           "@cos"},
    {Op::tan,           "@tan"},
    {Op::asin,          "@asin"},
    {Op::acos,          "@acos"},
    {Op::atan,          "@atan"},
    {Op::atan2,         "@atan2"},
    {Op::sinc,          sinc_function},
    {Op::deg2rad,       "a * (T)0.017453292519943295"},
    {Op::rad2deg,       "a * (T)57.29577951308232"},
    {Op::sinh,          "@sinh"},
    {Op::cosh,          "@cosh"},
    {Op::tanh,          "@tanh"},
    {Op::asinh,         "@asinh"},
    {Op::acosh,         "@acosh"},
    {Op::atanh,         "@atanh"},
    {Op::erf,           "@erf"},
    {Op::erfc,          "@erfc"},
    {Op::gamma,         "@tgamma"},
    {Op::lgamma,        "@lgamma"},
    {Op::real,          "a"},
    {Op::imag,          "0"},
    {Op::conj,          "a"},
    {Op::angle,         "@atan2((T)0, a)"},
    {Op::make_complex},
};
// clang-format on

constexpr bool rows_are_in_order() {
  for (std::size_t i = 0; i < std::size(rows); ++i) {
    if (rows[i].op != static_cast<Op>(i)) return false;
  }
  return is_special(static_cast<Op>(std::size(rows)));
}
static_assert(rows_are_in_order(), "each operation needs its row, in the order of the enumeration");

}  // namespace

std::string_view spelling_of(Op op, Type type) {
  if (is_special(op) || is_annotation(op)) return {};
  const Row& row = rows[static_cast<int>(op)];
  const std::string_view columns[] = {row.floating, row.with_sign, row.without_sign, row.boolean};
  int column = type == Type::b8 ? 3 : 0;
  if (kind_of(type) == Kind::integer) column = is_signed(type) ? 1 : 2;
  while (column > 0 && columns[column].empty()) --column;
  return columns[column];
}

std::string_view corrected_spelling_of(Op op, Type type, Dialect dialect) {
  if (op == Op::lgamma && dialect != Dialect::c) return lgamma_by_recurrence;
  if (op == Op::pow && kind_of(type) == Kind::floating && dialect != Dialect::c)
    return power_by_halves;
  // AMD's gamma of a float misses its bound at negative arguments, and is 0 below -30.
  if (op == Op::gamma && type == Type::f32 && dialect == Dialect::hip) return "(T)@tgamma_f64(a)";
  return {};
}

std::string_view library_function(Op op, Type type) {
  const std::string_view spelling = spelling_of(op, type);
  const bool bare = spelling.starts_with('@') && spelling.find('(') == std::string_view::npos;
  return bare ? spelling.substr(1) : std::string_view();
}

int cost_of(Op op, Type type) {
  // The special functions of several arguments iterate.
  if (is_special(op)) return (rule_of(op).arity == 1 ? 3 : 30) * library_call_cost;
  const bool transcendental =
      op >= Op::cbrt && op <= Op::lgamma && op != Op::deg2rad && op != Op::rad2deg;
  const bool iterative =
      op == Op::gcd || op == Op::lcm || (op >= Op::floor_divide && op <= Op::pow);
  const bool dividing =
      op == Op::divide || op == Op::true_divide || op == Op::sqrt || op == Op::rsqrt;
  int cost = dividing ? division_cost : 1;
  if (transcendental || iterative || op == Op::angle) cost = library_call_cost;
  return is_complex(type) ? complex_cost_factor * cost : cost;
}

}  // namespace weft::detail::ir
