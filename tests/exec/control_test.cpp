// Counters, predicated conds and loops, rotating buffers, and loops that run as one kernel.
#include <random>

#include "trace_support.hpp"

namespace test {
namespace {

using testing::HasSubstr;
using testing::Not;
using Long = std::int64_t;
using Longs = Array<Long>;

std::mt19937 seeded_for_loops() {
  const char* seed = std::getenv("WEFT_TEST_SEED");
  return std::mt19937(seed != nullptr ? std::strtoul(seed, nullptr, 10) : 1);
}

/// So many elements that a step has too many groups, or on the CPU too much work, for one kernel.
constexpr Long long_row = 20011;

bool is_one_kernel(const std::string& plan) {
  return plan.find("[one kernel") != std::string::npos;
}

TEST(Counters, CostNoLaunchAndWrapAsTheyWould) {
  const auto f = [](Longs& x, Array<std::int8_t>& small, const Longs& stride) {
    Longs k = zeros<Long>({});
    repeat_n(
        75,
        [&](Longs& y) {
          y = y * 3 % 1009 + k + small;
          small -= 7;
          k += stride;
        },
        x);
    return k;
  };
  auto traced = jit(f);
  for (const Long size : {Long{5}, long_row}) {
    for (const int stride : {2, -3}) {
      Longs x = counted<Long>({size});
      Array<std::int8_t> small = full<std::int8_t>({}, 100);
      const Longs by = full<Long>({}, stride);
      Longs k;
      // At most one launch for each iteration, and a few for the counters' final values.
      EXPECT_LE(added(&Counters::launches, [&] { k = traced(x, small, by); }), 75 + 4);
      EXPECT_EQ(k.item(), 75 * stride);
      EXPECT_EQ(small.item(), static_cast<std::int8_t>(100 - 75 * 7));
      const auto expected = listed(size, [&](Long y) {
        for (int i = 0; i < 75; ++i)
          y = y * 3 % 1009 + i * stride + static_cast<std::int8_t>(100 - i * 7);
        return y;
      });
      EXPECT_TRUE(x.to_vector() == expected);
    }
  }
}

TEST(Counters, ReachNestedBodies) {
  auto traced = jit([](Longs& x) {
    Longs i = zeros<Long>({});
    repeat_n(11, [&] {
      Longs j = i;
      repeat_n(3, [&] { x = x * 5 % 1009 + i * j, j += 2; });
      i += 1;
    });
  });
  for (const Long size : {Long{5}, long_row, long_row}) {
    Longs x = counted<Long>({size});
    EXPECT_LE(added(&Counters::launches, [&] { traced(x); }), 33);
    const auto expected = listed(size, [](Long y) {
      for (Long i = 0; i < 11; ++i) {
        for (Long j = i; j < i + 6; j += 2) y = y * 5 % 1009 + i * j;
      }
      return y;
    });
    EXPECT_TRUE(x.to_vector() == expected);
  }
}

// The loop is unrolled by two, which leaves one iteration outside it.
TEST(OddLoops, MayHoldPrimitives) {
  auto traced = jit([](Array<double>& x, const Array<double>& turn) {
    repeat_n(17, [&] { x = matmul(x, turn); });
  });
  Array<double> x = eye(3);
  traced(x, array<double>({{0, 1, 0}, {0, 0, 1}, {1, 0, 0}}));
  EXPECT_ELEMENTS(x, 0, 0, 1, 1, 0, 0, 0, 1, 0);
}

/// Three arrays change places and a fourth reads its own neighbours, so that all four rotate. The
/// cond writes the array that it takes its condition from.
void churn(Longs& a, Longs& b, Longs& c, Longs& d, Array<bool>& odd) {
  a = (a + roll(c, 1, 0)) % 1009;
  std::swap(a, b);
  std::swap(b, c);
  d = (roll(d, -1, 0) + 1) % 997;
  cond(
      odd, [&] { odd = false, c += 1; }, [&] { odd = true; });
}

TEST(WhileLoops, RunExactlyAsManyIterationsAsAHostLoop) {
  auto traced = jit([](Longs& a, Longs& b, Longs& c, Longs& d, const Longs& count) {
    Array<bool> odd = zeros<bool>({});
    repeat_n(count, churn, a, b, c, d, odd);
  });
  std::mt19937 random = seeded_for_loops();
  for (const Long size : {Long{7}, long_row}) {
    for (int round = 0; round < 6; ++round) {
      const Long count = round < 2 ? round : static_cast<Long>(random() % (8 * round));
      const auto drawn = [&] { return listed(size, [&](int) -> Long { return random() % 997; }); };
      std::vector<Long> p = drawn(), q = drawn(), r = drawn(), s = drawn();
      Longs a = array(p), b = array(q), c = array(r), d = array(s);
      traced(a, b, c, d, full<Long>({}, count));
      for (Long k = 0; k < count; ++k) {
        p = listed(size, [&](Long i) { return (p[i] + r[(i + size - 1) % size]) % 1009 + k % 2; });
        std::swap(p, q);
        std::swap(q, r);
        s = listed(size, [&](Long i) { return (s[(i + 1) % size] + 1) % 997; });
      }
      ASSERT_TRUE(a.to_vector() == p && b.to_vector() == q && c.to_vector() == r &&
                  d.to_vector() == s)
          << count << " iterations of " << size;
    }
  }
}

TEST(WhileLoops, NeitherWaitForEachIterationNorCopyTheirState) {
  const auto relax = [](Array<double>& u, Array<int>& steps) {
    while_loop([&] { return sum(u) > 1; },
               [&] { u = 0.4 * (roll(u, 1, 0) + roll(u, -1, 0)), steps += 1; });
  };
  auto traced = jit(relax);
  Array<double> plain = 1 / (counted<double>({long_row}) + 1) * 1e6, u = plain;
  Array<int> expected = zeros<int>({}), steps = expected;
  const std::string plan = explain(relax, u, steps);
  EXPECT_THAT(plan, HasSubstr("rotating buffers"));
  EXPECT_THAT(plan, Not(HasSubstr("copy")));
  EXPECT_EQ(plan.find("predicated") == std::string::npos, default_device().is_cpu());
  relax(plain, expected);
  traced(u, steps);
  EXPECT_EQ(steps.item(), 73);
  EXPECT_EQ(expected.item(), 73);
  EXPECT_TRUE(u.to_vector() == plain.to_vector());
}

TEST(WhileLoops, OfLongIterationsRunAheadOnceWaitingHasCostEnough) {
  constexpr Long parts = 3, steps = 60;  // a longer repeat would not join the loop around it
  const auto add_one = kernel([](Item it, Ref<Long> x) { x(it.index(0)) += 1; }, frozen);
  auto traced = jit([&](Longs& x, const Longs& count) {
    repeat_n(count, [&] {
      for (Long part = 0; part < parts; ++part)
        repeat_n(steps, [&] { add_one.launch({long_row}, x); });
    });
  });
  const auto launches_for = [&](Long count) {
    Longs x = zeros<Long>({long_row});
    const Longs given = full<Long>({}, count);
    const Long launches = added(&Counters::launches, [&] { traced(x, given); });
    EXPECT_TRUE(all_equal(x, count * parts * steps));
    return launches;
  };
  const Long first = launches_for(1), each = launches_for(2) - first;
  EXPECT_LT(first, 3 * each / 2);
  // An iteration that is queued past the end counts as launches.
  const Long skipped = launches_for(25) - first - 24 * each;
  EXPECT_EQ(skipped > each / 2, !default_device().is_cpu());
}

TEST(WhileLoops, PrintOnceForEachIteration) {
  const auto say = kernel([](Item /*it*/, Ref<const Long> n) { print("{};", n()); });
  auto count_down = jit(
      [&](Longs& n) { while_loop([&] { return n > 0; }, [&] { say.launch({1}, n), n -= 1; }); });
  testing::internal::CaptureStdout();
  count_down(full<Long>({}, 3));
  synchronize();
  std::fflush(stdout);
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "3;\n2;\n1;\n");
}

TEST(WhileLoops, StopAtABadIndexWhateverTheirSize) {
  const Longs table = ones<Long>({3});
  auto endless = jit([&](Longs& x, Longs& at) {
    while_loop([&] { return at >= 0; }, [&] { x += take(table, at), at += 1; });
  });
  for (const Long size : {Long{2}, 8 * long_row}) {
    Longs x = zeros<Long>({size}), at = zeros<Long>({});
    EXPECT_REFUSED((endless(x, at), at.item()), IndexError, "index 3 ");
  }
}

/// It has a reduction, a scan, a gather, a constant, a user's kernel with a barrier, and a cond.
void stir(Array<double>& x, Array<double>& history) {
  static const auto reverse = kernel([](GroupItem it, Ref<double> y) {
    const Val<std::int64_t> i = it.index(0), size = y.shape(0);
    Val<double> other = 0.0;
    when(i < size, [&] { other = y(size - 1 - i); });
    it.barrier();
    when(i < size, [&] { y(i) = other; });
  });
  Longs k = zeros<Long>({});
  repeat_n(history.size(), [&] {
    const Array<double> weights = array({0.25, 0.5, 0.125});
    x = sin(x + max(x)) + cumsum(x) * take(weights, k % 3) / 64;
    if (!x.device().is_cpu()) reverse.launch({256}, {256}, x);
    cond(
        x(0) > 0, [&] { x *= 0.75; }, [&] { x = roll(x, 1, 0); });
    scatter(history, k, x(0), 0);
    k += 1;
  });
}

TEST(SmallLoops, AreOneLaunchWithTheBitsOfTheirStatements) {
  std::mt19937 random = seeded_for_loops();
  const Long size = 5 + static_cast<Long>(random() % 30) * 2;
  Array<double> x = array(listed(size, [&](int) { return random() % 1000 / 999.0; })), y = x;
  Array<double> history = zeros({37}), expected = history;
  EXPECT_EQ(added(&Counters::launches, [&] { jit(stir)(x, history); }), 1);
  stir(y, expected);
  EXPECT_EQ(x.to_vector(), y.to_vector());
  EXPECT_EQ(history.to_vector(), expected.to_vector());
}

TEST(SmallLoops, NeedNoLibraryForTinyProducts) {
  const auto fibonacci = [](Array<double>& power, const Array<double>& factor) {
    repeat_n(70, [&] { power = matmul(power, factor); });
  };
  const Array<double> factor = reshape(array({1.0, 1.0, 1.0, 0.0}), {2, 2});
  Array<double> power = array(std::vector{1.0, 0.0, 0.0, 1.0}, {2, 2});
  EXPECT_THAT(explain(fibonacci, power, factor),
              testing::AnyOf(HasSubstr("[one kernel"), HasSubstr("[steps=70")));
  jit(fibonacci)(power, factor);
  EXPECT_ELEMENTS(power, 308061521170129, 190392490709135, 190392490709135, 117669030460994);
}

// The forward loop stacks its states, and the backward one slices them from the end. The cond keeps
// both from running in tiles.
TEST(SmallLoops, StackAndSliceForAGradient) {
  const auto slope = grad([](const Array<double>& start) {
    Array<double> x = start;
    const auto step = [&] { x = 0.9 * cos(x) + 0.5 * x; };
    repeat_n(90, [&] { cond(x(0) < 9, step, [] {}); });
    return sum(x);
  });
  const Array<double> start = counted<double>({3});
  EXPECT_TRUE(is_one_kernel(explain(slope, start)));
  const std::vector<double> found = slope(start).to_vector();
  for (int i = 0; i < 3; ++i) {
    double x = i, expected = 1;
    for (int k = 0; k < 90; ++k)
      expected *= 0.5 - 0.9 * std::sin(x), x = 0.9 * std::cos(x) + 0.5 * x;
    EXPECT_NEAR(found[i] / expected, 1, 1e-9);
  }
}

// The history is too large for local memory, and the inner loop is a kernel within the kernel.
TEST(SmallLoops, NestAndLeaveWhatDoesNotFitInGlobalMemory) {
  auto lengths = jit([](Longs& found) {
    Longs start = ones<Long>({});
    repeat_n(40, [&] {
      Longs n = start, steps = zeros<Long>({});
      while_loop([&] { return n != 1; },
                 [&] { n = where(n % 2 == 0, n / 2, 3 * n + 1), steps += 1; });
      scatter(found, start, steps, 0);
      start += 1;
    });
  });
  Longs found = zeros<Long>({long_row});
  EXPECT_EQ(added(&Counters::launches, [&] { lengths(found); }), 1);
  const auto expected = listed(long_row, [](Long n) {
    Long steps = 0;
    for (n = n <= 40 ? n : 1; n > 1; ++steps) n = n % 2 == 0 ? n / 2 : 3 * n + 1;
    return steps;
  });
  EXPECT_TRUE(found.to_vector() == expected);
}

}  // namespace
}  // namespace test
