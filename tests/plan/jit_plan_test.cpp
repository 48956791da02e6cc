// What the compiler makes of a traced function: its kernels, its memory, and its StableHLO.
#include <thread>

#include "ops/fft_support.hpp"
#include "trace_support.hpp"

namespace test {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

Array<float> softmax(const Array<float>& x) {
  const Array<float> e = exp(x - max(x, {1}, keepdims));
  return e / sum(e, 1)(all(), newaxis);
}

Array<float> layer_norm(const Array<float>& x) {
  const Array<float> gain = 1 + x(0);
  return (x - mean(x, 1, keepdims)) * rsqrt(var(x, 1, keepdims) + 1e-5) * gain;
}

TEST(JitPlan, SoftmaxAndLayerNormAreOneKernel) {
  for (const Shape& shape :
       {Shape(3, 2), Shape(70, 33), Shape(17, 1000), Shape(16, 4100), Shape(256, 17000)}) {
    const Array<float> x = sin(counted<float>(shape));
    for (const auto f : {softmax, layer_norm}) {
      EXPECT_THAT(explain(f, x), StartsWith("1 kernel,")) << shape;
      EXPECT_LT(distance(jit(f)(x), f(x)), 1e-6) << shape;
    }
  }
}

/// How many of the plan's steps read all of an array that has this many MiB.
int passes_over(const std::string& plan, int mebibytes) {
  const std::string whole = "reads " + std::to_string(mebibytes) + ".";
  int count = 0;
  for (std::size_t at = 0; (at = plan.find(whole, at)) != std::string::npos; ++at) ++count;
  return count;
}

TEST(JitPlan, AMeanBesideAVarianceIsOnePass) {
  const auto mean_first = [](const auto& x) {
    const auto centre = mean(x, {0, 2});
    return std::pair(centre, var(x, {0, 2}));
  };
  const auto mean_last = [](const auto& x) {
    const auto spread = stddev(x, 0);
    return std::pair(mean(x, 0), spread);
  };
  const Array<double> x = broadcast_to(arange<double>(64)(all(), newaxis, newaxis), {64, 8, 1024});
  const Array<float> y = cast<float>(x);
  for (const std::string& plan : {explain(mean_first, x), explain(mean_last, x)})
    EXPECT_EQ(passes_over(plan, 4), 1) << plan;
  for (const std::string& plan : {explain(mean_first, y), explain(mean_last, y)})
    EXPECT_EQ(passes_over(plan, 2), 1) << plan;
  const auto [centre, variance] = jit(mean_first)(x);
  EXPECT_TRUE(all_equal(centre, 31.5));
  EXPECT_TRUE(all_equal(variance, (64 * 64 - 1) / 12.0));
  // The slope of a variance is twice the deviation, over the count.
  const Array<float> slopes = grad([](const auto& a) { return sum(var(a, 0)); })(y);
  EXPECT_LT(distance(slopes, (y - 31.5) / 32), 1e-6);
}

TEST(JitPlan, ExplainSaysWhatFusedAndWhatMoves) {
  const std::string schedule = default_device().is_cpu() ? "lanes=32 rows=[0-9]+ cached=1"
                                                         : "vector=4 threads=(32|64) registers";
  EXPECT_THAT(explain(softmax, ones<float>({64, 256})),
              testing::MatchesRegex(
                  "1 kernel, 128.0 KiB moved, 0 B of temporaries\n  fused_rows_f32 \\[" + schedule +
                  "\\]: max, subtract, exp, sum, cast, divide; reads 64.0 KiB, writes 64.0 KiB\n"));
}

TEST(JitPlan, SiblingsShareAKernelAndWhatTheyHaveInCommon) {
  const auto f = [](const Array<float>& x, const Array<float>& y) {
    const Array<float> unused = sort(x), first = exp(x + y), again = exp(x + y);
    return std::tuple(first * 1, again - y, -(-x) / (2 * ones_like(x) + 1));
  };
  const Array<float> x = sin(counted<float>({40, 50})),
                     y = transpose(cos(counted<float>({50, 40})));
  const std::string plan = explain(f, x, y);
  EXPECT_THAT(plan, StartsWith("1 kernel,"));
  EXPECT_THAT(plan, HasSubstr(": add, exp, subtract, divide;"));
  const auto [a, b, c] = jit(f)(x, y);
  EXPECT_EQ(a.to_vector(), exp(x + y).to_vector());
  EXPECT_EQ(b.to_vector(), (exp(x + y) - y).to_vector());
  EXPECT_EQ(c.to_vector(), (x / 3).to_vector());
}

TEST(JitPlan, AStencilsInputIsComputedAgainOnlyWhileThatIsCheap) {
  const auto smooth = [](Array<float> u) {
    for (int step = 0; step < 12; ++step) u = (roll(u, 1, 0) + u + roll(u, -1, 0)) / 3;
    return u;
  };
  const Array<float> u = sin(counted<float>({1024, 64}));
  // At most two buffers serve all the steps.
  const std::string plan = explain(smooth, u);
  EXPECT_THAT(plan, testing::ContainsRegex("moved, (256|512).0 KiB of temporaries"));
  EXPECT_THAT(std::stoi(plan),
              testing::AllOf(testing::Ge(2), testing::Le(default_device().is_cpu() ? 12 : 6)));
  EXPECT_EQ(jit(smooth)(u).to_vector(), smooth(u).to_vector());
}

TEST(JitPlan, ALoopOfStencilsCopiesNoState) {
  constexpr int size = 101, turns = 17;
  const auto spread = [](Array<int>& state) {
    repeat_n(
        turns,
        [](Array<int>& u) {
          u = (pad(u(range(1, none)), {{0, 1}}) + 3 * u) % 1009;
        },
        state);
  };
  std::vector<int> expected = listed(size, [](int i) { return i; });
  for (int turn = 0; turn < turns; ++turn) {
    for (int i = 0; i < size; ++i)
      expected[i] = ((i + 1 < size ? expected[i + 1] : 0) + 3 * expected[i]) % 1009;
  }
  Array<int> u = counted<int>({size});
  EXPECT_THAT(explain(spread, u),
              testing::AnyOf(HasSubstr("repeat 8 times:\n    2 kernels,"), HasSubstr("stencil_")));
  jit(spread)(u);
  EXPECT_EQ(u.to_vector(), expected);
}

TEST(JitPlan, AWholeReductionWritesWhatItSums) {
  using Int = std::int64_t;
  constexpr Int size = 40003;
  const auto step = [](Array<Int>& x, Array<Int>& r, Array<Int>& p) {
    x += 2 * p;
    r -= 1;
    p = r + sum(r) % 5 * p;
  };
  Array<Int> x = counted<Int>({size}), r = 2 * x, p = x + 1;
  // The update of x waits for that of p, which reads p anyway.
  if (!default_device().is_cpu()) {
    EXPECT_THAT(explain(step, x, r, p),
                testing::ContainsRegex(
                    "subtract, sum, fmod; reads 312.5 KiB.*reads 937.6 KiB, writes 625.0 KiB\n$"));
  }
  jit(step)(x, r, p);
  EXPECT_EQ(x.to_vector(), listed(size, [](Int i) { return 3 * i + 2; }));
  EXPECT_EQ(r.to_vector(), listed(size, [](Int i) { return 2 * i - 1; }));
  EXPECT_EQ(p.to_vector(),
            listed(size, [](Int i) { return 2 * i - 1 + size * (size - 2) % 5 * (i + 1); }));
}

TEST(JitPlan, ArgumentsAreUpdatedInPlaceWhereThatIsSafe) {
  Array<float> u = ones<float>({300, 300}), v = u;
  const auto pointwise = [](Array<float>& a, Array<float>& b) {
    a += b;
    b *= a;
  };
  EXPECT_THAT(explain(pointwise, u, v), StartsWith("1 kernel, 1.4 MiB moved, 0 B of"));
  EXPECT_THAT(explain([](Array<float>& a) { a(0) = a(-1) + 1; }, u),
              StartsWith("1 kernel, 2.3 KiB moved"));
  EXPECT_THAT(explain([](Array<float>& a) { a = roll(a, 1, 0) + a; }, u), StartsWith("2 kernels"));
}

TEST(JitPlan, AWarmCallAllocatesOnlyItsResultsAndFollowsNewAddresses) {
  const auto f = jit([](Array<float>& u, Expr<float> dt) {
    u += dt * roll(fft::irfft(fft::rfft(u), 64), 1, 1);
    u(0) = 0;
    return cumsum(sum(u, 0));
  });
  std::vector<Array<float>> fields(4, ones<float>({3, 64}));
  for (int turn = 0; turn < 4; ++turn) {
    Array<float> total;
    const std::int64_t allocations =
        added(&Counters::allocations, [&] { total = f(fields[turn], turn); });
    EXPECT_TRUE(turn == 0 || allocations == 1) << allocations;
    EXPECT_NEAR(total(-1).item(), 128 * (1 + turn), 1e-3);
    EXPECT_NEAR(fields[turn](2, 5).item(), 1 + turn, 1e-5);
  }
}

TEST(JitPlan, IdleWorkspacesGiveWayAndAFailedCallChangesNothing) {
  const auto f = jit([](Array<float>& u) { u = roll(u, 1) + 1; });
  Array<float> u = zeros<float>({1 << 18});
  f(u);
  {
    const MemoryLimit bound(1 << 20);
    const Array<float> other = empty_like(u);
    EXPECT_REFUSED(f(u), OutOfMemory, "limit");
  }
  f(u);
  EXPECT_TRUE(all_equal(u, 2));
}

TEST(JitPlan, ThreadsAndStreamsShareAFunction) {
  const auto f = jit([](Array<std::int64_t>& x) { x = roll(x, 1) + max(x) - min(flip(x)) + 1; });
  std::vector<std::jthread> threads(4);
  for (int number = 0; number < 4; ++number) {
    threads[number] = std::jthread([&, number] {
      const Stream own;
      const StreamScope use(own);
      Array<std::int64_t> x = full<std::int64_t>({50000}, number);
      for (int turn = 0; turn < 20; ++turn) f(x);
      EXPECT_TRUE(all_equal(x, number + 20));
    });
  }
}

TEST(JitPlan, ALongProgramDoesNotRecurse) {
  EXPECT_ELEMENTS(jit([](Array<int> x) {
                    for (int step = 0; step < 20000; ++step) x = -(1 - x);
                    return x;
                  })(zeros<int>({1})),
                  -20000);
}

TEST(StableHlo, IsTheSameForEveryContainer) {
  const Array<double> x = ones({3, 4});
  const FixedArray<double> fixed = x, other = x;
  const auto f = [](const auto& a, const auto& b) { return sin(a) + cos(b); };
  const auto of_grids = [](const Grid& a, const Grid& b) {
    return Grid(reshape(sin(a.flat()) + cos(b.flat()), {a.rows(), a.columns()}), a.spacing());
  };
  const std::string text = to_stablehlo(f, x, eval(x));
  EXPECT_EQ(text, R"(module {
  func.func @main(%arg0: tensor<3x4xf64>, %arg1: tensor<3x4xf64>) -> (tensor<3x4xf64>) {
    %0 = "stablehlo.sine"(%arg0) : (tensor<3x4xf64>) -> tensor<3x4xf64>
    %1 = "stablehlo.cosine"(%arg1) : (tensor<3x4xf64>) -> tensor<3x4xf64>
    %2 = "stablehlo.add"(%0, %1) : (tensor<3x4xf64>, tensor<3x4xf64>) -> tensor<3x4xf64>
    return %2 : tensor<3x4xf64>
  }
}
)");
  EXPECT_EQ(to_stablehlo(f, fixed, other), text);
  EXPECT_EQ(to_stablehlo(jit(of_grids), Grid(x, 1), Grid(x, 2)), text);
}

