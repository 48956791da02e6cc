// The rules of sums in bins, and each device's method for them.
#include "ops/statistics/bin_sums.hpp"

#include <algorithm>

#include "codegen/number.hpp"
#include "ops/op.hpp"
#include "ops/scatter/scatter.hpp"

namespace weft::detail {
namespace {

/// The rows of the values, and the bins of the base, are along the axis before the last.
Formula added_to_bins(const Formula& base, const Formula& positions, const Formula& values) {
  const Formula column = reshape(positions, extended(positions->shape, {1}));
  return scattered(base, broadcast(column, values->shape, "segment_sum"),
                   convert(values, base->type), values->shape.rank() - 2, node::Scatter::Mode::add);
}

Formula sum_of_chunks(const Formula& sums) {
  const Formula total = reduce(Reduction::sum, sums, Axes{0}, 0);
  return reshape(convert(total, sums->type), {sums->shape[1], sums->shape[2]});
}

struct ChunksAndBins {
  std::int64_t chunks, bins;
};

/// (positions, values). It is made only when an implementation is selected.
class ChunkSumsOp final : public OpDefWith<ChunksAndBins> {
 public:
  using OpDefWith::OpDefWith;

  const char* name() const override { return "segment_sum"; }
  Inferred infer(std::span<const Formula> in) const override {
    return {wide_type(in[1]->type), {chunks, bins, in[1]->shape[1]}};
  }
  void schedule(const std::vector<BufferRef>& buffers, const Target& target,
                Plan& plan) const override {
    schedule_chunk_sums(buffers, target, plan);
  }
};

struct BinsAndType {
  std::int64_t bins;
  Type type;
};

/// (positions, values). Its derivative and its export are those of its decomposition.
class BinSumsOp final : public OpDefWith<BinsAndType> {
 public:
  using OpDefWith::OpDefWith;

  const char* name() const override { return "segment_sum"; }
  Inferred infer(std::span<const Formula> in) const override {
    return {type, {bins, in[1]->shape[1]}};
  }
  Hazard hazard() const override { return Hazard::none; }

  Formula decompose(const Formula& node) const override {
    return added_to_bins(zeros_like(node), node->operands[0], node->operands[1]);
  }

  /// Replicas that share their positions make the rows wider. Others get bins of their own.
  Formulas batch(const BatchStep& step) const override {
    const std::int64_t count = step.count;
    if (!step.is_batched[0]) {
      const Formula wide = merged_into(step.operands[1], 1);
      return {split_from(bin_sums(step.operands[0], wide, bins, type), 1, count)};
    }
    const Term own = convert(step.operands[0], Type::i64);
    const Term positions = choose(is_less(own, 0), -1, own + laid_along(iota(count), 0, 2) * bins);
    const Formula values = merged_into(step.batched(1), 0);
    return {split_from(bin_sums(flattened(positions), values, count * bins, type), 0, count)};
  }

  /// On a GPU the decomposition uses atomics, whose order would show in a floating sum.
  Formula select_implementation(const Formula& node, Device device) const override {
    if (device.is_cpu()) return by_tasks(node);
    if (kind_of(type) < Kind::floating) return decompose(node);
    // Each pass over the values fills `group_sums` sums. A sort costs as much as several passes,
    // and less for each value if the rows are wide. These limits are estimates.
    constexpr std::int64_t max_passes_when_wide = 2, more_passes_when_narrow = 6;
    const std::int64_t width = node->shape[1] * ir::parts_of(type);
    const std::int64_t passes = divide_up(bins * width, group_sums);
    return passes <= max_passes_when_wide + more_passes_when_narrow / width
               ? by_groups(node, passes)
               : by_sorting(node);
  }

 private:
  /// Each task of the CPU adds a chunk of the rows to bins of its own. The chunks do not depend on
  /// the number of threads, so neither do the sums.
  Formula by_tasks(const Formula& node) const {
    // A chunk must repay its task, and the clearing and merging of its bins.
    constexpr std::int64_t max_chunks = 128, min_values = 1 << 15, min_rows_per_bin = 8;
    const Formula &positions = node->operands[0], &values = node->operands[1];
    const std::int64_t rows = values->shape[0], width = values->shape[1];
    const std::int64_t chunks =
        std::min({rows * width / min_values, rows / bins / min_rows_per_bin, max_chunks});
    if (chunks < 2) return decompose(node);
    const std::int64_t length = rows / chunks, even = chunks * length;
    Formula sums = sum_of_chunks(
        added_to_bins(zeros_of(type, {chunks, bins, width}),
                      reshape(part_along(positions, 0, 0, even), {chunks, length}),
                      reshape(part_along(values, 0, 0, even), {chunks, length, width})));
    if (even == rows) return sums;
    return added_to_bins(sums, part_along(positions, 0, even, rows),
                         part_along(values, 0, even, rows));
  }

  Formula by_groups(const Formula& node, std::int64_t passes) const {
    // More groups hide more latency, up to what a large GPU runs at once; each writes all its sums.
    constexpr std::int64_t max_groups = 1536, min_values = 2 * group_sums;
    const Formula& values = node->operands[1];
    const std::int64_t chunks =
        std::clamp<std::int64_t>(count_of(values->shape) / min_values, 1, max_groups / passes);
    return sum_of_chunks(make_op<ChunkSumsOp>(
        {chunks, bins}, {convert(node->operands[0], Type::i16),
                         is_half(values->type) ? convert(values, Type::f32) : values}));
  }

  Formula by_sorting(const Formula& node) const {
    const PositionRuns runs = runs_of(laid_along(node->operands[0], 0, 2), bins, 0);
    const Formula terms = gather_along(convert(node->operands[1], type), runs.order, 0);
    return scattered(zeros_like(node), broadcast(runs.ends, terms->shape, name()),
                     sums_of_runs(runs.sorted, terms, 0), 0, node::Scatter::Mode::distinct);
  }
};

}  // namespace

Formula bin_sums(Formula positions, Formula values, std::int64_t bins, Type type) {
  return make_op<BinSumsOp>({bins, type}, {std::move(positions), std::move(values)});
}

}  // namespace weft::detail
