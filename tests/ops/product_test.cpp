// Products together with what follows them, against plain loops.
#include <bit>
#include <cmath>
#include <numbers>
#include <random>

#include "core/target.hpp"
#include "support.hpp"

namespace test {
namespace {

/// Small whole numbers, so that every sum of products is exact and ties are common.
template <class T>
Array<T> whole_numbers(const Shape& shape, std::mt19937& random) {
  const auto next = [&](int) { return static_cast<T>(static_cast<int>(random() % 7) - 3); };
  return array(listed(detail::count_of(shape), next), shape);
}

/// The same elements: as they are, with contiguous columns, or inside a larger array.
template <class T>
View<T> in_layout(const Array<T>& x, unsigned layout) {
  Shape shape = x.shape();
  if (layout == 1) std::swap(shape[1], shape[2]);
  shape.back() += layout == 2 ? 1 : 0;
  Array<T> larger = zeros<T>(shape);
  View<T> part =
      swapaxes(larger(ellipsis, range(layout == 2 ? 1 : 0, none)), 1, layout == 1 ? 2 : 1);
  part = x;
  return part;
}

struct ProductShape {
  int batch, rows, depth, columns;
};

/// `a` is (batch, rows, depth) and `b` is (batch, depth, columns), or either has a batch of 1.
template <class Total, class T>
std::vector<Total> product_by_loops(const Array<T>& a, const Array<T>& b, ProductShape it) {
  const std::vector<T> left = a.to_vector(), right = b.to_vector();
  return listed(it.batch * it.rows * it.columns, [&](int i) {
    const int column = i % it.columns, row = i / it.columns, matrix = row / it.rows;
    const T* from_left = &left[row * it.depth % left.size()];
    const T* from_right = &right[(matrix * it.depth * it.columns + column) % right.size()];
    Total total = 0;
    for (int k = 0; k < it.depth; ++k)
      total += static_cast<Total>(from_left[k]) * static_cast<Total>(from_right[k * it.columns]);
    return total;
  });
}

/// Calls `reduce` with the terms of each line along axis 1 or 2.
template <class Reduce>
auto of_each_line(const std::vector<double>& terms, ProductShape it, int axis, Reduce reduce) {
  const int length = axis == 1 ? it.rows : it.columns, inner = axis == 1 ? it.columns : 1;
  return listed(std::ssize(terms) / length, [&](int line) {
    return reduce(listed(
        length, [&](int i) { return terms[(line / inner * length + i) * inner + line % inner]; }));
  });
}

template <class A>
std::vector<double> as_doubles(const A& values) {
  const auto elements = values.to_vector();
  return listed(std::ssize(elements), [&](int i) { return static_cast<double>(elements[i]); });
}

enum class Follows { nothing, bias, long_formula, argmin, argmax, max, sum, total };

template <class T>
void check_product(ProductShape it, Follows follows, int axis, std::mt19937& random) {
  const unsigned shared = random() % 4, left_layout = random() % 3, right_layout = random() % 3;
  SCOPED_TRACE(testing::Message() << it.batch << " of " << it.rows << " x " << it.depth << " x "
                                  << it.columns << ", followed by " << static_cast<int>(follows)
                                  << " along " << axis << ", size " << sizeof(T));
  const Array<T> a = whole_numbers<T>({shared == 0 ? 1 : it.batch, it.rows, it.depth}, random),
                 b = whole_numbers<T>({shared == 1 ? 1 : it.batch, it.depth, it.columns}, random),
                 bias = whole_numbers<T>({it.columns}, random),
                 scale = whole_numbers<T>({it.batch, it.rows, 1}, random);
  std::vector<double> terms = product_by_loops<double>(a, b, it);
  const std::vector<double> biases = as_doubles(bias), scales = as_doubles(scale);
  for (std::size_t i = 0; follows != Follows::nothing && i < terms.size(); ++i)
    terms[i] = terms[i] * scales[i / it.columns] + biases[i % it.columns];
  const bool is_long = follows == Follows::long_formula || follows == Follows::argmax;
  for (std::size_t i = 0; is_long && i < terms.size(); ++i) terms[i] = std::fmod(terms[i], 11);

  const View<T> left = in_layout(a, left_layout), right = in_layout(b, right_layout);
  using Terms = const Expr<T>&;
  const auto run = [&](const std::function<Expr<double>(Terms)>& after) {
    const auto whole = [&](const View<T>& x, const View<T>& y, const Array<T>& by,
                           const Array<T>& plus) { return eval(after(matmul(x, y) * by + plus)); };
    return as_doubles(jit(whole)(left, right, scale, bias));
  };
  const auto expect_lines = [&](const std::vector<double>& found, const auto& reduce) {
    EXPECT_EQ(found, of_each_line(terms, it, axis, [&](const auto& line) {
                return static_cast<double>(reduce(line));
              }));
  };
  const auto total_of = [](const auto& all) {
    return std::accumulate(all.begin(), all.end(), 0.0);
  };
  using Line = const std::vector<double>&;
  switch (follows) {
    case Follows::nothing: EXPECT_EQ(as_doubles(matmul(left, right)), terms); return;
    case Follows::bias: EXPECT_EQ(run([](Terms x) { return cast<double>(x); }), terms); return;
    case Follows::long_formula:
      EXPECT_EQ(run([](Terms x) { return cast<double>(fmod(x, 11)); }), terms);
      return;
    case Follows::argmin:
      return expect_lines(run([&](Terms x) { return cast<double>(argmin(x, axis)); }),
                          [](Line x) { return std::ranges::min_element(x) - x.begin(); });
    case Follows::argmax:
      return expect_lines(run([&](Terms x) { return cast<double>(argmax(fmod(x, 11), axis)); }),
                          [](Line x) { return std::ranges::max_element(x) - x.begin(); });
    case Follows::max:
      return expect_lines(run([&](Terms x) { return cast<double>(max(x, Axes{axis}) - 1); }),
                          [](Line x) { return std::ranges::max(x) - 1; });
    case Follows::sum:
      return expect_lines(run([&](Terms x) { return sum(cast<double>(x), axis); }), total_of);
    case Follows::total:
      EXPECT_THAT(run([](Terms x) { return sum(cast<double>(x)); }),
                  testing::ElementsAre(total_of(terms)));
  }
}

TEST(Product, RandomShapesLayoutsAndConsumersAgreeWithLoops) {
  const ScopedSetting own("WEFT_MATMUL", "own");
  std::mt19937 random(from_environment("WEFT_TEST_SEED", 0));
  for (unsigned round = 0; round < 16 * from_environment("WEFT_TEST_ROUNDS", 1); ++round) {
    // Multiples of 4 take vector accesses.
    const int unit = random() % 2 == 0 ? 4 : 1;
    const auto extent = [&](unsigned limit) {
      return static_cast<int>(9 + random() % limit + unit - 1) / unit * unit;
    };
    const bool is_deep = random() % 4 == 0;
    const ProductShape shape{1 + static_cast<int>(random() % 3), extent(is_deep ? 60 : 280),
                             is_deep ? 250 + extent(60) : extent(30), extent(is_deep ? 60 : 280)};
    const auto follows = static_cast<Follows>(round % 8);
    const int axis = 1 + static_cast<int>(round / 8 % 2);
    switch (random() % 5) {
      case 0: check_product<double>(shape, follows, axis, random); break;
      case 1: check_product<int>(shape, follows, axis, random); break;
      case 2: check_product<float16>(shape, follows, axis, random); break;
      default: check_product<float>(shape, follows, axis, random);
    }
  }
}

// The CPU packs `b` in a pass of its own, and has several blocks along each axis.
TEST(Product, ALargeOneAgreesWithLoops) {
  std::mt19937 random(3);
  check_product<float>({1, 400, 261, 270}, Follows::bias, 1, random);
}

TEST(Product, SixteenBitFloatsOnTensorCoresAgreeWithLoops) {
  const ScopedSetting own("WEFT_MATMUL", "own");
  std::mt19937 random(from_environment("WEFT_TEST_SEED", 0));
  for (unsigned round = 0; round < 3 * from_environment("WEFT_TEST_ROUNDS", 1); ++round) {
    const auto extent = [&](int least) { return least + 8 * static_cast<int>(random() % 12); };
    const Follows follows = std::array{Follows::bias, Follows::argmax, Follows::sum}[round % 3];
    check_product<float16>({2, extent(72), extent(8), extent(72)}, follows,
                           1 + static_cast<int>(round % 2), random);
  }
}

using Floats = const Array<float>&;

TEST(Product, TheFirstNanOrTheFirstOfEqualTermsIsTheArgmin) {
  const ScopedSetting own("WEFT_MATMUL", "own");
  const auto nearest = [](Floats a, Floats b, Floats offsets) {
    return eval(argmin(matmul(a, b) + offsets, 1));
  };
  // So few long rows are split among several groups or tasks.
  Array<float> offsets = zeros<float>({9, 3000});
  offsets(0) = INFINITY;
  offsets(1, range(1500, none, 7)) = NAN;
  offsets(1, 2) = -INFINITY;
  offsets(2, range(2990, none)) = -1;
  offsets(3, 2999) = NAN;
  EXPECT_ELEMENTS(jit(nearest)(ones<float>({9, 40}), ones<float>({40, 3000}), offsets), 0, 1500,
                  2990, 2999, 0, 0, 0, 0, 0);
}

TEST(Product, AShallowOneThatIsReducedIsNeverStored) {
  const auto nearest = [](Floats x, Floats centres) {
    return eval(argmin(sum(square(centres), 1) - 2 * matmul(x, transpose(centres)), 1));
  };
  if (default_device().is_cpu() && detail::host_target().vector_bytes < 32) GTEST_SKIP();
  EXPECT_THAT(explain(jit(nearest), empty<float>({1 << 16, 16}), empty<float>({256, 16})),
              testing::AllOf(testing::HasSubstr("matmul_argmin"),
                             testing::Not(testing::HasSubstr("library_matmul"))));
}

TEST(Product, AConsumerMayReadTheArrayThatItReplaces) {
  const ScopedSetting own("WEFT_MATMUL", "own");
  std::mt19937 random(1);
  Array<float> x = whole_numbers<float>({1, 150, 150}, random);
  std::vector<double> wanted = product_by_loops<double>(x, x, {1, 150, 150, 150});
  const std::vector<float> before = x.to_vector();
  for (int i = 0; i < 150 * 150; ++i) wanted[i] += before[i % 150 * 150 + i / 150];
  jit([](Array<float>& y) { y = matmul(y, y) + swapaxes(y, 1, 2); })(x);
  EXPECT_EQ(as_doubles(x), wanted);
}

template <class T>
void check_addends(ProductShape it, std::mt19937& random) {
  const Array<T> a = whole_numbers<T>({it.batch, it.rows, it.depth}, random),
                 b = whole_numbers<T>({1, it.depth, it.columns}, random),
                 bias = whole_numbers<T>({it.columns}, random),
                 residual = whole_numbers<T>({it.batch, it.rows, it.columns}, random);
  const auto layers = [](const View<T>& x, const View<T>& w, const View<T>& v, const Array<T>& plus,
                         const Array<T>& skip) {
    return std::pair(eval(matmul(x, w) + plus), eval(skip + (plus + matmul(x, v))));
  };
  const auto [biased, skipped] =
      jit(layers)(in_layout(a, random() % 3), in_layout(b, 1), in_layout(b, 2), bias, residual);
  std::vector<double> wanted = product_by_loops<double>(a, b, it);
  const std::vector<double> biases = as_doubles(bias), residuals = as_doubles(residual);
  for (std::size_t i = 0; i < wanted.size(); ++i) wanted[i] += biases[i % it.columns];
  EXPECT_EQ(as_doubles(biased), wanted);
  for (std::size_t i = 0; i < wanted.size(); ++i) wanted[i] += residuals[i];
  EXPECT_EQ(as_doubles(skipped), wanted);
}

// On an NVIDIA GPU the library adds them.
TEST(Product, ABiasAndAResidualAreAdded) {
  std::mt19937 random(2);
  check_addends<float>({2, 33, 37, 41}, random);
  check_addends<bfloat16>({1, 40, 24, 64}, random);
  if (default_device().backend() != Backend::cuda) return;
  check_addends<double>({1, 31, 300, 17}, random);
  check_addends<float16>({3, 15, 19, 23}, random);
}

TEST(Product, AnActivationOverwritesTheLibrarysResultUnlessThatIsStillNeeded) {
  const auto layer = [](Floats x, Floats w) { return eval(nn::relu(matmul(x, w) - 100)); };
  const auto mirrored = [](Floats x, Floats w) {
    const Array<float> y = matmul(x, w);
    return eval(y - transpose(y));
  };
  const Array<float> x = counted<float>({40, 40}), w = 2 * eye<float>(40);
  EXPECT_THAT(explain(jit(layer), x, w), testing::HasSubstr(" 0 B of temporaries"));
  EXPECT_EQ(as_doubles(jit(layer)(x, w)),
            listed(1600, [](int i) { return std::max(2.0 * i - 100, 0.0); }));
  EXPECT_EQ(as_doubles(jit(mirrored)(x, w)), listed(1600, [](int i) {
              const int distance = i / 40 - i % 40;
              return 78.0 * distance;
            }));
}

TEST(Product, ReluKeepsANan) {
  const auto layer = [](Floats x, Floats w, Floats b) { return eval(nn::relu(matmul(x, w) + b)); };
  Array<float> x = ones<float>({64, 32});
  x(5, 7) = NAN;
  const Array<float> y = jit(layer)(x, ones<float>({32, 48}), full<float>({48}, -40));
  EXPECT_TRUE(all_equal(eval(isnan(y(5))), true));
  EXPECT_TRUE(all_equal(y(range(6, none)), 0));
}

/// The result for each of the type's numbers is nearest to the exact one, but for a near tie.
template <class T>
void check_gelu(int digits, int least_exponent) {
  const auto all_bits =
      listed(1 << 16, [](int i) { return std::bit_cast<T>(static_cast<std::uint16_t>(i)); });
  const std::vector<double> found = as_doubles(eval(nn::gelu(array(all_bits, {1 << 16}))));
  for (std::size_t i = 0; i < found.size(); ++i) {
    const auto x = static_cast<double>(all_bits[i]);
    const double exact = x == -INFINITY ? 0 : x * std::erfc(-x / std::numbers::sqrt2) / 2;
    if (!std::isfinite(exact)) {
      ASSERT_THAT(found[i], testing::NanSensitiveDoubleEq(exact));
      continue;
    }
    const double spacing = std::ldexp(1, std::max(std::ilogb(exact), least_exponent) + 1 - digits);
    ASSERT_NEAR(found[i], exact, 0.52 * spacing) << "at " << x;
  }
}

TEST(Product, GeluOf16BitFloatsIsTheExactForm) {
  check_gelu<float16>(11, -14);
  check_gelu<bfloat16>(8, -126);
}

}  // namespace
}  // namespace test
