// A new primitive needs no change outside its own files. This file defines two, and checks that
// they run, trace, differentiate and export.
#include "loops/element_memory.hpp"
#include "loops/schedules.hpp"
#include "ops/op.hpp"
#include "support.hpp"

namespace weft::detail {
namespace {

struct Gap {
  std::int64_t gap;
};

/// `x[i + gap] - x[i]` for a vector, by a kernel of its own and with no other rule.
class GapKernelOp : public OpDefWith<Gap> {
 public:
  using OpDefWith::OpDefWith;

  const char* name() const override { return "gap_difference"; }
  Inferred infer(std::span<const Formula> in) const override {
    return {in[0]->type, {in[0]->shape[0] - gap}};
  }
  void schedule(const std::vector<BufferRef>& buffers, const Target& target,
                Plan& plan) const override {
    const int items = target.has_groups() ? 64 : 1;
    const std::int64_t count = buffers[1].layout.shape[0];
    StepWriter out(name(), items, false, target);
    const ElementMemory x(out, "x", buffers[0]),
        y(out, "y", buffers[1], ir::Passing::write_pointer);
    const ir::Value distance = out.number("gap", gap);
    ir::Value i = out.group_index() * items;
    if (target.has_groups()) i = i + out.as_index(out.item_index());
    out.when(i < out.number("count", count), [&] {
      y.store(i, ir::apply(Op::subtract, std::array{x.load(i + distance), x.load(i)}));
    });
    out.add_launch(divide_up(count, items));
    out.add_to(plan);
  }
};

/// The same, by a decomposition alone.
class GapFormulaOp final : public OpDefWith<Gap> {
 public:
  using OpDefWith::OpDefWith;

  const char* name() const override { return "gap_difference"; }
  Inferred infer(std::span<const Formula> in) const override {
    return {in[0]->type, {in[0]->shape[0] - gap}};
  }
  Formula decompose(const Formula& node) const override {
    const Formula& x = node->operands[0];
    return (Term(part_along(x, 0, gap, x->shape[0])) - part_along(x, 0, 0, node->shape[0])).formula;
  }
};

template <class Def, class A>
Array<double> gap_difference(const A& x, std::int64_t gap) {
  return make_array<double>(evaluate(make_op<Def>({gap}, {formula_of(x)})));
}

}  // namespace
}  // namespace weft::detail

namespace test {
namespace {

using detail::gap_difference;
using detail::GapFormulaOp;
using detail::GapKernelOp;

template <class Def>
void expect_gap_differences() {
  Array<double> squares = array({0.0, 1.0, 4.0, 9.0, 16.0});
  EXPECT_ELEMENTS(gap_difference<Def>(squares, 1), 1, 3, 5, 7);
  EXPECT_ELEMENTS(gap_difference<Def>(squares, 2), 4, 8, 12);
  EXPECT_ELEMENTS(gap_difference<Def>(flip(squares), 3), -15, -9);
  EXPECT_ELEMENTS(gap_difference<Def>(2 * squares, 3), 18, 30);
  const auto twice = jit([](const Array<double>& x) {
    return eval(gap_difference<Def>(gap_difference<Def>(x + 1, 1), 1) * 10);
  });
  EXPECT_ELEMENTS(twice(squares), 20, 20, 20);
}

TEST(OpDef, AScheduleRunsOnViewsAndFormulasAndInTraces) { expect_gap_differences<GapKernelOp>(); }

TEST(OpDef, ADecompositionServesAsTheSchedule) { expect_gap_differences<GapFormulaOp>(); }

TEST(OpDef, ADecompositionServesAsTheDerivativeAndTheExport) {
  const auto energy = [](const Array<double>& x) {
    return sum(square(gap_difference<GapFormulaOp>(x, 2)));
  };
  const Array<double> x = array({0.0, 1.0, 4.0, 9.0});
  // The differences are 4 and 8.
  EXPECT_ELEMENTS(grad(energy)(x), -8, -16, 8, 16);
  EXPECT_THAT(to_stablehlo(energy, x), testing::HasSubstr("stablehlo.subtract"));
}

TEST(OpDef, AMissingRuleIsAnErrorThatNamesTheOperation) {
  const auto total = [](const Array<double>& x) { return sum(gap_difference<GapKernelOp>(x, 1)); };
  const Array<double> x = ones<double>({4});
  EXPECT_REFUSED(grad(total)(x), Unsupported, "no derivative of gap_difference");
  EXPECT_REFUSED(to_stablehlo(total, x), Unsupported, "gap_difference has no form in StableHLO");
}

TEST(OpDef, ExportDoesNotDependOnTheDeviceOrItsLibraries) {
  const auto step = [](const Array<float>& a, const Array<int>& at) {
    Array<float> b = real(fft::ifft2(fft::fft2(matmul(a, a))));
    scatter(b, at, a(0));
    return b;
  };
  const auto exported = [&](Device on) {
    return to_stablehlo(step, ones<float>({4, 4}, on), zeros<int>({4}, on));
  };
  const std::string usual = exported(cpu());
  EXPECT_EQ(exported(other_device()), usual);
  const ScopedSetting own_fft("WEFT_FFT", "own"), own_products("WEFT_MATMUL", "own");
  EXPECT_EQ(exported(default_device()), usual);
}

TEST(OpDef, AnEmptyTransformIsExportedAsAnEmptyArray) {
  const fft::Ragged<double> no_rows{std::vector<int>()};
  const auto ragged = [&](const Array<double>& x) { return no_rows.rfft(x); };
  EXPECT_THAT(to_stablehlo(ragged, ones({3, 0})), testing::HasSubstr("tensor<3x0xcomplex<f64>>"));
  const auto no_batch = [](const Array<double>& x) { return fft::rfft(x); };
  EXPECT_THAT(to_stablehlo(no_batch, ones({0, 6})), testing::Not(testing::HasSubstr("fft")));
}

TEST(OpDef, AProductThatBecomesAFormulaIsOneKernel) {
  // A GPU reduces this product, which is too narrow for its tiles, straight into the result.
  const Array<float> a = ones<float>({100, 16}), b = 2 * ones<float>({16, 4});
  Array<float> c;
  EXPECT_LE(added(&Counters::launches, [&] { c = matmul(a, b); }), 1);
  EXPECT_EQ(c.to_vector(), std::vector(400, 32.0F));
}

TEST(OpDef, OnlyTheLastValueOfARepeatedPositionHasAGradient) {
  const Array<int> at = array({1, 0, 1});
  const auto total = [&](const Array<double>& values) {
    Array<double> y = zeros<double>({2});
    scatter(y, at, sqrt(values));
    return sum(y);
  };
  // The overwritten value has an infinite slope, which must not reach the gradient.
  EXPECT_ELEMENTS(grad(total)(array({0.0, 4.0, 16.0})), 0, 0.25, 0.125);
}

}  // namespace
}  // namespace test
