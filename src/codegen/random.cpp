// Turns random bits into draws from each distribution.
#include "codegen/random.hpp"

#include <numbers>

#include "core/philox.hpp"

namespace weft::detail::ir {
namespace {

using Pair = std::array<Value, 2>;

Value as(Type type, Value value) { return value.builder->convert(value, type); }
Value bits_as(Type type, Value value) { return value.builder->bitcast(value, type); }
Pair halves(Value wide) { return {as(Type::u32, wide), as(Type::u32, wide >> 32)}; }
Value joined(Value low, Value high) { return as(Type::u64, low) | as(Type::u64, high) << 32; }

Value high_product(Value a, Value b) {
  constexpr std::uint64_t low = 0xffffffff;
  const Value middle = (a >> 32) * (b & low) + ((a & low) * (b & low) >> 32);
  const Value other = (a & low) * (b >> 32) + (middle & low);
  return (a >> 32) * (b >> 32) + (middle >> 32) + (other >> 32);
}

/// The integer part of `count` times a 128-bit fraction. The bias is below 2^-64.
Value below(Value low, Value high, Value count) {
  const Value rest = high * count;
  const Value carry = as(Type::u64, rest + high_product(low, count) < rest);
  return select(equal(count, 0), high, high_product(high, count) + carry);
}

/// Horner's rule. The coefficient of the highest power comes first.
Value polynomial(Value x, std::initializer_list<float> coefficients) {
  Value total = x.builder->constant(Type::f32, *coefficients.begin());
  for (const float next : std::span(coefficients).subspan(1))
    total = call(Op::fma, {total, x, next});
  return total;
}

// The Box-Muller transform. The arguments have known ranges, so short polynomials replace the math
// library at half its cost, and give the same bits on every device. They are least-squares fits at
// Chebyshev points, each accurate to 5e-8.
Pair normal_singles(Value for_radius, Value for_angle) {
  // Strictly between 0 and 1.
  const Value unit = call(Op::fma, {as(Type::f32, for_radius), 0x1.fffffep-33, 0x1p-33});
  // Write `unit` as 2^exponent (1 + rest), where |rest| is at most 1/3.
  const Value exponent = (bits_as(Type::u32, unit) - 0x3f2aaaabU) & 0xff800000U;
  const Value rest = bits_as(Type::f32, bits_as(Type::u32, unit) - exponent) - 1;
  const Value logarithm =
      rest * polynomial(rest, {-0.2802764F, 0.30806312F, -0.27998173F, 0.32825598F, -0.40021792F,
                               0.5001605F, -0.6666641F, 0.9999986F, -2});
  const Value radius =
      unit.builder->plain_sqrt(call(Op::fma, {as(Type::f32, bits_as(Type::i32, exponent)),
                                              -std::numbers::ln2 * 0x1p-22, logarithm}));

  // The middle bits give an angle within 45 degrees of 0. The outer two choose the quadrant.
  const Value angle =
      as(Type::f32, bits_as(Type::i32, for_angle * 2)) * (std::numbers::pi * 0x1p-33);
  const Value square = angle * angle;
  const Value sine = call(
      Op::fma,
      {angle * square, polynomial(square, {-1.9587949e-4F, 8.332749e-3F, -0.16666664F}), angle});
  const Value cosine = polynomial(square, {2.4463827e-5F, -1.388759e-3F, 0.04166665F, -0.5F, 1});
  const Value length = bits_as(Type::f32, bits_as(Type::u32, radius) ^ (for_angle & 0x80000000U));
  const Value swaps = (for_angle & 1) > 0;
  return {length * select(swaps, sine, cosine), length * select(swaps, cosine, sine)};
}

Value uniform_double(Value bits) { return as(Type::f64, as(Type::i64, bits >> 11)) * 0x1p-53; }

std::vector<Value> draws_of(Distribution distribution, const std::array<Value, 4>& words,
                            Value count) {
  const Value first = joined(words[0], words[1]);
  const Value second = joined(words[2], words[3]);
  switch (distribution) {
    case Distribution::bits: return {first, second};
    case Distribution::below: return {below(first, second, count)};
    case Distribution::uniform_double: return {uniform_double(first), uniform_double(second)};
    case Distribution::uniform_single: {
      std::vector<Value> draws(words.begin(), words.end());
      for (Value& word : draws) word = as(Type::f32, as(Type::i32, word >> 8)) * 0x1p-24;
      return draws;
    }
    case Distribution::normal_single: {
      const Pair early = normal_singles(words[0], words[1]);
      const Pair late = normal_singles(words[2], words[3]);
      return {early[0], early[1], late[0], late[1]};
    }
    default: {
      const Value radius = call(Op::sqrt, {-2 * call(Op::log, {1 - uniform_double(first)})});
      const Value angle = uniform_double(second) * (2 * std::numbers::pi);
      return {radius * call(Op::cos, {angle}), radius * call(Op::sin, {angle})};
    }
  }
}

}  // namespace

Number draw(Distribution distribution, std::span<const Number> operands) {
  const Pair low = halves(operands[0].real);
  const Pair high = halves(operands[1].real);
  const auto multiply = [](Value word, std::uint32_t factor) {
    return halves(as(Type::u64, word) * factor);
  };
  const std::array words =
      philox<Value>({low[0], low[1], high[0], high[1]}, halves(operands[2].real), multiply);
  std::vector<Value> draws = draws_of(distribution, words, operands.back().real);
  for (Value& value : draws) value = bits_as(memory_type(block_type(distribution)), value);
  return {block_type(distribution), std::move(draws)};
}

}  // namespace weft::detail::ir
