// Each function here repeats a spelling of codegen/spelling.cpp, or a conversion of prelude.cpp.
#include "exec/interpreter/lane_functions.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#if defined(__clang__)
#pragma clang diagnostic ignored "-Wpass-failed"  // a few of these loops cannot be vectorised
#endif

#if defined(__x86_64__)
#define WEFT_WITH_FEATURES(features) [[gnu::target(features), gnu::flatten]]
#else
#define WEFT_WITH_FEATURES(features) [[gnu::flatten]]
#endif

namespace weft::detail::interpreter {
namespace {

/// A bool is held as a byte, as lanes that are not in use may have any value.
using Truth = std::uint8_t;
using Found = std::optional<LaneFunction>;

template <int Count, class Function, class Result, class First, class Other>
WEFT_WITH_FEATURES("avx2,fma")
void apply_to_lanes(void* result, const void* a, const void* b, const void* c) {
#pragma omp simd
  for (int i = 0; i < Count; ++i) {
    static_cast<Result*>(result)[i] = static_cast<Result>(
        Function{}(static_cast<const First*>(a)[i], static_cast<const Other*>(b)[i],
                   static_cast<const Other*>(c)[i]));
  }
}

/// Costs relative to an addition.
constexpr int dividing = 4, one_by_one = 16, calling = 100;

template <class Result, class First, class Other = First, class Function>
LaneFunction lanes_of(Function /*function*/, int cost = 1) {
  return {apply_to_lanes<2, Function, Result, First, Other>,
          apply_to_lanes<register_lanes, Function, Result, First, Other>,
          cost * static_cast<int>(2 + std::max(sizeof(Result), sizeof(Other)) / 2)};
}

#define WEFT_OF_ABC(expression) \
  []([[maybe_unused]] auto a, [[maybe_unused]] T b, [[maybe_unused]] T c) { return expression; }
#define WEFT_VALUE(expression, cost) lanes_of<T, T>(WEFT_OF_ABC(expression), cost)
#define WEFT_TEST(expression) lanes_of<Truth, T>(WEFT_OF_ABC(expression))

template <class T>
T floating_mod(T a, T b) {
  const T rest = std::fmod(a, b);
  if (rest == 0) return std::copysign(T{0}, b);
  return (b < 0) != (rest < 0) ? rest + b : rest;
}

template <class T>
Found floating_operation(Op op) {
  switch (op) {
    case Op::add: return WEFT_VALUE(a + b, 1);
    case Op::subtract: return WEFT_VALUE(a - b, 1);
    case Op::multiply: return WEFT_VALUE(a * b, 1);
    case Op::divide:
    case Op::true_divide: return WEFT_VALUE(a / b, dividing);
    case Op::fmod: return WEFT_VALUE(std::fmod(a, b), calling);
    case Op::mod: return WEFT_VALUE(floating_mod(a, b), calling);
    case Op::fma: return WEFT_VALUE(std::fma(a, b, c), 1);
    case Op::negative: return WEFT_VALUE(-a, 1);
    case Op::abs:
    case Op::fabs: return WEFT_VALUE(std::fabs(a), 1);
    case Op::sign: return WEFT_VALUE(std::isnan(a) ? a : static_cast<T>((a > 0) - (a < 0)), 1);
    case Op::square: return WEFT_VALUE(a * a, 1);
    case Op::reciprocal: return WEFT_VALUE(1 / a, dividing);
    case Op::minimum: return WEFT_VALUE((a < b) || std::isnan(a) ? a : b, 1);
    case Op::maximum: return WEFT_VALUE((a > b) || std::isnan(a) ? a : b, 1);
    case Op::fmin: return WEFT_VALUE((a < b) || std::isnan(b) ? a : b, 1);
    case Op::fmax: return WEFT_VALUE((a > b) || std::isnan(b) ? a : b, 1);
    case Op::floor: return WEFT_VALUE(std::floor(a), 1);
    case Op::ceil: return WEFT_VALUE(std::ceil(a), 1);
    case Op::trunc: return WEFT_VALUE(std::trunc(a), 1);
    case Op::round:
    case Op::rint: return WEFT_VALUE(std::nearbyint(a), 1);
    case Op::isnan: return WEFT_TEST(std::isnan(a));
    case Op::isinf: return WEFT_TEST(std::fabs(a) > std::numeric_limits<T>::max());
    case Op::isfinite: return WEFT_TEST(std::fabs(a) <= std::numeric_limits<T>::max());
    case Op::signbit: return WEFT_TEST(std::copysign(T{1}, a) < 0);
    case Op::copysign: return WEFT_VALUE(std::copysign(a, b), 1);
    case Op::sqrt: return WEFT_VALUE(std::sqrt(a), dividing);
    case Op::rsqrt: return WEFT_VALUE(1 / std::sqrt(a), 2 * dividing);
    case Op::deg2rad: return WEFT_VALUE(a * static_cast<T>(0.017453292519943295), 1);
    case Op::rad2deg: return WEFT_VALUE(a * static_cast<T>(57.29577951308232), 1);
    default: return std::nullopt;
  }
}

/// The type in which T's arithmetic wraps.
template <class T>
using Wrapping = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;

template <class T>
T quotient_of(T a, T b) {
  if (b == 0) return 0;
  return static_cast<T>(std::is_signed_v<T> && b == T(-1) ? -Wrapping<T>(a) : Wrapping<T>(a / b));
}

template <class T>
T remainder_of(T a, T b) {
  return b == 0 || (std::is_signed_v<T> && b == T(-1)) ? T{0} : static_cast<T>(a % b);
}

/// Whether the truncated quotient is above the exact one.
template <class T>
bool is_rounded_up(T a, T b) {
  return remainder_of(a, b) != 0 && std::cmp_less(a, 0) != std::cmp_less(b, 0);
}

template <class T>
Found integer_operation(Op op) {
  using U = Wrapping<T>;
  constexpr U bits = 8 * sizeof(T);
  switch (op) {
    case Op::add: return WEFT_VALUE(U(a) + U(b), 1);
    case Op::subtract: return WEFT_VALUE(U(a) - U(b), 1);
    case Op::multiply: return WEFT_VALUE(U(a) * U(b), 2);
    case Op::square: return WEFT_VALUE(U(a) * U(a), 2);
    case Op::divide: return WEFT_VALUE(quotient_of(a, b), one_by_one);
    case Op::floor_divide: return WEFT_VALUE(quotient_of(a, b) - is_rounded_up(a, b), one_by_one);
    case Op::fmod: return WEFT_VALUE(remainder_of(a, b), one_by_one);
    case Op::mod: return WEFT_VALUE(remainder_of(a, b) + (is_rounded_up(a, b) ? b : 0), one_by_one);
    case Op::negative: return WEFT_VALUE(-U(a), 1);
    case Op::abs: return WEFT_VALUE(std::cmp_less(a, 0) ? -U(a) : U(a), 1);
    case Op::sign: return WEFT_VALUE((a > 0) - std::cmp_less(a, 0), 1);
    case Op::minimum:
    case Op::fmin: return WEFT_VALUE(a < b ? a : b, 1);
    case Op::maximum:
    case Op::fmax: return WEFT_VALUE(a > b ? a : b, 1);
    case Op::bitwise_and: return WEFT_VALUE(a & b, 1);
    case Op::bitwise_or: return WEFT_VALUE(a | b, 1);
    case Op::bitwise_xor: return WEFT_VALUE(a ^ b, 1);
    case Op::bitwise_not: return WEFT_VALUE(~a, 1);
    case Op::left_shift: return WEFT_VALUE(U(b) < bits ? U(a) << b : 0, 2);
    case Op::right_shift: return WEFT_VALUE(U(b) < bits ? T(a >> b) : T(-std::cmp_less(a, 0)), 2);
    default: return std::nullopt;
  }
}

Found truth_operation(Op op) {
  using T = Truth;
  switch (op) {
    case Op::add:
    case Op::maximum:
    case Op::fmax:
    case Op::logical_or:
    case Op::bitwise_or: return integer_operation<T>(Op::bitwise_or);
    case Op::multiply:
    case Op::minimum:
    case Op::fmin:
    case Op::logical_and:
    case Op::bitwise_and: return integer_operation<T>(Op::bitwise_and);
    case Op::logical_xor:
    case Op::bitwise_xor: return integer_operation<T>(Op::bitwise_xor);
    case Op::logical_not:
    case Op::bitwise_not: return WEFT_TEST(a == 0);
    default: return std::nullopt;
  }
}

template <class T>
Found any_operation(Op op, Type type) {
  switch (op) {
    case Op::positive:
    case Op::real:
    case Op::conj: return lane_copy(type);
    case Op::where: return lanes_of<T, Truth, T>(WEFT_OF_ABC(a != 0 ? b : c), 2);
    case Op::equal: return WEFT_TEST(a == b);
    case Op::not_equal: return WEFT_TEST(a != b);
    case Op::less: return WEFT_TEST(a < b);
    case Op::less_equal: return WEFT_TEST(a <= b);
    case Op::greater: return WEFT_TEST(a > b);
    case Op::greater_equal: return WEFT_TEST(a >= b);
    default: break;
  }
  if constexpr (std::is_floating_point_v<T>) return floating_operation<T>(op);
  else return type == Type::b8 ? truth_operation(op) : integer_operation<T>(op);
}

/// Calls `visit` with a value of the C++ type that holds `type` in a register.
template <class Visit>
Found with_lane_type(Type type, const Visit& visit) {
  switch (type) {
    case Type::i8: return visit(std::int8_t{});
    case Type::i16: return visit(std::int16_t{});
    case Type::i32: return visit(std::int32_t{});
    case Type::i64: return visit(std::int64_t{});
    case Type::b8:
    case Type::u8: return visit(std::uint8_t{});
    case Type::f16:
    case Type::bf16:
    case Type::u16: return visit(std::uint16_t{});
    case Type::u32: return visit(std::uint32_t{});
    case Type::u64: return visit(std::uint64_t{});
    case Type::f32: return visit(float{});
    case Type::f64: return visit(double{});
    default: return std::nullopt;
  }
}

template <class To, class From>
To converted(From a) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    using Limits = std::numeric_limits<To>;
    constexpr From low = Limits::min(), high = 2 * static_cast<From>((Limits::max() >> 1) + 1);
    if (a >= high) return Limits::max();
    return static_cast<To>(a > 0 ? a : a <= -1 ? std::max(a, low) : From{0});
  } else {
    return static_cast<To>(a);
  }
}

