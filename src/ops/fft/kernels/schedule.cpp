// Divides the rows and lines of a transform among launches of Weft's own kernel.
#include <algorithm>

#include "core/layout.hpp"
#include "loops/schedules.hpp"
#include "ops/fft/kernels/kernel.hpp"
#include "ops/fft/kernels/table.hpp"
#include "ops/op.hpp"
#include "support/thread_pool.hpp"

namespace weft::detail {
namespace {

/// An axis that is not transformed. Strides are in bytes.
struct BatchAxis {
  std::int64_t extent = 1;
  std::int64_t source_stride = 0;
  std::int64_t result_stride = 0;
};

/// The batch axes, merged where they are contiguous, with the result's fastest first.
std::vector<BatchAxis> batch_axes(int along, const Layout& source, const Layout& result) {
  std::vector<BatchAxis> axes;
  for (int axis = 0; axis < source.shape.rank(); ++axis) {
    if (axis != along && source.shape[axis] > 1)
      axes.push_back({source.shape[axis], source.strides[axis], result.strides[axis]});
  }
  std::ranges::sort(axes, {}, [](const BatchAxis& axis) { return std::abs(axis.result_stride); });
  std::vector<BatchAxis> merged;
  for (const BatchAxis& axis : axes) {
    BatchAxis* last = merged.empty() ? nullptr : &merged.back();
    if (last != nullptr && axis.source_stride == last->source_stride * last->extent &&
        axis.result_stride == last->result_stride * last->extent) {
      last->extent *= axis.extent;
    } else {
      merged.push_back(axis);
    }
  }
  return merged;
}

/// Rows of similar size, which share their launches.
struct SizeClass {
  std::int64_t first_row;
  std::int64_t rows = 0;
  std::int64_t largest = 0;
  std::int64_t smallest = 0;
  std::int64_t stages = 0;
};

/// All rows that fit `local` form one class. Larger ones are classed by powers of 8, so that small
/// rows do not take as much scratch memory as huge ones.
std::vector<SizeClass> size_classes(const FourierTable& table, std::int64_t local) {
  const auto ceiling = [&](std::int64_t size) {
    std::int64_t bound = max_plain_size;
    while (bound < size) bound *= 8;
    return size <= local ? local : bound;
  };
  std::vector<SizeClass> classes;
  for (std::int64_t number = 0; const RowOutline& row : outline(table)) {
    if (classes.empty() || ceiling(row.size) != ceiling(classes.back().largest))
      classes.push_back({.first_row = number, .largest = row.size});
    ++number;
    SizeClass& last = classes.back();
    ++last.rows;
    last.smallest = row.size;
    last.stages = std::max(last.stages, row.stage_count);
  }
  return classes;
}

/// How many lines a task should take so that its accesses coalesce, when lines lie side by side.
std::int64_t adjacent_lines(const FourierLaunch& launch) {
  const auto is_across = [](const FourierSide& side) {
    return std::abs(side.line_stride) < std::abs(side.point_stride);
  };
  return is_across(launch.source) || is_across(launch.result) ? 4 : 1;
}

void share_on_host(FourierLaunch& launch, const SizeClass& sizes) {
  // Eight lines fill a vector in every pass. A task takes more if they are short, to repay its
  // overhead, and fewer if they are long, to stay within the cache.
  constexpr std::int64_t vector_lines = 8, min_task_points = 1024, max_task_points = 32768;
  const std::int64_t lines =
      std::max(min_task_points / sizes.largest,
               std::clamp<std::int64_t>(max_task_points / sizes.largest, 1, vector_lines));
  launch.task_lines = std::min(lines, launch.lines);
  launch.capacity = launch.task_lines * sizes.largest;
  // More clusters balance the threads better, but each needs scratch memory and enough work.
  constexpr std::int64_t min_cluster_points = 2048, clusters_per_thread = 8;
  const std::int64_t busy = divide_up(launch.tasks() * launch.capacity, min_cluster_points);
  launch.clusters = std::min({launch.tasks(), busy, clusters_per_thread * thread_count()});
}

void share_in_local_memory(FourierLaunch& launch, const SizeClass& sizes, const Target& target) {
  // A task takes the lines that spread the work over the device, but at least two points for each
  // item. It may take more than fit at once, for the sake of the class's smallest rows.
  constexpr std::int64_t max_task_lines = 16;
  const std::int64_t fit = launch.capacity / sizes.largest;
  const std::int64_t even = launch.rows * launch.sheets * launch.lines / target.parallel_groups;
  const std::int64_t min_lines =
      std::min(std::max(2 * group_items / sizes.largest, adjacent_lines(launch)), fit);
  const std::int64_t max_lines =
      std::max(fit, std::min(launch.capacity / sizes.smallest, max_task_lines));
  launch.task_lines = std::min(std::clamp(even, min_lines, max_lines), launch.lines);
  launch.clusters = launch.tasks();
}

void share_in_scratch(FourierLaunch& launch, const SizeClass& sizes, const Target& target) {
  launch.task_lines = std::min(adjacent_lines(launch), launch.lines);
  launch.capacity = launch.task_lines * sizes.largest;
  launch.clusters = std::min<std::int64_t>(launch.tasks(), target.parallel_groups / 2);
  // A few long lines would leave the device idle, so each is spread over several groups.
  constexpr int points_per_item = 8;
  if (sizes.largest > max_plain_size && launch.clusters == launch.tasks())
    launch.cluster_groups = divide_up(launch.capacity, points_per_item * group_items);
}

FourierLaunch launch_for(const Transform& transform, const Layout& source, const Layout& result) {
  std::vector<BatchAxis> axes = batch_axes(transform.axes[0], source, result);
  axes.resize(2);
  // A task takes lines from the first axis only, so very few there would leave most items idle.
  constexpr std::int64_t few_lines = 8;
  if (axes[0].extent < few_lines && axes[1].extent > axes[0].extent) std::swap(axes[0], axes[1]);
  const std::int64_t unit = size_of(real_type(source.type));
  const auto side_of = [&](const Layout& layout, std::int64_t BatchAxis::*stride) {
    return FourierSide{layout.strides[transform.axes[0]] / unit, axes[0].*stride / unit,
                       axes[1].*stride / unit};
  };
  return {transform.kind,
          scale_power(transform.kind, transform.norm),
          side_of(source, &BatchAxis::source_stride),
          side_of(result, &BatchAxis::result_stride),
          axes[1].extent,
          axes[0].extent};
}

void schedule_fourier(const Transform& transform, const BufferRef& source, const BufferRef& result,
                      const Target& target, Plan& plan) {
  const FourierTable table{transform.rows, real_type(source.layout.type), is_real(transform.kind)};
  const std::int64_t local = target.has_groups() ? local_capacity(table.real) : 0;
  std::vector<FourierLaunch> launches;
  std::int64_t scratch_numbers = 0;
  for (const SizeClass& sizes : size_classes(table, local)) {
    FourierLaunch launch = launch_for(transform, source.layout, result.layout);
    launch.first_row = sizes.first_row;
    launch.rows = sizes.rows;
    launch.is_local = sizes.largest <= local;
    launch.capacity = local;
    if (launch.is_local) share_in_local_memory(launch, sizes, target);
    else if (target.has_groups()) share_in_scratch(launch, sizes, target);
    else share_on_host(launch, sizes);
    if (!launch.is_local)
      scratch_numbers = std::max(scratch_numbers, 2 * launch.clusters * launch.capacity);
    // Groups cannot wait for each other, so a cluster of several takes a launch for each stage.
    const std::int64_t step = launch.cluster_groups > 1 ? 1 : sizes.stages;
    for (; launch.first_stage < sizes.stages; launch.first_stage += step) {
      launch.end_stage = launch.first_stage + step;
      launches.push_back(launch);
    }
  }
  const Slot scratch = scratch_numbers == 0
                           ? result.slot
                           : plan.add_temporary(scratch_numbers * 2 * size_of(table.real));
  plan.tables.push_back(table.constants());
  const Slot numbers{Slot::Role::table, static_cast<std::uint32_t>(plan.tables.size() - 1)};
  add_fourier_launches(launches, {source.slot, result.slot, numbers, scratch}, table.real, target,
                       plan);
}

class OwnFourierOp final : public OpDefWith<Transform> {
 public:
  using OpDefWith::OpDefWith;

  const char* name() const override { return "fft"; }
  Inferred infer(std::span<const Formula> in) const override {
    return transformed_like(*this, *in[0]);
  }
  Traits traits() const override { return {.runs_in_place = true}; }
  /// The other axes must merge into at most two. An operand is tried against a dense result, which
  /// the planner can always supply.
  bool accepts(std::span<const BufferRef> buffers, const Target& /*target*/) const override {
    const Layout& source = buffers[0].layout;
    const Layout result =
        buffers.size() > 1 ? buffers[1].layout : dense_layout(source.type, source.shape);
    return buffers.back().offset == 0 && batch_axes(axes[0], source, result).size() <= 2;
  }
  void schedule(const std::vector<BufferRef>& buffers, const Target& target,
                Plan& plan) const override {
    schedule_fourier(*this, buffers[0], buffers[1], target, plan);
  }
};

}  // namespace

Formula own_fourier(Formula operand, Transform transform) {
  return make_op<OwnFourierOp>(std::move(transform), {std::move(operand)});
}

}  // namespace weft::detail
