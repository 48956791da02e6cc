// Random numbers from Philox4x32-10, in arrays and in kernels.
#pragma once

#include "weft/core/opaque.hpp"
#include "weft/device.hpp"
#include "weft/kernel.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace random {

/// The whole state of a Generator. The seed is Philox's key; the position and the stream are the
/// low and the high half of its next counter.
struct State {
  std::uint64_t seed = 0;
  std::uint64_t stream = 0;
  std::uint64_t position = 0;

  bool operator==(const State&) const = default;
};

}  // namespace random

namespace detail {

using GeneratorHandle = std::shared_ptr<GeneratorState>;
GeneratorHandle new_generator(const random::State& numbers, Place place);
GeneratorHandle copy_generator(const GeneratorHandle& source);
void assign_generator(const GeneratorHandle& state, const GeneratorHandle& source);
random::State numbers_now(const GeneratorHandle& state);
void set_numbers(const GeneratorHandle& state, const random::State& numbers);
Place place_of(const GeneratorHandle& state);

// Each advances the state, unless it throws.
Tensor random_bits(const GeneratorHandle& state, const Shape& shape, Place place);
Tensor random_uniform(const GeneratorHandle& state, Type type, double low, double high,
                      const Shape& shape, Place place);
Tensor random_normal(const GeneratorHandle& state, Type type, double mean, double deviation,
                     const Shape& shape, Place place);
Tensor random_integers(const GeneratorHandle& state, Type type, Literal low, Literal high,
                       const Shape& shape, Place place);
Tensor random_bernoulli(const GeneratorHandle& state, double probability, const Shape& shape,
                        Place place);
Tensor random_order(const GeneratorHandle& state, std::int64_t count, Place place);
Tensor random_arrangement(const GeneratorHandle& state, const Formula& source, std::int64_t axis);

/// The argument from which a kernel's Source draws.
Formula launch_source(const GeneratorHandle& generator);
Formula next_bits(Symbol source);
Formula next_uniform(Symbol source, Type type);
Formula next_normal(Symbol source, Type type);
Formula next_integer(Symbol source, const Formula& low, const Formula& high);
void check_bound(Type type, Literal bound, bool is_upper);

template <class T, class V>
Formula integer_bound(const V& bound, bool is_upper) {
  if constexpr (Traced<V>) {
    static_assert(widens_to<Unlifted<V>, T>(),
                  "weft: a bound of integers<T> is wider than T; cast it");
  } else {
    check_bound(type_of<T>, bound, is_upper);
  }
  return current<Underlying<V>>(bound);
}

template <class T>
constexpr Type floating_draw() {
  static_assert(kind_of(static_type_of<T>) == Kind::floating,
                "weft: uniform and normal give real floating numbers; see integers and bernoulli");
  return type_of<T>;
}

}  // namespace detail

namespace random {

/// A copy produces the same numbers as the original. Generators with different seeds or streams are
/// independent. Threads may share one, and each draw gets different numbers.
class Generator {
 public:
  explicit Generator(std::uint64_t seed, Place place = default_device())
      : Generator(State{seed}, place) {}
  Generator(std::uint64_t seed, std::uint64_t stream, Place place = default_device())
      : Generator(State{seed, stream}, place) {}
  /// Goes on from a saved state.
  explicit Generator(const State& state, Place place = default_device())
      : state_(detail::new_generator(state, place)) {}
  Generator(const Generator& other) : state_(detail::copy_generator(other.state_)) {}
  /// Unlike assignment to an Array, this also takes the source's place.
  Generator& operator=(const Generator& other) {
    if (this != &other) detail::assign_generator(state_, other.state_);
    return *this;
  }

  /// Does not wait. While tracing it is a TraceError; copy the Generator instead.
  State state() const { return detail::numbers_now(state_); }
  void set_state(const State& state) { detail::set_numbers(state_, state); }
  /// Where its arrays go.
  Place place() const { return detail::place_of(state_); }

  /// In `[low, high)`, by default `[0, 1)`.
  template <class T = double>
  Array<T> uniform(double low, double high, const Shape& shape) {
    return detail::make_array<T>(
        detail::random_uniform(state_, detail::floating_draw<T>(), low, high, shape, place()));
  }
  template <class T = double>
  Array<T> uniform(const Shape& shape) {
    return uniform<T>(0, 1, shape);
  }

  /// By default of mean 0 and deviation 1. Normal doubles may round differently on each device.
  template <class T = double>
  Array<T> normal(double mean, double deviation, const Shape& shape) {
    return detail::make_array<T>(
        detail::random_normal(state_, detail::floating_draw<T>(), mean, deviation, shape, place()));
  }
  template <class T = double>
  Array<T> normal(const Shape& shape) {
    return normal<T>(0, 1, shape);
  }

