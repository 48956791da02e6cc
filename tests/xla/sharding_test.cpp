// Functions that XLA partitions over four devices.
#include <thread>

#include "client.hpp"

namespace test {
namespace {

using xla::Mesh;
using xla::Sharding;
using xla::Shardings;

class Sharded : public testing::Test {
 protected:
  void SetUp() override {
    if (client().platform() != "cpu" && client().device_count() < 4)
      GTEST_SKIP() << "it takes four GPUs";
  }

  const Mesh line{{"x", 4}};
  const Mesh square{{"x", 2}, {"y", 2}};
};

TEST_F(Sharded, EveryCutGivesWhatALoopDoes) {
  constexpr int n = 8;
  const auto f = [](const Array<int>& a, const Array<int>& b) {
    return std::pair(eval(roll(a, 1, 0) + matmul(a, b)), eval(sum(a)));
  };
  const Array<int> a = counted<int>({n, n});
  const Array<int> b = a % 5;
  std::vector<int> expected;
  for (int i = 0; i < n * n; ++i) {
    expected.push_back((i + n * n - n) % (n * n));
    for (int k = 0; k < n; ++k) expected[i] += (i / n * n + k) * ((k * n + i % n) % 5);
  }
  EXPECT_EQ(client().compile(f, a, b)(a, b).first.to_vector(), expected);

  const std::vector<Sharding> cuts{{line, {"x"}},        {line, {none, "x"}}, {square, {"x", "y"}},
                                   {square, {"y", "x"}}, {square, {"y"}},     {square, {none, "x"}},
                                   Sharding(line)};
  for (std::size_t i = 0; i < cuts.size(); ++i) {
    const Shardings shardings{cuts[i], cuts[(i + 2) % cuts.size()]};
    const auto compiled =
        client().compile(f, shardings.returning(cuts[(i + 3) % cuts.size()]), a, b);
    EXPECT_THAT(compiled.stablehlo(), testing::HasSubstr("sdy.sharding"));
    const auto [result, total] = compiled(a, b);
    EXPECT_EQ(result.to_vector(), expected) << i;
    EXPECT_EQ(total.item(), 63 * 32);
  }
}

TEST_F(Sharded, KeepsNaN) { expect_nan_kept({line, {"x"}}); }

struct Walk {
  Array<float> position;
  random::Generator generator;
};

TEST_F(Sharded, AResidentStepsAsJitDoes) {
  const auto step = [](Walk& w, const Expr<float>& pace) {
    w.position = roll(w.position, 1, 1) + pace * w.generator.uniform<float>({4, 6});
  };
  Walk here{zeros<float>({4, 6}), random::Generator(3)};
  auto there = client().put(here, Sharding(square, {"x", "y"}));
  const auto compiled = client().compile(step, there, 0.0);
  for (const double pace : {1, 2, 4}) {
    compiled(there, pace);
    jit(step)(here, pace);
  }
  EXPECT_EQ(there.get().position.to_vector(), here.position.to_vector());
}

TEST_F(Sharded, ThreadsShareAnExecutable) {
  const auto total = client().compile([](const auto& x) { return sum(x); },
                                      Shardings{{line, {"x"}}}, zeros<int>({8}));
  const auto work = [&](int value) {
    for (int i = 0; i < 20; ++i) EXPECT_EQ(total(full({8}, value)).item(), 8 * value);
  };
  const std::jthread other(work, 1);
  work(2);
}

TEST_F(Sharded, RefusesCutsThatDoNotFit) {
  const Array<int> x = zeros<int>({8, 6});
  const auto f = [](const Array<int>& y) { return y + 1; };
  const Sharding rows(line, {"x"});
  EXPECT_REFUSED((Mesh{{"x", 2}, {"x", 2}}), ShapeError, "two axes");
  EXPECT_REFUSED((Mesh{{"x", 0}}), ShapeError, "has 0");
  EXPECT_REFUSED(Sharding(line, {"y"}), ShapeError, "no axis \"y\"");
  EXPECT_REFUSED(Sharding(line, {"x", "x"}), ShapeError, "cuts two axes");
  EXPECT_REFUSED(client().put(x, Sharding(line, {none, "x"})), ShapeError, "do not divide");
  EXPECT_REFUSED(client().put(x, Sharding(Mesh{{"x", 64}})), PlaceError, "64 devices");
  EXPECT_REFUSED(client().compile(f, Shardings{rows, rows}, x), ShapeError, "2 shardings for 1");
  EXPECT_REFUSED(client().compile(f, Shardings{rows}, x)(client().put(x)), PlaceError,
                 "on one device");
  const auto add = [](const Array<int>& a, const Array<int>& b) { return a + b; };
  EXPECT_REFUSED(client().compile(add, client().put(x, rows), client().put(x)), PlaceError,
                 "Sharding(mesh)");
}

}  // namespace
}  // namespace test
