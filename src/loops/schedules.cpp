// Sends a nest to the chooser for its kind, and a schedule to its emitter.
#include "loops/schedules.hpp"

#include "loops/choose.hpp"
#include "loops/emitters.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

/// Formats a schedule for `explain`. A flag appears only where it is set.
struct SchedulePrinter {
  static std::string flag(bool is_set, const char* name) { return is_set ? text(" {}", name) : ""; }
  static std::string list(const char* name, std::size_t size) {
    return size > 0 ? text(" {}={}", name, size) : "";
  }
  static std::string tile(const Tiling& it) {
    return text("tile={}{}", to_string(it.tile), list("transposed", it.transposed.size()));
  }

  std::string operator()(const GpuMap& it) const {
    return text("vector={} unroll={}{}{}{}", it.vector_width, it.vectors_per_item,
                flag(it.interleave > 1, "interleaved"), flag(it.prefetches_output, "prefetch"),
                flag(it.copies_words, "words"));
  }
  std::string operator()(const GpuRaggedMap& it) const {
    return text("vector={} unroll={}{}", it.vector_width, it.vectors_per_item,
                flag(it.interleave > 1, "interleaved"));
  }
  std::string operator()(const GpuTiledMap& it) const {
    return tile(it.tiling) + flag(it.copies_words, "words");
  }
  std::string operator()(const GpuReduction& it) const {
    return text("vector={} unroll={} threads={} splits={}{}", it.vector_width, it.unroll,
                it.threads_per_output, it.splits, flag(it.overlaps, "overlaps"));
  }
  std::string operator()(const GpuTiledReduction& it) const {
    return text("{} threads={} splits={}", tile(it.tiling), to_string(it.threads), it.splits);
  }
  std::string operator()(const GpuFusedRows& it) const {
    return text("vector={} threads={}{}", it.vector_width, it.threads_per_row,
                flag(it.in_registers, "registers"));
  }
  std::string operator()(const GpuChainedScan& it) const {
    return text("vector={} tile={}", it.vector_width, it.terms_per_item * group_items);
  }
  std::string operator()(const GpuColumnScan& it) const {
    return text("unroll={} rows={} split_length={}", it.unroll, it.rows_per_item, it.split_length);
  }
  std::string operator()(const GpuTiledScan& it) const {
    return tile(it.tiling) + list("levels", it.levels) + flag(it.steps_in_group, "steps");
  }
  std::string operator()(const GpuScatter& it) const {
    return text("unroll={} points={}{}{}", it.unroll, it.points_per_group,
                flag(it.privatises, "privatised"), flag(it.interleaves, "interleaved"));
  }
  std::string operator()(const CpuMap& it) const {
    return text("lanes={} block=({}, {}){}{}", it.lanes, it.height, it.width,
                flag(it.by_columns, "columns"), list("transposed", it.transposed.size()));
  }
  std::string operator()(const CpuReduction& it) const {
    return text("lanes={} unroll={} splits={}", it.lanes, it.unroll, it.splits);
  }
  std::string operator()(const CpuFusedRows& it) const {
    return text("lanes={} rows={}{}", it.lanes, it.rows_per_task, list("cached", it.cached.size()));
  }
  std::string operator()(const CpuScan& it) const {
    return text("lanes={} unroll={} split_length={}", it.lanes, it.unroll, it.split_length);
  }
  std::string operator()(const CpuScatter& it) const {
    return text("lanes={} points={}", it.lanes, it.points_per_task);
  }
  std::string operator()(const CpuBucketedScatter& it) const {
    return text("lanes={} points={} buckets={}", it.lanes, it.points_per_task, it.buckets);
  }
};

}  // namespace

Schedule choose_schedule(const Nest& nest, const Target& target) {
  if (!target.has_groups()) return choose_cpu_schedule(nest, target);
  if (nest.scan) return choose_gpu_scan(nest, target);
  if (nest.scatter) return choose_gpu_scatter(nest, target);
  if (!nest.reductions.empty()) return choose_gpu_reduction(nest, target);
  return choose_gpu_map(nest, target);
}

void emit(const Nest& nest, const Schedule& schedule, const Target& target, Plan& plan) {
  const std::size_t first = plan.steps.size();
  std::visit([&](const auto& it) { emit_kernels(nest, it, target, plan); }, schedule);
  if (first < plan.steps.size()) plan.steps[first].schedule = to_string(schedule);
}

std::string to_string(const Schedule& schedule) { return std::visit(SchedulePrinter{}, schedule); }

}  // namespace weft::detail