  /// From `low` up to but excluding `high`. Throws if that range is empty, or goes beyond `T`.
  template <detail::Integer T = std::int64_t, detail::Integer Low, detail::Integer High>
  Array<T> integers(Low low, High high, const Shape& shape) {
    return detail::make_array<T>(
        detail::random_integers(state_, detail::type_of<T>, low, high, shape, place()));
  }
  template <detail::Integer T = std::int64_t, detail::Integer High>
  Array<T> integers(High high, const Shape& shape) {
    return integers<T>(0, high, shape);
  }
  /// Each element is true with the given probability.
  template <std::same_as<bool> T = bool>
  Array<T> bernoulli(double probability, const Shape& shape) {
    return detail::make_array<T>(detail::random_bernoulli(state_, probability, shape, place()));
  }
  /// Philox's own output, two elements to a block.
  template <std::same_as<std::uint64_t> T = std::uint64_t>
  Array<T> bits(const Shape& shape) {
    return detail::make_array<T>(detail::random_bits(state_, shape, place()));
  }

  /// The int64 numbers below `count`, in a random order.
  template <detail::Integer I>
  auto permutation(I count) {
    return detail::make_array<detail::Later<std::int64_t, I>>(
        detail::random_order(state_, detail::to_index(count), place()));
  }
  /// A copy of `a`, in the same place, with its slices along the axis in random order.
  template <detail::ArrayLike A>
  Array<detail::ValueOf<A>> permutation(const A& a, detail::Int axis = 0) {
    return detail::make_array<detail::ValueOf<A>>(
        detail::random_arrangement(state_, detail::formula_of(a), axis));
  }
  /// The same in place.
  template <detail::Writable A>
  void shuffle(A&& a, detail::Int axis = 0) {
    detail::check_writable(detail::Internals::state(a), "shuffle");
    copy(a, permutation(a, axis));
  }

 private:
  friend struct detail::Internals;

  Generator(detail::Internals /*tag*/, const detail::GeneratorHandle& source)
      : state_(detail::copy_generator(source)) {}

  detail::GeneratorHandle state_;
};

/// A Generator as a kernel parameter. Each item has its own sequence, and each call returns the
/// next number. Copies of a Source share their position in that sequence.
class Source {
 public:
  Source(const Source&) = default;
  Source& operator=(const Source&) = delete;

  /// In `[0, 1)`.
  template <class T = double>
  Val<T> uniform() const {
    return detail::make_val<T>(detail::next_uniform(state_, detail::floating_draw<T>()));
  }
  /// Of mean 0 and deviation 1.
  template <class T = double>
  Val<T> normal() const {
    return detail::make_val<T>(detail::next_normal(state_, detail::floating_draw<T>()));
  }
  /// From `low` up to but excluding `high`; `low` if there is no such number.
  template <detail::Integer T = std::int64_t, detail::TracedIndex Low, detail::TracedIndex High>
  Val<T> integers(Low low, High high) const {
    const detail::Formula draw = detail::next_integer(state_, detail::integer_bound<T>(low, false),
                                                      detail::integer_bound<T>(high, true));
    return detail::make_val<T>(detail::convert(draw, detail::type_of<T>));
  }
  /// A `Val<bool>` that is true with the probability, which is not checked.
  template <detail::TracedOrPlain Probability>
  auto bernoulli(Probability probability) const {
    return uniform<detail::Later<double, Probability>>() < probability;
  }
  template <std::same_as<std::uint64_t> T = std::uint64_t>
  Val<T> bits() const {
    return detail::make_val<T>(detail::next_bits(state_));
  }

 private:
  friend struct detail::Internals;
  Source(detail::Internals /*tag*/, detail::Symbol source) : state_(source) {}

  detail::Symbol state_;
};

}  // namespace random

template <>
struct detail::Passing<random::Source> {
  static constexpr std::size_t count = 1;
  template <class A>
  static constexpr bool takes = IsGenerator<A>;

  template <class A, class Sink>
  static void send(A& argument, Sink& sink, std::uint64_t path) {
    static_assert(takes<A>, "weft: a random::Source parameter takes a Generator");
    if constexpr (takes<A>) sink.add({{}, source_of(argument, sink)}, path);
  }
  static random::Source receive(const random::Generator& /*argument*/, const Symbol*& next) {
    return Internals::make<random::Source>(*next++);
  }

 private:
  template <class A, bool IsLaunch>
  static Formula source_of(A& generator, const ArgumentSink<IsLaunch>& /*sink*/) {
    static_assert(!IsLaunch || !std::is_const_v<A>,
                  "weft: a random::Source parameter takes a Generator that is not const");
    // Inspecting a kernel must not advance the Generator.
    std::conditional_t<IsLaunch && !std::is_const_v<A>, A&, random::Generator> used = generator;
    return launch_source(Internals::state(used));
  }
};

}  // namespace weft
#pragma GCC visibility pop
