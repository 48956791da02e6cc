// The schedules: each shares out a simplified nest among items, and adds its launches to a plan.
// `group` schedules are for GPUs and the simulator, `host` ones for the CPU.
#pragma once

#include "loops/lowering.hpp"

namespace weft::detail {

void schedule_group_map(Nest& nest, const Target& target, Plan& plan);
void schedule_group_reduction(Nest& nest, const Target& target, Plan& plan);
void schedule_host_map(Nest& nest, const Target& target, Plan& plan);
void schedule_host_reduction(Nest& nest, const Target& target, Plan& plan);

/// The `box` schedules take any layout. Each gives false, with nothing added, if it is not needed.
bool schedule_box_map(const Nest& nest, const Target& target, Plan& plan);
bool schedule_box_reduction(const Nest& nest, const Target& target, Plan& plan);
bool schedule_box_scan(const Nest& nest, const Target& target, Plan& plan);
/// Finishes a reduction from the partial results of its pieces.
void schedule_group_merge(const Nest& nest, Slot partials, std::int64_t splits,
                          const Target& target, Plan& plan);

/// For a nest with stages.
void schedule_group_rows(Nest& nest, const Target& target, Plan& plan);
void schedule_host_rows(Nest& nest, const Target& target, Plan& plan);

void schedule_group_scatter(Nest& nest, const Target& target, Plan& plan);
void schedule_host_scatter(Nest& nest, const Target& target, Plan& plan);

/// Chooses boxes, or one of the three that follow.
void schedule_scan(Nest& nest, const Target& target, Plan& plan);
/// False, with nothing added, if the elements or their count are too large for it.
bool schedule_chained_scan(Nest nest, const Target& target, Plan& plan);
void schedule_column_scan(const Nest& nest, const Target& target, Plan& plan);
void schedule_host_scan(const Nest& nest, const Target& target, Plan& plan);

/// Both buffers are dense.
void schedule_sort(const node::Sort& sort, const BufferRef& keys, const BufferRef& result,
                   const Target& target, Plan& plan);

/// The items of a group, in every group schedule but that of long rows.
inline constexpr int group_items = 256;

/// `copy`, `fill`, or `map_` and the last operation.
std::string map_name(const Nest& nest);

/// The points that keep a host thread busy for about ten microseconds.
std::int64_t host_task_points(const Nest& nest);
/// The lanes of one vector loop on the host. A long formula keeps many values for each lane.
inline int host_lanes(const Nest& nest) { return nest.cost() <= 200 ? 512 : 64; }
/// The same where an array holds a written element for each lane.
inline int host_lanes_with_array(const Nest& nest) {
  return size_of(nest.write.type) <= 64 ? host_lanes(nest) : 16;
}

}  // namespace weft::detail
