// The rules of the operations on a sparse matrix's positions.
#include "ops/sparse/pattern.hpp"

#include "ops/op.hpp"
#include "ops/sort/op.hpp"
#include "weft/detail/tracing.hpp"

namespace weft::detail {
namespace {

struct ResultLength {
  std::int64_t length;
};

/// (starts): the row of each entry.
class EntryRowsOp final : public OpDefWith<ResultLength> {
 public:
  using OpDefWith::OpDefWith;

  const char* name() const override { return "sparse rows"; }
  Inferred infer(std::span<const Formula> in) const override { return {in[0]->type, {length}}; }
  Formula decompose(const Formula& node) const override {
    const Formula& starts = node->operands[0];
    return convert(search(part_along(starts, 0, 1, starts->shape[0] - 1), iota(length), true),
                   node->type);
  }
  Formula select_implementation(const Formula& node, Device device) const override {
    return device.is_cpu() ? nullptr : decompose(node);
  }
  void schedule(const std::vector<BufferRef>& buffers, const Target& target,
                Plan& plan) const override {
    schedule_entry_rows(buffers, target, plan);
  }
};

/// (starts, columns).
class DiagonalEntriesOp final : public OpDefWith<ResultLength> {
 public:
  using OpDefWith::OpDefWith;

  const char* name() const override { return "diagonal"; }
  Inferred infer(std::span<const Formula> in) const override { return {in[0]->type, {length}}; }
  Formula decompose(const Formula& node) const override {
    const auto& in = node->operands;
    const Formula rows = SparseRows{in[0], in[1], nullptr}.rows();
    return scattered(broadcast(scalar(-1, node->type, name()), node->shape, name()),
                     choose(is_equal(rows, in[1]), rows, -1),
                     convert(iota(rows->shape[0]), node->type), 0, node::Scatter::Mode::distinct);
  }
  Formula select_implementation(const Formula& /*node*/, Device /*device*/) const override {
    return nullptr;
  }
  Traits traits() const override { return {.has_known_traffic = false}; }
  void schedule(const std::vector<BufferRef>& buffers, const Target& target,
                Plan& plan) const override {
    schedule_diagonal_entries(buffers, target, plan);
  }
};

struct TranspositionAttributes {
  bool lists_rows;
};

/// A stable sort by column, with the operands of `schedule_transposition`.
class TranspositionOp final : public OpDefWith<TranspositionAttributes> {
 public:
  using OpDefWith::OpDefWith;

  const char* name() const override { return "transpose"; }
  Inferred infer(std::span<const Formula> /*in*/) const override { return {Type::u8, {0}}; }
  Traits traits() const override { return {.updated_operands = 3}; }
  Formula decompose(const Formula& node) const override {
    const auto& in = node->operands;
    const Formula rows = lists_rows ? in[3] : SparseRows{in[3], in[4], in[5]}.rows();
    const Formula order = sort_along(in[4], 0, {true, false});
    const Formula starts = search(gather(in[4], order, 0), iota(in[0]->shape[0]), false);
    return make_multi_output(
        node::Tuple{}, {convert(starts, in[0]->type), convert(gather(rows, order, 0), in[0]->type),
                        gather(in[5], order, 0)});
  }
  Formula select_implementation(const Formula& node, Device device) const override {
    return device.is_cpu() ? nullptr : decompose(node);
  }
  void schedule(const std::vector<BufferRef>& buffers, const Target& target,
                Plan& plan) const override {
    schedule_transposition(buffers, lists_rows, target, plan);
  }
};

SparseRows sorted_by_column(const SparseRows& matrix, std::int64_t width, bool lists_rows) {
  const auto& [starts, columns, values] = matrix;
  const Formulas parts = results_of<TranspositionOp>(
      {lists_rows},
      {unwritten(starts->type, {width + 1}), unwritten_like(columns), unwritten_like(values)},
      {starts, columns, values});
  return {parts[0], parts[1], parts[2]};
}

}  // namespace

Formula SparseRows::rows() const {
  const std::int64_t count = columns->shape[0];
  return count == 0 ? zeros_of(Type::i64, {0})
                    : convert(make_op<EntryRowsOp>({count}, {starts}), Type::i64);
}

Formula diagonal_entries(const SparseRows& matrix, std::int64_t count) {
  return convert(make_op<DiagonalEntriesOp>({count}, {matrix.starts, matrix.columns}), Type::i64);
}

SparseRows transposed(const SparseRows& matrix, std::int64_t width) {
  const Type index = matrix.starts->type;
  const Shape& entries = matrix.columns->shape;
  if (entries[0] == 0) return {zeros_of(index, {width + 1}), matrix.columns, matrix.values};
  if (!is_tracing()) return sorted_by_column(matrix, width, false);
  // Moving the entries' numbers leaves the values to a gather, which has its own rules. It also
  // keeps the new positions independent of the values, so that they can be known while tracing.
  SparseRows made = sorted_by_column(
      {matrix.starts, matrix.columns, convert(iota(entries[0]), index)}, width, false);
  made.values = gather(matrix.values, convert(made.values, Type::i64), 0);
  return made;
}

SparseRows sorted_by_counting(const Formula& rows, const Formula& columns, const Formula& values,
                              const Shape& shape) {
  return sorted_by_column(sorted_by_column({rows, columns, values}, shape[1], true), shape[0],
                          false);
}

}  // namespace weft::detail
