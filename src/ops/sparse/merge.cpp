// Merges entries into arrays that are large enough, and then closes the gaps. Counting the entries
// first would repeat the comparisons, which cost more than the copy.
#include "ops/sparse/merge.hpp"

#include "ops/evaluation.hpp"
#include "support/integers.hpp"

namespace weft::detail {
namespace {

struct MergeAttributes {
  enum class Stage : std::uint8_t { add, subtract, merge_repeats, pack };

  Stage stage;
  std::int64_t block_rows;
};

/// It runs only untraced, so it needs no other rules.
class RowMergeOp final : public OpDefWith<MergeAttributes> {
 public:
  using OpDefWith::OpDefWith;

  const char* name() const override { return "Csr"; }
  Inferred infer(std::span<const Formula> /*in*/) const override { return {Type::u8, {0}}; }
  Traits traits() const override { return {.updated_operands = stage == Stage::pack ? 2U : 3U}; }
  void schedule(const std::vector<BufferRef>& buffers, const Target& target,
                Plan& plan) const override {
    if (stage == Stage::pack) schedule_row_packing(buffers, block_rows, target, plan);
    else if (stage == Stage::merge_repeats)
      schedule_repeat_merge(buffers, block_rows, target, plan);
    else schedule_row_merge(buffers, block_rows, stage == Stage::subtract, target, plan);
  }
};

}  // namespace

MergedRows merged_sum(const SparseRows& a, const SparseRows& b, bool subtracts, Place place) {
  const Shape most{a.columns->shape[0] + b.columns->shape[0]};
  const std::int64_t block_rows = rows_per_task(a.height(), most[0]);
  const std::vector<Tensor> made = evaluate_together(
      results_of<RowMergeOp>(
          {subtracts ? RowMergeOp::Stage::subtract : RowMergeOp::Stage::add, block_rows},
          {unwritten_like(a.starts), unwritten(a.columns->type, most),
           unwritten(a.values->type, most)},
          {a.starts, a.columns, a.values, b.starts, b.columns, b.values}),
      place);
  return {made[0], made[1], made[2], convert(a.starts, Type::i64) + b.starts, block_rows};
}

MergedRows merged_repeats(const SparseRows& a, Place place) {
  const std::int64_t block_rows = rows_per_task(a.height(), a.columns->shape[0]);
  Formulas results =
      results_of<RowMergeOp>({RowMergeOp::Stage::merge_repeats, block_rows},
                             {unwritten_like(a.starts), a.columns, a.values}, {a.starts});
  results.push_back(a.starts);
  const std::vector<Tensor> made = evaluate_together(results, place);
  return {made[0], made[1], made[2], convert(read(made[3]), Type::i64), block_rows};
}

std::int64_t MergedRows::entry_count() const {
  return reduce_to_host<std::int64_t>(Reduction::sum, read(lengths), place_of(lengths));
}

std::vector<Tensor> MergedRows::packed(std::int64_t count) const {
  const Place place = place_of(lengths);
  const Formula starts = scan_along(read(lengths), 0, Reduction::sum, true);
  if (count == columns.layout.shape[0]) return {evaluate(starts, place), columns, values};
  const Formula first_rows = iota(divide_up(starts->shape[0] - 1, block_rows)) * block_rows;
  const Formulas parts = results_of<RowMergeOp>(
      {RowMergeOp::Stage::pack, block_rows},
      {unwritten(columns.layout.type, {count}), unwritten(values.layout.type, {count})},
      {read(columns), read(values), starts, gather(former_starts, first_rows, 0)});
  return evaluate_together({starts, parts[0], parts[1]}, place);
}

}  // namespace weft::detail
