// `vmap` of a kernel gives what a loop of launches gives.
#include "kernel/recorded_run.hpp"
#include "kernel/samples.hpp"

namespace test::samples {
namespace {

TEST(KernelBatches, TheWholeLanguage) {
  const Doubles x = random_input(3, {4, 6, 5});
  for (const Sample& sample : all_samples()) {
    SCOPED_TRACE(sample.name);
    const Doubles found = vmap(sample.run)(x);
    for (int i = 0; i < 4; ++i) expect_close(found(i), sample.run(x(i)));
  }
}

template <class Function>
void expect_gradients_of_a_loop(const Function& function, const Doubles& x) {
  const auto one = gradient_of(function);
  const Doubles expected = stack(std::tuple(one(Doubles(x(0))), one(Doubles(x(1)))));
  expect_close(vmap(one)(x), expected);
  expect_close(gradient_of(vmap(function))(x), expected);
}

TEST(KernelBatches, InEitherOrderWithGrad) {
  for (const auto& run : {std::function(structs_and_complex_numbers), std::function(views)})
    expect_gradients_of_a_loop(run, random_input(4, {2, 6, 5}));
}

template <class It>
void check_random_batch(unsigned seed) {
  SCOPED_TRACE(seed);
  const auto steps = random_kernel::Generator(seed, std::is_same_v<It, GroupItem>).kernel();
  const Array<int> lengths = random::Generator(seed).integers<int>(0, 8, {random_kernel::items});
  const auto loss = [&](const Doubles& x) {
    return random_kernel::launched_loss<It>(steps, x, lengths, random::Generator(seed));
  };
  expect_gradients_of_a_loop(loss, random_input(seed, {2, random_kernel::numbers}));
}

TEST(KernelBatches, OfRandomKernels) {
  for (unsigned seed = 0; seed < seed_count(1); ++seed) {
    check_random_batch<Item>(seed);
    check_random_batch<GroupItem>(seed);
  }
}

/// The sum of each whole group, times a shared weight. The last group overhangs the range.
Doubles weighted_group_sums(const Doubles& values, const Doubles& weights) {
  Doubles sums = zeros<double>({3});
  kernel([](GroupItem it, In x, In weight, Out y) {
    Out tile = it.local<double>({40});
    tile(it.local_index(0)) = x.get_or(0, it.index(0));
    it.barrier();
    const Val<double> own = tile(39 - it.local_index(0)) * it.local_index(0);
    const Val<double> total = it.reduce(own * own + where(it.in_range(), 1, 0), std::plus());
    when(it.local_index(0) == 0, [&] {
      y(it.group_index(0)) = total * weight(it.group_index(0)) + it.group_count(0) + it.range(0);
    });
  }).launch({100}, {40}, values, weights, sums);
  return sums;
}

TEST(KernelBatches, GroupsNest) {
  const Doubles x = random_input(1, {2, 3, 100}), weights = random_input(2, {2, 3});
  const Doubles found = vmap([](const Doubles& rows, const Doubles& weight) {
    return vmap(weighted_group_sums)(rows, unbatched(weight));
  })(x, weights);
  for (int i = 0; i < 2; ++i) {
    for (int j = 0; j < 3; ++j) expect_close(found(i, j), weighted_group_sums(x(i, j), weights(i)));
  }
}

TEST(KernelBatches, ASharedOperandSumsTheGradientsOfTheActiveReplicas) {
  const auto if_positive = [](const Doubles& weights, const Doubles& values) {
    Doubles sums = ones<double>({3});
    cond(
        values(0) > 0, [&](Doubles& y) { y = weighted_group_sums(values / 40, weights); },
        [](Doubles& /*y*/) {}, sums);
    return sums;
  };
  Doubles x = random_input(1, {3, 100});
  x(all(), 0) = array({0.5, -0.5, 0.25});
  const Doubles weights = random_input(2, {3});
  Doubles by_weights = zeros_like(weights);
  for (int i = 0; i < 3; ++i) by_weights += gradient_of(if_positive)(weights, Doubles(x(i)));
  expect_close(
      gradient_of([&](const Doubles& w) { return vmap(if_positive)(unbatched(w), x); })(weights),
      by_weights);
  expect_close(sum(vmap(gradient_of(if_positive))(unbatched(weights), x), 0), by_weights);

  const auto of_values = [&](const Doubles& values) { return if_positive(weights, values); };
  const Doubles found = gradient_of(vmap(of_values))(x);
  for (int i = 0; i < 3; ++i) expect_close(found(i), gradient_of(of_values)(Doubles(x(i))));
}

TEST(KernelBatches, TakeOneLaunchAndCopyNothingShared) {
  const auto look_up = vmap([](Doubles& x, const Doubles& table) {
    kernel([](Item it, Out y, In t) {
      y(it.index(0)) += t(it.index(0) * 1000);
    }).launch({4}, x, table);
  });
  Doubles x = zeros<double>({64, 4});
  const Doubles table = counted<double>({1 << 18});
  const MemoryLimit limit(8 << 20);
  EXPECT_EQ(added(&Counters::launches, [&] { look_up(x, unbatched(table)); }), 1);
  EXPECT_ELEMENTS(x(63), 0, 1000, 2000, 3000);
}

TEST(KernelBatches, EachReplicaHasItsOwnBounds) {
  const auto pick = vmap([](const Doubles& row, const Array<int>& at) {
    Doubles y = zeros<double>({});
    kernel([](Item /*it*/, In x, Val<int> k, Out out) { out() = x(k); }).launch({}, row, at, y);
    return y;
  });
  const Doubles x = counted<double>({2, 3});
  EXPECT_ELEMENTS(pick(x, array({2, 0})), 2, 3);
  EXPECT_REFUSED(pick(x, array({3, 0})).to_vector(), IndexError,
                 "index 3 is outside axis 0 of argument 1 ");
}

TEST(KernelBatches, InactiveReplicasDoNotRun) {
  const auto report = kernel([](GroupItem it, Out x, Val<int> k) {
    const Val<double> total = it.reduce(x(k), std::plus());
    when(it.index(0) == 0, [&] {
      x(0) = total;
      print("{}", k);
    });
  });
  const auto if_inside = vmap([&](Doubles& row, const Array<int>& at) {
    cond(
        at < 3, [&](Doubles& x) { report.launch({2}, {2}, x, at); }, [](Doubles& /*x*/) {}, row);
  });
  Doubles x = counted<double>({3, 3});
  testing::internal::CaptureStdout();
  if_inside(x, array({7, 2, 9}));
  EXPECT_ELEMENTS(x(all(), 0), 0, 10, 6);
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "2\n");