float widened_f16(std::uint32_t a) {
  const float size = std::bit_cast<float>((a & 0x7fffU) << 13) * 0x1p112F;
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(size) |
                              ((a & 0x7c00U) == 0x7c00U ? 0x7f800000U : 0U) | (a & 0x8000U) << 16);
}

std::uint32_t narrowed_to_f16(float a) {
  const auto bits = std::bit_cast<std::uint32_t>(a), size = bits & 0x7fffffffU;
  const std::uint32_t normal = (size - 0x37fff001U + (size >> 13 & 1)) >> 13;
  const std::uint32_t small = std::bit_cast<std::uint32_t>(std::fabs(a) + 0.5F) - 0x3f000000U;
  const std::uint32_t finite = size < 0x38800000U ? small : normal;
  const std::uint32_t endless = size > 0x7f800000U ? 0x7e00U : 0x7c00U;
  return (size < 0x47800000U ? finite : endless) | (bits >> 16 & 0x8000U);
}

std::uint32_t narrowed_to_bf16(float a) {
  const auto bits = std::bit_cast<std::uint32_t>(a);
  return std::isnan(a) ? bits >> 16 | 0x40U : (bits + 0x7fffU + (bits >> 16 & 1)) >> 16;
}

Found half_conversion(Type from, Type to) {
  if (to == Type::f32) {
    using T = std::uint16_t;
    if (from == Type::f16) return lanes_of<float, T>(WEFT_OF_ABC(widened_f16(a)), 2);
    return lanes_of<float, T>(WEFT_OF_ABC(std::bit_cast<float>(std::uint32_t{a} << 16)));
  }
  if (from != Type::f32) return std::nullopt;
  using T = float;
  if (to == Type::f16) return lanes_of<std::uint16_t, T>(WEFT_OF_ABC(narrowed_to_f16(a)), 4);
  return lanes_of<std::uint16_t, T>(WEFT_OF_ABC(narrowed_to_bf16(a)), 2);
}

