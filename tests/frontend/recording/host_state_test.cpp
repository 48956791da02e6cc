// A recorded function that changes host state which it reads is refused, and no other is.
#include <memory>

#include "trace_support.hpp"

namespace test::host_state {
namespace {

using A = Array<double>;
using Index = Val<std::int64_t>;
using Step = std::function<void(A&)>;
using ItemBody = std::function<void(Index, Ref<double>)>;

void nothing() {}

/// The error holds both texts, and the argument stays as it was.
void expect_refused(const std::function<void(A&)>& call, const char* block, const char* cure) {
  A u = array<double>({-2, 3});
  EXPECT_THAT([&] { call(u); }, testing::ThrowsMessage<TraceError>(testing::AllOf(
                                    testing::ContainsRegex(block), testing::HasSubstr(cure))));
  EXPECT_ELEMENTS(u, -2, 3);
}

/// By each way of tracing it.
void expect_traced_refused(const Step& step, const char* block) {
  const auto loss = [&](A x) { return step(x), sum(x); };
  expect_refused(jit(step), block, "0-d Array");
  expect_refused(jit(step, frozen), block, "0-d Array");
  expect_refused([&](A& u) { static_cast<void>(to_stablehlo(step, u)); }, block, "0-d Array");
  expect_refused([&](A& u) { static_cast<void>(vjp(loss, u)); }, block, "0-d Array");
}

void expect_kernel_refused(const ItemBody& body, const char* block) {
  const auto whole = [&](Item it, Ref<double> y) { body(it.index(0), y); };
  const Step launch = [&](A& u) { kernel(whole).launch({2}, u); };
  expect_refused(launch, block, "Val");
  expect_refused(jit(launch), block, "Val");
  expect_refused([&](A& u) { kernel(whole, frozen).launch({2}, u); }, block, "Val");
}

/// Twice under jit, against twice untraced.
void expect_as_untraced(const Step& step) {
  A plain = array<double>({-2, 3}), traced = plain;
  const auto f = jit(step);
  for (int call = 0; call < 2; ++call) step(plain), f(traced);
  EXPECT_EQ(traced.to_vector(), plain.to_vector());
}

TEST(HostState, ACounterInAFunction) {
  double t = 0;
  expect_traced_refused([&](A& u) { u += t += 0.1; }, "Two recordings of the [a-z ]+ (at|of)");
  expect_kernel_refused([&](Index i, Ref<double> y) { y(i) += ++t; },
                        "Two recordings of the kernel at host_state_test.cpp");
  expect_refused([&](A& u) { u = map([&](auto x) { return x + ++t; }, u); }, "map", "Val");
  expect_refused([&](A& u) { u = scan(u, 0.0, [&](auto a, auto b) { return a + b * ++t; }); },
                 "scan", "Val");
  expect_refused([&](A& u) { u += grad([&](const A& x) { return sum(x * ++t); })(u); },
                 "the grad at", "argument");
  expect_refused([&](A& u) { jit([&](A& x) { return x += 1, ++t; })(u); }, "the jit at",
                 "argument");
  auto p = std::make_unique<A>(ones({2})), q = std::make_unique<A>(ones({2}));
  expect_refused(jit([&](A& u) { u += *p, std::swap(p, q); }), "the jit at", "argument");
  bool is_first = true;
  expect_refused(jit([&](A& u) {
                   if (std::exchange(is_first, false)) u *= 2;
                 }),
                 "the jit at", "argument");
}

TEST(HostState, ACounterThatActsOnlyAtALaterCall) {
  int calls = 0;
  const auto f = jit([&](A& u) {
    if (++calls % 10 == 0) u *= 2;
  });
  A u = ones({1});
  const auto ten_calls = [&] {
    for (int call = 0; call < 10; ++call) f(u);
  };
  EXPECT_REFUSED(ten_calls(), TraceError, "Two recordings");
  EXPECT_ELEMENTS(u, 1);
}

TEST(HostState, ACounterInAnArrayLoop) {
  const auto halving = [](int count, int period) {
    return [=](A& u) {
      int step = 0;
      const auto body = [&](A& v) {
        v += 1;
        if (++step % period == 0) v *= 0.5;
      };
      repeat_n(2, [&] { u += 1; });
      repeat_n(count, body, u);
    };
  };
  expect_traced_refused(halving(20, 10), "repeat_n number 2 in .* on iteration 10");
  expect_refused(jit(halving(3000, 2500)), "on iteration 2500", "0-d Array");
  int steps = 0;
  expect_refused(jit([&](A& u) { repeat_n(5, [&] { u *= ++steps % 500 == 0 ? 2 : 3; }); }),
                 "repeat_n", "0-d Array");
  expect_refused(jit([](A& u) {
                   int step = 0;
                   while_loop([&] { return sum(u) < 9; }, [&] { u += ++step < 50 ? 1 : 2; });
                 }),
                 "while_loop number 1", "0-d Array");
}

TEST(HostState, ACounterThatStartsAtALaterCall) {
  double t = 0, dt = 0;
  const auto f = jit([&](A& u) { repeat_n(3, [&] { u += t, t += dt; }); });
  A u = zeros({1});
  for (int call = 1; call < 4; ++call) t = call, f(u);
  dt = 1;
  EXPECT_REFUSED(f(u), TraceError, "second iteration");
  EXPECT_ELEMENTS(u, 18);
}

TEST(HostState, WhatFollowsAnArrayBlock) {
  expect_traced_refused(
      [](A& u) {
        double t = 0;
        repeat_n(
            10, [&](A& v) { v += 1, t += 0.1; }, u);
        u /= t;
      },
      "repeat_n number 1 in .* read later");
  expect_traced_refused(
      [](A& u) {
        double sign = 1;
        cond(sum(u) > 0, nothing, nothing);
        cond(
            sum(u) < 0, [&] { sign = -1; }, [&] { sign = 1; });
        u *= sign;
      },
      "cond number 2 in");
  expect_refused(jit([](A& u) {
                   const A other = u * 2, *chosen = &u;
                   while_loop([&] { return sum(u) < 0; }, [&] { u += 1, chosen = &other; });
                   u += *chosen;
                 }),
                 "while_loop number 1", "0-d Array");
  expect_refused(
      [](A& u) {
        jit([](A& x) {
          int turns = 0;
          repeat_n(4, [&] { x += 1, ++turns; });
          return turns;
        })(u);
      },
      "repeat_n", "0-d Array");
  expect_refused(jit([](A& u) {
                   const A other = u * 2, *p = &u, *q = &other;
                   while_loop([&] { return sum(u) < 2; }, [&] { u += 1, std::swap(p, q); });
                   u += *p;
                 }),
                 "while_loop number 1", "0-d Array");
}

TEST(HostState, AFlagThatABodySetsForGood) {
  double sign = 1;
  bool is_on = true;
  const auto flip = [&] { sign = -1; };
  const std::pair<Step, const char*> steps[] = {
      {[&](A& u) { cond(sum(u) < 0, flip, nothing); }, "cond number 1"},
      {[&](A& u) { cond(sum(u) > 0, nothing, flip); }, "cond number 1"},
      {[&](A& u) { repeat_n(2, [&] { cond(sum(u) > 0, nothing, flip); }); }, "cond number 1"},
      {[&](A& u) {
         cond(
             sum(u) > 0, [&] { cond(sum(u) < 0, flip, nothing); }, nothing);
       },
       "cond number 2"}};
  for (const auto& [step, block] : steps) {
    const auto f = jit([&, first = step](A& u) {
      if (is_on) first(u);
      u *= sign;
    });
    // Also where the block comes into play at a later call, and at the call after the refusal.
    sign = 1, is_on = false;
    f(ones({2}));
    is_on = true;
    expect_refused(f, block, "0-d Array");
    expect_refused(f, block, "0-d Array");
  }
  sign = 1;
  expect_refused(
      [&](A& u) {
        kernel([&](Item it, Ref<double> y) {
          const Index i = it.index(0);
          when(y(i) > 0, [&] { y(i) += 1; }).otherwise([&] { y(i) = 0, flip(); });
          y(i) *= sign;
        }).launch({2}, u);
      },
      "the when at", "Val");
}

TEST(HostState, ACounterInNestedLoops) {
  expect_refused(jit([](A& u) {
                   int step = 0;
                   repeat_n(50, [&] { repeat_n(50, [&] { u *= ++step % 2000 == 0 ? 2 : 3; }); });
                 }),
                 "repeat_n number 2", "0-d Array");
  expect_kernel_refused(
      [](Index i, Ref<double> y) {
        double sign = 1;
        loop(0, 5, [&](Index) { y(i) += 1, sign = -sign; });
        y(i) *= sign;
      },
      "the loop at .* read later");
}

TEST(HostState, ACounterInAKernelsLoop) {
  expect_kernel_refused(
      [](Index /*i*/, Ref<double> y) {
        double t = 0;
        loop(0, 4, [&](Index) { t += 0.5, y(0) += t; });
      },
      "the loop at host_state_test.cpp:[0-9]+ in the kernel .* second iteration");
  expect_kernel_refused(
      [](Index i, Ref<double> y) {
        int turn = 0;
        loop_while([&] { return y(i) < 9; }, [&] { y(i) += ++turn % 4 == 0 ? 1 : 2; });
      },
      "the loop_while at .* iteration 4");
  expect_kernel_refused(
      [](Index i, Ref<double> y) {
        int turns = 0;
        loop(0, i, [&](Index) { y(i) += 1, turns = 1; });
        y(i) *= turns;
      },
      "the loop at .* read later");
}

TEST(HostState, APlainVariableSetInAWhen) {
  expect_kernel_refused(
      [](Index i, Ref<double> y) {
        double s = 1;
        when(y(i) < 0, [&] { s = -1; });
        y(i) *= s;
      },
      "the when at host_state_test.cpp");
  // Each block undoes the one before, and all lie within others.
  const std::string culprit = "the when at host_state_test.cpp:" + std::to_string(__LINE__ + 8);
  expect_kernel_refused(
      [](Index i, Ref<double> y) {
        loop(0, 2, [&](Index) {
          when(i >= 0, [&] {
            double s = 1;
            when(y(i) > 9, [&] { y(i) = 0; });
            when(y(i) < 0, [&] { y(i) -= 1, s = -1; });
            when(y(i) > 0, [&] { y(i) += 1, s = 1; });
            y(i) *= s;
          });
        });
      },
      culprit.c_str());
  expect_kernel_refused(
      [](Index i, Ref<double> y) {
        Val<double> low = 1, high = 2, *chosen = &low;
        when(y(i) < 0, [&] { low += 1, chosen = &low; }).otherwise([&] {
          high += 1, chosen = &high;
        });
        y(i) = *chosen;
      },
      "the when at .* read later");
}

TEST(HostState, AReturnFromAKernelsBody) {
  expect_kernel_refused(
      [](Index i, Ref<double> y) {
        when(i >= 1, [&] { return; });
        y(i) = 1;
      },
      "the when at .* records nothing");
  expect_kernel_refused(
      [](Index i, Ref<double> y) { when(i < 1, [&] { y(i) = 1; }).otherwise(nothing); },
      "records nothing");
  expect_kernel_refused([](Index i, Ref<double> y) { when(i < 1, [&] { return y(i) + 1; }); },
                        "the when at .* returns a value");
  expect_kernel_refused(
      [](Index i, Ref<double> y) { loop(0, 3, [&](Index) { return y(i) += 1, false; }); },
      "the loop at .* returns a value");
}

TEST(HostState, ARefusedFunctionRunsOnceItKeepsTheRule) {
  bool counts = true;
  const auto f = jit([&](A& u) {
    int step = 0;
    repeat_n(20, [&] { u += counts && ++step % 10 == 0 ? 2 : 1; });
  });
  expect_refused(f, "iteration 10", "0-d Array");
  counts = false;
  A u = zeros({1});
  f(u);
  EXPECT_ELEMENTS(u, 20);
}

TEST(HostState, CatchingTheRefusalDoesNotHideIt) {
  expect_refused(jit([](A& u) {
                   try {
                     repeat_n(3, [&, t = 0]() mutable { u += ++t; });
                   } catch (const TraceError&) {
                   }
                 }),
                 "repeat_n", "0-d Array");
}

TEST(HostState, MemoryThatIsAlsoReachedByAPointer) {
  std::vector<double> host(100000, 7);
  const View<double> buffer = wrap(host.data(), {2}), whole = wrap(host.data(), {100000});
  A own = zeros({2}, cpu());
  double* const pointer = own.data();
  const auto refused = [&](const auto& f, const auto&... arguments) {
    A s = zeros({2}, cpu());
    EXPECT_REFUSED(jit(f)(s, arguments...), TraceError, "through a pointer");
    EXPECT_ELEMENTS(s, 0, 0);
  };
  refused([&](A& s) {
    for (const int k : {1, 2, 3}) host[0] = k, s += buffer;
  });
  refused(
      [&](A& s, const View<double>& given) {
        for (const int k : {1, 2, 1}) host[1] = k, s += given;
      },
      flip(buffer));
  refused([&](A& s) {
    for (const int k : {1, 2}) host.back() = k, s += sum(whole);
  });
  refused([&](A& s) {
    for (const int k : {1, 2}) pointer[0] = k, s += own;
  });
  refused([&](A& s) { host[0] += 1, s += buffer; });
  refused([&](A& s) { s += buffer, host[0] = -1; });
  host.assign(host.size(), 7);
  const auto after_a_loop = [&](A& s) {
    host[0] = 0;
    repeat_n(10, [&] { host[0] += 1, s += 1; });
    s += buffer;
  };
  EXPECT_REFUSED(jit(after_a_loop)(zeros({2}, cpu())), TraceError, "repeat_n");
  host[0] = 7;
  const auto reads_back = jit([&](const View<double>& v) { return v += 1, v * host[0]; });
  reads_back(View<double>(zeros({2}, cpu())));
  EXPECT_REFUSED(reads_back(buffer), TraceError, "through a pointer");
  refused([&](A& s) { buffer(0) = sum(s), s += host[0]; });
  refused([&](A& s, const View<double>& given) { given() = 0, s *= host[4] > 1 ? 2 : 3; }, whole);
  EXPECT_EQ(std::count(host.begin(), host.end(), 7), std::ssize(host));
}

TEST(HostState, AStaleFormulaThrowsAsItDoesUntraced) {
  const auto f = [](A& out, const A& in) {
    const auto t = 2 * in;
    out += 1;
    return eval(t);
  };
  const auto in_a_body = [](A& u) {
    const auto body = [&](A& v) {
      const auto t = 2 * u;
      v += 1;
      v *= t;
    };
    cond(
        sum(u) > 0, body, [](A&) {}, u);
  };
  A a = ones({2});
  EXPECT_REFUSED(jit(f)(a, a), Error, "assigned to after");
  EXPECT_REFUSED(jit(in_a_body)(a), Error, "assigned to after");
  EXPECT_ELEMENTS(a, 1, 1);
  EXPECT_REFUSED(f(a, a), Error, "assigned to after");
  EXPECT_REFUSED(in_a_body(a), Error, "assigned to after");
}

TEST(HostState, RecordingAgainLeavesFormulasFresh) {
  A a = ones({2});
  const Expr<double> outside = a + 1;
  const auto f = jit([&](A& u) { u = outside, a = 0; });
  EXPECT_THAT(explain(f, zeros({2})), testing::HasSubstr("kernel"));
  A u = zeros({2});
  f(u);
  EXPECT_ELEMENTS(u, 2, 2);
  EXPECT_REFUSED(f(u), Error, "assigned to after");
  expect_as_untraced([](A& x) {
    const auto twice = 2 * x;
    cond(
        sum(x) > 1, [&] { x = twice; }, [&] { x = twice + 1; });
  });
}

TEST(HostState, LegalFunctionsPass) {
  int prints = 0;
  double scratch = 0;
  std::optional<double> cached;
  A left = ones({2}), right = zeros({2});
  const auto scale = kernel([&](Item it, Ref<double> x) {
    when(it.index(0) == 0, nothing).otherwise([&] { ++prints, x(1) *= scratch; });
  });
  // State that is never read, or is set before each reading, or is set once for good.
  expect_as_untraced([&](A& u) {
    repeat_n(3, [&] {
      ++prints;
      if (!cached) cached = 2;
      for (const double factor : {2.0, 0.5, 3.0}) scratch = factor, scale.launch({2}, u);
      cond(
          sum(u) > 0, [&] { ++prints, u -= *cached; }, nothing);
    });
  });
  // A copy of an element that only a body uses.
  expect_as_untraced([](A& u) {
    kernel([](Item /*it*/, Ref<std::array<double, 2>> x) {
      auto q = x(0);
      q[0] += 1;
      when(q[1] > 0, [&] { x(0) = q; });
      q[1] += 1;
      loop(0, 2, [&](Index) { x(0) = q; });
    }).launch({1}, reinterpret<std::array<double, 2>>(u));
  });
  // Arrays and Generators that only some bodies use.
  expect_as_untraced([&](A& u) {
    random::Generator g(1), copy = g;
    A a = u, b = u;
    const auto draw = [&] { a += g.uniform<double>({2}) * left; };
    cond(sum(u) > 0, draw, [&] { b += right; });
    repeat_n(
        3, [](A& p, A& q) { std::swap(p, q); }, a, b);
    std::swap(a, b);
    u = a - b + g.uniform<double>({2}) - copy.uniform<double>({2});
  });
  expect_as_untraced([&](A& u) {
    const auto f = [&](A x) {
      cond(
          sum(x) > 0, [&] { x *= left + 1; }, nothing);
      return x;
    };
    auto [y, pullback] = vjp(f, u);
    A later = y + 1;
    u = pullback(later);
  });
}

}  // namespace
}  // namespace test::host_state
