// What a kernel may not do, and what it is told. tests/system has the refusals at compile time.
#include "support.hpp"

namespace test {
namespace {

using Index = Val<std::int64_t>;

template <class Function>
void run_items(const Function& function) {
  kernel(function).launch({4}, zeros<int>({4}));
}
template <class Function>
void run_groups(const Function& function) {
  kernel(function).launch({4}, {4}, zeros<int>({4}));
}

TEST(Misuse, AValOutsideItsBlockOrKernel) {
  std::optional<Val<int>> kept;
  const auto leaks = [&](Item it, Ref<int> x) {
    when(it.index(0) > 0, [&] { kept.emplace(1); });
    x(0) = *kept;
  };
  EXPECT_REFUSED(run_items(leaks), TraceError, "outside the when or loop that declared it");
  EXPECT_REFUSED(run_items([&](Item /*it*/, Ref<int> x) { x(0) = *kept; }), TraceError,
                 "escaped from another kernel");
  EXPECT_REFUSED(*kept + 1, TraceError, "exists only while");
  EXPECT_REFUSED(Val<float>(), TraceError, "exists only while");
}

TEST(Misuse, ABarrierThatSomeItemsMayMiss) {
  const std::function<void(GroupItem, Ref<int>)> wrongs[] = {
      [](GroupItem it, Ref<int> /*x*/) { when(it.in_range(), [&] { it.barrier(); }); },
      [](GroupItem it, Ref<int> /*x*/) {
        loop(0, it.local_index(0), [&](const Index& /*k*/) { it.barrier(); });
      },
      [](GroupItem it, Ref<int> /*x*/) {
        loop(0, 3, [&](const Index& k) {
          it.barrier();
          when(k == it.index(0), break_loop);
        });
      },
      [](GroupItem it, Ref<int> /*x*/) {
        Val<bool> flag = true;
        loop(0, 3, [&](const Index& /*k*/) {
          when(flag, [&] { it.barrier(); });
          when(it.lane() == 0, [&] { flag = false; });
        });
      },
      [](GroupItem it, Ref<int> x) { when(atomic_add(x(0), 1) == 0, [&] { it.barrier(); }); },
      [](GroupItem it, Ref<int> x) {
        when(it.lane() < 2, [&] { x(0) = it.shuffle(it.lane(), 0); });
      },
  };
  for (const auto& wrong : wrongs) {
    EXPECT_REFUSED(run_groups([&](GroupItem it, Ref<int> x) { wrong(it, x); }), TraceError,
                   "may differ between the items");
  }
  EXPECT_NO_THROW(run_groups([](GroupItem it, Ref<int> x) {
    when(it.reduce(x(it.index(0)), std::plus()) == 0, [&] { it.barrier(); });
  }));
}

TEST(Misuse, OfStatements) {
  EXPECT_REFUSED(run_items([](Item /*it*/, Ref<int> x) { x(0, 0) = 1; }), TraceError,
                 "Argument 1 has rank 1, and the kernel gives it 2");
  EXPECT_REFUSED(run_items([](Item it, Ref<int> x) { x(it.index(1)) = 1; }), TraceError,
                 "axis 1 of a range of rank 1");
  EXPECT_REFUSED(run_items([](Item /*it*/, Ref<int> /*x*/) { break_loop(); }), TraceError,
                 "outside any loop");
  EXPECT_REFUSED(
      run_items([](Item /*it*/, Ref<int> /*x*/) { loop(0, 1, 0, [](const Index& /*k*/) {}); }),
      TraceError, "step is 0");
  EXPECT_REFUSED(run_items([](Item /*it*/, Ref<int> x) { print("{} {}", x(0)); }), TraceError,
                 "too many fields");
  EXPECT_REFUSED(run_items([](Item /*it*/, Ref<int> x) { print("{:q}", x(0)); }), TraceError,
                 "does not fit");
  EXPECT_REFUSED(run_items([](Item it, Ref<int> /*x*/) { it.private_array<int>({1025}); }),
                 TraceError, "the limit is 4096");
  EXPECT_REFUSED(run_groups([](GroupItem it, Ref<int> /*x*/) {
                   it.local<double>({128, 49});
                 }),
                 TraceError, "the limit is 49152");
  const auto late = [](Item /*it*/, Ref<int> x) {
    auto branch = when(x(0) > 0, [&] { x(1) = 1; });
    x(0) = 1;
    std::move(branch).otherwise([] {});  // NOLINT(performance-move-const-arg)
  };
  EXPECT_REFUSED(run_items(late), TraceError, "at once");
}

TEST(Misuse, OfALaunch) {
  const auto move = kernel(
      [](GroupItem it, Ref<int> to, Ref<const int> from) { to(it.index(0)) = from(it.index(0)); });
  Array<int> a = zeros<int>({4});
  EXPECT_REFUSED(move.launch({4}, {4}, a, a.to(other_device())), PlaceError,
                 "launch: one array is on");
  EXPECT_REFUSED(move.launch({4}, {4}, broadcast_to(a(0), {4}), a), ShapeError, "broadcast");
  EXPECT_REFUSED(move.launch({-4}, {4}, a, a), ShapeError, "negative");
  for (const Shape& group : {Shape{0}, Shape{1025}, Shape{2, 2}})
    EXPECT_REFUSED(move.launch({4}, group, a, a), ShapeError, "from 1 to 1024");
  for (const char* target : {"sm90", "gfx90a:", "gfx942:xnack+:xnack-"})
    EXPECT_REFUSED(move.binary(target, a, a), Unsupported, "architecture");
}

TEST(Misuse, AThrowLeavesNothingBehind) {
  const auto throws = [](Item it, Ref<int> /*x*/) {
    when(it.index(0) > 0, [] { throw std::domain_error("the user's own"); });
  };
  EXPECT_REFUSED(run_items(throws), std::domain_error, "the user's own");
  const auto hides = [&](Item it, Ref<int> x) {
    try {
      throws(it, x);
    } catch (const std::domain_error&) {
      x(0) = 1;
    }
  };
  EXPECT_REFUSED(run_items(hides), TraceError, "caught inside the kernel");
  EXPECT_NO_THROW(run_items([](Item /*it*/, Ref<int> x) { x(0) = 1; }));
}

}  // namespace
}  // namespace test
