// Arrays as subscripts, and for_n, through the typed interface. tests/numpy has the random cases.
#include "support.hpp"

namespace {

using namespace test;

template <class A, class V>
concept Assignable = requires(A&& a, V v) {
  std::forward<A>(a) = v;
};

TEST(Subscripts, ReadAsNumPyDoes) {
  Array<int> a = counted<int>({3, 4});
  const Array<int> rows = array({2, -3}), columns = array({1, 3}), k = full({}, 1);
  EXPECT_ELEMENTS(a(rows), 8, 9, 10, 11, 0, 1, 2, 3);
  EXPECT_ELEMENTS(std::as_const(a)(all(), columns), 1, 3, 5, 7, 9, 11);
  EXPECT_ELEMENTS((10 * a)(rows, columns), 90, 30);
  EXPECT_ELEMENTS(transpose(a)(columns(all(), newaxis), rows), 9, 1, 11, 3);
  EXPECT_ELEMENTS(a(k + 1, range(1, -1)), 9, 10);
  EXPECT_ELEMENTS(a(k)(columns), 5, 7);
  EXPECT_EQ(a(k, tracked(2)).item(), 6);
  EXPECT_ELEMENTS(a(a % 5 == 0), 0, 5, 10);
  EXPECT_ELEMENTS(std::as_const(a)(a(all(), 0) > 3, -1), 7, 11);
  EXPECT_EQ(a(k == 1).shape(), Shape({1, 3, 4}));
  EXPECT_EQ(a(k == 0).shape(), Shape({0, 3, 4}));
  EXPECT_EQ(added(&Counters::launches, [&] { return eval(2 * a(rows, columns) + a(k, k)); }), 1);

  static_assert(Assignable<decltype(a(k)), int> && Assignable<decltype(a()(k)), int>);
  static_assert(!Assignable<decltype(std::as_const(a)(k)), int>);
  static_assert(!Assignable<decltype(std::as_const(a)()(a > 0)), int>);
  static_assert(!Assignable<decltype(a(k)(0)), int> && !Assignable<decltype(a(k)), double>);
}

TEST(Subscripts, WritesMayReadTheirDestination) {
  const auto change = [](Array<int>& a) {
    const Array<int> at = array({4, 0, 4}, a.place());
    a(at) += 10;                // 10 1 2 3 24
    a(at) *= 2;                 // 20 1 2 3 48
    a(a(range(1, 4))) = a(at);  // 20 48 20 48 48
    a(a > 20) -= 45;            // 20 3 20 3 3
    a(a(1)) <<= a(a(1));        // 20 3 20 24 3
    a(a == 20) = a(range(3, 5));
  };
  Array<int> plain = counted<int>({5}), traced = plain;
  change(plain);
  jit(change)(traced);
  EXPECT_ELEMENTS(plain, 24, 3, 3, 24, 3);
  EXPECT_ELEMENTS(traced, 24, 3, 3, 24, 3);
}

TEST(Subscripts, KeptInAutoAreFormulas) {
  Array<int> a = counted<int>({4});
  const auto picked = a(array({3, 1})), large = a(a > 1), unread = a(a > 2);
  const auto of_temporary = counted<int>({4})(array({2}));
  EXPECT_ELEMENTS(jit([](const auto& x) { return x + 1; })(picked), 4, 2);
  EXPECT_EQ(large.size(), 2);
  a = 0;
  EXPECT_ELEMENTS(of_temporary, 2);
  EXPECT_ELEMENTS(large, 2, 3);
  EXPECT_REFUSED(picked.to_vector(), Error, "was assigned to after");
  EXPECT_REFUSED(unread.to_vector(), Error, "was assigned to after");
}

TEST(Subscripts, OfAnArrayWithNoStorage) {
  Array<float> empty;
  empty(empty > 0) = 1;
  empty(zeros<int>({0})) += 1;
  EXPECT_EQ(empty(empty > 0).shape(), Shape({0}));
}

TEST(Subscripts, BadOnesAreReported) {
  Array<int> a = counted<int>({3, 4});
  const Array<int> two = array({0, 1}), far = array({1, 4});
  EXPECT_REFUSED(a(two, far).to_vector(), IndexError, "index 4 is outside axis 1");
  EXPECT_REFUSED(a(two, two, two), IndexError, "too many");
  EXPECT_REFUSED(a(two, array({0, 1, 2})), ShapeError, "subscript");
  EXPECT_REFUSED(a(two > 0), ShapeError, "must match the shape (3, 4) from axis 0");
  EXPECT_REFUSED(a(two) = two, ShapeError, "does not broadcast to (2, 4)");
  EXPECT_REFUSED(a(a > 8) = two, ShapeError, "does not broadcast to (3,)");
  EXPECT_REFUSED(a(two.to(other_device())) = 0, PlaceError, "subscript");
  EXPECT_REFUSED(broadcast_to(a, {2, 3, 4})(two) = 0, ShapeError, "share memory");
  EXPECT_REFUSED(jit([](Array<int>& x) { x(x > 3) = -x(x > 3); })(a), TraceError, "where(mask");
  EXPECT_EQ(a.to_vector(), counted<int>({3, 4}).to_vector());

  const auto refuses = [&](const auto& write, const char* message) {
    Array<int> b = a;
    EXPECT_REFUSED((write(b), b.to_vector()), IndexError, message);
  };
  refuses([&](Array<int>& x) { x(far(1), range(1, 3)) = 0; }, "index 4 is outside axis 0");
  refuses(jit([&](Array<int>& x) { x(two, -far - 1) += 1; }), "index -5 is outside axis 1");
  refuses(jit([&](Array<int>& x) { x(x > 8) = two; }), "1 elements more than there are values");
}

TEST(Subscripts, DynamicSlicesAreTakeAndScatter) {
  Array<float> a = zeros<float>({5, 6});
  const Array<int> k = full({}, 2);
  const auto by_name = [](Array<float>& x, const Array<int>& i) {
    scatter(x, i, take(x, i - 1, 1) + 1, 1);
  };
  const auto by_subscript = [](Array<float>& x, const Array<int>& i) {
    x(all(), i) = x(all(), i - 1) + 1;
  };
  EXPECT_EQ(explain(by_subscript, a, k), explain(by_name, a, k));
}

TEST(Subscripts, TracedWritesToPartsOfSlicesStayInPlace) {
  constexpr int n = 300;
  const auto sweep = jit([](Array<int>& a) {
    for_n(3, [&](const Expr<std::int64_t>& k) {
      a(k + 1, range(1, -1)) = a(k, range(1, -1)) + 1;
      a(k + 5, range(1, -1)) += a(k + 1, range(1, -1));
      a(k, k) += 10;
      a(0, k + 3) = 7;
      a(range(none, none, -2), k) -= 1;
    });
  });
  std::vector<int> expected(std::size_t{n} * n);
  const auto at = [&](int i, int j) -> int& { return expected[i * n + j]; };
  for (int k = 0; k < 3; ++k) {
    for (int j = 1; j < n - 1; ++j) at(k + 5, j) += at(k + 1, j) = at(k, j) + 1;
    at(k, k) += 10;
    at(0, k + 3) = 7;
    for (int i = n - 1; i >= 0; i -= 2) at(i, k) -= 1;
  }
  Array<int> a = zeros<int>({n, n});
  // A copy of the array, or of one of the views, would exceed this.
  const MemoryLimit limit(n * n);
  sweep(a);
  EXPECT_EQ(a.to_vector(), expected);
}

struct Recorded {
  Array<double> u, history;
};

TEST(ForN, CountsItsIterations) {
  const Array<double> forcing = counted<double>({20, 2}, other_device());
  const auto run = [&](Recorded& state, const auto& steps) {
    for_n(
        steps,
        [&](const Expr<std::int64_t>& k, Recorded& s) {
          s.u += forcing(k) * cast<double>(k);
          for_n(2, [&](const auto& j) { s.history(k, j) = s.u(j); });
        },
        state);
  };
  const auto check = [&](const auto& function, const auto& steps, int count) {
    Recorded state{zeros<double>({2}, other_device()), zeros<double>({20, 2}, other_device())};
    function(state, steps);
    std::vector<double> expected(40);
    for (int i = 2; i < 2 * count; ++i) expected[i] = expected[i - 2] + i * (i >> 1);
    EXPECT_EQ(state.history.to_vector(), expected);
  };
  for (const int count : {5, 0}) {
    check(run, count, count);
    check(jit(run), count, count);
  }
  check(jit(run), full({}, 4, other_device()), 4);
}

TEST(ForN, CompilesNothingForEachIteration) {
  const Array<float> x = counted<float>({12, 3});
  Array<float> y = zeros<float>({12});
  const auto traced = jit([](const auto& row) { return sum(row); });
  const auto body = [&](const Expr<std::int64_t>& k) {
    y(k) = traced(x(k)) + sum(nn::softmax(x(k) * cast<float>(k)));
  };
  for_n(3, body);
  EXPECT_EQ(added(&Counters::compiles, [&] { for_n(12, body); }), 0);
  EXPECT_THAT(y.to_vector(),
              testing::Pointwise(testing::FloatEq(), listed(12, [](int k) { return 9 * k + 4; })));
}

TEST(ForN, Differentiates) {
  // u is f[0] f[1] f[2] in the end, and the history holds the three running products.
  const auto loss = [](const Array<double>& forcing) {
    Recorded state{ones<double>({}), zeros<double>({3, 2})};
    for_n(
        3,
        [&](const Expr<std::int64_t>& k, Recorded& s) {
          s.u *= forcing(k);
          s.history(k, 1) = s.u;
        },
        state);
    return sum(state.history);
  };
  EXPECT_ELEMENTS(grad(loss)(array<double>({2, 3, 5, 7})), 1 + 3 + 15, 2 + 10, 6, 0);
}

TEST(ForN, AddsTheSlopesOfSlicesInPlace) {
  constexpr int n = 300;
  const auto slopes = jit(grad([](const Array<double>& x) {
    Array<double> total = zeros({n});
    for_n(3, [&](const Expr<std::int64_t>& k) {
      total += x(k) + 2 * x(k + 1);
      total(range(1, none)) += 10 * x(k, range(-1)) + 100 * x(range(1, none), k + 6);
    });
    return sum(total);
  }));
  const Array<double> x = zeros({n, n});
  // There is room for the result, and not for a second array of that size.
  const MemoryLimit limit(sizeof(double) * n * n * 3 / 2);
  EXPECT_ELEMENTS(slopes(x)(range(5), 7), 11, 113, 113, 102, 100);
}

TEST(ForN, ADerivativeKeepsNoCopiesOfAnArrayThatIsOnlyFilled) {
  constexpr int steps = 50, n = 200;
  const auto slopes = jit(grad([](Array<double> u) {
    Array<double> history = zeros({steps, n});
    for_n(steps, [&](const Expr<std::int64_t>& k) { history(k) = u * u; });
    return sum(history);
  }));
  const Array<double> u = counted<double>({n});
  const MemoryLimit limit(sizeof(double) * steps * n * 10);
  EXPECT_ELEMENTS(slopes(u)(range(3)), 0, 2 * steps, 4 * steps);
}

/// The map from x to `scale * x + shift`.
struct Affine {
  std::uint32_t scale, shift;
  bool operator==(const Affine&) const = default;
};

TEST(FoldAlongAxes, KeepsTheOrderOfTheTerms) {
  const auto compose = [](const auto& f, const auto& g) {
    auto both = f;
    field(both, &Affine::scale) = field(f, &Affine::scale) * field(g, &Affine::scale);
    field(both, &Affine::shift) =
        field(f, &Affine::shift) * field(g, &Affine::scale) + field(g, &Affine::shift);
    return both;
  };
  constexpr int planes = 3, rows = 2, length = 67;
  const auto terms = listed(std::int64_t{planes} * rows * length, [](std::uint32_t i) {
    return Affine{2 * i + 1, i * i};
  });
  std::vector<Affine> expected(rows, {5, 9});
  for (std::size_t i = 0; i < terms.size(); ++i) {
    Affine& f = expected[i / length % rows];
    f = {f.scale * terms[i].scale, f.shift * terms[i].scale + terms[i].shift};
  }
  const Array<Affine> x = array(terms, {planes, rows, length});
  const auto fold = [&](const Array<Affine>& a) {
    return reduce(a, Affine{5, 9}, compose, {0, 2});
  };
  EXPECT_EQ(fold(x).to_vector(), expected);
  EXPECT_EQ(jit(fold)(x).to_vector(), expected);

  const Array<int> small = counted<int>({2, 3});
  EXPECT_EQ(reduce(small, 0, std::plus(), -1, keepdims).shape(), Shape({2, 1}));
  EXPECT_ELEMENTS(reduce(small(all(), range(0)), 7, std::plus(), 1), 7, 7);
  EXPECT_REFUSED(reduce(small, 0, std::plus(), {2}), ShapeError, "reduce");
}

}  // namespace
