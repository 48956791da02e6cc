// nn::attention, and the same written with matmul and softmax, against plain loops in double.
#include <cmath>
#include <random>

#include "support.hpp"

namespace test {
namespace {

using Doubles = std::vector<double>;
constexpr double minus_infinity = -HUGE_VAL;

/// The shapes are (heads, queries, depth), (key_heads, keys, depth) and (key_heads, keys, width).
struct Problem {
  std::int64_t heads, key_heads, queries, keys, depth, width;
  bool causal = false;
  double scale = 0.25;
  Doubles bias = {};  ///< empty, or (queries, keys)
  Doubles q = {}, k = {}, v = {}, g = {};

  /// Multiples of 1/16, which every floating type holds exactly.
  Problem& filled(unsigned seed = 1) {
    std::mt19937 random(seed);
    const auto numbers = [&](std::int64_t count) {
      return listed(count, [&](int) { return static_cast<int>(random() % 49) / 16.0 - 1.5; });
    };
    q = numbers(heads * queries * depth);
    k = numbers(key_heads * keys * depth);
    v = numbers(key_heads * keys * width);
    g = numbers(heads * queries * width);
    return *this;
  }

  template <class T>
  std::vector<Array<T>> arrays() const {
    return {cast<T>(array(q, {heads, queries, depth})), cast<T>(array(k, {key_heads, keys, depth})),
            cast<T>(array(v, {key_heads, keys, width})),
            cast<T>(array(g, {heads, queries, width}))};
  }
};

/// The output, and the gradients of its dot product with `g`. A query that sees no key gives zeros.
std::array<Doubles, 4> by_loops(const Problem& p) {
  Doubles out(p.g.size()), dq(p.q.size()), dk(p.k.size()), dv(p.v.size());
  for (std::int64_t i = 0; i < p.heads * p.queries; ++i) {
    const std::int64_t row = i % p.queries, first = i / p.queries % p.key_heads * p.keys;
    Doubles weights(p.keys), slopes(p.keys);
    for (std::int64_t j = 0; j < p.keys; ++j) {
      for (std::int64_t d = 0; d < p.depth; ++d)
        weights[j] += p.scale * p.q[i * p.depth + d] * p.k[(first + j) * p.depth + d];
      if (!p.bias.empty()) weights[j] += p.bias[row * p.keys + j];
      if (p.causal && j > row) weights[j] = minus_infinity;
    }
    const double peak = std::ranges::max(weights);
    if (peak == minus_infinity) continue;
    double total = 0, mean_slope = 0;
    for (double& weight : weights) total += weight = std::exp(weight - peak);
    for (std::int64_t j = 0; j < p.keys; ++j) {
      weights[j] /= total;
      for (std::int64_t c = 0; c < p.width; ++c) {
        out[i * p.width + c] += weights[j] * p.v[(first + j) * p.width + c];
        dv[(first + j) * p.width + c] += weights[j] * p.g[i * p.width + c];
        slopes[j] += p.g[i * p.width + c] * p.v[(first + j) * p.width + c];
      }
      mean_slope += weights[j] * slopes[j];
    }
    for (std::int64_t j = 0; j < p.keys; ++j) {
      const double slope = p.scale * weights[j] * (slopes[j] - mean_slope);
      for (std::int64_t d = 0; d < p.depth; ++d) {
        dq[i * p.depth + d] += slope * p.k[(first + j) * p.depth + d];
        dk[(first + j) * p.depth + d] += slope * p.q[i * p.depth + d];
      }
    }
  }
  return {out, dq, dk, dv};
}

/// The tolerance is relative to the largest finite element. NaNs and infinities must be equal.
template <class T>
void expect_close(const Array<T>& found, const Doubles& expected) {
  const double tolerance = std::is_same_v<T, double>    ? 1e-13
                           : std::is_same_v<T, float>   ? 1e-5
                           : std::is_same_v<T, float16> ? 3e-3
                                                        : 2e-2;
  const std::vector<T> values = found.to_vector();
  ASSERT_EQ(values.size(), expected.size());
  double largest = 0;
  for (const double x : expected)
    largest = std::isfinite(x) ? std::max(largest, std::abs(x)) : largest;
  for (std::size_t i = 0; i < values.size(); ++i) {
    ASSERT_THAT(static_cast<double>(values[i]),
                ::testing::NanSensitiveDoubleNear(expected[i], tolerance * largest))
        << "at " << i;
  }
}

/// Checks the output and the gradients of a function of `q`, `k` and `v`.
template <class T, class Function>
void expect_as_loops(const Problem& p, const Function& attend) {
  using Three = std::tuple<Array<T>, Array<T>, Array<T>>;
  const std::vector<Array<T>> in = p.arrays<T>();
  const auto loss = [&](const Three& x) {
    Array<T> out = std::apply(attend, x);
    return std::tuple(eval(sum(out * in[3])), out);
  };
  const auto [value, slopes] = value_and_grad(loss)(Three(in[0], in[1], in[2]));
  const std::array expected = by_loops(p);
  expect_close(std::get<1>(value), expected[0]);
  expect_close(std::get<0>(slopes), expected[1]);
  expect_close(std::get<1>(slopes), expected[2]);
  expect_close(std::get<2>(slopes), expected[3]);
}

template <class T>
void expect_as_loops(const Problem& p) {
  expect_as_loops<T>(p, [&](const Array<T>& q, const Array<T>& k, const Array<T>& v) {
    return nn::attention(q, k, v, {.causal = p.causal, .scale = p.scale});
  });
}

using F = Array<float>;

/// The bias as a mask, which is true where it is finite.
Array<bool> mask_of(const Problem& p) { return isfinite(array(p.bias, {p.queries, p.keys})); }

template <class Function, class... Arrays>
bool is_fused(const Function& function, const Arrays&... arguments) {
  const std::string plan = explain(jit(function), arguments...);
  return plan.find("attention") != std::string::npos && plan.find("matmul") == std::string::npos;
}

/// Takes the heads as a transformer does, from one array of the axes (length, 3, heads, depth).
template <class T>
void expect_packed_heads_as_loops(const Problem& p) {
  const std::vector<Array<T>> in = p.arrays<T>();
  const Array<T> packed = transpose(stack(std::vector{in[0], in[1], in[2]}), {2, 0, 1, 3});
  const auto attend = jit([&](const Array<T>& x) {
    const auto part = [&](int number) { return swapaxes(x(all(), number), 0, 1); };
    return nn::attention(part(0), part(1), part(2), {.causal = p.causal, .scale = p.scale});
  });
  expect_close(attend(packed), by_loops(p)[0]);
}

TEST(Attention, ReadsHeadsWhereTheyLie) {
  expect_packed_heads_as_loops<float>(Problem{3, 3, 70, 70, 16, 16}.filled());
}

TEST(Attention, MatchesLoopsInEachType) {
  expect_as_loops<double>(Problem{3, 1, 70, 65, 5, 70}.filled());
  expect_as_loops<float16>(Problem{2, 2, 150, 131, 32, 16, true}.filled());
  // Few rows split their columns among groups.
  Problem p{1, 1, 3, 1100, 16, 144};
  const auto in = p.filled().arrays<bfloat16>();
  expect_close(nn::attention(in[0], in[1], in[2]), by_loops(p)[0]);
}

TEST(Attention, SharesOnePassAmongGradients) {
  expect_as_loops<double>(Problem{4, 1, 70, 150, 7, 5}.filled());
  expect_as_loops<float>(Problem{2, 2, 270, 300, 40, 48, true}.filled());
  // With enough heads to fill a GPU, the queries' gradient shares the pass there too.
  expect_as_loops<float>(Problem{256, 256, 16, 260, 2, 2}.filled());
  const Problem p = Problem{2, 2, 150, 131, 32, 20, true}.filled();
  expect_as_loops<float16>(p);
  const auto loss = [](const std::vector<F>& x) { return sum(nn::attention(x[0], x[1], x[2])); };
  const std::string plan = explain(jit(grad(loss)), p.arrays<float>());
  EXPECT_THAT(plan, ::testing::HasSubstr("attention_dk_dv"));
  EXPECT_EQ(plan.find("attention_dk"), plan.rfind("attention_dk")) << plan;
}

TEST(Attention, MatchesLoopsAtRandom) {
  std::mt19937 random(from_environment("WEFT_TEST_SEED", 0));
  const auto from = [&](int low, int high) -> std::int64_t {
    return low + static_cast<int>(random() % (high - low + 1));
  };
  for (unsigned round = 0; round < 2 * from_environment("WEFT_TEST_ROUNDS", 1); ++round) {
    const std::int64_t heads = from(2, 3);
    Problem p{heads,         round % 2 == 0 ? heads : 1,
              from(65, 200), from(65, round % 2 == 1 ? 700 : 200),
              from(2, 15),   from(2, 15),
              true,          static_cast<double>(from(-8, 40)) / 8};
    p.filled(random());
    // Some queries see no key, and some none of the first tile.
    p.bias = listed(p.queries * p.keys, [&](int i) {
      const std::int64_t row = i / p.keys;
      const bool is_hidden = row % 17 == 3 || (row % 5 == 1 && i % p.keys < 70) || from(0, 3) == 0;
      return is_hidden ? minus_infinity : 0;
    });
    SCOPED_TRACE(round);
    expect_as_loops<float>(p, [&](const F& q, const F& k, const F& v) {
      return nn::attention(q, k, v, mask_of(p), {.causal = true, .scale = p.scale});
    });
  }
}

TEST(Attention, SpreadsNanAndInfinityAsSoftmaxDoes) {
  Problem p{2, 2, 67, 70, 16, 16};
  p.bias =
      listed(p.queries * p.keys, [&](int i) { return i % p.keys < 64 ? minus_infinity : i % 3; });
  std::fill_n(p.bias.begin(), p.keys, -0x1p100);  // so low that the scores are lost in it
  std::fill_n(p.bias.begin() + p.keys, p.keys, minus_infinity);
  p.bias[3 * p.keys - 1] = HUGE_VAL;
  p.filled().q[5 * p.depth] = std::nan("");
  p.v.back() = HUGE_VAL;
  Doubles expected = by_loops(p)[0];
  for (const std::int64_t row : {std::int64_t{1}, p.queries + 1})
    std::fill_n(expected.begin() + row * p.width, p.width, std::nan(""));
  const auto in = p.arrays<float>();
  expect_close(nn::attention(in[0], in[1], in[2], array(p.bias, {p.queries, p.keys})), expected);
}

TEST(Attention, KeepsUnusedNanOutOfGradients) {
  Problem p{2, 2, 70, 67, 16, 16};
  p.bias = listed(p.queries * p.keys, [&](int i) { return i % p.keys == 9 ? minus_infinity : 0; });
  p.filled();
  for (std::size_t i = 0; i < p.g.size(); ++i) p.g[i] *= i / p.width % p.queries < 60 ? 1 : 0;
  const std::array expected = by_loops(p);
  p.q[65 * p.depth] = p.k[9 * p.depth] = std::nan("");
  const auto in = p.arrays<float>();
  const auto loss = [&](const std::vector<F>& x) {
    const F scores = matmul(x[0], swapaxes(x[1], 1, 2)) * p.scale;
    const F out = matmul(nn::softmax(where(mask_of(p), scores, minus_infinity)), x[2]);
    return sum((out * in[3])(all(), range(0, 60)));
  };
  const std::vector<F> x(in.begin(), in.end() - 1), slopes = grad(loss)(x);
  EXPECT_TRUE(is_fused(grad(loss), x));
  for (int i = 0; i < 3; ++i) expect_close(slopes[i], expected[i + 1]);
}

TEST(Attention, IgnoresWhateverPaddingHolds) {
  for (const std::int64_t queries : {1, 70}) {  // the scores of one query are stored
    Problem p{2, 1, queries, 67, 16, 16};
    p.bias = listed(queries * p.keys, [&](int i) { return i % p.keys < 60 ? 0 : minus_infinity; });
    const std::array expected = by_loops(p.filled());
    p.k[60 * p.depth] = p.v[61 * p.width] = std::nan("");
    p.k.back() = p.v.back() = HUGE_VAL;
    const auto in = p.arrays<float>();
    const auto attend = [&](const std::vector<F>& x) {
      return nn::attention(x[0], x[1], x[2], mask_of(p), {.scale = p.scale});
    };
    const std::vector<F> x(in.begin(), in.end() - 1);
    expect_close(attend(x), expected[0]);
    const auto slopes = grad([&](const std::vector<F>& y) { return sum(attend(y) * in[3]); })(x);
    for (int i = 0; i < 3; ++i) expect_close(slopes[i], expected[i + 1]);
  }
}

TEST(Attention, IgnoresTheKeysAfterTheLastCausalQuery) {
  Problem p{2, 2, 20, 40, 16, 16, true};
  const Doubles expected = by_loops(p.filled())[0];
  p.k[20 * p.depth] = p.v[21 * p.width] = std::nan("");
  const auto in = p.arrays<float>();
  expect_close(nn::attention(in[0], in[1], in[2], {.causal = true, .scale = p.scale}), expected);
}

TEST(Attention, TakesATemperatureThatWouldOverflowTheQueries) {
  Problem p{2, 2, 20, 20, 16, 16};
  p.filled().scale = 128;
  for (double& x : p.q) x *= 512;
  for (double& x : p.k) x /= 0x1p16;
  using H = Array<float16>;
  const auto in = p.arrays<float16>();
  const auto attend = jit([](const H& q, const H& k, const H& v, const H& of_heads) {
    return matmul(nn::softmax(matmul(q, swapaxes(k, 1, 2)) * of_heads), v);
  });
  expect_close(attend(in[0], in[1], in[2], full({2, 1, 1}, float16(p.scale))), by_loops(p)[0]);
}

TEST(Attention, IsFoundWhereItIsWrittenOut) {
  Problem p{2, 2, 70, 67, 16, 16};
  const auto check = [&](bool causal, const auto& attend) {
    p.causal = causal;
    const auto in = p.filled().arrays<float>();
    EXPECT_TRUE(is_fused(attend, in[0], in[1], in[2]));
    // A causal mask is never stored.
    EXPECT_THAT(explain(jit(attend), in[0], in[1], in[2]),
                ::testing::Not(::testing::HasSubstr("less")));
    expect_close(jit(attend)(in[0], in[1], in[2]), by_loops(p)[0]);
  };
  const auto product = [](const auto& q, const F& k) { return matmul(q, swapaxes(k, -1, -2)); };
  check(false, [&](const F& q, const F& k, const F& v) {
    return matmul(nn::softmax(product(q * 0.25, k)), v);
  });
  check(false, [&](const F& q, const F& k, const F& v) {
    return einsum("hqk,hkd->hqd", nn::softmax(einsum("hqd,hkd->hqk", q, k) / 4), v);
  });
  check(false, [&](const F& q, const F& k, const F& v) {
    const F scores = 0.25 * product(q, k),
            powers = exp(scores - stop_gradient(max(scores, {-1}, keepdims)));
    return matmul(powers / sum(powers, {-1}, keepdims), v);
  });
  check(true, [&](const F& q, const F& k, const F& v) {
    const Array<bool> seen = tril(ones<bool>({p.queries, p.keys}));
    return matmul(nn::softmax(where(seen, product(q, k), minus_infinity) / 4), v);
  });
  check(true, [&](const F& q, const F& k, const F& v) {
    const auto is_later = arange<int>(70)(all(), newaxis) < arange<int>(67);
    return matmul(nn::softmax(where(is_later, minus_infinity, product(q, k) * 0.25)), v);
  });
  check(true, [&](const F& q, const F& k, const F& v) {
    const F bias = triu(full<float>({p.queries, p.keys}, -HUGE_VALF), 1);
    return matmul(nn::softmax(product(q, k) * 0.25 + bias), v);
  });
  p.key_heads = 1;
  check(false, [&](const F& q, const F& k, const F& v) {
    return matmul(nn::softmax(product(q, k) * 0.25), v);
  });
}

TEST(Attention, FollowsTheNumbersOfEachCall) {
  Problem p{2, 2, 70, 67, 16, 16};
  const auto in = p.filled().arrays<float>();
  std::int64_t diagonal = 0;
  const auto attend = jit([&](const F& q, const F& k, const F& v) {
    const F scores = matmul(q, swapaxes(k, 1, 2)) * p.scale;
    const Array<bool> seen = tril(ones<bool>({p.queries, p.keys}), diagonal);
    return matmul(nn::softmax(where(seen, scores, minus_infinity)), v);
  });
  for (; diagonal < 3; ++diagonal, p.scale -= 0.5) {
    p.bias = listed(p.queries * p.keys,
                    [&](int i) { return i % p.keys - i / p.keys > diagonal ? minus_infinity : 0; });
    expect_close(attend(in[0], in[1], in[2]), by_loops(p)[0]);
  }
}

TEST(Attention, LeavesASoftmaxAlongAnotherAxis) {
  const F x = zeros<float>({2, 32, 32});
  EXPECT_FALSE(is_fused([](const F& q) { return matmul(nn::softmax(matmul(q, q), 1), q); }, x));
}

TEST(Attention, LeavesScoresThatItWouldComputeOtherwise) {
  const F x = Problem{1, 1, 20, 20, 20, 20}.filled().arrays<float>()[0];
  using Scores = const Expr<float>&;
  const auto expect_as_untraced = [&](const std::function<F(Scores)>& weights) {
    const auto attend = [&](const F& q) { return matmul(weights(matmul(q, q)), q); };
    expect_close(jit(attend)(x), eval(cast<double>(attend(x))).to_vector());
  };
  expect_as_untraced([](Scores s) { return nn::softmax(cast<float>(cast<bfloat16>(s))); });
  expect_as_untraced([](Scores s) -> F { return cast<float>(cast<bfloat16>(nn::softmax(s))); });
  expect_as_untraced([](Scores s) -> F { return cast<float>(nn::softmax(cast<double>(s) + 1e9)); });
  expect_as_untraced([&](Scores s) { return nn::softmax(fma(x, x, s)); });
}

TEST(Attention, IsFoundWithASoftmaxOfHalvesInAnyPrecision) {
  using H = Array<float16>;
  const H x = zeros<float16>({2, 32, 32});
  EXPECT_TRUE(is_fused([](const H& q) { return matmul(nn::softmax(matmul(q, q) / 8), q); }, x));
  const auto in_float = [](const H& q) {
    return matmul(cast<float16>(nn::softmax(cast<float>(matmul(q, q)) / 8)), q);
  };
  EXPECT_TRUE(is_fused(in_float, x));
}

TEST(Attention, HasSecondDerivativesAndThoseOfABias) {
  using D = Array<double>;
  const auto in = Problem{1, 1, 16, 16, 16, 16}.filled().arrays<double>();
  const D& direction = in[3];
  const auto loss = [&](const D& x) {
    return sum(square(nn::attention(x, in[1], x, {.causal = true})));
  };
  const auto biased = [&](const D& x) {
    return sum(square(nn::attention(in[0], in[1], in[2], x)));
  };
  const auto difference = [&](const auto& f) -> D {
    return (f(eval(in[0] + 1e-5 * direction)) - f(eval(in[0] - 1e-5 * direction))) / 2e-5;
  };
  const D curvature = grad([&](const D& x) { return sum(grad(loss)(x) * direction); })(in[0]);
  EXPECT_LT(max(abs(curvature - difference(grad(loss)))).item(), 1e-7);
  EXPECT_NEAR(sum(grad(biased)(in[0]) * direction).item(), difference(biased).item(), 1e-7);
}

TEST(Attention, TakesSmallAndEmptyArraysAndRefusesOtherShapes) {
  Problem p{2, 1, 1, 9, 4, 3};
  p.scale = 0.5;
  const auto in = p.filled().arrays<float>();
  expect_close(nn::attention(in[0], in[1](0), in[2](0)), by_loops(p)[0]);
  EXPECT_ELEMENTS(nn::attention(ones<float>({2, 3}), ones<float>({0, 3}), ones<float>({0, 1})), 0,
                  0);
  EXPECT_EQ(nn::attention(ones<float>({0, 1, 4}), in[1], in[2]).shape(), Shape({0, 1, 3}));
  EXPECT_REFUSED(nn::attention(in[0], in[2], in[2]), ShapeError, "(..., keys, depth)");
  EXPECT_REFUSED(nn::attention(in[0], in[1], in[2], ones<bool>({2, 9})), ShapeError,
                 "must broadcast to (..., 1, 9)");
}

TEST(Attention, MatchesLoopsThroughCudnn) {
  const ScopedSetting vendor("WEFT_ATTENTION", "vendor");
  try {
    static_cast<void>(
        nn::attention(ones<float16>({16, 8}), ones<float16>({16, 8}), ones<float16>({16, 8})));
  } catch (const Unsupported& absence) {
    GTEST_SKIP() << absence.what();
  }
  expect_as_loops<float16>(Problem{2, 2, 150, 131, 32, 16, true}.filled());
  expect_as_loops<bfloat16>(Problem{4, 1, 70, 203, 40, 64}.filled());
  const Profile profile;
  expect_packed_heads_as_loops<float16>(Problem{3, 3, 70, 70, 64, 64}.filled());
  EXPECT_THAT(profile.table(), ::testing::HasSubstr("attention"));
}

}  // namespace
}  // namespace test
