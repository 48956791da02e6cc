// Which schedule a loop nest gets, and that any other valid one computes the same result.
#include <cstring>

#include "core/layout.hpp"
#include "device/runtime/storage.hpp"
#include "exec/kernels.hpp"
#include "graph/indexing.hpp"
#include "loops/schedules.hpp"
#include "support.hpp"

namespace weft::detail {

namespace schedule_test {
namespace {

using test::listed;

BufferRef dense_result(const Node& node, std::uint32_t number = 0) {
  return {{Slot::Role::result, number}, dense_layout(node.type, node.shape)};
}

std::vector<std::optional<BufferRef>> input_buffers(const Graph& graph) {
  std::vector<std::optional<BufferRef>> buffers(graph.size());
  for (Graph::Index i = 0; i < graph.size(); ++i) {
    if (const auto* input = graph[i].as<node::Input>())
      buffers[i] = {
          {Slot::Role::input, graph.slot(i)}, input->tensor.layout, misalignment(input->tensor)};
  }
  return buffers;
}

Nest nest_of(const Formula& formula) {
  const Graph graph(formula);
  Nest nest = lower(graph, input_buffers(graph), graph.root(), dense_result(*formula));
  simplify(nest);
  return nest;
}

Formula summed(const Formula& x, int axis) { return reduce(Reduction::sum, x, Axes{axis}, 0); }
Formula scanned(const Formula& x, int axis) { return scan_along(x, axis, Reduction::sum, false); }

// The choices need no device, so they are tested for an H100 and for this CPU.

Schedule on_gpu(const Formula& formula) {
  return choose_schedule(nest_of(formula), gpu_target("sm_90"));
}
Schedule on_cpu(const Formula& formula) { return choose_schedule(nest_of(formula), host_target()); }

template <class T = float>
Array<T> unset(const Shape& shape) {
  return empty<T>(shape, cpu());
}

TEST(ScheduleChoice, ADenseMapTakesTheWidestAlignedVectors) {
  const Array<float> x = unset({1024, 1024});
  EXPECT_EQ(on_gpu(formula_of(x + x)), Schedule(GpuMap{.vector_width = 4, .vectors_per_item = 1}));
  // With 1,023 floats in a row, the rows of the result are not aligned.
  EXPECT_EQ(on_gpu(formula_of(-x(all(), range(1023)))),
            Schedule(GpuMap{.vector_width = 1, .vectors_per_item = 4}));
  EXPECT_EQ(to_string(on_gpu(formula_of(x + x))), "vector=4 unroll=1");
}

TEST(ScheduleChoice, OnlyTheTransposedLoadOfALargeMapIsTiled) {
  const Array<float> x = unset({1024, 1024}), small = unset({64, 64});
  const Tiling tiling = std::get<GpuTiledMap>(on_gpu(formula_of(x + transpose(x)))).tiling;
  EXPECT_EQ(tiling.tile, Shape(64, 64));
  EXPECT_THAT(tiling.transposed, testing::ElementsAre(1));
  EXPECT_THAT(std::get<CpuMap>(on_cpu(formula_of(x + transpose(x)))).transposed,
              testing::ElementsAre(1));
  EXPECT_TRUE(std::holds_alternative<GpuMap>(on_gpu(formula_of(small + transpose(small)))));
}

TEST(ScheduleChoice, AReductionFollowsMemoryAndSplitsOnlyFewRows) {
  const Formula square = formula_of(unset({2048, 2048})), flat = formula_of(unset({1 << 22}));
  const auto rows = std::get<GpuReduction>(on_gpu(summed(square, 1)));
  EXPECT_FALSE(rows.by_columns);
  EXPECT_EQ(rows.splits, 1);
  EXPECT_TRUE(std::get<GpuReduction>(on_gpu(summed(square, 0))).by_columns);
  const auto whole = std::get<GpuReduction>(on_gpu(summed(flat, 0)));
  EXPECT_EQ(whole.threads_per_output, group_items);
  EXPECT_GT(whole.splits, 100);

  EXPECT_FALSE(std::get<CpuReduction>(on_cpu(summed(square, 1))).by_columns);
  EXPECT_TRUE(std::get<CpuReduction>(on_cpu(summed(square, 0))).by_columns);
  EXPECT_GT(std::get<CpuReduction>(on_cpu(summed(flat, 0))).splits, 100);
}

TEST(ScheduleChoice, AReductionOfOperandsInDifferentOrdersIsTiled) {
  const Array<float> x = unset({1024, 1024});
  EXPECT_TRUE(
      std::holds_alternative<GpuTiledReduction>(on_gpu(summed(formula_of(x * transpose(x)), 1))));
}

TEST(ScheduleChoice, AScanDependsOnTheLengthAndDirectionOfItsRows) {
  const Formula wide = formula_of(unset({4, 1 << 19})), tall = formula_of(unset({1 << 16, 32}));
  EXPECT_TRUE(
      std::holds_alternative<GpuChainedScan>(on_gpu(scanned(formula_of(unset({1024, 1024})), 1))));
  EXPECT_GT(std::get<GpuTiledScan>(on_gpu(scanned(wide, 1))).levels, 0);
  EXPECT_GT(std::get<GpuTiledScan>(on_gpu(scanned(tall, 0))).levels, 0);
  EXPECT_TRUE(std::holds_alternative<GpuColumnScan>(on_gpu(scanned(wide, 0))));
  EXPECT_TRUE(std::holds_alternative<GpuTiledScan>(on_gpu(scanned(tall, 1))));
  EXPECT_FALSE(std::get<CpuScan>(on_cpu(scanned(wide, 1))).by_columns);
  EXPECT_TRUE(std::get<CpuScan>(on_cpu(scanned(wide, 0))).by_columns);
}

TEST(ScheduleChoice, RowsAreSplitUnlessTheyAreFused) {
  const auto for_terms_and_sums = [](const Shape& shape) {
    const Formula sums = summed(formula_of(-unset<std::int64_t>(shape)), 1);
    const Graph graph(sums);
    const Graph::Index terms = graph.operands(graph.root())[0];
    Nest nest = lower_together(
        graph, input_buffers(graph),
        {{terms, dense_result(graph[terms])}, {graph.root(), dense_result(*sums, 1)}}, shape,
        sums->shape);
    nest.has_fused_rows = shape[0] > 1;
    simplify(nest);
    return choose_schedule(nest, gpu_target("sm_90"));
  };
  EXPECT_EQ(for_terms_and_sums({4096, 256}),
            Schedule(GpuFusedRows{.vector_width = 2, .threads_per_row = 32, .in_registers = true}));
  EXPECT_GT(std::get<GpuReduction>(for_terms_and_sums({1, 1 << 20})).splits, 1);
}

/// Runs the formula by the schedule on the default device, into zeros.
template <class T>
std::vector<T> run_by(const Schedule& schedule, const Formula& formula) {
  Context& context = context_of(default_device());
  Plan plan;
  emit(nest_of(formula), schedule, context.driver().info().target, plan);
  std::size_t bytes = 0;
  const std::vector<LoadedKernel> loaded = load_kernels(plan.kernels, context, bytes);

  const Graph graph(formula);
  const Array<T> result = zeros<T>(formula->shape);
  std::vector<Array<std::uint8_t>> temporaries;
  temporaries.reserve(plan.temporaries.size());
  for (const Temporary& it : plan.temporaries)
    temporaries.push_back(zeros<std::uint8_t>({it.bytes}));
  const auto tensor_in = [&](Slot slot) -> Tensor {
    if (slot.role == Slot::Role::input) return graph.inputs()[slot.index]->tensor;
    const Formula array = slot.role == Slot::Role::result ? formula_of(result)
                                                          : formula_of(temporaries.at(slot.index));
    return array->as<node::Input>()->tensor;
  };
  for (Step& step : plan.steps) {
    std::vector<Tensor> tensors;
    for (const Binding& binding : step.bindings) {
      tensors.push_back(tensor_in(binding.slot));
      const std::byte* address = tensors.back().address + binding.offset;
      std::memcpy(&step.arguments[binding.position], &address, sizeof address);
    }
    Submission work(context);
    for (const Tensor& tensor : tensors) work.use(*tensor.storage, Intent::write);
    loaded[step.kernel].launch(work, step.groups, step.arguments, [] { return unknown_bytes; });
  }
  return result.to_vector();
}

using Schedules = std::vector<Schedule>;

template <class T>
void expect_from_each(const Formula& formula, const std::vector<T>& expected,
                      const Schedules& for_gpus, const Schedules& for_cpus) {
  for (const Schedule& schedule : default_device().is_cpu() ? for_cpus : for_gpus)
    EXPECT_TRUE(run_by<T>(schedule, formula) == expected) << to_string(schedule);
}

// No tile, vector or split below divides both extents.
constexpr int rows = 70, columns = 332, count = rows * columns;

int noise(int i) { return static_cast<int>(i * 2654435761U >> 12U) % 1000; }
Array<int> noisy(const Shape& shape) { return array(listed(count, noise), shape); }

TEST(ForcedSchedule, MapsOfADenseLayout) {
  const Array<int> x = noisy({rows, columns});
  expect_from_each(formula_of(x * x), listed(count, [](int i) { return noise(i) * noise(i); }),
                   {GpuMap{.vectors_per_item = 3, .interleave = 5, .prefetches_output = true},
                    GpuTiledMap{{.tile = {700}, .points_per_item = 3, .grid_order = {0}}}},
                   {CpuMap{.lanes = 24, .height = 1, .width = 1000}});
}

// The root serves both sides, and each quotient only one, which a GPU computes under a branch.
TEST(ForcedSchedule, MapsWhoseCostlyArmsAreSkipped) {
  const Array<double> x = cast<double>(noisy({rows, columns})) + 1;
  const auto root = sqrt(x);
  expect_from_each(formula_of(triu(3 / root, 2) - tril(root / (x + 1), 5)),
                   listed(count,
                          [](int i) {
                            const double value = noise(i) + 1, own = std::sqrt(value);
                            const int diagonal = i % columns - i / columns;
                            return (diagonal >= 2 ? 3 / own : 0) -
                                   (diagonal <= 5 ? own / (value + 1) : 0);
                          }),
                   {GpuMap{.vectors_per_item = 3}, GpuMap{.vector_width = 2}},
                   {CpuMap{.lanes = 24, .height = 1, .width = 1000}});
}

TEST(ForcedSchedule, MapsOfATransposedLayout) {
  const Array<int> x = noisy({rows, columns}), y = noisy({columns, rows});
  expect_from_each(
      formula_of(x - transpose(y)),
      listed(count, [](int i) { return noise(i) - noise(i % columns * rows + i / columns); }),
      {GpuMap{.vector_width = 4, .vectors_per_item = 2},
       GpuTiledMap{{.tile = {9, 50}, .points_per_item = 2, .grid_order = {0, 1}}},
       GpuTiledMap{
           {.tile = {16, 32}, .points_per_item = 2, .grid_order = {1, 0}, .transposed = {1}}}},
      {CpuMap{.lanes = 16, .height = 9, .width = 50},
       CpuMap{.lanes = 8, .height = 16, .width = 50, .by_columns = true},
       CpuMap{.lanes = 16, .height = 16, .width = 16, .transposed = {1}}});
}

TEST(ForcedSchedule, ReductionsAlongEitherAxis) {
  const Array<int> x = noisy({rows, columns});
  for (const int axis : {0, 1}) {
    std::vector<std::int64_t> sums(axis == 0 ? columns : rows);
    for (int i = 0; i < count; ++i) sums[axis == 0 ? i % columns : i / columns] += noise(i);
    expect_from_each(
        summed(formula_of(x), axis), sums,
        {GpuReduction{}, GpuReduction{.threads_per_output = 256},
         GpuReduction{
             .vector_width = 2, .unroll = 2, .threads_per_output = 4, .splits = 3, .merge = {2, 2}},
         GpuReduction{.by_columns = true, .threads_per_output = 8, .splits = 5, .merge = {16, 1}},
         GpuTiledReduction{{.tile = {8, 24}, .points_per_item = 2, .grid_order = {0}}, {8, 12}, 2},
         GpuFusedRows{.vector_width = 2, .threads_per_row = 128, .in_registers = true}},
        {CpuReduction{.lanes = 8, .rows_per_task = 3}, CpuReduction{.lanes = 8, .splits = 3},
         CpuReduction{.by_columns = true, .lanes = 16, .unroll = 8, .splits = 4},
         CpuFusedRows{.lanes = 16, .rows_per_task = 9}});
  }
}

// Rows of 37 narrow elements, whose addresses have every alignment.
template <class T>
void check_narrow_rows(int step, int width) {
  constexpr int length = 37, pitch = 115;
  const auto term = [&](int i) {
    return noise(i / length * pitch + (step > 0 ? 1 : pitch - 1) + i % length * step) % 100;
  };
  const Array<T> memory = array(
      listed(rows * pitch, [](int i) { return static_cast<T>(noise(i) % 100); }), {rows, pitch});
  const Formula x =
      formula_of(memory(all(), range(step > 0 ? 1 : -1, none, step))(all(), range(length)));
  SCOPED_TRACE(step);
  expect_from_each(x, listed(rows * length, [&](int i) { return static_cast<T>(term(i)); }),
                   {GpuRaggedMap{.vector_width = width, .vectors_per_item = 2}}, {});

  std::vector<T> least(rows, 100);
  std::vector<std::int64_t> by_row(rows), by_column(length);
  for (int i = 0; i < rows * length; ++i) {
    least[i / length] = std::min(least[i / length], static_cast<T>(term(i)));
    by_row[i / length] += term(i);
    by_column[i % length] += term(i);
  }
  const GpuReduction across{
      .vector_width = width, .unroll = 2, .threads_per_output = 2, .overlaps = true};
  const GpuReduction down{.by_columns = true,
                          .vector_width = 4,
                          .threads_per_output = 4,
                          .splits = 3,
                          .overlaps = true};
  expect_from_each(reduce(Reduction::min, x, Axes{1}, 0), least, {across}, {});
  expect_from_each(summed(x, 1), by_row, {across}, {});
  expect_from_each(summed(x, 0), by_column, {down}, {});
}

TEST(ForcedSchedule, NarrowElementsThatAreMisalignedSteppedOrReversed) {
  check_narrow_rows<std::int8_t>(1, 16);
  check_narrow_rows<std::int8_t>(3, 16);
  check_narrow_rows<std::int8_t>(-1, 4);
  check_narrow_rows<std::int16_t>(-2, 8);
}

TEST(ForcedSchedule, ScansAlongEitherAxis) {
  const Tiling small{.tile = {8, 11}, .points_per_item = 1, .grid_order = {0}};
  const Array<int> x = noisy({rows, columns});
  for (const int axis : {0, 1}) {
    const Tiling wide{.tile = {axis == 0 ? 300 : 60, 3}, .points_per_item = 6, .grid_order = {0}};
    std::vector<int> totals = listed(count, noise);
    for (int i = 0; i < count; ++i) {
      if (axis == 0 && i >= columns) totals[i] += totals[i - columns];
      if (axis == 1 && i % columns > 0) totals[i] += totals[i - 1];
    }
    expect_from_each(
        scanned(formula_of(x), axis), totals,
        {GpuChainedScan{.terms_per_item = 2, .unrolls = true, .has_long_rows = true},
         GpuColumnScan{.split_length = 16, .unroll = 4}, GpuColumnScan{.split_length = 9},
         GpuTiledScan{small}, GpuTiledScan{.tiling = small, .levels = 1, .radix = 3},
         GpuTiledScan{.tiling = small, .levels = 3, .radix = 2},
         GpuTiledScan{.tiling = small, .levels = 1, .radix = 33},
         GpuTiledScan{.tiling = small, .steps_in_group = true}, GpuTiledScan{wide}},
        {CpuScan{.split_length = 24, .by_columns = true, .lanes = 16},
         CpuScan{.split_length = 24, .lanes = 16, .unroll = 4, .rows_per_task = 3}});
  }
}

TEST(ForcedSchedule, ScattersWithAndWithoutAPrivateCopy) {
  const Array<int> values = test::counted<int>({count}), bins = zeros<int>({1000});
  const Array<std::int64_t> positions = cast<std::int64_t>(noisy({count}));
  std::vector<int> sums(1000);
  for (int i = 0; i < count; ++i) sums[noise(i)] += i;
  expect_from_each(scattered(formula_of(bins), formula_of(positions), formula_of(values), 0,
                             node::Scatter::Mode::add),
                   sums,
                   {GpuScatter{.points_per_group = 300},
                    GpuScatter{.points_per_group = 5000, .unroll = 2, .privatises = true}},
                   {CpuScatter{.points_per_task = count, .lanes = 24},
                    CpuBucketedScatter{
                        .points_per_task = 700, .tasks_per_batch = 3, .buckets = 5, .lanes = 24}});
}

}  // namespace
}  // namespace schedule_test
}  // namespace weft::detail
