// A user's kernel gives the same under XLA as when it is launched.
#include <random>

#include "client.hpp"
#include "kernel/recorded_run.hpp"
#include "kernel/samples.hpp"

namespace test::samples {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(XlaKernels, TheWholeLanguage) {
  for (const Sample& sample : all_samples()) {
    SCOPED_TRACE(sample.name);
    const auto compiled = client().compile(sample.run, random_input(0));
    for (int seed = 0; seed < 5; ++seed)
      expect_close(compiled(random_input(seed)), sample.run(random_input(seed)));
  }
}

TEST(XlaKernels, Derivatives) {
  const Doubles x = random_input(8);
  const auto check = [&](const auto& function) {
    const auto slopes = [&](const Doubles& at) { return gradient_of(function)(at); };
    expect_close(client().compile(slopes, x)(x), slopes(x));
  };
  check(launch_into({6, 5}, {6, 5}, stencil));
  check(launch_into({6}, {6, 6}, ragged_loops));
  check(gradient_of(launch_into({6}, {6}, pairs)));
}

TEST(XlaKernels, RandomKernelsAndTheirGradients) {
  for (unsigned seed = 0; seed < seed_count(1); ++seed) {
    SCOPED_TRACE(seed);
    const auto steps = random_kernel::Generator(seed, false).kernel();
    const auto both = [&](const Doubles& at, const Array<int>& counts) {
      return value_and_grad([&](const Doubles& y) {
        return random_kernel::launched_loss<Item>(steps, y, counts, random::Generator(seed));
      })(at);
    };
    const Doubles x = random_input(seed, {random_kernel::numbers});
    const Array<int> lengths = random::Generator(seed).integers<int>(0, 8, {random_kernel::items});
    const auto [found, found_slopes] = client().compile(both, x, lengths)(x, lengths);
    const auto [value, slopes] = both(x, lengths);
    expect_close(found, value);
    expect_close(found_slopes, slopes);
  }
}

TEST(XlaKernels, Batches) {
  for (const auto& run : {launch_into({6}, {6, 6}, ragged_loops), std::function(in_control_flow)}) {
    const Doubles x = random_input(9, {3, 6, 5});
    const auto all = [&](const Doubles& each) { return vmap(run)(each); };
    const Doubles found = client().compile(all, x)(x);
    for (int i = 0; i < 3; ++i) expect_close(found(i), run(x(i)));
  }
}

/// Loads and writes at indices of every kind that the export tells apart, of which many are
/// outside.
void random_accesses(unsigned seed, Item it, In x, const std::array<Out, 7>& y) {
  std::mt19937 engine(seed);
  const auto pick = [&](int low, int high) {
    return low + static_cast<int>(engine() % (high - low + 1));
  };
  const auto index = [&](int extent, int usual_axis) -> Index {
    const int axis = pick(0, 3) == 0 ? 1 - usual_axis : usual_axis;
    const int step = pick(-2, 2), start = pick(-2, extent);
    switch (pick(0, 7)) {
      case 0: return bucket(x(0, axis), extent + 1);
      case 1: return bucket(x(it.index(axis), 0), extent + 1);
      case 2: return mod(it.index(axis) + start, extent - (step == 0 ? 1 : 0));
      case 3: return cast<int>(it.index(axis) + start) % extent;
      case 4: return it.index(axis) + step / 2;
      case 5: return extent - 1 - it.index(axis) + step / 2;
      default: return step * it.index(axis) + start;
    }
  };
  for (int k = 0; k < 6; ++k) {
    const Index a = index(6, 0), b = index(5, 1), i = index(3, k % 2), j = index(4, 1 - k % 2);
    const Val<double> value = x.get_or(0.5, a, b);
    const bool is_masked = pick(0, 1) == 1;
    when((i >= 0) & (i < 3) & (j >= 0) & (j < 4) & (value > (is_masked ? 0 : -1)),
         [&, kind = pick(0, 4)] {
           if (kind == 0) y[k](i, j) = x(i, j);
           if (kind == 1) atomic_add(y[k](i, j), value);
           if (kind == 2) atomic_max(y[k](i, j), value);
           if (kind == 3) atomic_add(y[6](0, k % 4), atomic_add(y[k](i, j), 1));
           if (kind == 4) atomic_add(y[6](1, k % 4), atomic_compare_exchange(y[k](i, j), 0, 2));
         });
  }
}

TEST(XlaKernels, RandomAccesses) {
  for (unsigned seed = 0; seed < seed_count(2); ++seed) {
    SCOPED_TRACE(seed);
    const auto run = [seed](const Doubles& given) {
      std::array<Doubles, 7> written;
      written.fill(zeros<double>({3, 4}));
      kernel([seed](Item it, In x, const std::array<Out, 7>& y) {
        random_accesses(seed, it, x, y);
      }).launch({4 - seed % 4, 3}, given, written);
      return eval(stack(std::vector(written.begin(), written.end())));
    };
    const Doubles x = random_input(seed);
    expect_close(client().compile(run, x)(x), run(x));
  }
}

TEST(XlaKernels, DrawsAreThoseOfALaunch) {
  const auto walk = [](Doubles& x, random::Generator& generator) {
    kernel([](Item it, Out y, random::Source source) {
      loop(0, source.integers(0, 4),
           [&](const Index& /*k*/) { y(it.index(0), it.index(1)) += source.normal(); });
    }).launch(x.shape(), x, generator);
  };
  Doubles ours = random_input(1), theirs = ours;
  random::Generator first(5), second(5);
  const auto compiled = client().compile(walk, theirs, second);
  for (int call = 0; call < 2; ++call) {
    walk(ours, first);
    compiled(theirs, second);
    expect_close(theirs, ours);
  }
}

TEST(XlaKernels, FollowTheirHostState) {
  double captured = 1, passed = 1;
  const auto affine = kernel([&](Item it, Out y, Val<double> shift, Val<int> count) {
    loop(0, count, [&](const Index& /*k*/) { y(it.index(0)) = y(it.index(0)) * captured + shift; });
  });
  const auto run = [&](Doubles& y, Expr<int> count) { affine.launch({2}, y, passed, count); };
  const auto compiled = client().compile(run, ones<double>({2}), 1);
  for (int call = 1; call < 6; ++call) {
    captured = call;
    passed = 10 * call;
    Doubles y = ones<double>({2});
    compiled(y, 2);
    EXPECT_TRUE(all_equal(y, (captured + passed) * captured + passed)) << call;
  }
}

TEST(XlaKernels, OnlyAnAccessThatRunsIsChecked) {
  const auto chase = [](const Array<int>& next, const Array<int>& start) {
    Array<int> steps = zeros<int>({3});
    kernel("chase", [](Item it, Ref<const int> links, Ref<const int> first, Ref<int> count) {
      Val<int> at = first(it.index(0));
      loop_while([&] { return at >= 0; },
                 [&] {
                   at = links(at);
                   count(it.index(0)) += 1;
                 });
    }).launch({3}, next, start, steps);
    return steps;
  };
  const Array<int> next = array({1, 2, -1});
  const auto compiled = client().compile(chase, next, next);
  EXPECT_ELEMENTS(compiled(next, array({0, -7, 2})), 3, 0, 1);
  EXPECT_REFUSED(compiled(next, array({0, 5, 2})), IndexError,
                 "index 5 is outside axis 0 of argument 1 ");
  // A bad index reads 0, which here would go round for ever.
  EXPECT_REFUSED(compiled(array({9, 0, 0}), next), IndexError, "the kernel chase at");

  const auto shifted = [](Doubles& x, Expr<int> rows) {
    kernel([](Item it, Out y, Val<int> count) {
      when(it.index(0) < count, [&] { y(it.index(0), it.index(0) + 1) = 1; });
    }).launch({3}, x, rows);
  };
  Doubles x = zeros<double>({3, 3});
  const auto shift = client().compile(shifted, x, 0);
  shift(x, 2);
  EXPECT_ELEMENTS(x, 0, 1, 0, 0, 0, 1, 0, 0, 0);
  EXPECT_REFUSED(shift(x, 3), IndexError, "index 3 is outside axis 1 of argument 1 ");
}

TEST(XlaKernels, AGuardOnThePositionMustBeExactToSaveACheck) {
  const auto outcome = [](auto guard) {
    const auto run = launch_into({6}, {6}, [guard](Item it, In x, Out y) {
      const Index i = it.index(0);
      when(guard(i), [&] { y(i) = x(i - 1, 0) + x(2 * i - 1, 0); });
    });
    return client().compile(run, random_input(0))(random_input(0));
  };
  EXPECT_NO_THROW(outcome([](const Index& i) { return (i > 0) & (i <= 3); }));
  EXPECT_NO_THROW(outcome([](const Index& i) { return !((i < 1) | (7 - 2 * i < 0)); }));
  EXPECT_REFUSED(outcome([](const Index& i) { return (i >= 0) & (i < 4); }), IndexError,
                 "index -1 ");
  EXPECT_REFUSED(outcome([](const Index& i) { return (0 < i) & (4 >= i); }), IndexError,
                 "index 7 ");
  EXPECT_REFUSED(outcome([](const Index& i) { return !((i < 1) | (8 - 2 * i < 0)); }), IndexError,
                 "index 7 ");
  EXPECT_REFUSED(outcome([](const Index& i) { return (i == 2) | (i == 4); }), IndexError,
                 "index 7 ");
}

TEST(XlaKernels, ALoopThatNoItemReachesDoesNotRun) {
  const auto guarded = [](Doubles& x, const Doubles& empty, Expr<int> step) {
    kernel([](Item it, Out y, In nothing, Val<int> stride) {
      when(stride > 0, [&] {
        Val<int> k;
        loop_while([&] { return k < 5; }, [&] { k += stride; });
        y(it.index(0)) = k;
      });
      loop(0, stride - 2, [&](const Index& /*k*/) { y(it.index(0)) = nothing(0); });
    }).launch({2}, x, empty, step);
  };
  Doubles x = zeros<double>({2});
  const Doubles empty = zeros<double>({0});
  const auto compiled = client().compile(guarded, x, empty, 0);
  compiled(x, empty, 0);
  EXPECT_ELEMENTS(x, 0, 0);
  compiled(x, empty, 2);
  EXPECT_ELEMENTS(x, 6, 6);
  EXPECT_REFUSED(compiled(x, empty, 3), IndexError, "which is empty");
}

TEST(XlaKernels, AccessesThatFollowTheItemsNeedNoGather) {
  for (const auto& run : {launch_into({6, 5}, {6, 5}, stencil), launch_into({6}, {6}, pairs)}) {
    const std::string text = to_stablehlo(run, random_input(0));
    EXPECT_THAT(text, Not(HasSubstr("gather")));
    EXPECT_THAT(text, Not(HasSubstr("scatter")));
  }
}

TEST(XlaKernels, Shard) {
  if (client().device_count() < 2) GTEST_SKIP() << "the plugin has one device";
  const xla::Shardings rows{xla::Sharding(xla::Mesh{{"x", 2}}, {"x"})};
  const Doubles x = random_input(7);
  for (const auto& run :
       {launch_into({6, 5}, {6, 5}, stencil), launch_into({6}, {6, 6}, ragged_loops),
        launch_into({6, 5}, {4, 5}, gathers_and_sums)})
    expect_close(client().compile(run, rows, x)(x), run(x));
}

TEST(XlaKernels, GroupsAndPrintingAreRefused) {
  const auto grouped = [](Doubles& x) {
    kernel("first", [](GroupItem it, Out y) {
      y(it.index(0)) = it.shuffle(y(it.index(0)), 0);
    }).launch({2}, {2}, x);
  };
  const auto says = [](const Doubles& x) {
    kernel("say", [](Item /*it*/, In y) { print("{}", y(0)); }).launch({1}, x);
  };
  Doubles x = zeros<double>({2});
  EXPECT_REFUSED(client().compile(grouped, x), Unsupported, "the kernel first at");
  EXPECT_REFUSED(to_stablehlo(says, x), Unsupported, "prints");
}

}  // namespace
}  // namespace test::samples
