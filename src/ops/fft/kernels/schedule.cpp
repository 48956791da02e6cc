// Shares the rows and lines of a transform out among launches of Weft's own kernel.
#include "ops/fft/kernels/schedule.hpp"

#include <algorithm>

#include "loops/schedules.hpp"
#include "ops/fft/kernels/kernel.hpp"
#include "ops/fft/kernels/table.hpp"
#include "support/thread_pool.hpp"

namespace weft::detail {
namespace {

/// An axis that is not transformed. Strides are in bytes.
struct BatchAxis {
  std::int64_t extent = 1;
  std::int64_t source_stride = 0;
  std::int64_t result_stride = 0;
};

/// Merged where they run on from each other, with the result's fastest first.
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

/// Rows of a like size, which share their launches.
struct SizeClass {
  std::int64_t first_row;
  std::int64_t rows = 0;
  std::int64_t largest = 0;
  std::int64_t smallest = 0;
  std::int64_t stages = 0;
};

/// Beyond `local` the classes only keep small rows from taking as much scratch as huge ones.
std::vector<SizeClass> size_classes(const FourierTable& table, std::int64_t local) {
  const auto ceiling = [&](std::int64_t size) {
    std::int64_t bound = largest_plain_size;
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

/// The lines that are worth taking together, because they share their accesses to memory.
std::int64_t adjacent_lines(const FourierLaunch& launch) {
  const auto is_across = [](const FourierSide& side) {
    return std::abs(side.line_stride) < std::abs(side.point_stride);
  };
  return is_across(launch.source) || is_across(launch.result) ? 4 : 1;
}

void share_on_host(FourierLaunch& launch, const SizeClass& sizes) {
  // Eight lines fill a vector in every pass; fewer keep long ones within the cache.
  const std::int64_t lines =
      std::max(1024 / sizes.largest, std::clamp<std::int64_t>(32768 / sizes.largest, 1, 8));
  launch.task_lines = std::min(lines, launch.lines);
  launch.room = launch.task_lines * sizes.largest;
  constexpr std::int64_t team_points = 2048;
  const std::int64_t busy_teams = divide_up(launch.tasks() * launch.room, team_points);
  launch.teams = std::min({launch.tasks(), busy_teams, std::int64_t{8} * thread_count()});
}

void share_in_local_memory(FourierLaunch& launch, const SizeClass& sizes, const Target& target) {
  const std::int64_t fit = launch.room / sizes.largest;
  const std::int64_t plenty = launch.rows * launch.sheets * launch.lines / target.parallel_groups;
  const std::int64_t least =
      std::min(std::max(2 * group_items / sizes.largest, adjacent_lines(launch)), fit);
  const std::int64_t most = std::max(fit, std::min<std::int64_t>(launch.room / sizes.smallest, 16));
  launch.task_lines =
      std::min(std::clamp(plenty, std::max<std::int64_t>(least, 1), most), launch.lines);
  launch.teams = launch.tasks();
}

void share_in_scratch(FourierLaunch& launch, const SizeClass& sizes, const Target& target) {
  launch.task_lines = std::min(adjacent_lines(launch), launch.lines);
  launch.room = launch.task_lines * sizes.largest;
  launch.teams = std::min<std::int64_t>(launch.tasks(), target.parallel_groups / 2);
  if (sizes.largest > largest_plain_size && launch.teams == launch.tasks())
    launch.team_groups = divide_up(launch.room, 8 * group_items);
}

FourierLaunch launch_for(const Transform& transform, const Layout& source, const Layout& result) {
  std::vector<BatchAxis> axes = batch_axes(transform.axes[0], source, result);
  axes.resize(2);
  // Tasks of very few short lines would leave most items idle.
  if (axes[0].extent < 8 && axes[1].extent > axes[0].extent) std::swap(axes[0], axes[1]);
  const std::int64_t unit = size_of(real_type(source.type));

  return {transform.kind,
          scale_power(transform.kind, transform.norm),
          {source.strides[transform.axes[0]] / unit, axes[0].source_stride / unit,
           axes[1].source_stride / unit},
          {result.strides[transform.axes[0]] / unit, axes[0].result_stride / unit,
           axes[1].result_stride / unit},
          axes[1].extent,
          axes[0].extent};
}

}  // namespace

bool has_few_batch_axes(const Transform& transform, const Layout& source, const Layout& result) {
  return batch_axes(transform.axes[0], source, result).size() <= 2;
}

void schedule_fourier(const Transform& transform, const BufferRef& source, const BufferRef& result,
                      const Target& target, Plan& plan) {
  const FourierTable table{transform.rows, real_type(source.layout.type), is_real(transform.kind)};
  const std::int64_t local = target.has_groups() ? local_room(table.real) : 0;
  std::vector<FourierLaunch> launches;
  std::int64_t scratch_numbers = 0;
  for (const SizeClass& sizes : size_classes(table, local)) {
    FourierLaunch launch = launch_for(transform, source.layout, result.layout);
    launch.first_row = sizes.first_row;
    launch.rows = sizes.rows;
    launch.is_local = sizes.largest <= local;
    launch.room = local;
    if (launch.is_local) share_in_local_memory(launch, sizes, target);
    else if (target.has_groups()) share_in_scratch(launch, sizes, target);
    else share_on_host(launch, sizes);
    if (!launch.is_local)
      scratch_numbers = std::max(scratch_numbers, 2 * launch.teams * launch.room);
    // Groups cannot wait for each other within a launch.
    const std::int64_t step = launch.team_groups > 1 ? 1 : sizes.stages;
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

}  // namespace weft::detail
