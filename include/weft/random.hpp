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

// Each advances the state, unless it throws. A null shape stands for that of the parameters.
Tensor random_bits(const GeneratorHandle& state, const Shape& shape, Place place);
Tensor random_uniform(const GeneratorHandle& state, Type type, const Operand& low,
                      const Operand& high, const Shape* shape);
Tensor random_normal(const GeneratorHandle& state, Type type, const Operand& mean,
                     const Operand& deviation, const Shape* shape);
Tensor random_exponential(const GeneratorHandle& state, Type type, const Operand& scale,
                          const Shape* shape);
Tensor random_gamma(const GeneratorHandle& state, Type type, const Operand& a, const Operand& scale,
                    const Shape* shape);
Tensor random_poisson(const GeneratorHandle& state, Type type, const Operand& rate,
                      const Shape* shape);
Tensor random_integers(const GeneratorHandle& state, Type type, const Operand& low,
                       const Operand& high, const Shape* shape);
Tensor random_bernoulli(const GeneratorHandle& state, const Operand& probability,
                        const Shape* shape);
Tensor random_order(const GeneratorHandle& state, std::int64_t count, Place place);
Tensor random_arrangement(const GeneratorHandle& state, const Formula& source, std::int64_t axis);

/// The argument from which a kernel's Source draws.
Formula launch_source(const GeneratorHandle& generator);
Formula next_bits(Symbol source);
Formula next_uniform(Symbol source, Type type, const Operand& low, const Operand& high);
Formula next_normal(Symbol source, Type type, const Operand& mean, const Operand& deviation);
Formula next_exponential(Symbol source, Type type, const Operand& scale);
Formula next_gamma(Symbol source, Type type, const Operand& a, const Operand& scale);
Formula next_poisson(Symbol source, Type type, const Operand& rate);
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

/// A parameter of a Generator's draw: an array, a number, or anything else that converts to one.
template <class A>
concept DrawParameter = ArrayOrScalar<A> ||(!Traced<A> && std::is_convertible_v<A, double>);
template <class A>
concept DrawBound = Integer<A> ||(ArrayLike<A>&& Integer<ValueOf<A>>);
template <class A>
concept SourceParameter = Scalar<A> || TracedNumber<A>;

template <class A>
constexpr Role draw_role() {
  if constexpr (Traced<A> || ArrayOrScalar<A>) return argument_role<A>();
  else return {Type::f64, true};
}
template <class A>
Operand draw_operand(const A& parameter) {
  if constexpr (Traced<A> || ArrayOrScalar<A>) return operand_of(parameter);
  else return Literal(static_cast<double>(parameter));
}
template <class A>
Operand real_parameter(const A& parameter) {
  static_assert(kind_of(draw_role<A>().type) <= Kind::floating,
                "weft: this parameter of a draw takes real numbers");
  return draw_operand(parameter);
}

/// `T`, or if that is void, the parameters' floating type; double if they have none.
template <class T, class... A>
using Drawn =
    std::conditional_t<std::is_void_v<T>,
                       Native<operand_type(Op::true_divide, std::array{draw_role<A>()...})>, T>;

