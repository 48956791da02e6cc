// Chooses the kernels that sort dense rows, or find the first elements of their sorted order.
#include "loops/lowering.hpp"
#include "ops/sort/kernels/network.hpp"

namespace weft::detail {
namespace {

/// Selection has a cost for each row, which one this short does not repay. A network then writes
/// only the wanted results, and on a GPU it skips most comparisons of the others.
constexpr std::int64_t max_pruned_length = 128;

bool suits_network(const SortTask& task, const Target& target) {
  return target.has_groups() ? suits_gpu_network(task, target) : suits_cpu_network(task);
}

}  // namespace

void schedule_sort(const Sort& sort, const BufferRef& keys, const BufferRef& result,
                   const Target& target, Plan& plan) {
  const std::int64_t length = keys.layout.shape.back();
  SortTask task{.type = keys.layout.type,
                .rows = count_of(keys.layout.shape) / length,
                .length = length,
                .count = result.layout.shape.back(),
                .sort = sort,
                .position_type = length >> 32 == 0 ? Type::u32 : Type::u64};
  KeyRows rows{keys.slot};
  if (task.count < length && (length > max_pruned_length || !suits_network(task, target))) {
    rows = select_first(task, keys.slot, target, plan);
    task.length = task.count;
  }
  if (!suits_network(task, target)) sort_by_radix(task, rows, result.slot, target, plan);
  else if (target.has_groups()) sort_by_gpu_network(task, rows, result.slot, target, plan);
  else sort_by_cpu_network(task, rows, result.slot, target, plan);
}

}  // namespace weft::detail
