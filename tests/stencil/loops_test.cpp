// Tiled loops of the kinds that simulations have. Each keeps the bits of its untraced statements.
#include "stencil/forcing.hpp"

namespace test::tiled_loops {
namespace {

using Long = std::int64_t;
using Reals = Array<double>;

const Range in = range(1, -1), lo = range(none, -2), hi = range(2, none);
const Range head = range(none, -1), tail = range(1, none);

template <class T = double>
Array<T> noise(const Shape& shape, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<T> values(detail::count_of(shape));
  for (T& value : values) value = static_cast<T>(std::uniform_real_distribution(0.5, 1.5)(random));
  return array(values, shape);
}

/// Expects a tiled plan, and the bits that the plain function gives.
template <class Function, class... Arguments>
void expect_same_bits(const Function& f, const Arguments&... arguments) {
  auto traced = jit(f);
  const std::string plan = explain(traced, arguments...);
  EXPECT_TRUE(is_tiled(plan)) << plan;
  EXPECT_TRUE(traced(arguments...).to_vector() == f(arguments...).to_vector()) << plan;
}

TEST(TiledLoops, MakeManyStepsInALaunchByDefault) {
  const Long n = 203, steps = 101;
  const auto diffuse = [&](const Reals& start) {
    Reals u = start;
    repeat_n(
        steps, [](Reals& v) { v(in) = 0.25 * (v(lo) + v(hi)) + 0.5 * v(in); }, u);
    return u;
  };
  const Reals start = noise({n}, 1);
  std::vector<double> expected = start.to_vector();
  for (Long step = 0; step < steps; ++step) {
    const std::vector<double> old = expected;
    for (Long i = 1; i + 1 < n; ++i) expected[i] = 0.25 * (old[i - 1] + old[i + 1]) + 0.5 * old[i];
  }
  auto traced = jit(diffuse);
  EXPECT_TRUE(is_tiled(explain(traced, start)));
  EXPECT_LE(added(&Counters::launches, [&] { EXPECT_EQ(traced(start).to_vector(), expected); }), 4);
}

TEST(TiledLoops, LeaveALoopThatTouchesLittleOfItsState) {
  auto edge = jit([](Reals& u) {
    repeat_n(
        2, [](Reals& v) { v(0) = 0.5 * (v(0) + v(1)); }, u);
  });
  Reals u = empty({2000, 2000});
  EXPECT_FALSE(is_tiled(explain(edge, u)));
}

TEST(TiledLoops, StaggeredFieldsOfDifferentShapes) {
  const RandomSchedules forced(1);
  const auto run = [](const Reals& ex0, const Reals& ey0, const Reals& hz0, const Reals& source) {
    Reals ex = ex0, ey = ey0, hz = hz0;
    for_n(
        7,
        [&](const Expr<Long>& k, Reals& x, Reals& y, Reals& z) {
          y(0) = source(k);
          y(in) -= 0.5 * (z(tail) - z(head));
          x(all(), in) -= 0.5 * (z(all(), tail) - z(all(), head));
          z -= 0.7 * (x(all(), tail) - x(all(), head) + y(tail) - y(head));
        },
        ex, ey, hz);
    return eval(concatenate(std::tuple(ravel(ex), ravel(ey), ravel(hz))));
  };
  expect_same_bits(run, noise({37, 42}, 1), noise({38, 41}, 2), noise({37, 41}, 3), noise({7}, 4));
}

TEST(TiledLoops, ComponentsAlongAShortAxis) {
  const Array<Long> opposite = array<Long>({0, 2, 1});
  const auto run = [&](const Array<int>& start, const Array<bool>& solid) {
    Array<int> f = start;
    repeat_n(
        5,
        [&](Array<int>& g) {
          Array<int> out =
              where(solid, take(g, opposite, 0), cast<int>(sum(g, 0) + max(g, {0})) % 101 - g);
          for (int q = 0; q < 3; ++q) g(q) = roll(out(q), {q - 1, q % 2}, {0, 1});
        },
        f);
    return f;
  };
  for (const unsigned seed : {1, 2}) {
    const RandomSchedules forced(seed);
    expect_same_bits(run, Array<int>(cast<int>(100 * noise({3, 35, 34}, 1))),
                     Array<bool>(noise({35, 34}, 2) < 0.7));
  }
}

TEST(TiledLoops, ComplexAndHalfElementsAndTheMathLibrary) {
  const RandomSchedules forced(3);
  const auto run = [](const Reals& start, const Array<float>& weight) {
    Array<std::complex<double>> z = make_complex(start, -start);
    Array<float16> w = cast<float16>(weight);
    Reals time = zeros({});
    repeat_n(
        4,
        [](auto& y, auto& v, Reals& t) {
          y = 0.1 * y * roll(y, 1) + sin(t) * cast<double>(v) + exp(-abs(y));
          v = (v + roll(v, -1)) / 3;
          t += 0.3;
        },
        z, w, time);
    return z;
  };
  expect_same_bits(run, noise({131}, 1), noise<float>({131}, 2));
}

TEST(TiledLoops, ColumnsThatWalkTheLastAxisAndReadWhatTheyWrote) {
  const Long levels = 9;
  const auto solve = [&](const Reals& lower, const Reals& right) {
    Reals x = right;
    for_n(
        levels - 1,
        [&](const Expr<Long>& k, Reals& y) {
          y(ellipsis, k + 1) -= lower(ellipsis, k) * y(ellipsis, k);
        },
        x);
    return x;
  };
  const Reals lower = noise({5, 41, levels}, 1), right = noise({5, 41, levels}, 2);
  const std::vector<double> factors = lower.to_vector();
  std::vector<double> expected = right.to_vector();
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (i % levels > 0) expected[i] -= factors[i - 1] * expected[i - 1];
  }
  const RandomSchedules forced(4);
  auto traced = jit(solve);
  EXPECT_THAT(explain(traced, lower, right), testing::HasSubstr("columns_f64"));
  EXPECT_EQ(traced(lower, right).to_vector(), expected);
}

TEST(TiledLoops, ReadSlicesOfViewsWhereTheyLie) {
  const RandomSchedules forced(12);
  const auto run = [](const Reals& start, const Reals& table) {
    Reals u = start;
    for_n(
        4,
        [&](const Expr<Long>& k, Reals& v) {
          v(in) += v(lo) * table(k, hi) - table(range(none, none, -2))(k, in) +
                   transpose(table)(lo, tail)(all(), k);
        },
        u);
    return u;
  };
  expect_same_bits(run, noise({53}, 1), noise({9, 53}, 2));
}

TEST(TiledLoops, ABankOfSmallMatrices) {
  const RandomSchedules forced(5);
  const auto run = [](const Array<int>& start, const Array<int>& a) {
    Array<int> p = start;
    repeat_n(
        4,
        [&](Array<int>& q) { q = (matmul(matmul(a, q), transpose(a)) + swapaxes(q, 1, 2)) % 97; },
        p);
    return p;
  };
  expect_same_bits(run, Array<int>(cast<int>(9 * noise({77, 3, 3}, 1))),
                   Array<int>(cast<int>(9 * noise({3, 3}, 2))));
}

TEST(TiledLoops, FollowANumberThatChangesBetweenCalls) {
  const RandomSchedules forced(6);
  double rate = 0;
  const auto run = [&](const Reals& start) {
    Reals u = start;
    repeat_n(
        6, [&](Reals& v) { v += rate * (roll(v, 1) - v); }, u);
    return u;
  };
  auto traced = jit(run);
  const Reals start = noise({90}, 1);
  for (const double next : {0.25, 0.5, 0.125}) {
    rate = next;
    EXPECT_EQ(traced(start).to_vector(), run(start).to_vector());
  }
}

TEST(TiledLoops, MakeMoreLaunchesThanOnePlanHolds) {
  const std::function<double(const detail::stencil::Schedule&, double)> fewest_steps =
      [](const auto& schedule, double estimate) { return schedule.steps == 1 ? estimate : 1e30; };
  const RandomSchedules restores(0);
  detail::stencil::forced_ranking = &fewest_steps;
  const auto run = [](const Array<unsigned>& start) {
    Array<unsigned> u = start, log = zeros<unsigned>({201});
    for_n(
        201,
        [](const Expr<Long>& k, auto& v, auto& w) {
          v = 3 * v + roll(v, 1);
          w(k) = v(17);
        },
        u, log);
    return eval(concatenate(std::tuple(u, log)));
  };
  EXPECT_THAT(explain(jit(run), counted<unsigned>({70})), testing::HasSubstr("repeat 3 times"));
  expect_same_bits(run, counted<unsigned>({70}));
}

// Joined into one kernel, they would run for minutes before it looked for an error.
TEST(TiledLoops, KeepLongLaunchesApart) {
  const auto count_up = [](Array<unsigned>& n) {
    repeat_n(
        Long{1} << 40, [](Array<unsigned>& m) { m = 3 * m + 1; }, n);
  };
  Array<unsigned> n = zeros<unsigned>({});
  const std::string plan = explain(count_up, n);
  EXPECT_TRUE(is_tiled(plan)) << plan;
  EXPECT_THAT(plan, testing::Not(testing::HasSubstr("one kernel for")));
}

TEST(TiledLoops, ReportABadIndexButNoneInAHalo) {
  const RandomSchedules forced(7);
  auto forcing = jit([](Reals& u, const Reals& table) {
    for_n(
        8, [&](const Expr<Long>& k, Reals& v) { v = roll(v, 1) + table(k); }, u);
  });
  Reals u = noise({50}, 1);
  EXPECT_TRUE(is_tiled(explain(forcing, u, noise({7}, 2))));
  EXPECT_REFUSED((forcing(u, noise({7}, 2)), u.to_vector()), IndexError, "index 7");

  // The first and last elements are no valid indices, and are never used as such.
  const auto walk = [](const Array<int>& start, const Array<int>& next) {
    Array<int> at = start;
    repeat_n(
        5, [&](Array<int>& a) { a(in) = take(next, a(in)); }, at);
    return at;
  };
  const Array<int> start = pad(counted<int>({40}) - 1000, 1) + 1000;
  const Array<int> next = roll(counted<int>({40}), 3);
  EXPECT_EQ(jit(walk)(start, next).to_vector(), walk(start, next).to_vector());
}

TEST(TiledLoops, LeaveHistoriesWhoseOrderTilesWouldChange) {
  using Words = Array<unsigned>;
  const RandomSchedules forced(10);
  const Array<Long> row = full<Long>({}, 2);
  const std::function<void(const Expr<Long>&, Words&, Words&)> steps[] = {
      [](const Expr<Long>& k, Words& h, Words& /*u*/) { h(k + 1) = roll(h(k), 1); },
      [](const Expr<Long>& k, Words& h, Words& /*u*/) {
        Words copy = h;
        copy(all(), k) = 7U;
        h(k + 1) = copy(k) + h(k);
      },
      [](const Expr<Long>& k, Words& h, Words& u) {
        u = 3 * u + roll(u, 1);
        h(k) = u(65);
        h(k) = u(3);
      }};
  const auto expect_as_untraced = [](const auto& run, const Words& start) {
    EXPECT_EQ(jit(run)(start).to_vector(), run(start).to_vector());
  };
  for (const auto& step : steps) {
    const auto run = [&](const Words& start) {
      Words h = start, u = counted<unsigned>({70});
      for_n(5, step, h, u);
      return h;
    };
    expect_as_untraced(run, counted<unsigned>(&step == &steps[2] ? Shape{6} : Shape{6, 70}));
  }
  const auto without_variables = [&](const Words& start) {
    Words h = start;
    repeat_n(
        5, [&](Words& g) { g(row) += 1U; }, h);
    return h;
  };
  expect_as_untraced(without_variables, counted<unsigned>({6, 70}));

  // Only element 3 is a valid index.
  const auto probe = [](const Words& table) {
    Array<int> x = 1000 * abs(counted<int>({70}) - 3);
    Words h = zeros<unsigned>({5});
    for_n(
        5,
        [&](const Expr<Long>& k, Array<int>& y, Words& g) {
          y = y ^ 1;
          g(k) = take(table, y(3));
        },
        x, h);
    return h;
  };
  expect_as_untraced(probe, counted<unsigned>({6}));
}

TEST(TiledLoops, GradientOfADiffusion) {
  const Long n = 45, steps = 6;
  const Reals weights = noise({n}, 2);
  const auto loss = [&](const Reals& start) {
    Reals u = start;
    repeat_n(
        steps, [](Reals& v) { v(in) += 0.25 * v(lo) * v(hi); }, u);
    return sum(u * weights);
  };
  const Reals start = 0.3 * noise({n}, 1);
  std::vector<std::vector<double>> states{start.to_vector()};
  for (Long step = 0; step < steps; ++step) {
    const std::vector<double> old = states.back();
    states.push_back(old);
    for (Long i = 1; i + 1 < n; ++i) states.back()[i] += 0.25 * old[i - 1] * old[i + 1];
  }
  std::vector<double> slopes = weights.to_vector();
  for (Long step = steps; step-- > 0;) {
    const std::vector<double> later = slopes;
    for (Long i = 1; i + 1 < n; ++i) {
      slopes[i - 1] += 0.25 * later[i] * states[step][i + 1];
      slopes[i + 1] += 0.25 * later[i] * states[step][i - 1];
    }
  }
  const RandomSchedules forced(8);
  auto gradient = jit(grad(loss));
  EXPECT_THAT(explain(gradient, start), testing::Not(testing::HasSubstr("repeat")));
  EXPECT_THAT(gradient(start).to_vector(), testing::Pointwise(testing::DoubleNear(1e-12), slopes));
}

TEST(TiledChains, InterpolateFromACoarserGrid) {
  const RandomSchedules forced(11);
  const auto correct = [](const Reals& fine, const Reals& coarse) {
    const Range even = range(none, none, 2), odd = range(1, none, 2);
    Reals u = fine;
    u(even, even) += coarse;
    u(odd, even) += 0.5 * (coarse(head) + coarse(tail));
    u(in, in) += (u(lo, in) + u(in, hi)) / 4;
    return u;
  };
  expect_same_bits(correct, noise({35, 41}, 1), noise({18, 21}, 2));
}

TEST(TiledChains, ComputeEachStageOnce) {
  const RandomSchedules forced(9);
  const auto diffuse = [](const Reals& u, const Reals& coefficient) {
    auto c = u(in, in);
    auto lap = 4 * c - (u(hi, in) + u(lo, in) + u(in, hi) + u(in, lo));
    auto fx = lap(tail, in) - lap(head, in), fy = lap(in, tail) - lap(in, head);
    return eval(c(in, in) -
                coefficient * (fx(tail) - fx(head) + fy(all(), tail) - fy(all(), head)));
  };
  expect_same_bits(diffuse, noise({21, 19, 6}, 1), noise({17, 15, 6}, 2));
}

}  // namespace
}  // namespace test::tiled_loops
