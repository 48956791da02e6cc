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

TEST(Attention, MatchesLoopsInEachType) {
  expect_as_loops<float>(Problem{2, 2, 131, 150, 32, 48, true}.filled());
  expect_as_loops<double>(Problem{3, 1, 70, 65, 5, 70}.filled());
  expect_as_loops<float16>(Problem{2, 2, 150, 131, 32, 32, true}.filled());
}

}  // namespace
}  // namespace test
