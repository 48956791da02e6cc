// Functions of a (6, 5) array that launch kernels, and that between them use the whole language
// without groups. No result depends on the order in which items run.
#pragma once

#include <functional>

#include "support.hpp"

namespace test::samples {

using Index = Val<std::int64_t>;
using Doubles = Array<double>;
using In = Ref<const double>;
using Out = Ref<double>;

struct Sample {
  const char* name;
  std::function<Doubles(const Doubles&)> run;
};

/// Launches the function on `x` and an array of zeros.
template <class Function>
std::function<Doubles(const Doubles&)> launch_into(const Shape& range, const Shape& result,
                                                   Function function) {
  return [range, result, launched = kernel(function)](const Doubles& x) {
    Doubles y = zeros<double>(result);
    launched.launch(range, x, y);
    return y;
  };
}

/// From 0 to `count - 1`, and different for different data.
inline Index bucket(const Val<double>& value, int count) {
  return cast<std::int64_t>(abs(value) * 50) % count;
}

inline void stencil(Item it, In x, Out y) {
  const Index i = it.index(0), j = it.index(1);
  y(i, j) = x.get_or(2, i - 1, j) * x.get_or(0, i, j + 2) + x((i + 1) % 6, mod(j - 2, 5));
  when((i > 0) & (j < 4), [&] { y(i, j) += sin(x(i - 1, j + 1)); });
}

inline void strides(Item it, In x, Out y) {
  const Index i = it.index(0), j = it.index(1);
  when(i < 2, [&] { y(4 - 3 * j, 2 * i + 1) = x(5 - 2 * i, j) * x(j, j) + x.get_or(7, 9, j); });
  when(j == 1, [&] { y(0, (i + 4) % 6) = x.get_or(3, 4 * i - 1, 4); });
  when((i == 2) & (j == 1), [&] { y(2, 2) = x(i, j); });
}

inline void pairs(Item it, In x, Out y) {
  const Index i = it.index(0);
  Val<double> total;
  loop(0, x.shape(0), [&](const Index& other) {
    when(other == i, [] { continue_loop(); });
    Val<double> square = 0.1;
    loop(4, -1, -2, [&](const Index& k) { square += pow(x(i, k) - x(other, k), 2); });
    total += 1 / sqrt(square);
  });
  y(i) = total;
}

inline void ragged_loops(Item it, In x, Out y) {
  const Index i = it.index(0);
  Val<double> value = x(i, 0);
  loop(0, bucket(x(i, 1), 6), [&](const Index& k) {
    when(x(i, k) > 0.6, [] { break_loop(); });
    value = value * x(i, k) + 0.5;
    y(i, k) = value;
  });
  when(value > 0, [&] {
    Val<int> steps;
    loop_while([&] { return (value < 3) & (steps < 20); },
               [&] {
                 value = value * 1.5 + 0.1;
                 ++steps;
               });
  }).otherwise([&] { value = -value; });
  y(i, 5) = value;
}

inline void private_arrays(Item it, In x, Out y) {
  const Index i = it.index(0);
  Out own = it.private_array<double>({2, 3});
  loop(0, 5, [&](const Index& k) {
    own(k % 2, k / 2) += x(i, k);
    when(x(i, k) > 0, [&] { own(0, bucket(x(i, k), 3)) *= x(i, 0); });
  });
  y(i) = own(0, 0) * own(1, 1) + own(0, 2) + own(1, bucket(x(i, 2), 3));
}

inline void gathers_and_sums(Item it, In x, Out y) {
  const Index i = it.index(0), j = it.index(1);
  const Val<double> value = x(i, j);
  atomic_add(y(0, bucket(value, 5)), value * x(bucket(value, 6), j));
  atomic_add(y(1, j), value * value);
  atomic_add(y(2, bucket(x(i, 0), 5)), x(i, 1));
  when(value > 0, [&] { atomic_add(y(3, 0), 1); });
}

inline void extremes(Item it, In x, Out y) {
  const Val<double> value = x(it.index(0), it.index(1));
  atomic_max(y(0, bucket(value, 5)), value);
  when(value < 0.5, [&] { atomic_min(y(1, it.index(1)), value); });
  atomic_add(y(2, 1), atomic_exchange(y(2, 0), 1));
  atomic_add(y(3, 0), atomic_max(y(4, it.index(0) % 2), 3));
}

/// Each ticket is taken once, and each compare-and-swap loop adds once.
inline Doubles tickets_and_bits(const Doubles& given) {
  Array<int> counts = zeros<int>({4, 30});
  counts(2) = -1;
  Doubles sums = zeros<double>({30});
  kernel([](Item it, In x, Ref<int> n, Out total) {
    const Val<double> value = x(it.index(0), it.index(1));
    const Index k = bucket(value, 3);
    when(value > -0.5, [&] { n(1, 10 * k + atomic_add(n(0, k), 1) % 10) = 1; });
    const Val<int> bit = Val<int>(1) << cast<int>(bucket(value, 31));
    atomic_and(n(2, k), ~bit);
    atomic_xor(n(3, it.index(1)), bit);
    when((atomic_or(n(3, 9), bit) & bit) == 0, [&] { atomic_add(n(3, 10), 1); });
    Val<double> seen, found = 1;
    loop_while([&] { return seen != found; },
               [&] {
                 seen = found;
                 found = atomic_compare_exchange(total(k), seen, seen + 2);
               });
  }).launch({6, 5}, given, counts, sums);
  return cast<double>(counts) + sums;
}

struct Tagged {
  double value;
  bool is_positive;
  std::int16_t row;
};

inline Doubles structs_and_complex_numbers(const Doubles& given) {
  using Complex = std::complex<double>;
  Array<Tagged> tags = zeros<Tagged>({6});
  Array<Complex> waves = make_complex(given(0), given(1));
  kernel([](Item it, In x, Ref<Tagged> tag, Ref<Complex> z, Val<Tagged> model, Val<Complex> turn) {
    const Index i = it.index(0);
    tag(i) = model;
    field(tag(i), &Tagged::value) += x(i, 0);
    field(tag(i), &Tagged::is_positive) = x(i, 1) > 0;
    atomic_add(z(bucket(x(i, 2), 5)), exp(turn * x(i, 3)));
  }).launch({6}, given, tags, waves, Tagged{0.5, false, 3}, Complex(0.5, 2));
  const Doubles values = field(tags, &Tagged::value);
  return concatenate(std::tuple(
      eval(where(field(tags, &Tagged::is_positive), values, 0.25) * field(tags, &Tagged::row)),
      eval(real(waves) * imag(waves))));
}

/// The arguments are views, two of which overlap, and one Val is computed on the device.
inline Doubles views(const Doubles& given) {
  Doubles y = given;
  kernel([](Item it, Out column, In whole, In turned, Val<double> scale) {
    const Index i = it.index(0);
    column(i) *= scale;
    column(i) += whole(i, 1) * turned(3, i);
  }).launch({6}, y(all(), 1), y, flip(transpose(given)), sum(given));
  kernel([](Item it, Out odd, In even) {
    odd(it.index(0), 0) *= even(it.index(0), 2);
  }).launch({3}, y(range(1, none, 2)), given(range(0, none, 2)));
  return y;
}

inline Doubles in_control_flow(const Doubles& given) {
  const auto twist = kernel([](Item it, Out y) {
    y(it.index(0), 0) = sin(y(it.index(0), bucket(y(it.index(0), 4), 5))) + 0.1;
  });
  const auto step = [&](Doubles& state) {
    cond(
        state(0, 0) > 0.2, [&](Doubles& y) { twist.launch({6}, y); }, [](Doubles& y) { y += 0.3; },
        state);
  };
  Doubles state = given;
  repeat_n(3, step, state);
  return state;
}

inline std::vector<Sample> all_samples() {
  return {{"stencil", launch_into({6, 5}, {6, 5}, stencil)},
          {"strides", launch_into({6, 2}, {5, 6}, strides)},
          {"pairs", launch_into({6}, {6}, pairs)},
          {"ragged_loops", launch_into({6}, {6, 6}, ragged_loops)},
          {"private_arrays", launch_into({6}, {6}, private_arrays)},
          {"gathers_and_sums", launch_into({6, 5}, {4, 5}, gathers_and_sums)},
          {"extremes", launch_into({6, 5}, {5, 5}, extremes)},
          {"tickets_and_bits", tickets_and_bits},
          {"structs_and_complex_numbers", structs_and_complex_numbers},
          {"views", views},
          {"in_control_flow", in_control_flow}};
}

/// The gradient of a number to which each element of the function's result adds.
template <class Function>
auto gradient_of(const Function& function) {
  return grad(
      [function](const Doubles& x, const auto&... rest) { return sum(sin(function(x, rest...))); });
}

inline unsigned seed_count(unsigned usual) {
  const char* given = std::getenv("WEFT_TEST_SEEDS");
  return given != nullptr ? std::stoul(given) : usual;
}

inline Doubles random_input(std::uint64_t seed, const Shape& shape = {6, 5}) {
  return random::Generator(seed).uniform<double>(shape) * 2 - 1;
}

inline void expect_close(const Doubles& found, const Doubles& expected) {
  EXPECT_EQ(found.shape(), expected.shape());
  EXPECT_THAT(found.to_vector(),
              testing::Pointwise(testing::DoubleNear(1e-11), expected.to_vector()));
}

}  // namespace test::samples