TEST(StableHlo, ReturnsResultsAndThenWhatChanged) {
  Array<int> a = ones<int>({2}), b = ones<int>({3});
  const auto f = [](const Array<int>& x, Array<int>& y, Expr<float> dt, int plain) {
    y += plain;
    return x * dt;
  };
  EXPECT_THAT(to_stablehlo(f, a, b, 0.5, 7),
              HasSubstr("(%arg0: tensor<2xi32>, %arg1: tensor<3xi32>, %arg2: tensor<f32>) -> "
                        "(tensor<2xf32>, tensor<3xi32>)"));
  EXPECT_TRUE(all_equal(b, 1));
}

TEST(StableHlo, HoldsNoSampledNumbersAndNoGroups) {
  const auto draw = [](random::Generator& g) { return g.normal({8}); };
  random::Generator first(1), second(2);
  EXPECT_EQ(to_stablehlo(draw, first), to_stablehlo(draw, second));
  EXPECT_THAT(to_stablehlo(draw, first), Not(HasSubstr("dense<\"")));
  EXPECT_REFUSED(to_stablehlo([&] { return draw(first); }), TraceError, "pass that as an argument");
  const auto clear = kernel("clear", [](GroupItem it, Ref<int> x) { x(it.index(0)) = 0; });
  EXPECT_REFUSED(to_stablehlo([&](Array<int>& x) { clear.launch({1}, {1}, x); }, ones<int>({1})),
                 Unsupported, "the kernel clear");
}

}  // namespace
}  // namespace test
