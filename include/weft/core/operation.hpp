// The elementwise operations and reductions, each with the rule that gives its types.
#pragma once

#include <span>

#include "weft/core/element_type.hpp"

#pragma GCC visibility push(default)
namespace weft::detail {

// The columns are the name, the arity, the `OperandRule`, the `ResultRule`, and the types accepted
// after conversion: b bool, i integer, h 16-bit floating, f float and double, c complex, r struct.
// src/codegen/spelling.cpp has a row for each operation, in this order.
// clang-format off
#define WEFT_OPERATIONS(X)                         \
  X(add,           2, common,   same,    "bihfc")  \
  X(subtract,      2, common,   same,    "ihfc")   \
  X(multiply,      2, common,   same,    "bihfc")  \
  X(divide,        2, numeric,  same,    "ihfc")   \
  X(true_divide,   2, ratio,    same,    "hfc")    \
  X(floor_divide,  2, numeric,  same,    "ihf")    \
  X(fmod,          2, numeric,  same,    "ihf")    \
  X(mod,           2, numeric,  same,    "ihf")    \
  X(pow,           2, numeric,  same,    "ihfc")   \
  X(fma,           3, floating, same,    "hf")     \
  X(negative,      1, common,   same,    "ihfc")   \
  X(positive,      1, common,   same,    "ihfc")   \
  X(abs,           1, common,   real,    "bihfc")  \
  X(fabs,          1, floating, same,    "hf")     \
  X(sign,          1, common,   same,    "ihfc")   \
  X(square,        1, numeric,  same,    "ihfc")   \
  X(reciprocal,    1, numeric,  same,    "ihfc")   \
  X(gcd,           2, common,   same,    "i")      \
  X(lcm,           2, common,   same,    "i")      \
  X(minimum,       2, common,   same,    "bihf")   \
  X(maximum,       2, common,   same,    "bihf")   \
  X(fmin,          2, common,   same,    "bihf")   \
  X(fmax,          2, common,   same,    "bihf")   \
  X(where,         3, choice,   same,    "bihfcr")  \
  X(equal,         2, compared, boolean, "bihfc")  \
  X(not_equal,     2, compared, boolean, "bihfc")  \
  X(less,          2, compared, boolean, "bihf")   \
  X(less_equal,    2, compared, boolean, "bihf")   \
  X(greater,       2, compared, boolean, "bihf")   \
  X(greater_equal, 2, compared, boolean, "bihf")   \
  X(logical_and,   2, truth,    same,    "b")      \
  X(logical_or,    2, truth,    same,    "b")      \
  X(logical_xor,   2, truth,    same,    "b")      \
  X(logical_not,   1, truth,    same,    "b")      \
  X(bitwise_and,   2, common,   same,    "bi")     \
  X(bitwise_or,    2, common,   same,    "bi")     \
  X(bitwise_xor,   2, common,   same,    "bi")     \
  X(bitwise_not,   1, common,   same,    "bi")     \
  X(left_shift,    2, numeric,  same,    "i")      \
  X(right_shift,   2, numeric,  same,    "i")      \
  X(bitwise_count, 1, numeric,  count,   "i")      \
  X(floor,         1, common,   same,    "bihf")   \
  X(ceil,          1, common,   same,    "bihf")   \
  X(trunc,         1, common,   same,    "bihf")   \
  X(round,         1, common,   same,    "ihfc")   \
  X(rint,          1, floating, same,    "hfc")    \
  X(isnan,         1, common,   boolean, "bihfc")  \
  X(isinf,         1, common,   boolean, "bihfc")  \
  X(isfinite,      1, common,   boolean, "bihfc")  \
  X(signbit,       1, floating, boolean, "hf")     \
  X(copysign,      2, floating, same,    "hf")     \
  X(nextafter,     2, floating, same,    "f")      \
  X(ldexp,         2, scaled,   same,    "hf")     \
  X(heaviside,     2, floating, same,    "hf")     \
  X(sqrt,          1, floating, same,    "hfc")    \
  X(rsqrt,         1, floating, same,    "hf")     \
  X(cbrt,          1, floating, same,    "hf")     \
  X(hypot,         2, floating, same,    "hf")     \
  X(exp,           1, floating, same,    "hfc")    \
  X(exp2,          1, floating, same,    "hfc")    \
  X(expm1,         1, floating, same,    "hfc")    \
  X(log,           1, floating, same,    "hfc")    \
  X(log2,          1, floating, same,    "hfc")    \
  X(log10,         1, floating, same,    "hfc")    \
  X(log1p,         1, floating, same,    "hfc")    \
  X(logaddexp,     2, floating, same,    "hf")     \
  X(logaddexp2,    2, floating, same,    "hf")     \
  X(sin,           1, floating, same,    "hfc")    \
  X(cos,           1, floating, same,    "hfc")    \
  X(tan,           1, floating, same,    "hfc")    \
  X(asin,          1, floating, same,    "hfc")    \
  X(acos,          1, floating, same,    "hfc")    \
  X(atan,          1, floating, same,    "hfc")    \
  X(atan2,         2, floating, same,    "hf")     \
  X(sinc,          1, ratio,    same,    "hf")     \
  X(deg2rad,       1, floating, same,    "hf")     \
  X(rad2deg,       1, floating, same,    "hf")     \
  X(sinh,          1, floating, same,    "hfc")    \
  X(cosh,          1, floating, same,    "hfc")    \
  X(tanh,          1, floating, same,    "hfc")    \
  X(asinh,         1, floating, same,    "hfc")    \
  X(acosh,         1, floating, same,    "hfc")    \
  X(atanh,         1, floating, same,    "hfc")    \
  X(erf,           1, ratio,    same,    "hf")     \
  X(erfc,          1, ratio,    same,    "hf")     \
  X(gamma,         1, ratio,    same,    "hf")     \
  X(lgamma,        1, ratio,    same,    "hf")     \
  X(real,          1, common,   real,    "bihfc")  \
  X(imag,          1, common,   real,    "bihfc")  \
  X(conj,          1, numeric,  same,    "ihfc")   \
  X(angle,         1, floating, real,    "hfc")    \
  X(make_complex,  2, ratio,    complex, "f")

// The special functions are written in the kernel IR, in src/codegen/special. The densities are the
// derivatives by `x`, and a suffix such as `_ab` lists the parameters of a derivative.
#define WEFT_SPECIAL_FUNCTIONS(Z)                  \
  Z(j0,            1, ratio,    same,    "hf")     \
  Z(j1,            1, ratio,    same,    "hf")     \
  Z(y0,            1, ratio,    same,    "hf")     \
  Z(y1,            1, ratio,    same,    "hf")     \
  Z(i0,            1, ratio,    same,    "hf")     \
  Z(i1,            1, ratio,    same,    "hf")     \
  Z(i0e,           1, ratio,    same,    "hf")     \
  Z(i1e,           1, ratio,    same,    "hf")     \
  Z(k0,            1, ratio,    same,    "hf")     \
  Z(k1,            1, ratio,    same,    "hf")     \
  Z(k0e,           1, ratio,    same,    "hf")     \
  Z(k1e,           1, ratio,    same,    "hf")     \
  Z(digamma,       1, ratio,    same,    "hf")     \
  Z(erfinv,        1, ratio,    same,    "hf")     \
  Z(erfcinv,       1, ratio,    same,    "hf")     \
  Z(gammainc,      2, ratio,    same,    "hf")     \
  Z(gammaincc,     2, ratio,    same,    "hf")     \
  Z(gamma_density, 2, ratio,    same,    "hf")     \
  Z(gammainc_a,    2, ratio,    same,    "hf")     \
  Z(gammainc_aa,   2, ratio,    same,    "hf")     \
  Z(gammainc_aaa,  2, ratio,    same,    "hf")     \
  Z(betainc,       3, ratio,    same,    "hf")     \
  Z(betaincc,      3, ratio,    same,    "hf")     \
  Z(beta_density,  3, ratio,    same,    "hf")     \
  Z(betainc_a,     3, ratio,    same,    "hf")     \
  Z(betainc_b,     3, ratio,    same,    "hf")     \
  Z(betainc_aa,    3, ratio,    same,    "hf")     \
  Z(betainc_ab,    3, ratio,    same,    "hf")     \
  Z(betainc_bb,    3, ratio,    same,    "hf")     \
  Z(betainc_aaa,   3, ratio,    same,    "hf")     \
  Z(betainc_aab,   3, ratio,    same,    "hf")     \
  Z(betainc_abb,   3, ratio,    same,    "hf")     \
  Z(betainc_bbb,   3, ratio,    same,    "hf")

// Annotations are internal. Each returns its first operand, and changes only the derivative:
// - detach(v) has no derivative.
// - with_slope(v, x, s) has the derivative of `v`, plus `s` times that of `x`.
// - with_square(v, s) has the derivative of `v`, and records that `v * v` equals `s`. The square
//   can then be differentiated where `v` is 0, even if `v` cannot.
#define WEFT_ANNOTATIONS(Y)                        \
  Y(detach,        1, common,   same,    "bihfc")  \
  Y(with_slope,    3, common,   same,    "hfc")    \
  Y(with_square,   2, common,   same,    "hf")
// clang-format on

#define WEFT_ALL_ROWS(row) WEFT_OPERATIONS(row) WEFT_SPECIAL_FUNCTIONS(row) WEFT_ANNOTATIONS(row)

enum class Op : std::uint8_t {
#define WEFT_ENUMERATOR(name, arity, operands, result, types) name,
  WEFT_ALL_ROWS(WEFT_ENUMERATOR)
#undef WEFT_ENUMERATOR
};

constexpr bool is_special(Op op) { return op >= Op::j0 && op < Op::detach; }
constexpr bool is_annotation(Op op) { return op >= Op::detach; }

/// The type to which an operation converts its operands.
enum class OperandRule : std::uint8_t {
  common,    ///< their promoted type
  numeric,   ///< as `common`, but bool becomes int8
  floating,  ///< as `common`, but integers become the smallest floating type that holds them
  ratio,     ///< as `common`, but integers become double
  compared,  ///< as `common`, but integers compare by value whatever their types
  truth,     ///< bool
  choice,    ///< bool for the first, and the promoted type for the others
  scaled,    ///< the floating type of the first; the second is an integer
};
enum class ResultRule : std::uint8_t { same, boolean, real, complex, count };

struct OpRule {
  const char* name;
  int arity;
  OperandRule operands;
  ResultRule result;
  const char* types;
};

inline constexpr OpRule op_rules[] = {
#define WEFT_RULE(name, arity, operands, result, types) \
  {#name, arity, OperandRule::operands, ResultRule::result, types},
    WEFT_ALL_ROWS(WEFT_RULE)
#undef WEFT_RULE
};
#undef WEFT_ALL_ROWS
#undef WEFT_ANNOTATIONS
#undef WEFT_SPECIAL_FUNCTIONS
#undef WEFT_OPERATIONS

constexpr const OpRule& rule_of(Op op) { return op_rules[static_cast<int>(op)]; }

/// An operand as the promotion rules see it. A C++ scalar is weak, as a Python scalar is in NumPy
/// 2: its kind affects the result's type, but its width does not.
struct Role {
  Type type;
  bool weak;
};

constexpr Type common_type(std::span<const Role> roles) {
  Type strong = Type::b8;
  Kind weak = Kind::boolean;
  for (const Role& role : roles) {
    if (!role.weak) strong = promote(strong, role.type);
    else if (kind_of(role.type) > weak) weak = kind_of(role.type);
  }
  if (weak <= kind_of(strong)) return strong;
  if (weak == Kind::integer) return Type::i64;
  if (weak == Kind::floating) return Type::f64;
  return kind_of(strong) == Kind::floating ? complex_type(strong) : Type::c128;
}

constexpr Type operand_type(Op op, std::span<const Role> roles) {
  const Type common = common_type(roles);
  switch (rule_of(op).operands) {
    case OperandRule::numeric: return common == Type::b8 ? Type::i8 : common;
    case OperandRule::floating: return floating_type(common);
    case OperandRule::ratio: return kind_of(common) < Kind::floating ? Type::f64 : common;
    case OperandRule::truth: return Type::b8;
    case OperandRule::choice: return common_type(roles.subspan(1));
    case OperandRule::scaled: return floating_type(common_type(roles.first(1)));
    default: return common;
  }
}

constexpr Type result_type(Op op, Type operands) {
  switch (rule_of(op).result) {
    case ResultRule::boolean: return Type::b8;
    case ResultRule::real: return real_type(operands);
    case ResultRule::complex: return complex_type(operands);
    case ResultRule::count: return Type::u8;
    default: return operands;
  }
}

constexpr bool accepts(Op op, std::span<const Role> roles) {
  if (op == Op::ldexp && kind_of(roles[1].type) > Kind::integer) return false;
  const Type type = operand_type(op, roles);
  const char letter = is_half(type) ? 'h' : "bifcr"[static_cast<int>(kind_of(type))];
  for (const char* accepted = rule_of(op).types; *accepted != '\0'; ++accepted) {
    if (*accepted == letter) return true;
  }
  return false;
}

// clang-format off
enum class Reduction : std::uint8_t {
  sum, prod, min, max, argmin, argmax, any, all, count_nonzero, mean, var, stddev
};
// clang-format on

const char* name_of(Reduction reduction);

constexpr Type result_type(Reduction reduction, Type operand) {
  const bool exact = kind_of(operand) <= Kind::integer;
  switch (reduction) {
    case Reduction::sum:
    case Reduction::prod: return exact ? integer_type(!is_unsigned(operand), 8) : operand;
    case Reduction::min:
    case Reduction::max: return operand;
    case Reduction::any:
    case Reduction::all: return Type::b8;
    case Reduction::mean: return exact ? Type::f64 : operand;
    case Reduction::var:
    case Reduction::stddev: return exact ? Type::f64 : real_type(operand);
    default: return Type::i64;
  }
}

/// Whether the reduction needs an order, which complex numbers lack.
constexpr bool needs_order(Reduction reduction) {
  return reduction >= Reduction::min && reduction <= Reduction::argmax;
}

}  // namespace weft::detail
#pragma GCC visibility pop
