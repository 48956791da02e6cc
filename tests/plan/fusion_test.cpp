// What jit fuses and updates in place. Each case checks the plan, and compares the values with
// those of the same statements run one by one.
#include "support.hpp"

namespace test {
namespace {

using testing::HasSubstr;
using testing::StartsWith;
using Ints = Array<int>;
using Longs = Array<std::int64_t>;

const Range in = range(1, -1), head = range(none, -1), tail = range(1, none);

Ints scrambled(const Shape& shape, int seed) {
  const auto at = [&](int i) { return static_cast<int>((std::int64_t{i} + seed) * (i + 7) % 101); };
  return array(listed(detail::count_of(shape), at), shape);
}

/// Returns the plan of a function that changes its arguments.
template <class Function, class... Arrays>
std::string checked_plan(const Function& f, Arrays... traced) {
  std::tuple plain(traced...);
  std::apply(f, plain);
  const std::string plan = explain(f, traced...);
  jit(f)(traced...);
  const auto compare = [&](const auto&... expected) {
    EXPECT_TRUE(((traced.to_vector() == expected.to_vector()) && ...)) << plan;
  };
  std::apply(compare, plain);
  return plan;
}

Expr<int> around(const Ints& u) {
  return u(range(2, none), in) + u(range(none, -2), in) + u(in, range(2, none)) +
         u(in, range(none, -2));
}

TEST(Fusion, ExplainChargesWhatIsTouchedInEveryIteration) {
  const auto pick = [](const Ints& table, const Longs& k) { return take(table, k, 0); };
  EXPECT_THAT(explain(pick, zeros<int>({100, 256}), zeros<std::int64_t>({})),
              StartsWith("1 kernel, 2.0 KiB moved"));
  const auto centre = [](Ints& rows) {
    repeat_n(
        10, [](Ints& it) { it -= max(it, {1}, keepdims); }, rows);
  };
  Ints rows = zeros<int>({16, 64});
  EXPECT_THAT(explain(centre, rows), StartsWith("0 kernels, 80.0 KiB moved"));
  const auto stencil = [](const Ints& u) { return around(u); };
  EXPECT_THAT(explain(stencil, zeros<int>({34, 34})), HasSubstr("reads 4.5 KiB, writes 4.0 KiB"));
}

TEST(Fusion, UpdatesThatReadTheirOwnOrOtherElementsNeedNoTemporary) {
  const auto step = [](Ints& e, Ints& h) {
    e(tail) -= h(tail) - h(head);
    h(head, head) -= e(tail, head) - e(head, head);
    h(0) = h(1);
    h(-1) = h(-2);
    e(range(0, none, 2)) += e(range(1, none, 2));
  };
  EXPECT_THAT(checked_plan(step, scrambled({38, 45}, 1), scrambled({38, 45}, 2)),
              testing::ContainsRegex("^4 kernels, .* moved, 0 B of temporaries"));
}

TEST(Fusion, OnlyTheLittleThatIsReadLateIsSaved) {
  const auto f = [](Ints& u) {
    const Ints first = u(0);
    u(0) = u(1) * 2;
    u = u - first;
  };
  EXPECT_THAT(checked_plan(f, scrambled({90, 64}, 1)), HasSubstr("moved, 256 B of temporaries"));
}

TEST(Fusion, StencilsInASliceAlternateTwoBuffers) {
  const auto sweep = [](Ints& p) {
    p(in, in) = around(p) % 97;
    p(all(), -1) = p(all(), -2);
    p(0) = p(1);
    p(-1) = 0;
  };
  const auto twice = [&](Ints& p) { sweep(p), sweep(p); };
  EXPECT_THAT(
      checked_plan(twice, scrambled({65, 67}, 1)),
      testing::ContainsRegex(default_device().is_cpu() ? "^[0-9]+ kernels, [67].\\.. KiB moved"
                                                       : "^2 kernels, 68.0 KiB moved"));
  EXPECT_THAT(checked_plan([&](Ints& p) { repeat_n(16, sweep, p); }, scrambled({65, 67}, 1)),
              testing::AnyOf(HasSubstr("repeat 8 times"), HasSubstr("stencil_")));
}

TEST(Fusion, ACheapStencilOfStencilsIsOneKernel) {
  const auto f = [](Ints& out, const Ints& u) {
    const Ints lap = around(u) - 4 * u(in, in), flux = abs(lap(tail) - lap(head));
    out(in) += flux(tail) - flux(head);
  };
  EXPECT_THAT(checked_plan(f, scrambled({35, 41}, 1), scrambled({37, 43}, 2)),
              StartsWith("1 kernel,"));
}

TEST(Fusion, UpdatesOfAComputedArrayJoinItsKernelOnAGpu) {
  const auto f = [](Ints& out, const Ints& u) {
    Ints lower = zeros_like(u), right = 3 * u;
    lower(all(), tail) = u(all(), head);
    right(all(), head) -= u(all(), tail);
    right(0) = 5;
    out = lower + right;
  };
  const std::string plan = checked_plan(f, scrambled({69, 61}, 1), scrambled({69, 61}, 2));
  EXPECT_TRUE(default_device().is_cpu() || plan.starts_with("1 kernel,")) << plan;
}

TEST(Fusion, AStackOfManyPartsIsOneKernel) {
  const Ints x = scrambled({37}, 1);
  std::vector<Expr<int>> parts;
  parts.reserve(20);
  for (int i = 0; i < 20; ++i) parts.push_back(x + i);
  Ints all_parts;
  EXPECT_EQ(added(&Counters::launches, [&] { all_parts = stack(parts, 1); }), 1);
  const std::vector<int> given = x.to_vector();
  EXPECT_EQ(all_parts.to_vector(), listed(37 * 20, [&](int i) { return given[i / 20] + i % 20; }));
}

TEST(Fusion, AShortLeadingAxisFusesWithItsSumsAndRolls) {
  const auto step = [](Longs& f) {
    const Longs out = (sum(f, 0) + max(f, {0}) - f) % 97;
    for (int q = 0; q < 3; ++q) f(q) = roll(out(q), {q - 1, 2 - q}, {0, 1});
  };
  const auto steps = [&](Longs& f) { step(f), step(f); };
  EXPECT_THAT(checked_plan(steps, Longs(cast<std::int64_t>(scrambled({3, 7, 35}, 1)))),
              StartsWith(default_device().is_cpu() ? "4 kernels" : "2 kernels"));
}

TEST(Fusion, RollsDoNotOverwriteWhatTheirKernelStillReads) {
  const auto f = [](Ints& a, Ints& b, Ints& old, const Ints& x) {
    old = a + b;
    a = roll(x, 700, 0);
    b = roll(x, -900, 0);
  };
  checked_plan(f, scrambled({5003}, 1), scrambled({5003}, 2), zeros<int>({5003}),
               scrambled({5003}, 3));
}

TEST(Fusion, SiblingReductionsShareTheirTermsAlongAnyAxis) {
  for (const int axis : {0, 1}) {
    const auto f = [axis](Ints& a, Longs& total, Ints& largest, Longs& where) {
      a = a * a % 89;
      total += sum(a, axis, keepdims);
      largest = max(a, {axis}, keepdims);
      where = argmin(a, axis, keepdims);
    };
    const Shape shape{1031, 66}, kept = axis == 0 ? Shape{1, 66} : Shape{1031, 1};
    const Longs longs = ones<std::int64_t>(kept);
    EXPECT_THAT(checked_plan(f, scrambled(shape, 1), longs, zeros<int>(kept), longs),
                testing::ContainsRegex("^[12] kernels?, 5[3-7].\\.. KiB moved"));
  }
}

TEST(Fusion, ProductsWithVectorsJoinTheKernelOfTheirMatrix) {
  const auto f = [](Ints& a, Ints& y, const Ints& x) {
    a += outer(x, x);
    y = matmul(x, a);
  };
  EXPECT_THAT(checked_plan(f, scrambled({257, 257}, 1), zeros<int>({257}), scrambled({257}, 2)),
              testing::ContainsRegex("^[12] kernels?, 5[12].\\.. KiB moved"));
}

TEST(Fusion, AChainOfScattersIsOneKernelOnAGpu) {
  const auto f = [](Ints& grid, const Ints& x) {
    for (int i = 0; i < 3; ++i)
      scatter_add(grid, (x * x + i) % static_cast<int>(grid.size()), x - i);
  };
  const std::string plan = checked_plan(f, scrambled({4999}, 1), scrambled({1237}, 2));
  EXPECT_TRUE(default_device().is_cpu() || plan.starts_with("1 kernel,")) << plan;
  checked_plan(f, scrambled({7}, 1), scrambled({20011}, 2));
}

TEST(Fusion, AnArrayThatReadsOneOfItsRowsAndColumnsIsNotCopied) {
  const auto f = [](Ints& paths, Longs& first) {
    const auto relax = [](Ints& path, Longs& k) {
      path = minimum(path, take(path, k, 1)(all(), newaxis) + take(path, k, 0));
      k += 1;
    };
    repeat_n(64, relax, paths, first);
  };
  EXPECT_THAT(checked_plan(f, scrambled({64, 64}, 1), zeros<std::int64_t>({})),
              testing::AllOf(HasSubstr("repeat 32 times"), testing::Not(HasSubstr("copy_"))));
}

}  // namespace
}  // namespace test
