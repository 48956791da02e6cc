// Generators, and their draws in arrays and in kernels.
#include "weft/random.hpp"

#include <cmath>
#include <cstring>

#include "core/layout.hpp"
#include "core/philox.hpp"
#include "frontend/jit/generator_state.hpp"
#include "ops/evaluation.hpp"
#include "ops/sort/op.hpp"
#include "support/float_mode.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

using ir::Distribution;
using Finish = std::function<Formula(const Formula&)>;
__extension__ using Wide = __int128;

Formula word(std::uint64_t value) { return scalar(value, Type::u64, "random"); }

Formula block(Distribution distribution, std::vector<Formula> operands) {
  const Shape shape = operands[0]->shape;
  return make_node(node::Draw{distribution}, block_type(distribution), shape, std::move(operands),
                   "random");
}

/// Each item computes one Philox block, and writes all its draws as a struct. The result views
/// those structs as elements.
Tensor draws(const GeneratorHandle& state, Distribution distribution, std::uint64_t below,
             Type type, const Shape& shape, Place place, const Finish& finish) {
  check_shape(shape, "random");
  const Type drawn = draw_type(distribution);
  const int per_block = size_of(block_type(distribution)) / size_of(drawn);
  const std::int64_t count = divide_up(count_of(shape), per_block);
  const std::lock_guard lock(state->mutex);
  const auto [seed, stream, position] = words_of(state);
  const Formula counter = convert(iota(count), Type::u64) + position;
  const Formula raw = block(distribution, {counter, stream, seed, word(below)});
  Formula blocks = finish ? scalar(false, record_of(std::vector(per_block, type)), "random") : raw;
  for (int i = 0; finish && i < per_block; ++i)
    blocks = insert(blocks, i * size_of(type),
                    convert(finish(extract(raw, i * size_of(drawn), drawn)), type));
  Tensor result = evaluate(blocks, place);
  result.layout = dense_layout(type, shape);
  skip_blocks(state, count);
  if (is_tracing()) return evaluate(read(result), place);
  result.storage->set_form(result.address, type, shape);
  return result;
}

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
Formula kept_within(const Formula& draw, Type type, double low, double high) {
  const double lowest = rounded_up(low, type);
  const Formula rounded = is_half(type) ? rounded_down(draw, type) : draw;
  return choose(is_less(rounded, rounded_up(high, type)), call(Op::maximum, rounded, lowest),
                lowest);
}

Wide whole_number(const Literal& literal) {
  const bool with_sign = literal.fits(Type::i64);
  std::uint64_t bits = 0;
  std::memcpy(&bits, literal.as(with_sign ? Type::i64 : Type::u64, "integers").data(), sizeof bits);
  return with_sign ? Wide{static_cast<std::int64_t>(bits)} : Wide{bits};
}

/// Draws from the item's next block. `source` is a variable that holds a key and a counter.
Formula next_draw(Symbol source, Distribution distribution, const Formula& below) {
  const Formula state = value_of(source);
  const Formula counter = extract(state, 8, Type::u64);
  store(source, 8, counter + 1);
  const Formula raw = block(distribution, {counter, convert(flat_item_index(), Type::u64),
                                           extract(state, 0, Type::u64), below});
  return value_of(declare(extract(raw, 0, draw_type(distribution))));
}

}  // namespace

Tensor random_bits(const GeneratorHandle& state, const Shape& shape, Place place) {
  return draws(state, Distribution::bits, 0, Type::u64, shape, place, {});
}

Tensor random_uniform(const GeneratorHandle& state, Type type, double low, double high,
                      const Shape& shape, Place place) {
  const DefaultFloatMode float_mode;
  const Distribution distribution = uniform_for(type);
  if (!(low <= high) || !is_finite_as(low, type) || !is_finite_as(high, type) ||
      !is_finite_as(high - low, draw_type(distribution))) {
    throw Error(text("uniform: the range from {} to {} must ascend, and be finite in {}.", low,
                     high, name_of(type)));
  }
  const Finish finish = [&](const Formula& draw) {
    return kept_within(draw * (high - low) + low, type, low, high);
  };
  return draws(state, distribution, 0, type, shape, place,
               low == 0 && high == 1 && !is_half(type) ? Finish() : finish);
}