template <class T>
constexpr Type floating_draw() {
  static_assert(kind_of(static_type_of<T>) == Kind::floating,
                "weft: this draw gives real floating numbers; see integers and bernoulli");
  return type_of<T>;
}
template <class T, class Mean>
constexpr Type normal_draw() {
  static_assert(
      kind_of(draw_role<Mean>().type) <= (is_complex_number<T> ? Kind::complex : Kind::floating),
      "weft: the mean of normal is a number, and a complex one needs complex draws");
  if constexpr (is_complex_number<T>) return type_of<T>;
  else return floating_draw<T>();
}
template <class T>
constexpr Type counting_draw() {
  static_assert(Integer<T> || kind_of(static_type_of<T>) == Kind::floating,
                "weft: poisson gives integers, or real floating numbers");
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

  // A parameter is a number or an array. Parameters broadcast with each other, and to the shape if
  // one is given. Braces always mean a shape. By default `T` is the parameters' floating type, or
  // else double. An invalid number throws, and an invalid element of an array marks the result.

  /// In `[low, high)`, by default `[0, 1)`.
  template <class T = void, detail::DrawParameter Low = double, detail::DrawParameter High = double>
  auto uniform(const Low& low, const High& high, const Shape& shape) {
    return draw_uniform<detail::Drawn<T, Low, High>>(low, high, &shape);
  }
  template <class T = void, detail::DrawParameter Low, detail::DrawParameter High>
  auto uniform(const Low& low, const High& high) {
    return draw_uniform<detail::Drawn<T, Low, High>>(low, high, nullptr);
  }
  template <class T = double>
  Array<T> uniform(const Shape& shape) {
    return uniform<T>(0, 1, shape);
  }

  /// By default of mean 0 and deviation 1. Each part of a complex `T` has half of the variance.
  template <class T = void, detail::DrawParameter Mean = double,
            detail::DrawParameter Deviation = double>
  auto normal(const Mean& mean, const Deviation& deviation, const Shape& shape) {
    return draw_normal<detail::Drawn<T, Mean, Deviation>>(mean, deviation, &shape);
  }
  template <class T = void, detail::DrawParameter Mean, detail::DrawParameter Deviation>
  auto normal(const Mean& mean, const Deviation& deviation) {
    return draw_normal<detail::Drawn<T, Mean, Deviation>>(mean, deviation, nullptr);
  }
  template <class T = double>
  Array<T> normal(const Shape& shape) {
    return normal<T>(0, 1, shape);
  }

  /// Its mean is `scale`, by default 1.
  template <class T = void, detail::DrawParameter Scale>
  auto exponential(const Scale& scale, const Shape& shape) {
    return draw_exponential<detail::Drawn<T, Scale>>(scale, &shape);
  }
  template <class T = void, detail::DrawParameter Scale>
  auto exponential(const Scale& scale) {
    return draw_exponential<detail::Drawn<T, Scale>>(scale, nullptr);
  }
  template <class T = double>
  Array<T> exponential(const Shape& shape) {
    return exponential<T>(1, shape);
  }

  /// `a` is the distribution's shape parameter, so its mean is `a * scale`.
  template <class T = void, detail::DrawParameter A, detail::DrawParameter Scale>
  auto gamma(const A& a, const Scale& scale, const Shape& shape) {
    return draw_gamma<detail::Drawn<T, A, Scale>>(a, scale, &shape);
  }
  template <class T = void, detail::DrawParameter A, detail::DrawParameter Scale>
  auto gamma(const A& a, const Scale& scale) {
    return draw_gamma<detail::Drawn<T, A, Scale>>(a, scale, nullptr);
  }
  template <class T = void, detail::DrawParameter A>
  auto gamma(const A& a, const Shape& shape) {
    return gamma<T>(a, 1, shape);
  }
  template <class T = void, detail::DrawParameter A>
  auto gamma(const A& a) {
    return gamma<T>(a, 1);
  }

  /// Counts whose mean is `rate`. `T` may also be floating.
  template <class T = std::int64_t, detail::DrawParameter Rate>
  Array<T> poisson(const Rate& rate, const Shape& shape) {
    return detail::make_array<T>(detail::random_poisson(state_, detail::counting_draw<T>(),
                                                        detail::real_parameter(rate), &shape));
  }
  template <class T = std::int64_t, detail::DrawParameter Rate>
  Array<T> poisson(const Rate& rate) {
    return detail::make_array<T>(detail::random_poisson(state_, detail::counting_draw<T>(),
                                                        detail::real_parameter(rate), nullptr));
  }

  /// From `low` up to but excluding `high`. That range must not be empty, or go beyond `T`.
  template <detail::Integer T = std::int64_t, detail::DrawBound Low, detail::DrawBound High>
  Array<T> integers(const Low& low, const High& high, const Shape& shape) {
    return detail::make_array<T>(detail::random_integers(
        state_, detail::type_of<T>, detail::operand_of(low), detail::operand_of(high), &shape));
  }
  /// Of two plain integers, the second is a shape.
  template <detail::Integer T = std::int64_t, detail::DrawBound Low, detail::DrawBound High>
  requires detail::Operands<Low, High>
  auto integers(const Low& low, const High& high) -> Array<T> {
    return detail::make_array<T>(detail::random_integers(
        state_, detail::type_of<T>, detail::operand_of(low), detail::operand_of(high), nullptr));
  }
  template <detail::Integer T = std::int64_t, detail::DrawBound High>
  Array<T> integers(const High& high, const Shape& shape) {
    return integers<T>(0, high, shape);
  }
  template <detail::Integer T = std::int64_t, detail::DrawBound High>
  Array<T> integers(const High& high) {
    return detail::make_array<T>(detail::random_integers(
        state_, detail::type_of<T>, detail::Literal(0), detail::operand_of(high), nullptr));
  }

  /// Each element is true with the given probability.
  template <std::same_as<bool> T = bool, detail::DrawParameter Probability = double>
  Array<T> bernoulli(const Probability& probability, const Shape& shape) {
    return detail::make_array<T>(
        detail::random_bernoulli(state_, detail::real_parameter(probability), &shape));
  }
  template <std::same_as<bool> T = bool, detail::DrawParameter Probability>
  Array<T> bernoulli(const Probability& probability) {
    return detail::make_array<T>(
        detail::random_bernoulli(state_, detail::real_parameter(probability), nullptr));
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

  template <class T, class Low, class High>
  Array<T> draw_uniform(const Low& low, const High& high, const Shape* shape) {
    return detail::make_array<T>(detail::random_uniform(state_, detail::floating_draw<T>(),
                                                        detail::real_parameter(low),
                                                        detail::real_parameter(high), shape));
  }
  template <class T, class Mean, class Deviation>
  Array<T> draw_normal(const Mean& mean, const Deviation& deviation, const Shape* shape) {
    return detail::make_array<T>(detail::random_normal(state_, detail::normal_draw<T, Mean>(),
                                                       detail::draw_operand(mean),
                                                       detail::real_parameter(deviation), shape));
  }
  template <class T, class Scale>
  Array<T> draw_exponential(const Scale& scale, const Shape* shape) {
    return detail::make_array<T>(detail::random_exponential(state_, detail::floating_draw<T>(),
                                                            detail::real_parameter(scale), shape));
  }
  template <class T, class A, class Scale>
  Array<T> draw_gamma(const A& a, const Scale& scale, const Shape* shape) {
    return detail::make_array<T>(detail::random_gamma(state_, detail::floating_draw<T>(),
                                                      detail::real_parameter(a),
                                                      detail::real_parameter(scale), shape));
  }

  detail::GeneratorHandle state_;
};

/// A Generator as a kernel parameter. Each item has its own sequence, and each call returns the
/// next number. Copies of a Source share their position in that sequence.
class Source {
 public:
  Source(const Source&) = default;
  Source& operator=(const Source&) = delete;

  // These take the parameters of a Generator's draws, as numbers or Vals. An invalid number throws,
  // and an invalid Val marks the arrays that the kernel writes.
  template <class T = double>
  Val<T> uniform() const {
    return uniform<T>(0, 1);
  }
  template <class T = void, detail::SourceParameter Low, detail::SourceParameter High>
  auto uniform(const Low& low, const High& high) const {
    using Result = detail::Drawn<T, Low, High>;
    return detail::make_val<Result>(detail::next_uniform(state_, detail::floating_draw<Result>(),
                                                         detail::real_parameter(low),
                                                         detail::real_parameter(high)));
  }
  template <class T = double>
  Val<T> normal() const {
    return normal<T>(0, 1);
  }
  template <class T = void, detail::SourceParameter Mean, detail::SourceParameter Deviation>
  auto normal(const Mean& mean, const Deviation& deviation) const {
    using Result = detail::Drawn<T, Mean, Deviation>;
    return detail::make_val<Result>(detail::next_normal(state_, detail::normal_draw<Result, Mean>(),
                                                        detail::draw_operand(mean),
                                                        detail::real_parameter(deviation)));
  }
  template <class T = void, detail::SourceParameter Scale = double>
  auto exponential(const Scale& scale = 1) const {
    using Result = detail::Drawn<T, Scale>;
    return detail::make_val<Result>(detail::next_exponential(
        state_, detail::floating_draw<Result>(), detail::real_parameter(scale)));
  }
  template <class T = void, detail::SourceParameter A, detail::SourceParameter Scale = double>
  auto gamma(const A& a, const Scale& scale = 1) const {
    using Result = detail::Drawn<T, A, Scale>;
    return detail::make_val<Result>(detail::next_gamma(state_, detail::floating_draw<Result>(),
                                                       detail::real_parameter(a),
                                                       detail::real_parameter(scale)));
  }
  template <class T = std::int64_t, detail::SourceParameter Rate>
  Val<T> poisson(const Rate& rate) const {
    return detail::make_val<T>(
        detail::next_poisson(state_, detail::counting_draw<T>(), detail::real_parameter(rate)));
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
