// vmap against a loop of calls. tests/numpy/test_batching.py covers each array function.
#include "support.hpp"

namespace test {
namespace {

using Reals = Array<double>;
using Counts = Array<std::int64_t>;

Reals noise(const Shape& shape, std::uint64_t seed = 1) {
  return random::Generator(seed).normal(shape);
}

void expect_alike(const Reals& actual, const Reals& expected) {
  ASSERT_EQ(actual.shape(), expected.shape());
  EXPECT_THAT(actual.to_vector(),
              ::testing::Pointwise(::testing::DoubleNear(1e-10), expected.to_vector()));
}

/// `call(0)`, `call(1)`, ... stacked.
template <class Call>
Reals by_loop(std::int64_t count, const Call& call) {
  std::vector<Reals> all;
  all.reserve(count);
  for (std::int64_t i = 0; i < count; ++i) all.emplace_back(call(i));
  return stack(all);
}

/// Checks a function of one array, and its gradient in both orders with vmap.
template <class Function>
void expect_as_loop(const Function& f, const Reals& x) {
  const std::int64_t count = x.shape()[0];
  expect_alike(vmap(f)(x), by_loop(count, [&](auto i) { return f(Reals(x(i))); }));
  const auto slope = grad([&](const Reals& one) { return sum(sin(f(one))); });
  const Reals slopes = by_loop(count, [&](auto i) { return slope(Reals(x(i))); });
  expect_alike(vmap(slope)(x), slopes);
  expect_alike(grad([&](const Reals& all) { return sum(sin(vmap(f)(all))); })(x), slopes);
}

struct Replica {
  Reals u;
  std::vector<Reals> tracers;
  double rate;
};

TEST(Vmap, MapsTreesAndPassesNumbersThrough) {
  const Replica all{counted<double>({2, 3}), {array({10.0, 20.0})}, 2};
  const auto f = [](const Replica& one, const Reals& grid, int shift,
                    const Tracked<double>& scale) {
    EXPECT_EQ(one.u.shape(), Shape{3});
    return std::tuple(one.u * one.rate + one.tracers[0] + grid, sum(grid) * scale + shift, 7);
  };
  const Reals grid = array({0.0, 0.5, 1.0});
  const auto check = [&](const auto& batched) {
    const auto [u, total, seven] = batched(all, unbatched(grid), 1, 2.0);
    EXPECT_ELEMENTS(u, 10, 12.5, 15, 26, 28.5, 31);
    EXPECT_ELEMENTS(total, 4, 4);
    EXPECT_EQ(seven, 7);
  };
  check(vmap(f));
  check(jit(vmap(f)));
  check(jit(vmap(f), frozen));
  check(vmap(jit(f)));
}

TEST(Vmap, NestsAndTakesViewsAndFormulas) {
  const Reals a = array({1.0, 2.0}), b = array({10.0, 20.0, 30.0}), c = array({0.5});
  const auto f = [](const auto& x, const auto& y, const Reals& z) { return x * y + z(0); };
  const auto row = [&](const Reals& x) { return vmap(f)(unbatched(x), flip(b), unbatched(c)); };
  EXPECT_ELEMENTS(vmap(row)(a), 30.5, 20.5, 10.5, 60.5, 40.5, 20.5);
  EXPECT_ELEMENTS(vmap(vmap(f))(outer(a, b), unbatched(b / 10), unbatched(unbatched(c))), 10.5,
                  40.5, 90.5, 20.5, 80.5, 180.5);
}

TEST(Vmap, TakesTheLaunchesOfOneReplicaAndCompilesOnce) {
  const auto f = [](Reals& u, const Reals& rate, const Reals& mix) {
    for_n(3, [&](auto k) { u = matmul(mix, u) * rate + sort(u) / (k + 1.0) + sum(u); });
    return sum(abs(fft::rfft(u)));
  };
  const Reals mix = noise({16, 16}) / 8;
  Reals one = noise({16, 16}), eight = noise({8, 16, 16});
  const Reals rate = noise({}), rates = noise({8});
  const auto single = jit(f);
  const auto batched = vmap(f);
  const auto call_single = [&] { single(one, rate, mix); };
  const auto call_batched = [&] { batched(eight, rates, unbatched(mix)); };
  call_single(), call_batched();
  EXPECT_LE(added(&Counters::launches, call_batched), added(&Counters::launches, call_single));
  EXPECT_EQ(added(&Counters::traces, call_batched), 0);
}

TEST(Vmap, FollowsNumbersThatChangeBetweenCalls) {
  const Reals x = array({1.0, 2.0});
  double offset = 0;
  const auto f = vmap([&](Reals y, double scale) {
    cond(
        y > 1.5, [&] { y = y * scale + offset; }, [] {});
    return y;
  });
  for (int call = 0; call < 5; ++call, offset += 10) EXPECT_ELEMENTS(f(x, call), 1, 12 * call);
}

TEST(Vmap, ChangesArgumentsAsALoopWould) {
  const auto f = [](Reals& a, auto&& b) {
    b(0) = sum(a);
    a = 1;
  };
  const auto check = [](const auto& batched) {
    Reals a = counted<double>({2, 2}), b = zeros({2, 2});
    batched(a, transpose(b));
    EXPECT_ELEMENTS(a, 1, 1, 1, 1);
    EXPECT_ELEMENTS(b, 1, 5, 0, 0);
    batched(b, b);
    EXPECT_ELEMENTS(b, 1, 1, 1, 1);
  };
  check(vmap(f));
  check(jit(vmap(f)));
  Reals a = array({1.0, 2.0}), b = array({3.0, 4.0});
  vmap([](Reals& x, Reals& y) { std::swap(x, y); })(a, b);
  EXPECT_ELEMENTS(a, 3, 4);
  vmap([](Reals x) { x += 1; })(a);
  EXPECT_ELEMENTS(a, 3, 4);
}

TEST(Vmap, RefusesWritesThatReplicasWouldShare) {
  Reals x = ones({3}), shared = zeros({});
  EXPECT_REFUSED(vmap([&](const Reals& y) { shared = y; })(x), TraceError, "that it captures");
  EXPECT_REFUSED(vmap([&](const Reals&) { shared += 1; })(x), TraceError, "that it captures");
  EXPECT_REFUSED(vmap([](const Reals& y, Reals& to) { to = y; })(x, unbatched(shared)), TraceError,
                 "argument 2, which is unbatched");
  const auto add_total = [](auto&& y, const auto& all) { y += sum(all); };
  EXPECT_REFUSED(vmap(add_total)(x, unbatched(x)), TraceError, "one replica could read");
  EXPECT_REFUSED(vmap(add_total)(x(range(1, 3)), x(range(0, 2))), TraceError, "could read");
  EXPECT_REFUSED(vmap([&](Reals& y) { y += sum(x); })(x), Error, "in two ways");
  EXPECT_REFUSED(jit([](Reals& all) { vmap([&](Reals& y) { y += sum(all); })(all); })(x),
                 TraceError, "could read");
  EXPECT_REFUSED(vmap([](Reals& y) { y = ones({2}); })(x), TraceError, "from the shape () to (2,)");
  vmap(add_total)(x(range(1, 3)), unbatched(x(0)));
  EXPECT_ELEMENTS(x, 1, 2, 2);
  vmap([&](const Reals&) { shared = 5; })(x);
  EXPECT_EQ(shared.item(), 5);
}

TEST(Vmap, ChecksExtents) {
  const auto f = vmap([](const Reals& a, const Reals& b) { return cumsum(a + b); });
  EXPECT_REFUSED(f(ones({3}), ones({4})), ShapeError, "3 in argument 1, and 4 in argument 2");
  EXPECT_REFUSED(f(ones({3}), ones({})), ShapeError, "argument 2 holds a 0-d array");
  EXPECT_REFUSED(f(unbatched(ones({3})), unbatched(ones({3}))), ShapeError, "no argument holds");
  EXPECT_EQ(f(ones({0, 3}), ones({0})).shape(), Shape(0, 3));
  EXPECT_EQ(f(Reals(), Reals()).shape(), Shape(0, 1));
  EXPECT_EQ(f(ones({2, 0}), ones({2})).shape(), Shape(2, 0));
  EXPECT_ELEMENTS(f(ones({1, 3}), ones({1})), 2, 4, 6);
  EXPECT_REFUSED(f(ones({2}), unbatched(ones(std::vector(max_rank, 1)))), ShapeError, "vmap");
}

TEST(Vmap, BranchesByReplica) {
  const Reals table = array({1.0, 2.0, 3.0});
  const Reals x = array({{4.0, 1.0}, {-1.0, -7.0}, {0.0, 2.0}, {1.5, 0.25}});
  expect_as_loop(
      [](Reals y) {
        cond(
            y(0) > 0, [&] { y = sqrt(y); }, [&] { y(1) = y(0) * y(1); });
        return y;
      },
      x);
  // The replicas that do not take a branch have bad indices and singular matrices for it.
  expect_as_loop(
      [&](Reals y) {
        const auto inner = [&] {
          y = linalg::solve(Reals(eye(2) * y(0)), log(y)) * take(table, cast<int>(y(1) * 2));
        };
        cond(
            y(0) >= 0, [&] { cond(y(0) > 0, inner, [] {}); }, [&] { y *= y; });
        return y;
      },
      x);
  const auto look_up = vmap([&](Reals y, const Counts& i) {
    cond(
        y > 0, [&] { y = take(table, i); }, [] {});
    return y;
  });
  const Counts outside = full<std::int64_t>({}, 9);
  EXPECT_ELEMENTS(look_up(zeros({2}), unbatched(outside)), 0, 0);
  EXPECT_REFUSED(look_up(array({0.0, 1.0}), unbatched(outside)).to_vector(), IndexError, "index 9");
  EXPECT_REFUSED(look_up(ones({2}), array<std::int64_t>({1, 5})).to_vector(), IndexError,
                 "index 5");
}

TEST(Vmap, KeepsNanOfOtherBranchesOutOfSharedGradients) {
  const auto root =
      custom_vjp([](const Reals& y) { return sqrt(y); },
                 [](const Reals& y, const Reals& g) { return cumsum(g / (2 * sqrt(y))); });
  const auto f = [&](Reals y, const Reals& w) {
    cond(
        y(0) > 0, [&] { y = matmul(w, root(Reals(y * w(0)))) + log(y) * w(1); },
        [&] { y *= w(0); });
    return sum(y);
  };
  const Reals x = array({{4.0, 1.0}, {-1.0, -7.0}, {0.0, 0.0}}),
              w = array({{1.0, 2.0}, {3.0, 4.0}});
  const Reals each =
      by_loop(3, [&](auto i) { return grad([&](const Reals& v) { return f(x(i), v); })(w); });
  expect_alike(grad([&](const Reals& v) { return sum(vmap(f)(x, unbatched(v))); })(w),
               sum(each, 0));
}

TEST(Vmap, LoopsByReplica) {
  // After its last iteration, a replica would index outside, and its inner loop would never end.
  const auto f = [](const Reals& forcing, const Counts& steps) {
    Reals u = zeros({}), history = zeros({4});
    Counts done = zeros<std::int64_t>({});
    for_n(steps, [&](auto k) {
      Counts left = steps - k - 1;
      while_loop([&] { return left != 0; }, [&] { left -= 1, u += 100; });
      u += forcing(k + 4 - steps);
      history(k) = u;
      done += 1;
    });
    return std::tuple(u, history, done);
  };
  const auto [u, history, done] = vmap(f)(counted<double>({3, 4}), array<std::int64_t>({1, 0, 3}));
  EXPECT_ELEMENTS(u, 3, 0, 330);
  EXPECT_ELEMENTS(history, 3, 0, 0, 0, 0, 0, 0, 0, 209, 319, 330, 0);
  EXPECT_ELEMENTS(done, 1, 0, 3);
}

TEST(Vmap, DifferentiatesLoopsCheckpointsAndCustomRules) {
  const Reals forcing = noise({5, 3}, 2);
  const auto squash = custom_vjp([](const Reals& y, const Reals& gain) { return tanh(y) * gain; },
                                 [](const Reals& y, const Reals& gain, const Reals& g) {
                                   return std::pair(g * gain * 0.5, g * y);
                                 });
  const auto step =
      checkpoint([&](const Reals& u) { return squash(u, Reals(forcing(0))) + roll(u, 1); });
  expect_as_loop(
      [&](const Reals& start) {
        Reals u = ones({3}), history = zeros({5, 3});
        for_n(5, [&](auto k) { history(k) = u = step(u) * forcing(k) + start; });
        return history;
      },
      noise({4, 3}));
}

TEST(Vmap, GivesForwardDerivativesInEitherOrder) {
  const auto f = [](const Reals& y) { return cumprod(sin(y)); };
  const Reals x = noise({3, 4}), direction = noise({3, 4}, 2);
  const auto tangent = [&](const Reals& y, const Reals& t) { return jvp(f, y, t).second; };
  const auto pulled = [&](const Reals& y, const Reals& t) { return vjp(f, y).second(t); };
  const Reals tangents = by_loop(3, [&](auto i) { return tangent(x(i), direction(i)); });
  expect_alike(vmap(tangent)(x, direction), tangents);
  expect_alike(jvp(vmap(f), x, direction).second, tangents);
  const Reals cotangents = by_loop(3, [&](auto i) { return pulled(x(i), direction(i)); });
  expect_alike(vmap(pulled)(x, direction), cotangents);
  expect_alike(vjp(vmap(f), x).second(direction), cotangents);
  expect_alike(vmap(vjp(f, Reals(x(0))).second)(direction),
               by_loop(3, [&](auto i) { return pulled(x(0), direction(i)); }));
}

TEST(Vmap, DrawsWhatALoopOfCallsWould) {
  const auto f = [](const Reals& x, random::Generator& generator) {
    Reals y = x + generator.normal({3});
    repeat_n(2, [&] { y = generator.permutation(y) + generator.uniform({3}); });
    return y;
  };
  const Reals x = noise({2, 3, 3});
  random::Generator expected(5), given(5), captured(5);
  const auto nested = vmap(vmap(f));
  const auto with_capture = jit(vmap([&](const Reals& y) { return f(y, captured); }));
  for (int call = 0; call < 2; ++call) {
    const Reals draws = by_loop(6, [&](auto i) { return f(x(i / 3, i % 3), expected); });
    expect_alike(reshape(nested(x, given), {6, 3}), draws);
    expect_alike(with_capture(reshape(x, {6, 3})), draws);
  }
  EXPECT_EQ(given.state(), expected.state());
  EXPECT_EQ(captured.state(), expected.state());
}

TEST(Vmap, DrawsIndependentlyWhereTheCountDependsOnData) {
  random::Generator generator(5), keys(5);
  const auto f = [](const Counts& count, random::Generator& own) {
    Reals total = zeros({2});
    repeat_n(count, [&] { total += own.uniform({2}); });
    return total;
  };
  const Counts counts = array<std::int64_t>({2, 2, 0, 3});
  const std::vector<std::uint64_t> words = keys.bits({8}).to_vector();
  expect_alike(vmap(f)(counts, generator), by_loop(4, [&](auto i) {
                 random::Generator own(words[2 * i], words[2 * i + 1]);
                 return f(counts(i), own);
               }));
  EXPECT_EQ(generator.state(), keys.state());

  const auto by_value = [](const Counts&, random::Generator copy) { return copy.normal({}); };
  EXPECT_REFUSED(vmap(by_value)(counts, generator), TraceError, "every replica would get the same");
  EXPECT_REFUSED(vmap([&](const Counts&) { generator = random::Generator(1); })(counts), TraceError,
                 "assigns to a Generator");
}

struct Bead {
  double mass;
  std::int32_t kind;
};

TEST(Vmap, TakesStructsAndUsersOperations) {
  const Array<Bead> beads = array(std::vector<Bead>{{1, 0}, {2, 1}, {3, 1}, {4, 0}}, {2, 2});
  const auto heavy = [](Array<Bead>& row) {
    cond(
        field(row, &Bead::kind)(0) == 1, [&] { field(row, &Bead::mass) *= 10; }, [] {});
    return sum(field(row, &Bead::mass));
  };
  Array<Bead> own = beads;
  EXPECT_ELEMENTS(vmap(heavy)(own), 3, 70);
  EXPECT_ELEMENTS(field(own, &Bead::mass), 1, 2, 30, 40);
  const auto product = [](auto a, auto b) { return a * b; };
  expect_as_loop(
      [&](const Reals& y) {
        return scan(map([](auto v) { return v * v + 0.5; }, y), 1.0, product) +
               reduce(y, 1.0, product, 0);
      },
      noise({2, 11}) / 2);
}

TEST(Vmap, CopiesNoMatrixThatReplicasShare) {
  const Reals a = noise({64, 64}), x = noise({256, 64});
  const auto f = [&](const Reals& y) { return linalg::solve(a, matmul(a, y)); };
  const auto batched = vmap(f);
  // A copy of the matrix for each replica would take 8 MiB.
  const MemoryLimit limit(4 << 20);
  expect_alike(batched(x), x);
  EXPECT_THAT(explain(vmap([&](const Reals& y) { return matmul(a, y); }), x),
              ::testing::Not(::testing::HasSubstr("sum")));
}

TEST(Vmap, MultipliesBySparseMatricesInOneLaunch) {
  const sparse::Csr<double> a(Reals(triu(noise({300, 70}), -40)));
  const Reals x = noise({2, 3, 70}, 2), values = noise({3, a.data().size()}, 3);
  const auto f = [&](const Reals& own, const Reals& y) { return matmul(a.with_data(own), y); };
  const Reals expected = by_loop(6, [&](auto i) { return f(values(i % 3), x(i / 3, i % 3)); });
  expect_alike(reshape(vmap(vmap(f))(unbatched(values), x), {6, 300}), expected);
  EXPECT_EQ(added(&Counters::launches, [&] { static_cast<void>(vmap(f)(values, x(0))); }), 1);
}

TEST(Vmap, ReportsABadMatrix) {
  const Reals a = stack(std::vector<Reals>{eye(2), zeros({2, 2})});
  EXPECT_REFUSED(vmap([](const Reals& m) { return linalg::inv(m); })(a).to_vector(), LinalgError,
                 "is singular");
}

}  // namespace
}  // namespace test