#if defined(__x86_64__)
// A function is built for the width of its vectors, as that decides how they are passed.
#define WEFT_VECTOR_CALL(name, bytes, features)                                            \
  template <class T>                                                                       \
  WEFT_WITH_FEATURES(features)                                                             \
  void name(void* function, std::int64_t count, void* first, void* second) {               \
    using Vector [[gnu::vector_size(bytes)]] = T;                                          \
    constexpr std::int64_t width = (bytes) / sizeof(T);                                    \
    T* const a = static_cast<T*>(first);                                                   \
    T* const b = second != nullptr ? static_cast<T*>(second) : a;                          \
    for (std::int64_t i = count; i % width != 0; ++i) a[i] = a[0], b[i] = b[0];            \
    for (std::int64_t i = 0; i < count; i += width) {                                      \
      Vector x, y;                                                                         \
      std::memcpy(&x, a + i, bytes);                                                       \
      std::memcpy(&y, b + i, bytes);                                                       \
      x = second != nullptr ? reinterpret_cast<Vector (*)(Vector, Vector)>(function)(x, y) \
                            : reinterpret_cast<Vector (*)(Vector)>(function)(x);           \
      std::memcpy(a + i, &x, bytes);                                                       \
    }                                                                                      \
  }
WEFT_VECTOR_CALL(call_on_32_bytes, 32, "avx2")
WEFT_VECTOR_CALL(call_on_64_bytes, 64, "avx512f")
#undef WEFT_VECTOR_CALL
#endif

}  // namespace