  // A replica that has ended would index beyond its row.
  const auto fill = vmap([](Doubles& row, Array<int>& at) {
    const auto step = [](Doubles& y, Array<int>& k) {
      kernel([](Item /*it*/, Out out, Val<int> place) { out(place) = -1; }).launch({1}, y, k);
      k += 1;
    };
    while_loop([](const Doubles& /*y*/, const Array<int>& k) { return k < 3; }, step, row, at);
  });
  Array<int> starts = array({3, 0, 2});
  fill(x, starts);
  EXPECT_ELEMENTS(x, 0, 1, 2, -1, -1, -1, 6, 7, -1);
}

TEST(KernelBatches, DrawAsALoopOfLaunchesDoes) {
  const auto shake = [](Doubles& x, random::Generator& generator) {
    kernel([](Item it, Out y, random::Source source) {
      y(it.index(0), it.index(1)) += source.normal() * source.uniform();
    }).launch(x.shape(), x, generator);
  };
  Doubles together = zeros<double>({3, 2, 2}), apart = together;
  random::Generator first(5), second(5);
  vmap(shake)(together, first);
  for (int i = 0; i < 3; ++i) {
    Doubles one = apart(i);
    shake(one, second);
    apart(i) = one;
  }
  expect_close(together, apart);
  EXPECT_EQ(first.uniform({1}).item(), second.uniform({1}).item());
}

TEST(KernelBatches, FollowTheirHostState) {
  double captured = 1;
  const auto scale = kernel([&](Item it, Out y, Val<double> shift) {
    y(it.index(0)) = y(it.index(0)) * captured + shift;
  });
  const auto all = vmap([&](Doubles& y) { scale.launch({2}, y, 10 * captured); });
  for (int call = 1; call < 6; ++call) {
    captured = call;
    Doubles y = ones<double>({3, 2});
    all(y);
    EXPECT_TRUE(all_equal(y, 11 * call)) << call;
  }
}

}  // namespace
}  // namespace test::samples
