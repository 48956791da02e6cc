// cond and loops, traced and not; and each mistake that tracing refuses.
#include <future>

#include "trace_support.hpp"

namespace test {
namespace {

struct Orbit {
  Array<int> value;
  Array<int> steps;
  int factor = 3;
};

void collatz(Orbit& orbit) {
  const auto step = [](Orbit& o) {
    cond(
        o.value % 2 == 0, [](Orbit& p) { p.value /= 2; },
        [](Orbit& p) { p.value = p.factor * p.value + 1; }, o);
    o.steps += 1;
  };
  while_loop([](const Orbit& o) { return o.value != 1; }, step, orbit);
}

TEST(Flow, ALoopOfBranchesRunsTracedAndNot) {
  const auto traced = jit(collatz);
  for (const auto& [start, steps] : {std::pair(27, 111), std::pair(1, 0), std::pair(6, 8)}) {
    Orbit plain{full<int>({}, start), zeros<int>({})}, other = plain;
    collatz(plain);
    traced(other);
    EXPECT_EQ(plain.steps.item(), steps);
    EXPECT_EQ(other.steps.item(), steps);
  }
}

TEST(Flow, ABodyMaySwapItsStateAndWriteItsCaptures) {
  struct Pair {
    Array<int> a, b;
  };
  Array<int> total = zeros<int>({1});
  const auto fibonacci = jit([&](Pair& pair, const Array<int>& count, Expr<int> bonus) {
    const auto step = [&](Pair& p) {
      p.a += p.b;
      std::swap(p.a, p.b);
      total += bonus;
    };
    repeat_n(4, step, pair);
    repeat_n(0, step, pair);
    repeat_n(count, step, pair);
  });
  Pair pair{zeros<int>({2}), ones<int>({2})};
  fibonacci(pair, full<int>({}, 6), 1);
  EXPECT_ELEMENTS(pair.a, 55, 55);
  fibonacci(pair, full<int>({}, -1), 10);
  EXPECT_ELEMENTS(pair.a, 377, 377);
  EXPECT_ELEMENTS(total, 50);
}

TEST(Flow, ATraceHoldsALoopsBodyOnce) {
  const auto f = [](Array<float>& x) {
    repeat_n(
        1000000, [](Array<float>& y) { y = sin(y); }, x);
  };
  EXPECT_THAT(explain(f, ones<float>({8})), testing::HasSubstr(": sin; reads"));
}

TEST(TraceErrors, ReadingAValue) {
  const Array<int> x = ones<int>({1});
  const auto refused = [&](auto f) {
    EXPECT_REFUSED(jit(f)(x), TraceError, "use where, cond or while_loop");
  };
  refused([](const Array<int>& a) { return a * a.item(); });
  refused([](const Array<int>& a) { static_cast<void>(a.span<1>()); });
  refused([](const Array<int>& a) { std::cout << a; });
  refused([&](const Array<int>& /*a*/) { static_cast<void>(x.to_vector()); });
  EXPECT_REFUSED(jit([](random::Generator& g) { return g.state(); })(random::Generator(1)),
                 TraceError, "Copy the Generator");
  EXPECT_EQ(x.item(), 1);
}

TEST(TraceErrors, ASizeThatDependsOnData) {
  const auto refused = [&](auto f) {
    EXPECT_REFUSED(jit(f)(ones<int>({3})), TraceError, "Keep the shape fixed");
  };
  refused([](const Array<int>& a) { return nonzero(a); });
  refused([](const Array<int>& a) { return extract(a > 0, a); });
  refused([](const Array<int>& a) { return unique(a); });
  refused([](const Array<int>& a) { return bincount(a); });
}

TEST(TraceErrors, ChangingWhatIsPlain) {
  Orbit orbit{ones<int>({}), ones<int>({})};
  const auto bump = [](Orbit& o) {
    o.value += 1;
    ++o.factor;
  };
  EXPECT_REFUSED(jit([&](int /*first*/, Orbit& o) { bump(o); })(1, orbit), TraceError,
                 "changes in argument 2");
  EXPECT_REFUSED(jit([&](Orbit& o) { repeat_n(2, bump, o); })(orbit), TraceError, "0-d Array");
  EXPECT_REFUSED(
      jit([](std::vector<Array<int>>& list) { list.emplace_back(); })(std::vector<Array<int>>()),
      TraceError, "size of a container");
  EXPECT_REFUSED(jit([](Tracked<int>& t) { t = t + 1; })(tracked(1)), TraceError,
                 "tracked number is assigned");
  EXPECT_EQ(orbit.factor, 3);
  EXPECT_EQ(orbit.value.item(), 1);
}

TEST(TraceErrors, ChangingShapesInBodiesAndCaptures) {
  Array<int> x = ones<int>({2}), y = ones<int>({2});
  const auto grow = [](Array<int>& a) { a.resize({a.size() + 1}); };
  EXPECT_REFUSED(jit([&](Array<int>& a) { repeat_n(2, grow, a); })(x), TraceError,
                 "from the shape (2,) to (3,)");
  EXPECT_REFUSED(jit([&] { grow(x); })(), TraceError, "Pass that Array as an argument");

  EXPECT_REFUSED(jit([&] { std::swap(x, y); })(), TraceError, "swaps or moves");
  EXPECT_REFUSED(jit([](Array<int>& a) {
                   cond(
                       a > 0, [] {}, [] {});
                 })(x),
                 ShapeError, "one element");
  EXPECT_REFUSED(jit([](Array<int>& a) { while_loop([&] { return sum(a -= 1) > 0; }, [] {}); })(x),
                 TraceError, "test changes");
  EXPECT_REFUSED(jit([](View<int> a) { a += 1; })(broadcast_to(x, {3, 2})), ShapeError,
                 "share memory");
  int host = 0;
  EXPECT_REFUSED(jit([&] { wrap(&host, {}) = 1; })(), TraceError, "Wrap the memory outside");
  EXPECT_ELEMENTS(x, 1, 1);
}

TEST(TraceErrors, ABodyThatChangesWhatIsNoArray) {
  const auto refused = [](auto f, const char* text) {
    EXPECT_REFUSED(jit(f)(ones({2})), TraceError, text);
  };
  refused(
      [](Array<double>& x) {
        Expr<double> chosen = x;
        cond(
            sum(x) > 0, [&] { chosen = x * 2; }, [&] { chosen = x * 100; });
        return eval(chosen);
      },
      "escaped");
  refused([](Array<double>& x) { repeat_n(3, [&, time = 0.0]() mutable { x += ++time; }); },
          "second iteration");
  refused(
      [](Array<double>& x) {
        std::vector<Array<double>> now{x}, next{x};
        repeat_n(4, [&] {
          next[0] = now[0] + 1;
          std::swap(now, next);
        });
      },
      "second iteration");
}

TEST(TraceErrors, ASwapInABodyThatAViewOrACaptureWouldFollow) {
  const auto swap = [](Array<double>& a, Array<double>& b) { std::swap(a, b); };
  const auto refused = [](auto f) {
    EXPECT_REFUSED(jit(f)(ones({2}), zeros({2})), TraceError, "would not follow the swap");
  };
  refused([&](Array<double>& u, Array<double>& v) {
    const View<double> head = u(0);
    repeat_n(
        2, [&](auto&... state) { repeat_n(full<int>({}, 3), swap, state...); }, u, v);
  });
  refused([&](Array<double>& u, Array<double>& v) {
    const View<double> head = u(0);
    const auto step = [&](Array<double>& a, Array<double>& b) { swap(a, b), b += head; };
    repeat_n(
        2, [&](auto&... state) { repeat_n(2, step, state...); }, u, v);
  });
  refused([&](Array<double>& u, Array<double>& v) {
    repeat_n(
        3,
        [&](Array<double>& a, Array<double>& b) {
          swap(a, b);
          b += u;
        },
        u, v);
  });
}

TEST(TraceErrors, UsingAValueOutsideItsTrace) {
  Array<int> leaked;
  std::optional<Expr<int>> number;
  jit([&](const Array<int>& x, Expr<int> k) {
    leaked = x + 1;
    number = k;
  })(ones<int>({2}), 1);
  EXPECT_REFUSED(leaked.to_vector(), TraceError, "escaped");
  EXPECT_REFUSED(leaked += 1, TraceError, "escaped");
  EXPECT_REFUSED(leaked.data(), TraceError, "escaped");
  EXPECT_REFUSED(eval(number.value() + 1), TraceError, "escaped");
  EXPECT_REFUSED(jit([&] { return leaked * 2; })(), TraceError, "escaped");
  EXPECT_REFUSED(jit([](const Array<int>& x) { return x; })(leaked), TraceError, "escaped");
  const auto from_body = [](Array<int>& x) {
    Array<int> inner;
    repeat_n(2, [&] { inner = x + 1; });
    return inner;
  };
  EXPECT_REFUSED(jit(from_body)(ones<int>({2})), TraceError, "escaped");
  leaked = ones<int>({3});
  EXPECT_ELEMENTS(leaked, 1, 1, 1);
}

TEST(TraceErrors, AnotherThreadCannotUseWhatATraceHolds) {
  const auto elsewhere = [](const std::function<void()>& work) {
    std::async(std::launch::async, work).get();
  };
  Array<int> x = ones<int>({2}), captured = zeros<int>({2});
  const auto assigns = [&](Array<int>& y) { elsewhere([&] { y = captured; }); };
  EXPECT_REFUSED(jit(assigns)(x), TraceError, "Another thread");
  const auto reads_what_is_stale = [&](Array<int>& y) {
    captured += y;
    elsewhere([&] { static_cast<void>(eval(captured + 1)); });
  };
  EXPECT_REFUSED(jit(reads_what_is_stale)(x), TraceError, "only its own thread");
  EXPECT_ELEMENTS(x + captured, 1, 1);
}

TEST(TraceErrors, AnExceptionMayNotLeaveABodyAndBeCaught) {
  const auto fails = [](Array<int>& y) { y += 1, y += ones<int>({3}); };
  const auto catching = [](const auto& work) {
    return [=](Array<int>& y) {
      try {
        work(y);
      } catch (const ShapeError&) {
        y *= 2;
      }
    };
  };
  Array<int> x = ones<int>({2});
  const auto loop = [&](Array<int>& y) { repeat_n(2, fails, y); };
  const auto branch = [&](Array<int>& y) {
    cond(
        sum(y) < 0, fails, [](Array<int>&) {}, y);
  };
  EXPECT_REFUSED(jit(catching(loop))(x), TraceError, "An exception left the body");
  EXPECT_REFUSED(jit(catching(branch))(x), TraceError, "An exception left the body");
  EXPECT_REFUSED(jit(loop)(x), ShapeError, "(3");
  jit([&](Array<int>& y) { repeat_n(2, catching(fails), y); })(x);
  EXPECT_ELEMENTS(x, 10, 10);
}

TEST(TraceErrors, StridesAreTheCallersOrAreRefused) {
  const Array<int> a = zeros<int>({3, 4});
  const auto layout = jit([](const View<const int>& v) {
    return array<std::int64_t>({v.strides()[0], v.strides()[1], v.is_contiguous() ? 1 : 0});
  });
  EXPECT_ELEMENTS(layout(a()), 4, 1, 1);
  EXPECT_ELEMENTS(layout(transpose(a)), 1, 4, 0);
  const auto of_a_row = jit([](const View<const int>& v) { return full({}, v(0).strides()[0]); });
  EXPECT_ELEMENTS(of_a_row(a()), 1);
  EXPECT_REFUSED(of_a_row(transpose(a)), TraceError, "not contiguous");
}

}  // namespace
}  // namespace test