bool has_lane_functions() {
#if defined(__x86_64__)
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#else
  return true;
#endif
}

std::optional<LaneFunction> lane_operation(Op op, Type type) {
  if (is_half(type) && op != Op::where) return std::nullopt;
  return with_lane_type(type, [&]<class T>(T) { return any_operation<T>(op, type); });
}

std::optional<LaneFunction> lane_conversion(Type from, Type to) {
  if (is_half(from) || is_half(to)) return half_conversion(from, to);
  return with_lane_type(from, [&]<class T>(T) -> Found {
    if (to == Type::b8) return WEFT_TEST(a != 0);
    return with_lane_type(to, [&]<class To>(To) -> Found {
      constexpr bool crosses = std::is_floating_point_v<T> != std::is_floating_point_v<To>;
      return lanes_of<To, T>(WEFT_OF_ABC(converted<To>(a)), crosses ? dividing : 1);
    });
  });
}

LaneFunction lane_copy(Type type) {
  const Type bits = integer_type(false, size_of(type));
  return lane_conversion(bits, bits).value();
}

VectorCall vector_call_for([[maybe_unused]] Type type, [[maybe_unused]] int vector_bytes) {
#if defined(__x86_64__)
  const bool single = type == Type::f32;
  if (vector_bytes == 32) return single ? call_on_32_bytes<float> : call_on_32_bytes<double>;
  if (vector_bytes == 64) return single ? call_on_64_bytes<float> : call_on_64_bytes<double>;
#endif
  return nullptr;
}

#undef WEFT_TEST
#undef WEFT_VALUE
#undef WEFT_OF_ABC
#undef WEFT_WITH_FEATURES

}  // namespace weft::detail::interpreter
