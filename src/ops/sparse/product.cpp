// The rules of a sparse product.
#include "ops/sparse/product.hpp"

#include <variant>

#include "ops/matmul/contraction.hpp"

namespace weft::detail {
namespace {

/// The products of all replicas as one. If they share the sparse matrix, it multiplies more
/// columns. Otherwise their matrices are the blocks on a diagonal.
Formula as_one_product(const BatchStep& step) {
  const auto& in = step.operands;
  const std::int64_t count = step.count;
  if (!step.is_batched[0] && !step.is_batched[1] && !step.is_batched[2])
    return split_from(sparse_product({in[0], in[1], in[2]}, merged_into(in[3], 1)), 1, count);
  const Formula dense = step.batched(3);
  const std::int64_t entries = in[2]->shape.back(), width = dense->shape[1];
  const Type index = count * std::max(entries, width) > INT32_MAX ? Type::i64 : in[0]->type;
  const auto moved = [&](const Formula& indices, std::int64_t gap) {
    return flattened(convert(indices + laid_along(iota(count), 0, 2) * gap, index));
  };
  const Formula ends = part_along(step.batched(0), 1, 1, in[0]->shape.back());
  const SparseRows blocks{concatenate({zeros_of(index, {1}), moved(ends, entries)}, 0),
                          moved(in[1], width), flattened(step.batched(2))};
  return split_from(sparse_product(blocks, merged_into(dense, 0)), 0, count);
}

/// A batch of products with one pattern, which takes one launch and copies nothing. The values, the
/// dense matrix or both have a further first axis. Its other rules are those of its decomposition.
class SparseProductsOp final : public ContractionOp<std::monostate> {
 public:
  using ContractionOp::ContractionOp;

  const char* name() const override { return "matmul"; }
  Inferred infer(std::span<const Formula> in) const override {
    const std::int64_t count = in[in[3]->shape.rank() == 3 ? 3 : 2]->shape[0];
    return {in[3]->type, {count, in[0]->shape[0] - 1, in[3]->shape.back()}};
  }
  Formula decompose(const Formula& node) const override {
    const auto& in = node->operands;
    const std::vector is_batched{false, false, in[2]->shape.rank() == 2, in[3]->shape.rank() == 3};
    return as_one_product({nullptr, in, is_batched, node->shape[0], nullptr});
  }

  Formula select_implementation(const Formula& /*node*/, Device /*device*/) const override {
    return nullptr;
  }
  Traits traits() const override { return {.has_known_traffic = false}; }
  void schedule(const std::vector<BufferRef>& buffers, const Target& target,
                Plan& plan) const override {
    schedule_sparse_product(buffers, target, plan);
  }
};

/// (starts, columns, values, dense matrix).
class SparseProductOp final : public ContractionOp<std::monostate> {
 public:
  using ContractionOp::ContractionOp;

  const char* name() const override { return "matmul"; }
  Inferred infer(std::span<const Formula> in) const override {
    return {in[3]->type, {in[0]->shape[0] - 1, in[3]->shape[1]}};
  }

  /// Adds each value, times a row of the dense matrix, to a row of the result.
  Formula decompose(const Formula& node) const override {
    const auto& in = node->operands;
    const Formula terms = laid_along(in[2], 0, 2) * gather(in[3], convert(in[1], Type::i64), 0);
    const Formula rows = laid_along(SparseRows{in[0], in[1], in[2]}.rows(), 0, 2);
    return scattered(zeros_like(node), broadcast(rows, terms->shape, "matmul"), terms, 0,
                     node::Scatter::Mode::add);
  }

  Cotangents vjp(const BackwardStep& step, const Cotangents& results) const override {
    const Cotangent& g = results[0];
    const auto& in = step.node->operands;
    const Formula rows = SparseRows{in[0], in[1], in[2]}.rows(),
                  columns = convert(in[1], Type::i64);
    const Shape shape{rows->shape[0], g.value->shape[1]};
    // A term is the product of an entry with an element of the dense matrix.
    const auto terms_of = [&](const Region& live) {
      if (live.is_uniform_along(0)) return live.reduced_along(0).broadcast_to(shape);
      return Region::all(shape) & Region::Condition{gather(live.mask(), rows, 0)};
    };
    const Region live = g.live.region(g.value->shape), terms = terms_of(live);
    const Term by_row = gather(g.value, rows, 0);
    const Formula by_values =
        reduce(Reduction::sum, terms.select(by_row * call(Op::conj, gather(in[3], columns, 0))),
               Axes{1}, 0);
    const Formula targets = laid_along(columns, 0, 2);
    const Formula by_dense =
        scattered(zeros_like(in[3]), broadcast(targets, shape, "grad"),
                  terms.select(call(Op::conj, laid_along(in[2], 0, 2)) * by_row), 0,
                  node::Scatter::Mode::add);
    const Type type = step.node->type;
    Cotangents given{{}, {}, {flattened(by_values)}, {by_dense}};
    const auto terms_for = [&](std::size_t i) {
      return step.beyond[i] == Hazard::singular ? terms : terms_of(live.without_comparisons());
    };
    if (step.beyond[2] != Hazard::none)
      given[2].live = {type, terms_for(2).reduced_along(1).reshaped(in[2]->shape)};
    if (step.beyond[3] != Hazard::none)
      given[3].live = {type, gathered_from(terms_for(3), targets, 0, in[3]->shape)};
    return given;
  }