Tensor random_normal(const GeneratorHandle& state, Type type, double mean, double deviation,
                     const Shape& shape, Place place) {
  const DefaultFloatMode float_mode;
  if (!(deviation >= 0)) throw Error(text("normal: the standard deviation is {}.", deviation));
  const Finish finish = [&](const Formula& draw) { return draw * deviation + mean; };
  return draws(state, normal_for(type), 0, type, shape, place,
               mean == 0 && deviation == 1 && !is_half(type) ? Finish() : finish);
}

Tensor random_integers(const GeneratorHandle& state, Type type, Literal low, Literal high,
                       const Shape& shape, Place place) {
  const Wide first = whole_number(low);
  const Wide last = whole_number(high) - 1;
  if (last < first || first < whole_number(extreme_value(type, false)) ||
      last > whole_number(extreme_value(type, true))) {
    throw Error(
        text("integers: from {} up to but without {} must be at least one number, and all in the "
             "range of {}.",
             first, last + 1, name_of(type)));
  }
  return draws(state, Distribution::below, static_cast<std::uint64_t>(last - first + 1), type,
               shape, place,
               [&](const Formula& draw) { return draw + word(static_cast<std::uint64_t>(first)); });
}

Tensor random_bernoulli(const GeneratorHandle& state, double probability, const Shape& shape,
                        Place place) {
  const DefaultFloatMode float_mode;
  if (!(probability >= 0 && probability <= 1))
    throw Error(text("bernoulli: the probability {} is not from 0 to 1.", probability));
  return draws(state, Distribution::uniform_double, 0, Type::b8, shape, place,
               [&](const Formula& draw) { return is_less(draw, probability); });
}

// Keys of 64 bits tie too rarely for the stable order of ties to show.
Tensor random_order(const GeneratorHandle& state, std::int64_t count, Place place) {
  const std::lock_guard lock(state->mutex);
  const GeneratorHandle after = copy_generator(state);
  Tensor order = evaluate(
      sort_along(read(random_bits(after, {count}, place.device)), 0, {true, false}), place);
  assign_generator(state, after);
  return order;
}

Tensor random_arrangement(const GeneratorHandle& state, const Formula& source, std::int64_t axis) {
  const Place place = place_of(source);
  const int along = normal_axis(axis, source->shape.rank(), "permutation");
  const std::lock_guard lock(state->mutex);
  const GeneratorHandle after = copy_generator(state);
  Tensor result = evaluate(
      gather(source, read(random_order(after, source->shape[along], place.device)), along), place);
  assign_generator(state, after);
  return result;
}

// One block gives the launch a key and a first counter of its own.
Formula launch_source(const GeneratorHandle& generator) {
  const std::lock_guard lock(generator->mutex);
  if (is_tracing()) {
    const auto [seed, stream, position] = words_of(generator);
    skip_blocks(generator, 1);
    return block(Distribution::bits, {position, stream, seed, word(0)});
  }
  const random::State state = numbers_now(generator);
  skip_blocks(generator, 1);
  using Word = std::uint32_t;
  const auto low = [](std::uint64_t both) { return static_cast<Word>(both); };
  const auto multiply = [&](std::uint64_t a, Word b) {
    return std::array{low(a * b), low(a * b >> 32)};
  };
  const std::uint64_t position = state.position;
  const std::array words =
      philox<Word>({low(position), low(position >> 32), low(state.stream), low(state.stream >> 32)},
                   {low(state.seed), low(state.seed >> 32)}, multiply);
  return scalar_at(words.data(), record_type(sizeof words, 8));
}

Formula next_bits(Symbol source) { return next_draw(source, Distribution::bits, word(0)); }

Formula next_uniform(Symbol source, Type type) {
  const Formula draw = next_draw(source, uniform_for(type), word(0));
  return is_half(type) ? rounded_down(draw, type) : draw;
}

Formula next_normal(Symbol source, Type type) {
  return convert(next_draw(source, normal_for(type), word(0)), type);
}

void check_bound(Type type, Literal bound, bool is_upper) {
  const Wide number = whole_number(bound) - (is_upper ? 1 : 0);
  if (number >= whole_number(extreme_value(type, false)) &&
      number <= whole_number(extreme_value(type, true)))
    return;
  throw TraceError(text("integers: {} is outside the range of {}.", number, name_of(type)));
}

Formula next_integer(Symbol source, const Formula& low, const Formula& high) {
  const Formula first = convert(low, Type::u64);
  const Formula count = choose(is_less(low, high), convert(high, Type::u64) - first, 1);
  return next_draw(source, Distribution::below, count) + first;
}

}  // namespace weft::detail
