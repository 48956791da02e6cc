// A traced function swaps, moves and resizes Arrays as the plain function would.
#include "trace_support.hpp"

namespace test {
namespace {

/// A class whose Array is also reachable directly.
class OpenBox {
 public:
  explicit OpenBox(Array<int> given) : values(std::move(given)) {}
  Array<int> values;
};

}  // namespace
}  // namespace test

template <>
struct weft::Tree<test::OpenBox> {
  static auto parts(const test::OpenBox& box) { return std::tie(box.values); }
  static test::OpenBox build(Array<int> values) { return test::OpenBox(std::move(values)); }
};

namespace test {
namespace {

TEST(Jit, ArgumentsMaySwapAndResize) {
  const auto f = jit([](Array<int>& a, Array<int>& b, Array<int>& grown, Array<int>& fresh) {
    std::swap(a, b);
    a += b;
    grown.resize({3});
    fresh = 2 * a;
  });
  Array<int> a = array<int>({1, 2}), b = array<int>({10, 20});
  for (int turn = 0; turn < 2; ++turn) {
    Array<int> grown = array<int>({7}, {default_device(), Memory::unified}), fresh;
    f(a, b, grown, fresh);
    EXPECT_ELEMENTS(grown, 7, 0, 0);
    EXPECT_EQ(grown.memory(), Memory::unified);
    EXPECT_EQ(fresh.to_vector(), (2 * a).to_vector());
  }
  EXPECT_ELEMENTS(a, 12, 24);
  EXPECT_ELEMENTS(b, 11, 22);
}

TEST(Jit, ViewsAndAliasesFollowASwap) {
  const auto swap = [](Array<int>& p, Array<int>& q) { std::swap(p, q); };
  const auto f = jit([&](Array<int>& p, Array<int>& q, const Array<int>& r) {
    repeat_n(3, swap, p, q);
    return eval(r);
  });
  Array<int> a = array<int>({1}), b = array<int>({2});
  EXPECT_ELEMENTS(f(a, b, a), 2);
  EXPECT_THAT(explain(swap, a, b), testing::Not(testing::HasSubstr("untraced")));
  const View<int> of_two = a(all());
  jit(swap)(a, b);
  of_two(0) = 7;
  EXPECT_ELEMENTS(a, 1);
  EXPECT_ELEMENTS(b, 7);
}

/// Calls `f` three times on three Arrays while the caller holds a view of each, with and without
/// jit. Then it writes through the views, which shows which Array each one has followed.
template <class Function>
void expect_views_as_untraced(Function f, bool is_traced = true) {
  const auto history = [](const auto& call) {
    Array<int> a = array<int>({1, 2}), b = array<int>({10, 20}), c = array<int>({100, 200});
    std::vector<std::vector<int>> seen;
    for (int round = 0; round < 3; ++round) {
      const View<int> views[] = {a(all()), b(all()), c(all())};
      const Array<int> result = call(a, b, c);
      for (int mark = 0; const View<int>& view : views) {
        seen.push_back(view.to_vector());
        view += ++mark;
      }
      for (const auto* each : {&std::as_const(a), &std::as_const(b), &std::as_const(c), &result})
        seen.push_back(each->to_vector());
      for (Array<int>* each : {&a, &b, &c}) each->resize({2});
    }
    return seen;
  };
  const auto expected = history(f);
  const std::string warnings = warnings_of([&] {
    EXPECT_EQ(history(jit(f)), expected);
    EXPECT_EQ(history(jit(f, frozen)), expected);
  });
  if (is_traced) {
    EXPECT_EQ(warnings, "");
  }
  Array<int> a = ones<int>({2}), b = a, c = a;
  const View<int> live = a(all());
  EXPECT_EQ(explain(f, a, b, c).find("untraced") == std::string::npos, is_traced);
}

TEST(Jit, ALiveViewDoesNotStopTracing) {
  using A = Array<int>;
  expect_views_as_untraced([](A& a, A& b, A& c) {
    b = 2 * a + c;
    std::swap(a, b), std::swap(b, c);
    return eval(c += 1);
  });
  expect_views_as_untraced([](A& a, A& b, A& c) {
    a += 1;
    a.resize({3});
    a *= 2;
    A next = b + c;
    std::swap(b, next);
    next -= 5;
    return eval(a);
  });
  expect_views_as_untraced([](A& a, A& b, A& c) {
    c += 1;
    b = std::move(c);
    return std::move(a += b);
  });
  for (const int count : {1, 2, 3, 17}) {
    expect_views_as_untraced([count](A& a, A& b, A& c) {
      const View<int> inside = a(0);
      const auto step = [](A& p, A& q, A& r) { r += p, std::swap(p, q), std::swap(q, r); };
      repeat_n(count, step, a, b, c);
      return eval(inside + a);
    });
  }
}

TEST(Jit, ViewsFollowASwapThatTheDeviceDecides) {
  using A = Array<int>;
  const auto swap = [](A& p, A& q) { std::swap(p, q); };
  const auto f = [&](A& a, A& b, A& c) {
    cond(
        sum(a) < sum(b), swap, [](A&, A&) {}, a, b);
    return c;
  };
  expect_views_as_untraced(f, false);
  // A formula is no view, so it does not stop tracing.
  A a = array<int>({1}), b = array<int>({2}), c = a;
  const Expr<int> unrelated = a + 1;
  EXPECT_THAT(explain(f, a, b, c), testing::Not(testing::HasSubstr("untraced")));
}

TEST(Jit, ASwapLaunchesNothingOfItsOwn) {
  const auto step = jit([](Array<int>& u, Array<int>& v) { v = u + 1, v *= 2, std::swap(u, v); });
  Array<int> u = ones<int>({4}), v = zeros<int>({4});
  const View<int> first = u(0);
  EXPECT_EQ(traces_of([&] { step(u, v), step(u, v); }), 1);
  EXPECT_EQ(added(&Counters::launches, [&] { step(u, v); }), 1);
  EXPECT_EQ(u(0).item(), 22);
  EXPECT_EQ(first.item(), 10);
}

TEST(Jit, AnArrayThatIsMovedKeepsItsNewShape) {
  using A = Array<int>;
  A a = counted<int>({2, 2});
  EXPECT_EQ(jit([](A& p) { return ravel(std::move(p)); })(a).shape(), Shape{4});

  a = counted<int>({2, 2});
  const View<int> row = a(1);
  EXPECT_EQ(warnings_of([&] { jit([](A& p) { p = ravel(std::move(p)), p += 1; })(a); }), "");
  EXPECT_EQ(a.shape(), Shape{4});
  EXPECT_ELEMENTS(row, 3, 4);

  const auto exchange = [](A& flat, A& square) {
    A old = reshape(std::move(flat), {2, 2});
    flat = ravel(std::move(square));
    square = std::move(old);
  };
  for (const int count : {0, 1, 3}) {
    A flat = counted<int>({4}), square = full<int>({2, 2}, 7);
    jit([&](A& p, A& q) { count == 0 ? exchange(p, q) : repeat_n(count, exchange, p, q); })(flat,
                                                                                            square);
    EXPECT_EQ(flat.shape(), Shape{4});
    EXPECT_EQ(square.shape(), (Shape{2, 2}));
    EXPECT_ELEMENTS(square, 0, 1, 2, 3);
  }
}

TEST(Jit, AViewFollowsALoopThatSwapsInBothWays) {
  using A = Array<int>;
  const auto step = [](A& p, A& q, A& r) {
    cond(
        sum(q) > 0, [](A& u, A& v) { std::swap(u, v); }, [](A&, A&) {}, q, r);
    std::swap(p, q);
  };
  A a = array<int>({1}), b = array<int>({2}), c = array<int>({3});
  const View<int> first = a(all());
  warnings_of([&] { jit([&](A& p, A& q, A& r) { repeat_n(2, step, p, q, r); })(a, b, c); });
  first += 100;
  EXPECT_ELEMENTS(a, 2);
  EXPECT_ELEMENTS(b, 3);
  EXPECT_ELEMENTS(c, 101);
}

TEST(Jit, AnArrayThatIsReachedInTwoWaysIsStillOneArray) {
  using A = Array<int>;
  warnings_of([] {
    OpenBox box(array<int>({1, 2}));
    A b = array<int>({10, 20});
    jit([](OpenBox& whole, A& p, A& q) { std::swap(p, q), whole.values += 100; })(box, box.values,
                                                                                  b);
    EXPECT_ELEMENTS(box.values, 110, 120);
    EXPECT_ELEMENTS(b, 1, 2);

    A twice, captured;
    EXPECT_ELEMENTS(jit([&](A& p, const A& same) { return p = b, eval(same + 1); })(twice, twice),
                    2, 3);
    EXPECT_ELEMENTS(jit([&](A& p) { return p = b, eval(captured + 1); })(captured), 2, 3);
  });
  A first, second;
  EXPECT_EQ(warnings_of([&] { jit([](A& p, A& q) { p = q = ones<int>({2}); })(first, second); }),
            "");
  EXPECT_ELEMENTS(first, 1, 1);
}

TEST(Jit, AFixedArrayFollowsItsOwnRules) {
  using A = Array<int>;
  A a = array<int>({1});
  FixedArray<int> fixed = array<int>({2, 3});
  warnings_of([&] {
    jit([](A& p, A& q) { std::swap(p, q); })(a, static_cast<A&>(fixed));
    EXPECT_THROW(jit([](A& p, A& q) { q.resize({3}), p += 1; })(a, static_cast<A&>(fixed)),
                 ShapeError);
  });
  EXPECT_ELEMENTS(a, 2, 3);
  EXPECT_ELEMENTS(fixed, 1);
}

}  // namespace
}  // namespace test
