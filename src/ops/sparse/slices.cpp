// The rules of the sliced form of a sparse matrix, and the choice of when to use it.
#include "ops/sparse/slices.hpp"

#include <algorithm>
#include <variant>

#include "device/runtime/context.hpp"
#include "graph/dense_views.hpp"

namespace weft::detail {
namespace {

/// (diagonals, offsets, starts, columns, values). Its decomposition stores no tile.
class SlicingOp final : public OpDefWith<std::monostate> {
 public:
  using OpDefWith::OpDefWith;

  const char* name() const override { return "sparse slices"; }
  Inferred infer(std::span<const Formula> /*in*/) const override { return {Type::u8, {0}}; }
  Traits traits() const override { return {.updated_operands = 2, .has_known_traffic = false}; }
  Formula decompose(const Formula& node) const override {
    const auto& in = node->operands;
    return make_multi_output(node::Tuple{}, {zeros_like(in[0]), zeros_like(in[1]) - 1});
  }
  Formula select_implementation(const Formula& node, Device device) const override {
    return device.is_cpu() ? decompose(node) : nullptr;
  }
  void schedule(const std::vector<BufferRef>& buffers, const Target& target,
                Plan& plan) const override {
    schedule_slicing(buffers, target, plan);
  }
};

/// It has the operands of `schedule_sliced_product`. Its decomposition is the ordinary product.
class SlicedProductOp final : public OpDefWith<std::monostate> {
 public:
  using OpDefWith::OpDefWith;

  const char* name() const override { return "matmul"; }
  Inferred infer(std::span<const Formula> /*in*/) const override { return {Type::u8, {0}}; }
  Traits traits() const override { return {.updated_operands = 2, .has_known_traffic = false}; }
  Formula decompose(const Formula& node) const override {
    const auto& in = node->operands;
    const Formula x = reshape(in[5], in[0]->shape), y = sparse_product({in[2], in[3], in[4]}, x);
    const Type wide = wide_type(y->type);
    const Term terms = call(Op::real, call(Op::conj, convert(x, wide)) * convert(y, wide));
    const Term energy = flattened(reduce(Reduction::sum, terms, std::nullopt, 0));
    return make_multi_output(node::Tuple{},
                             {y, choose(is_equal(iota(in[1]->shape[0]), 0), energy, 0)});
  }
  Formula select_implementation(const Formula& node, Device device) const override {
    return device.is_cpu() ? decompose(node) : nullptr;
  }
  void schedule(const std::vector<BufferRef>& buffers, const Target& target,
                Plan& plan) const override {
    schedule_sliced_product(buffers, target, plan);
  }
};

/// An item takes a whole row, so the rows must be short, and enough to fill the GPU.
bool suits_slices(const Node& product, const Target& target) {
  constexpr std::int64_t max_mean_length = 32;
  const std::int64_t height = product.shape[0], entries = product.operands[1]->shape[0];
  return kind_of(product.type) >= Kind::floating &&
         product.operands[3]->shape == Shape{height, 1} &&
         height >= std::int64_t{SliceFormat::tile_rows} * target.parallel_groups / 2 &&
         height < INT32_MAX / 2 && entries <= max_mean_length * height;
}

Formula sliced_product(const Formula& product) {
  const auto& in = product->operands;
  const SliceFormat format(product->shape[0], in[1]->shape[0]);
  const Formulas slices = results_of<SlicingOp>(
      {},
      {unwritten(product->type, {format.tiles, format.capacity, SliceFormat::tile_rows}),
       unwritten(Type::i32, {format.slices(), format.record_length()})},
      {in[0], in[1], in[2]});
  // The planner would copy a reshaped vector.
  return results_of<SlicedProductOp>(
      {}, {unwritten_like(product), unwritten(Type::f64, {format.slices()})},
      {in[0], in[1], in[2], below_reshapes(in[3]), slices[0], slices[1]})[0];
}

}  // namespace

Formula with_sliced_matrices(const Formula& formula, const Formula& x, Device device) {
  if (device.is_cpu()) return formula;
  const Target& target = context_of(device).driver().info().target;
  return rewritten({formula}, [&](const Formula& node) {
    if (!is_sparse_product(*node) || !suits_slices(*node, target)) return node;
    const Formulas matrix(node->operands.begin(), node->operands.begin() + 3);
    return std::ranges::count(in_order(matrix), x) == 0 ? sliced_product(node) : node;
  })[0];
}

Formula energy_from_product(const Formula& x, const Formula& y) {
  const Formula result = below_reshapes(y);
  if (result->as<node::GetResult>() == nullptr) return nullptr;
  const Formula& product = result->operands[0];
  if (dynamic_cast<const SlicedProductOp*>(op_of(*product)) == nullptr ||
      product->operands[5] != below_reshapes(x))
    return nullptr;
  const Formula energies = get_result(product, 1, Type::f64, product->operands[1]->shape);
  return reshape(reduce(Reduction::sum, energies, std::nullopt, 0), {});
}

}  // namespace weft::detail
