// Decides whether Weft's own kernel or a library takes a product, and what it takes with it.
#include <algorithm>

#include "ops/matmul/kernels/tensor_tile.hpp"
#include "ops/op.hpp"
#include "passes/neighbours.hpp"

namespace weft::detail {
namespace {

/// Whether dense rows of this length can be loaded for tensor cores.
bool fits_tensor_cores(Type type, std::int64_t length, const Target& target) {
  return is_half(type) && target.loads_fragments() && length * size_of(type) % vector_bytes == 0;
}

/// (a, b, the arrays and scalars that the epilogue reads).
class FusedProductOp final : public OpDefWith<Epilogue> {
 public:
  using OpDefWith::OpDefWith;

  const char* name() const override { return "matmul"; }
  std::vector<const char*> operations() const override {
    std::vector<const char*> all{name()};
    all.insert(all.end(), consumer->operations.begin(), consumer->operations.end());
    if (reduces == Lines::none) return all;
    all.push_back(name_of(reduction));
    all.insert(all.end(), result->operations.begin(), result->operations.end());
    return all;
  }
  Inferred infer(std::span<const Formula> /*in*/) const override {
    return {result->root->type, result->root->shape};
  }
  Traits traits() const override {
    return {.reads_transposes = true,
            .has_known_traffic = !consumer->moves_elements && !result->moves_elements,
            .evaluates_formulas = true};
  }
  bool accepts(std::span<const BufferRef> buffers, const Target& target) const override {
    if (buffers.size() > 2) return true;
    // An aligned copy of a shallow operand costs little, and lets it use tensor cores.
    const Layout& layout = buffers.back().layout;
    return suits_product(buffers.back()) &&
           (!fits_tensor_cores(layout.type, layout.shape.back(), target) ||
            has_aligned_vectors(buffers.back()));
  }
  void schedule(const std::vector<BufferRef>& buffers, const Target& target,
                Plan& plan) const override {
    schedule_tiled_product(*this, buffers, target, plan);
  }
};

/// Whether at least 70% of the tiles that cover the matrices is not padding.
bool fills_tiles(const Shape& shape, ProductTile tile) {
  const auto share = [](std::int64_t extent, int side) {
    return static_cast<double>(extent) / static_cast<double>(round_up(extent, side));
  };
  return share(shape[shape.size() - 2], tile.rows) * share(shape.back(), tile.columns) >= 0.7;
}

/// On a GPU the library multiplies faster, so Weft's kernel wins only where the product is so
/// shallow that storing it and reading it back costs more. The limits were measured on an H100.
bool beats_gpu_blas(const Node& product, bool allows_tf32, const Target& target) {
  // A smaller product stays in the cache, and has too few tiles for every compute unit.
  constexpr std::int64_t min_elements = 1 << 22;
  const Shape& shape = product.shape;
  const Type type = product.type;
  const std::int64_t depth = product.operands[0]->shape.back();
  const int side = gpu_tile_side(type, shape[shape.size() - 2], shape.back());
  // The library has tensor cores for every type but float, and Weft's kernel for 16 bits alone.
  std::int64_t max_depth = type == Type::f32 && !allows_tf32 ? 256 : 32;
  if (side == TensorTile::side && fits_tensor_cores(type, depth, target) &&
      fits_tensor_cores(type, shape.back(), target))
    max_depth = 128;
  return !is_complex(type) && depth <= max_depth && count_of(shape) >= min_elements &&
         fills_tiles(shape, {side, side});
}

/// How a reduction runs through a product, whose shape may have been changed on the way.
struct LineMatch {
  Lines lines = Lines::none;
  std::int64_t lines_per_result = 1;
};

LineMatch match_lines(const Node& reduction, const Shape& product) {
  const Shape &terms = reduction.operands[0]->shape, &kept = reduction.shape;
  std::int64_t inner = 1, reduced = 1;
  int axis = terms.rank();
  for (; axis > 0 && kept[axis - 1] == terms[axis - 1]; --axis) inner *= terms[axis - 1];
  for (; axis > 0 && kept[axis - 1] == 1; --axis) reduced *= terms[axis - 1];
  if (count_of(kept) * reduced != count_of(terms)) return {};
  if (inner == product.back() && reduced == product[product.size() - 2]) return {Lines::columns};
  if (inner != 1 || reduced % product.back() != 0) return {};
  // The results of several rows can be reduced again, but their positions cannot.
  const Reduction kind = reduction.as<node::Reduce>()->reduction;
  if (reduced > product.back() && (kind == Reduction::argmin || kind == Reduction::argmax))
    return {};
  return {Lines::rows, reduced / product.back()};
}

Substitution with_reduction(const Formula& node, const Formula& reduction, LineMatch match,
                            const Neighbours& around) {
  Formulas operands = node->operands;
  Epilogue epilogue{around.cut(reduction->operands[0], node, operands), match.lines,
                    reduction->as<node::Reduce>()->reduction, reduction->shape};
  if (match.lines_per_result == 1) {
    const Formula last = around.consumer(reduction, Views::reshapes);
    epilogue.result = around.cut(last, reduction, operands);
    return {last, make_op<FusedProductOp>(epilogue, std::move(operands))};
  }
  epilogue.reduced_shape = {count_of(reduction->shape), match.lines_per_result};
  epilogue.result = plain_result(reduction->type, epilogue.reduced_shape);
  const Formula again =
      plain_node(reduction->action, reduction->type, {count_of(reduction->shape), 1},
                 {make_op<FusedProductOp>(epilogue, std::move(operands))});
  return {reduction, reshape(again, reduction->shape)};
}

/// Lets cuBLASLt add a bias and a matrix, if nothing else follows before the sum is stored. Its
/// activations are not Weft's: its GELU is the approximation by `tanh`, and its ReLU drops a NaN.
std::optional<Substitution> with_addends(const Formula& node, ProductCall call,
                                         const Neighbours& around) {
  if (around.device().backend() != Backend::cuda || is_complex(node->type) ||
      count_of(batch_of(node->shape)) != 1)
    return std::nullopt;
  const std::int64_t columns = node->shape.back();
  Formula last = node, bias, matrix;
  while (const Formula user = around.only_user(last)) {
    if (!keeps_order(*user)) {
      if (!is_apply(user, Op::add) || user->shape != last->shape) break;
      const Formula& other = user->operands[user->operands[0] == last ? 1 : 0];
      const bool is_in_memory = other->as<node::Parameter>() != nullptr || around.is_stored(other);
      if (!bias && !other->shape.empty() && other->shape.back() == columns &&
          count_of(other->shape) == columns)
        bias = other;
      else if (!matrix && other != last && other->shape == last->shape && is_in_memory)
        matrix = other;
      else break;
    }
    last = user;
  }
  if ((!bias && !matrix) || !around.is_stored(last)) return std::nullopt;
  Formulas operands = node->operands;
  if (bias) operands.push_back(bias);
  if (matrix) operands.push_back(matrix);
  call.adds = {bias != nullptr, matrix != nullptr};
  return Substitution{last, reshape(product_call(std::move(operands), call), last->shape)};
}

}  // namespace

// The library stays for a product that would not repay compiling a kernel, and for one with too few
// elements to give each thread a block. Weft's kernel was measured only with AVX2 and AVX-512.
bool beats_host_blas(Type type, const Shape& shape, std::int64_t depth) {
  constexpr std::int64_t min_elements = 1 << 15;
  constexpr double min_products = 0x1p23;
  const Target& target = host_target();
  return (type == Type::f32 || type == Type::f64) && target.vector_bytes >= 32 &&
         count_of(shape) >= min_elements &&
         static_cast<double>(count_of(shape)) * static_cast<double>(depth) >= min_products &&
         fills_tiles(shape, cpu_tile_of(type, target));
}

std::optional<Substitution> fused_product(const Formula& node, const ProductCall& call,
                                          const Neighbours& around) {
  if (node->operands.size() > 2 || node->operands[0]->type != node->type) return std::nullopt;
  const Formula last = around.consumer(node, Views::reshapes);
  const Formula user = around.only_user(last);
  const LineMatch match =
      user && user->as<node::Reduce>() != nullptr ? match_lines(*user, node->shape) : LineMatch{};
  const std::int64_t depth = node->operands[0]->shape.back();
  const auto may_take = [&] {
    if (!call.by_library) return true;
    if (!call.may_leave_library) return false;
    if (around.target().has_groups())
      return beats_gpu_blas(*node, call.allows_tf32, around.target());
    // The CPU's kernel reduces the rows of a product as the columns of its transpose.
    Shape shape = node->shape;
    std::swap(shape[shape.size() - 2], shape.back());
    return match.lines == Lines::rows && beats_host_blas(node->type, shape, depth);
  };
  if (!may_take()) return with_addends(node, call, around);
  if (match.lines != Lines::none) return with_reduction(node, user, match, around);
  // Any other consumer is left to the kernel that uses it, which then reads the product instead.
  if (last == node || !around.is_stored(last)) return std::nullopt;
  Formulas operands = node->operands;
  const Side consumer = around.cut(last, node, operands);
  if (call.by_library && consumer->operations.empty()) return std::nullopt;
  return Substitution{last, make_op<FusedProductOp>({consumer}, std::move(operands))};
}

}  // namespace weft::detail