  Formulas batch(const BatchStep& step) const override {
    if (step.is_batched[0] || step.is_batched[1]) return {as_one_product(step)};
    return {make_op<SparseProductsOp>({}, step.operands)};
  }

  Formula select_implementation(const Formula& /*node*/, Device /*device*/) const override {
    return nullptr;
  }
  Traits traits() const override { return {.has_known_traffic = false}; }
  void schedule(const std::vector<BufferRef>& buffers, const Target& target,
                Plan& plan) const override {
    schedule_sparse_product(buffers, target, plan);
  }
};

struct TransposedAttributes {
  std::int64_t width;  ///< of the sparse matrix
};

/// (starts, columns, values, dense matrix): the sums, in the type in which they accumulate. Its
/// derivatives are those of its decomposition.
class TransposedProductOp final : public ContractionOp<TransposedAttributes> {
 public:
  using ContractionOp::ContractionOp;

  const char* name() const override { return "matmul"; }
  Inferred infer(std::span<const Formula> in) const override {
    const Type type = in[3]->type;
    return {kind_of(type) >= Kind::floating ? wide_type(type) : type, {width, in[3]->shape[1]}};
  }

  /// Adds each value, times the dense row of its own number, to the row of its column's number.
  Formula decompose(const Formula& node) const override {
    const auto& in = node->operands;
    const Formula terms =
        laid_along(convert(in[2], node->type), 0, 2) *
        gather(convert(in[3], node->type), SparseRows{in[0], in[1], in[2]}.rows(), 0);
    const Formula targets = laid_along(convert(in[1], Type::i64), 0, 2);
    return scattered(zeros_like(node), broadcast(targets, terms->shape, "matmul"), terms, 0,
                     node::Scatter::Mode::add);
  }

  /// Replicas that share the sparse matrix give it more columns.
  Formulas batch(const BatchStep& step) const override {
    if (step.is_batched[0] || step.is_batched[1] || step.is_batched[2]) return {};
    Formulas in = step.operands;
    in[3] = merged_into(in[3], 1);
    return {split_from(make_op<TransposedProductOp>(*this, in), 1, step.count)};
  }

  Formula select_implementation(const Formula& node, Device device) const override {
    return device.is_cpu() ? nullptr : decompose(node);
  }
  Traits traits() const override { return {.has_known_traffic = false}; }
  void schedule(const std::vector<BufferRef>& buffers, const Target& target,
                Plan& plan) const override {
    schedule_transposed_product(buffers, target, plan);
  }
};

/// A product by `Def`, whose result has `height` rows. 16-bit floats are multiplied as floats.
template <class Def>
Formula product_by(typename Def::Attributes attributes, const SparseRows& matrix,
                   std::int64_t height, const Formula& dense) {
  const Type type = dense->type;
  const Shape shape{height, dense->shape[1]};
  check_shape(shape, "matmul");
  if (count_of(shape) == 0 || matrix.values->shape[0] == 0)
    return make_filled(*dense, false, type, shape);
  const Type computed = is_half(type) ? Type::f32 : type;
  return convert(
      make_op<Def>(attributes, {matrix.starts, matrix.columns, convert(matrix.values, computed),
                                convert(dense, computed)}),
      type);
}

}  // namespace

Formula sparse_product(const SparseRows& matrix, const Formula& dense) {
  return product_by<SparseProductOp>({}, matrix, matrix.height(), dense);
}

bool is_sparse_product(const Node& node) {
  return dynamic_cast<const SparseProductOp*>(op_of(node)) != nullptr;
}

Formula transposed_product(const SparseRows& matrix, std::int64_t width, const Formula& dense) {
  return product_by<TransposedProductOp>({width}, matrix, width, dense);
}

}  // namespace weft::detail
