// Checks the parameters of draws, and applies them.
#include "ops/random/distributions.hpp"

#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>

#include "frontend/kernels/tape_value.hpp"
#include "support/float_mode.hpp"
#include "support/text.hpp"
#include "weft/random.hpp"

namespace weft::detail {
namespace {

using ir::Distribution;
__extension__ using Wide = __int128;

Formula word_of(std::uint64_t value) { return scalar(value, Type::u64, "random"); }

Distribution uniform_for(Type type) {
  return type == Type::f64 ? Distribution::uniform_double : Distribution::uniform_single;
}
Distribution normal_for(Type type) {
  return type == Type::f64 ? Distribution::normal_double : Distribution::normal_single;
}

double value_of_bits(const Bits& bits, Type type) {
  return with_native(type, [&]<class T>(T element) {
    std::memcpy(static_cast<void*>(&element), bits.data(), sizeof element);
    if constexpr (is_complex_number<T>) return 0.0;
    else return static_cast<double>(element);
  });
}

bool is_finite_as(double value, Type type) {
  return std::isfinite(value_of_bits(Literal(value).as(type, "uniform"), type));
}

/// The smallest number of the type that is not below `value`.
double rounded_up(double value, Type type) {
  Bits bits = Literal(value).as(type, "uniform");
  if (value_of_bits(bits, type) < value) {
    std::uint64_t number = 0;
    std::memcpy(&number, bits.data(), bits.size());
    number += value > 0 ? 1 : -1;
    std::memcpy(bits.data(), &number, bits.size());
  }
  return value_of_bits(bits, type);
}

/// Rounds down to a 16-bit type. Rounding to nearest would reach the upper end of a range once in a
/// few hundred draws.
Formula rounded_down(const Formula& draw, Type type) {
  const auto same_bits = [](const Formula& value, Type other) {
    return extract(insert(scalar(false, record_type(2, 2), "uniform"), 0, value), 0, other);
  };
  const Formula near = convert(draw, type);
  const Formula step = convert(choose(call(Op::greater, draw, 0), -1, 1), Type::i16);
  const Formula lower = same_bits(same_bits(near, Type::i16) + step, type);
  return choose(call(Op::greater, near, draw), lower, near);
}

/// A draw that rounds to outside the range becomes the range's lowest number.
Term kept_within(const Formula& draw, Type type, const Term& lowest, const Term& limit) {
  const Formula rounded = is_half(type) ? rounded_down(draw, type) : draw;
  return choose(is_less(rounded, limit), call(Op::maximum, rounded, lowest), lowest);
}

Wide whole_number(const Literal& literal) {
  const bool with_sign = literal.fits(Type::i64);
  std::uint64_t bits = 0;
  std::memcpy(&bits, literal.as(with_sign ? Type::i64 : Type::u64, "integers").data(), sizeof bits);
  return with_sign ? Wide{static_cast<std::int64_t>(bits)} : Wide{bits};
}

double real_number(const Literal& literal, const char* operation) {
  return value_of_bits(literal.as(Type::f64, operation), Type::f64);
}

Term parameter_as(Type type, const Operand& parameter, const char* operation) {
  return parameter.formula ? convert(parameter.formula, type)
                           : scalar(parameter.literal, type, operation);
}

double largest_of(Type real) {
  return real == Type::f64 ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max();
}

/// `value` where it is valid. Elsewhere it reports the message as an error in the data, and gives
/// 1, on which every sampler's loop ends.
Term where_valid(const Term& value, const Term& is_valid, const std::string& message,
                 DrawSite site) {
  const Formula is_invalid = call(Op::logical_not, is_valid);
  if (site == DrawSite::array)
    return choose(is_less(checked(convert(is_invalid, Type::i64), 1, false, message), 0), 1, value);
  KernelRecording& recording = KernelRecording::current("A draw");
  TapeValue(recording, is_invalid).when([&] { recording.append_fault(message); });
  return TapeValue(recording, choose(is_invalid, 1, value)).formula();
}

/// A parameter that must lie from 0 to `limit`, as that real type.
Term bounded_parameter(const char* operation, const char* name, const Operand& parameter, Type real,
                       double limit, DrawSite site) {
  const DefaultFloatMode float_mode;
  const auto rule = [&] {
    return limit < largest_of(real) ? text("from 0 to {:g}", limit)
           : std::isinf(limit)      ? "at least 0"
                                    : text("at least 0, and finite in {}", name_of(real));
  };
  Term value = parameter_as(real, parameter, operation);
  if (parameter.formula) {
    return where_valid(
        value, call(Op::greater_equal, value, 0) & call(Op::less_equal, value, limit),
        text("{}: each {} must be {}, and one is not.", operation, name, rule()), site);
  }
  const double number = real_number(parameter.literal, operation);
  if (number >= 0 && number <= limit) return value;
  throw Error(text("{}: the {} is {}, and must be {}.", operation, name, number, rule()));
}

Sampler uniform_between_numbers(Type type, double low, double high) {
  Sampler sampler{uniform_for(type)};
  if (!(low <= high) || !is_finite_as(low, type) || !is_finite_as(high, type) ||
      !is_finite_as(high - low, sampler.share)) {
    throw Error(text("uniform: the range from {} to {} must ascend, and be finite in {}.", low,
                     high, name_of(type)));
  }
  if (low == 0 && high == 1 && !is_half(type)) return sampler;
  sampler.finish = [type, low, width = high - low, lowest = rounded_up(low, type),
                    limit = rounded_up(high, type)](const Term& draw) {
    return kept_within(draw * width + low, type, lowest, limit);
  };
  return sampler;
}

}  // namespace

Sampler uniform_sampler(Type type, const Operand& low, const Operand& high, DrawSite site) {
  const DefaultFloatMode float_mode;
  if (!low.formula && !high.formula) {
    return uniform_between_numbers(type, real_number(low.literal, "uniform"),
                                   real_number(high.literal, "uniform"));
  }
  Sampler sampler{uniform_for(type)};
  const Term lowest = parameter_as(type, low, "uniform"),
             limit = parameter_as(type, high, "uniform");
  const Term start = convert(lowest, sampler.share), span = convert(limit, sampler.share) - start;
  const Term width = where_valid(
      span, call(Op::greater_equal, span, 0) & call(Op::isfinite, span),
      text("uniform: each range must ascend and be finite in {}, and one does not.", name_of(type)),
      site);
  sampler.finish = [=](const Term& draw) {
    const Term exact = draw * width + start;
    return with_derivatives_of(kept_within(exact, type, lowest, limit), convert(exact, type));
  };
  return sampler;
}

Sampler normal_sampler(Type type, const Operand& mean, const Operand& deviation, DrawSite site) {
  const DefaultFloatMode float_mode;
  Sampler sampler{normal_for(real_type(type))};
  const Term spread = bounded_parameter("normal", "standard deviation", deviation, sampler.share,
                                        std::numeric_limits<double>::infinity(), site);
  if (is_complex(type)) sampler.share = type;
  const Term centre = parameter_as(sampler.share, mean, "normal");
  const bool is_standard =
      !mean.formula && mean.literal.equals(0) && !deviation.formula && deviation.literal.equals(1);
  if (is_standard && !is_complex(type) && (!is_half(type) || site == DrawSite::kernel))
    return sampler;
  // Each part of a complex draw has half of its variance.
  sampler.finish = [centre, factor = is_complex(type) ? spread * (1 / std::numbers::sqrt2)
                                                      : spread](const Term& draw) {
    return by_parts(draw, [&](const Term& part) { return part * factor; }) + centre;
  };
  return sampler;
}

Sampler exponential_sampler(Type type, const Operand& scale, DrawSite site) {
  const Type real = draw_type(uniform_for(type));
  const Term mean = bounded_parameter("exponential", "scale", scale, real, largest_of(real), site);
  return {Distribution::bits, integer_type(false, size_of(real)),
          [=](const Term& word) { return exponential_of(word, real) * mean; }};
}

Sampler bernoulli_sampler(const Operand& probability) {
  const Term limit =
      bounded_parameter("bernoulli", "probability", probability, Type::f64, 1, DrawSite::array);
  return {Distribution::uniform_double, Type::f64,
          [=](const Term& draw) { return is_less(draw, limit); }};
}

Formula gamma_parameter(Type type, const char* name, const Operand& parameter, DrawSite site) {
  const Type real = draw_type(uniform_for(type));
  return bounded_parameter("gamma", name, parameter, real, largest_of(real), site);
}

// As in NumPy, the result's type must have room for ten standard deviations above the mean.
Formula poisson_rate(Type type, const Operand& rate, DrawSite site) {
  const DefaultFloatMode float_mode;
  double room = type == Type::f16 ? 65504 : 0x1p63;
  if (kind_of(type) == Kind::integer)
    room = std::min(room, real_number(extreme_value(type, true), "poisson"));
  const double limit = std::floor(std::pow(std::sqrt(room + 25) - 5, 2));
  const std::string name = text("rate for {} counts", name_of(type));
  return bounded_parameter("poisson", name.c_str(), rate, Type::f64, limit, site);
}

IntegerRange integer_range(Type type, const Operand& low, const Operand& high) {
  const Literal least = extreme_value(type, false), most = extreme_value(type, true);
  if (!low.formula && !high.formula) {
    const Wide first = whole_number(low.literal), last = whole_number(high.literal) - 1;
    if (last < first || first < whole_number(least) || last > whole_number(most)) {
      throw Error(
          text("integers: from {} up to but without {} must be at least one number, and all in the "
               "range of {}.",
               first, last + 1, name_of(type)));
    }
    return {word_of(static_cast<std::uint64_t>(first)),
            word_of(static_cast<std::uint64_t>(last - first + 1))};
  }
  // Integers of different types compare by value.
  const auto whole = [](const Operand& bound) -> Term {
    if (bound.formula) return bound.formula;
    return scalar(bound.literal, bound.literal.fits(Type::i64) ? Type::i64 : Type::u64, "integers");
  };
  const Term first = whole(low), end = whole(high);
  const Term is_valid = is_less(first, end) & call(Op::less_equal, whole(least), first) &
                        (is_less(end, 1) | call(Op::less_equal, end - 1, whole(most)));
  const Term start = convert(first, Type::u64);
  return {start, where_valid(convert(end, Type::u64) - start, is_valid,
                             text("integers: each range must hold at least one number, and all in "
                                  "the range of {}, and one does not.",
                                  name_of(type)),
                             DrawSite::array)};
}

void check_bound(Type type, Literal bound, bool is_upper) {
  const Wide number = whole_number(bound) - (is_upper ? 1 : 0);
  if (number >= whole_number(extreme_value(type, false)) &&
      number <= whole_number(extreme_value(type, true)))
    return;
  throw TraceError(text("integers: {} is outside the range of {}.", number, name_of(type)));
}

Formula philox_block(Distribution distribution, const Formula& counter, const Formula& stream,
                     const Formula& seed, const Formula& count) {
  return make_node(node::Draw{distribution}, block_type(distribution), counter->shape,
                   {counter, stream, seed, count ? count : word_of(0)}, "random");
}

// It is -log(1 - u), where `u` is the middle of the word's interval. Measuring `u` from the nearer
// of 0 and 1 keeps the word's low bits in both tails.
Term exponential_of(const Term& word, Type real) {
  const Term mirrored = call(Op::bitwise_not, word), is_low = is_less(word, mirrored);
  const double step = size_of(word.formula->type) == 4 ? 0x1p-32 : 0x1p-64;
  const Term margin = (convert(call(Op::minimum, word, mirrored), real) + Term(0.5)) * step;
  const Term rest = choose(is_low, 1 - margin, margin);
  const Term rounding = choose(is_low, (rest - 1) + margin, 0);
  return rounding - call(Op::log, rest);
}

// The density of a small shape overflows near 0, as its derivatives do sooner. There the quantile
// is `x^a / gamma(a + 1)` to within rounding, which gives the slope directly.
Formula with_gamma_slope(const Formula& draw, const Formula& a) {
  const Term x = convert(draw, Type::f64), alpha = convert(a, Type::f64);
  const Term near_zero = x * (call(Op::digamma, alpha + 1) - call(Op::log, x)) / alpha;
  const Term implicit = -call(Op::gammainc_a, alpha, x) / call(Op::gamma_density, alpha, x);
  const Term slope = choose(is_equal(x, 0), 0, choose(is_less(x, 1e-17), near_zero, implicit));
  return with_slope(draw, a, convert(slope, draw->type));
}

}  // namespace weft::detail
