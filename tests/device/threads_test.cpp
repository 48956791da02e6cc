// What threads naturally share.
#include <latch>
#include <thread>

#include "support.hpp"

namespace test {
namespace shared_by_threads {
namespace {

constexpr int thread_count = 4;

template <class Body>
void in_parallel(const Body& body) {
  std::latch start(thread_count);
  std::vector<std::jthread> threads;
  threads.reserve(thread_count);
  for (int own = 0; own < thread_count; ++own) {
    threads.emplace_back([&, own] {
      start.arrive_and_wait();
      EXPECT_NO_THROW(body(own));
    });
  }
}

TEST(Threads, WritePartsOfOneArray) {
  constexpr int turns = 150;
  const auto add = kernel([](Item it, Ref<int> y) { y(it.index(0)) += 1; });
  const auto traced = jit([](View<int> y, const Expr<int>& step) { y += step; });
  using Part = std::function<View<int>(Array<int>&, int)>;
  const std::vector<Part> parts{[](Array<int>& a, int own) { return a(own); },
                                [](Array<int>& a, int own) { return a(all(), own); }};
  for (const Part& part_of : parts) {
    Array<int> a = zeros<int>({thread_count, thread_count});
    in_parallel([&](int own) {
      const Stream stream;
      const StreamScope use(own % 2 == 0 ? stream : current_stream());
      View<int> part = part_of(a, own);
      for (int turn = 0; turn < turns; ++turn) {
        const auto next = part + 1;
        std::this_thread::yield();
        part = next;
        part += flip(part, 0) - part + 1;
        add.launch({thread_count}, part);
        traced(part, part * 0 + 1);
      }
      EXPECT_TRUE(all_equal(part, 4 * turns));
    });
    EXPECT_TRUE(all_equal(a, 4 * turns));
  }
}

TEST(Threads, OutdateOnlyTheFormulasThatReadWhatTheyWrite) {
  Array<int> a = zeros<int>({thread_count + 1, 2});
  const auto written = a(1) + 1;
  const auto untouched = a(thread_count) + 1;
  const auto whole = a + 1;
  in_parallel([&](int own) { a(own) = 5; });
  EXPECT_ELEMENTS(untouched, 1, 1);
  EXPECT_REFUSED(written.to_vector(), Error, "assigned to after");
  EXPECT_REFUSED(whole.to_vector(), Error, "assigned to after");
}

TEST(Threads, ShareATracedFunctionFromItsFirstCall) {
  const Array<double> weights = counted<double>({4});
  const auto loss = [&](const Array<double>& x) { return sum(weights * x * x); };
  const auto descend = jit([&](Array<double>& x, int turns) {
    repeat_n(
        turns, [&](Array<double>& y) { y -= 0.125 * grad(loss)(y); }, x);
  });
  in_parallel([&](int own) {
    for (int turn = 0; turn < 10; ++turn) {
      const int turns = 1 + (own + turn) % 2;
      Array<double> x = full({4}, own + 1.0);
      descend(x, turns);
      const auto expected = [&](int i) { return (own + 1) * std::pow(1 - 0.25 * i, turns); };
      EXPECT_EQ(x.to_vector(), listed(4, expected));
    }
  });
}

TEST(Threads, TraceFunctionsThatReachTheWholeArrayAndWriteARow) {
  constexpr int turns = 60;
  Array<int> a = zeros<int>({thread_count, 64});
  const auto advance = [](Array<int>& all, int row) {
    repeat_n(
        3, [&](Array<int>& b) { b(row) = roll(b(row), 1, 0) + 1; }, all);
  };
  const auto by_argument = jit(advance);
  const auto by_capture = jit([&](int row) { advance(a, row); });
  for (const bool captures : {true, false}) {
    a = zeros<int>(a.shape());
    in_parallel([&](int own) {
      for (int turn = 0; turn < turns; ++turn) {
        if (captures) by_capture(own);
        else by_argument(a, own);
        a(own) += 1;
      }
      EXPECT_TRUE(all_equal(a(own), 4 * turns));
    });
  }
}

TEST(Threads, TraceAFunctionThatTakesAViewAndWritesARow) {
  constexpr int turns = 100;
  Array<int> a = zeros<int>({thread_count, 2050});
  const View<int> inner = a(all(), range(1, -1));
  const auto advance = jit([](View<int> field, int row) {
    repeat_n(
        3, [&](View<int>& b) { b(row) = roll(b(row), 1, 0) + 1; }, field);
  });
  in_parallel([&](int own) {
    for (int turn = 0; turn < turns; ++turn) advance(inner, own);
  });
  EXPECT_TRUE(all_equal(inner, 3 * turns));
}

}  // namespace
}  // namespace shared_by_threads
}  // namespace test
