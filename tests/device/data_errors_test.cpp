// A bad index or matrix marks its result, and whatever is computed from that.
#include <filesystem>
#include <random>
#include <sstream>
#include <thread>

#include "support.hpp"

namespace test {
namespace data_errors {
namespace {

/// The CPU throws at the statement, and other devices go on. Either way it is left marked.
template <class Statement>
void faulty(const Statement& statement) {
  if (default_device().is_cpu()) {
    EXPECT_THROW(statement(), Error);
  } else {
    statement();
  }
}

void spoil(View<int> target, int index) {
  faulty([&] { target = take(counted<int>({3}), full(target.shape(), index)); });
}

Array<int> spoilt(int index, const Shape& shape = {3}) {
  Array<int> result = zeros<int>(shape);
  spoil(result, index);
  return result;
}

template <class Body>
void on_another_thread(const Body& body) {
  std::thread(body).join();
}

/// No test leaves an error for the next.
class DataErrors : public testing::Test {
  void TearDown() override { EXPECT_NO_THROW(synchronize()); }
};

TEST_F(DataErrors, ALaterErrorDoesNotHideAnEarlierFromSave) {
  const Array<int> r = spoilt(99);
  EXPECT_REFUSED(linalg::cholesky(-eye<double>(2)).to_vector(), LinalgError, "positive definite");
  const std::string path = testing::TempDir() + "spoilt" + std::to_string(getpid()) + ".npy";
  EXPECT_REFUSED(save(path, r), IndexError, "99");
  EXPECT_FALSE(std::filesystem::exists(path));
}

TEST_F(DataErrors, EveryReadThrowsOnAnyThreadUntilTheArrayIsOverwritten) {
  for (const Place place : own_places()) {
    Array<int> r = zeros<int>({3}, place);
    spoil(r, 77);
    const auto read_in_every_way = [&] {
      EXPECT_REFUSED(r.to_vector(), IndexError, "77");
      EXPECT_REFUSED(r(1).item(), IndexError, "77");
      EXPECT_REFUSED(std::ostringstream() << r, IndexError, "77");
      EXPECT_REFUSED(nonzero(r), IndexError, "77");
      EXPECT_REFUSED(r.to(cpu()).host_span<1>(), IndexError, "77");
      EXPECT_REFUSED(r.span<1>(), IndexError, "77");
      std::array<int, 3> memory{};
      EXPECT_REFUSED(wrap(memory.data(), {3}) = r, IndexError, "77");
    };
    on_another_thread(read_in_every_way);
    read_in_every_way();
    r = counted<int>({3}) + 1;
    EXPECT_ELEMENTS(r, 1, 2, 3);
  }
}

TEST_F(DataErrors, PassToAllThatIsComputed) {
  const Array<int> bad = spoilt(55, {2, 2});
  const Array<int> good = counted<int>({2, 2});
  const auto add = kernel([](Item it, Ref<const int> x, Ref<int> y) {
    y(it.index(0), it.index(1)) += x(it.index(0), it.index(1));
  });
  const auto twice = jit([](const Array<int>& x) { return eval(2 * x); });
  const std::vector<std::function<Array<double>(const Array<int>&)>> ways{
      [&](const auto& x) { return cast<double>(x + good); },
      [](const auto& x) { return cast<double>(sum(sort(x))); },
      [](const auto& x) { return cast<double>(cumsum(x)); },
      [](const auto& x) { return linalg::inv(cast<double>(x) + 5 * eye<double>(2)); },
      [](const auto& x) { return abs(fft::fft(cast<double>(x))); },
      [](const auto& x) { return matmul(cast<double>(x), cast<double>(x)); },
      [&](const auto& x) { return cast<double>(twice(x)); },
      [&](const auto& x) { return cast<double>(jit([&] { return eval(x + 1); })()); },
      [](const auto& x) { return cast<double>(x.to(other_device()).to(cpu()).to(x.place())); },
      [](const auto& x) {
        return grad([](const Array<double>& y) { return sum(y * y); })(eval(cast<double>(x)));
      },
      [&](const auto& x) {
        Array<int> y = good;
        add.launch({2, 2}, x, y);
        return eval(cast<double>(y));
      },
      [](const auto& x) {
        Array<int> y = ravel(x);
        scatter(y, {0}, 1);
        y.resize({9});
        return eval(cast<double>(y));
      },
      [](const auto& x) {
        const Stream side;
        return on(side, [&] { return eval(cast<double>(x)); });
      }};
  for (std::size_t i = 0; i < ways.size(); ++i) {
    const Array<double> from_bad = ways[i](bad);
    EXPECT_NO_THROW(ways[i](good).to_vector()) << i;
    EXPECT_REFUSED(from_bad.to_vector(), IndexError, "55") << i;
  }
}

TEST_F(DataErrors, EachResultHasItsOwn) {
  const auto pick = jit([](const Array<int>& x, const Array<int>& at) {
    return eval(cast<int>(cumsum(take(x, at)) + sum(take(x, flip(at, 0)))));
  });
  const Array<int> x = counted<int>({3});
  std::vector<Array<int>> results(12, x);
  for (int turn = 0; turn < 12; ++turn) {
    const Array<int> at = full({3}, turn % 3 == 1 ? 100 + turn : 1);
    if (turn % 3 != 1) results[turn] = pick(x, at);
    else faulty([&] { results[turn] = pick(x, at); });
  }
  for (int turn = 12; turn-- > 0;) {
    if (turn % 3 != 1) {
      EXPECT_ELEMENTS(results[turn], 4, 5, 6);
    } else if (!default_device().is_cpu()) {
      EXPECT_REFUSED(results[turn].to_vector(), IndexError, std::to_string(100 + turn));
    }
  }
}

TEST_F(DataErrors, SynchronizeThrowsEachOfItsThreadsOnce) {
  const Array<int> first = spoilt(11), read = spoilt(22), second = spoilt(33);
  on_another_thread([&] {
    EXPECT_NO_THROW(synchronize());
    EXPECT_ELEMENTS(counted<int>({2}), 0, 1);
    EXPECT_REFUSED(first.to_vector(), IndexError, "11");
  });
  EXPECT_REFUSED(read.to_vector(), IndexError, "22");
  if (!default_device().is_cpu()) {
    EXPECT_REFUSED(synchronize(), IndexError, "11");
    EXPECT_REFUSED(current_stream().synchronize(), IndexError, "33");
  }
  EXPECT_NO_THROW(synchronize());
  EXPECT_REFUSED(second.to_vector(), IndexError, "33");
}

TEST_F(DataErrors, TheFirstOfALongLoopIsTheOneThatIsKept) {
  const auto step = kernel([](Item it, Ref<int> u, Val<int> at) { u(it.index(0)) += u(at); });
  for (const bool in_place : {true, false}) {
    Array<int> u = zeros<int>({1});
    const auto advance = [&](int at) {
      if (in_place) step.launch({1}, u, at);
      else u = u + take(u, at);
    };
    Array<int> before;
    for (int turn = 0; turn < 1000; ++turn) {
      if (turn == 500) before = u + 1;
      if (turn == 600 || turn == 601) faulty([&] { advance(turn); });
      else advance(0);
    }
    EXPECT_ELEMENTS(before, 1);
    // On the CPU both have been thrown, and so the second is no mere consequence.
    EXPECT_REFUSED(u.to_vector(), IndexError, default_device().is_cpu() ? "601" : "600");
  }
}

TEST_F(DataErrors, MarksFollowTheElementsThroughWritesToParts) {
  constexpr int size = 24;
  std::mt19937 draws(5);
  Array<int> a = zeros<int>({size});
  std::vector<bool> is_bad(size);
  const auto any_range = [&] {
    const int begin = static_cast<int>(draws() % size);
    return std::pair(begin, begin + 1 + static_cast<int>(draws() % (size - begin)) / 3);
  };
  for (int turn = 0; turn < 150; ++turn) {
    const auto [begin, end] = any_range();
    const bool spoils = draws() % 3 == 0;
    if (spoils) {
      spoil(a(range(begin, end)), 9);
      EXPECT_THROW(a(begin).item(), IndexError);
    } else {
      a(range(begin, end)) = turn;
    }
    std::fill(is_bad.begin() + begin, is_bad.begin() + end, spoils);
    const auto [first, last] = any_range();
    if (std::count(is_bad.begin() + first, is_bad.begin() + last, true) > 0) {
      EXPECT_THROW(a(range(first, last)).to_vector(), IndexError) << turn;
    } else {
      EXPECT_NO_THROW(a(range(first, last)).to_vector()) << turn;
    }
  }
}

TEST_F(DataErrors, AColumnIsMarkedAlone) {
  Array<int> a = zeros<int>({2, 3});
  spoil(a(all(), 1), 44);
  EXPECT_ELEMENTS(a(all(), 2), 0, 0);
  EXPECT_REFUSED(a(0).to_vector(), IndexError, "44");
  a(all(), 1) = 5;
  EXPECT_ELEMENTS(a, 0, 5, 0, 0, 5, 0);

  const auto expect_cleared = [&](const auto& overwrite) {
    a = zeros<int>({4, 3});
    spoil(a(all(), 1), 45);
    EXPECT_REFUSED(a.to_vector(), IndexError, "45");
    overwrite();
    EXPECT_TRUE(all_equal(a, 1));
  };
  expect_cleared([&] { a = ones<int>({3, 3}); });
  expect_cleared([&] { a = 1 + 0 * counted<int>({3, 3}); });
  expect_cleared([&] {
    for (const int row : {2, 0, 3, 1}) a(row) = 1;
  });
}

TEST_F(DataErrors, AThreadDoesNotClearTheMarkOfAnother) {
  const Array<int> good = zeros<int>({2000});
  for (int round = 0; round < 30; ++round) {
    Array<int> a = zeros<int>({2});
    {
      const std::jthread other([&] {
        for (int turn = 0; turn < 10; ++turn) scatter_add(a, good, 1);
      });
      EXPECT_THROW((scatter_add(a, {1, 46}, 1), synchronize()), IndexError);
    }
    EXPECT_REFUSED(a.to_vector(), IndexError, "46");
  }
}

TEST_F(DataErrors, AKernelOrFunctionThatSetsEveryElementClearsTheMark) {
  const auto set = kernel([](Item it, Ref<int> y) {
    const auto i = it.index(0);
    y(i) = cast<int>(i);
  });
  const auto set_in_groups =
      kernel([](GroupItem it, Ref<int> y) { when(it.in_range(), [&] { y(it.index(0)) = 7; }); });
  const auto set_some =
      kernel([](Item it, Ref<int> y) { when(it.index(0) > 0, [&] { y(it.index(0)) = 7; }); });
  Array<int> r = spoilt(66);
  set.launch({2}, r);
  set_some.launch({3}, r);
  jit([](Array<int>& y) { y(0) = 1; })(r);
  EXPECT_REFUSED(r.to_vector(), IndexError, "66");
  set.launch({3}, r);
  EXPECT_ELEMENTS(r, 0, 1, 2);

  const auto expect_cleared = [&](const auto& overwrite) {
    spoil(r, 67);
    EXPECT_REFUSED(r.to_vector(), IndexError, "67");
    overwrite();
    EXPECT_ELEMENTS(r, 7, 7, 7);
  };
  expect_cleared([&] { set_in_groups.launch({3}, {2}, r); });
  expect_cleared([&] { jit([](Array<int>& y) { y = full({3}, 7); })(r); });
}

struct Search {
  Array<int> at;
  Array<int> turns;
};

TEST_F(DataErrors, ALoopStopsAtTheFirst) {
  const Array<int> x = ones<int>({3});
  const auto search = [&](Search& s) {
    while_loop([&](const Search& now) { return take(x, now.at) < 5; },
               [](Search& now) { now.at += 1; }, s);
  };
  // The test never sees what the body has read.
  const auto endless = [&](Search& s) {
    while_loop([](const Search& now) { return now.at >= 0; },
               [&](Search& now) {
                 now.turns += take(x, now.at);
                 now.at += 1;
               },
               s);
  };
  const auto long_loop = [&](Search& s) {
    repeat_n(
        std::int64_t{1} << 40,
        [&](Search& now) {
          now.turns += take(x, now.at);
          now.at += 1;
        },
        s);
  };
  const auto expect_stopped = [](const auto& loop) {
    Search s{zeros<int>({}), zeros<int>({})};
    EXPECT_REFUSED((loop(s), s.turns.item()), IndexError, "index 3 ");
  };
  expect_stopped(search);
  expect_stopped(jit(search));
  expect_stopped(jit(endless));
  expect_stopped(jit(long_loop));
}

TEST_F(DataErrors, NothingIsDecidedByAMarkedArray) {
  Array<int> n = spoilt(88, {});
  const auto count_up = [](Array<int>& m) {
    while_loop([](const Array<int>& k) { return k >= 0; }, [](Array<int>& k) { k *= 1; }, m);
  };
  EXPECT_REFUSED(count_up(n), IndexError, "88");
  EXPECT_REFUSED(jit(count_up)(n), IndexError, "88");
  jit([](Array<int>& m) { repeat_n(std::int64_t{1} << 40, [&] { m += 1; }); })(n);
  EXPECT_REFUSED(n.item(), IndexError, "88");
}

TEST_F(DataErrors, AKernelsLoopStopsToo) {
  const auto search = [](Ref<const int> x, const auto& turn) {
    Val<int> at = 0;
    loop_while([&] { return x(at) < 5; },
               [&] {
                 at += 1;
                 turn();
               });
    return at;
  };
  const auto alone = kernel(
      [&](Item it, Ref<const int> x, Ref<int> found) { found(it.index(0)) = search(x, [] {}); });
  const auto together = kernel([&](GroupItem it, Ref<const int> x, Ref<int> found) {
    const Val<int> at = search(x, [&] { it.barrier(); });
    // This one has no barrier, but decides how many the next has.
    loop(0, search(x, [] {}) / 1000 + 1, [&](auto) { it.barrier(); });
    found(it.index(0)) = at;
  });
  Array<int> x = ones<int>({600});
  Array<int> found = zeros<int>({4});
  EXPECT_REFUSED((alone.launch({4}, x, found), found.to_vector()), IndexError, "index 60");
  EXPECT_REFUSED((together.launch({4}, {2}, x, found), found.to_vector()), IndexError, "outside");
  x(590) = 5;
  alone.launch({4}, x, found);
  EXPECT_TRUE(all_equal(found, 590));
  together.launch({4}, {2}, x, found = zeros<int>({4}));
  EXPECT_TRUE(all_equal(found, 590));
}

}  // namespace
}  // namespace data_errors
}  // namespace test
