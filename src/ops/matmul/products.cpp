// The rules of a matrix product, and the choice of its form on a device.
#include "ops/matmul/products.hpp"

#include <algorithm>

#include "frontend/jit/trace.hpp"
#include "ops/matmul/contraction.hpp"

namespace weft::detail {
namespace {

/// A product this shallow is written as a sum of its terms, which fuses with its neighbours.
constexpr std::int64_t max_unrolled_depth = 8;
/// On a GPU, an operand of at most this many elements would leave most of a tile empty.
constexpr std::int64_t max_untiled_elements = 64;

/// The elementwise product. A real factor scales each part of a complex one.
Formula times(const Formula& a, const Formula& b) {
  if (a->type == b->type) return a * b;
  return is_complex(a->type) ? by_parts(a, [&](const Term& part) { return part * b; })
                             : times(b, a);
}

Formula widened_if_half(const Formula& x) { return is_half(x->type) ? convert(x, Type::f32) : x; }

Formula as_formula(Formula a, Formula b, const Shape& shape) {
  const Type type = promote(a->type, b->type);
  if (shape.rank() == max_rank) {
    // The terms take one more axis, so those of the batch are merged.
    const Shape batch = batch_of(shape);
    const auto stacked = [&](const Formula& x) {
      const Shape matrix{x->shape[x->shape.size() - 2], x->shape.back()};
      return reshape(broadcast(x, extended(batch, matrix), "matmul"),
                     extended({count_of(batch)}, matrix));
    };
    const Shape flat{count_of(batch), shape[max_rank - 2], shape.back()};
    return reshape(as_formula(stacked(a), stacked(b), flat), shape);
  }
  // With a vector, the terms keep the matrix's shape, so they can share a kernel with its formula.
  if (a->shape.back() > max_unrolled_depth && (shape.back() == 1 || shape[shape.size() - 2] == 1)) {
    a = widened_if_half(a), b = widened_if_half(b);
    const Formula total = shape.back() == 1
                              ? reduce(Reduction::sum, times(a, swapped(b)), Axes{-1}, 0)
                              : reduce(Reduction::sum, times(swapped(a), b), Axes{-2}, 0);
    return reshape(convert(total, type), shape);
  }
  a = widened_if_half(reindex(a, expand_dims_map(a->shape, {-1})));
  b = widened_if_half(reindex(b, expand_dims_map(b->shape, {-3})));
  const std::int64_t depth = b->shape[b->shape.size() - 2];
  if (depth == 0 || depth > max_unrolled_depth)
    return reshape(convert(reduce(Reduction::sum, times(a, b), Axes{-2}, 0), type), shape);
  Formula total;
  for (std::int64_t k = 0; k < depth; ++k) {
    const Formula term = times(part_along(a, a->shape.rank() - 2, k, k + 1),
                               part_along(b, b->shape.rank() - 2, k, k + 1));
    total = total ? operate(Op::add, total, term) : term;
  }
  return reshape(convert(total, type), shape);
}

/// The fewer of the result's rows and columns, once a batch that shares one operand is merged.
std::int64_t shorter_side(const Shape& a, const Shape& b) {
  const std::int64_t rows =
      count_of(batch_of(b)) == 1 ? count_of(batch_of(a)) * a[a.size() - 2] : a[a.size() - 2];
  const std::int64_t columns =
      count_of(batch_of(a)) == 1 && b.back() == 1 ? count_of(batch_of(b)) : b.back();
  return std::min(rows, columns);
}

/// Maps a region of the result to the lines of an operand that it reads, which run along `axis`.
auto lines_of(const Formula& operand, int axis) {
  return [&operand, axis](const Region& live) {
    const Shape& shape = operand->shape;
    Shape lines = live.shape();
    for (int i = 0; i < lines.rank(); ++i) lines[i] = i == axis || shape[i] == 1 ? 1 : lines[i];
    return live.reduced_to(lines).broadcast_to(shape);
  };
}

/// The product, summed over the batch axes along which the operand is broadcast. Those axes join
/// the inner one, so that the product of the whole batch is never materialised.
Formula product_like(const Formula& operand, const Formula& x, const Formula& y,
                     const ProductOptions& options) {
  const int rank = operand->shape.rank();
  if (!is_complex(operand->type) && is_complex(x->type)) {
    // The real part of the product is a real product of twice the depth.
    return product_like(operand, concatenate({call(Op::real, x), call(Op::imag, x)}, rank - 1),
                        concatenate({call(Op::real, y), -call(Op::imag, y)}, rank - 2), options);
  }
  Axes kept, summed;
  for (int axis = 0; axis < rank - 2; ++axis)
    (operand->shape[axis] == 1 ? summed : kept).push_back(axis);
  const auto as_rows = [&](const Formula& matrices) {
    const Shape& whole = matrices->shape;
    Shape shape;
    for (const std::int64_t axis : kept) shape.push_back(whole[axis]);
    const Axes order = extended(extended(extended(kept, {rank - 2}), summed), {rank - 1});
    return reshape(permuted(matrices, order), extended(shape, {whole[rank - 2], -1}));
  };
  if (std::ranges::all_of(summed, [&](std::int64_t axis) { return x->shape[axis] == 1; }))
    return matrix_product(x, y, options);
  return reshape(matrix_product(as_rows(x), swapped(as_rows(swapped(y))), options), operand->shape);
}

/// (a, b), of one rank.
class ProductOp final : public ContractionOp<ProductOptions> {
 public:
  using ContractionOp::ContractionOp;

  const char* name() const override { return "matmul"; }
  Inferred infer(std::span<const Formula> in) const override {
    return {promote(in[0]->type, in[1]->type), product_shape(in[0]->shape, in[1]->shape)};
  }

  Cotangents vjp(const BackwardStep& step, const Cotangents& results) const override {
    const auto& in = step.node->operands;
    const Formula& g = results[0].value;
    const LineLiveness live(step, results[0]);
    const auto rows = lines_of(in[0], g->shape.rank() - 1);
    const auto columns = lines_of(in[1], g->shape.rank() - 2);
    return {live.cotangent(0, product_like(in[0], g, adjoint_of(live.operand(1, columns)), *this),
                           rows),
            live.cotangent(1, product_like(in[1], adjoint_of(live.operand(0, rows)), g, *this),
                           columns)};
  }

  Formulas batch(const BatchStep& step) const override {
    return {matrix_product(step.operands[0], step.operands[1], *this)};
  }

  Formula decompose(const Formula& node) const override {
    return as_formula(node->operands[0], node->operands[1], node->shape);
  }
  Formula select_implementation(const Formula& node, Device device) const override {
    const Formula &a = node->operands[0], &b = node->operands[1];
    const std::int64_t shorter = shorter_side(a->shape, b->shape);
    if (shorter == 1 || (!device.is_cpu() && shorter * a->shape.back() <= max_untiled_elements))
      return decompose(node);
    if (Formula product = thin_masked_product(a, b, *this)) return product;
    const bool is_automatic = preference == Preference::automatic;
    const bool prefers_own = is_automatic && device.is_cpu() && a->type == b->type &&
                             beats_host_blas(node->type, node->shape, a->shape.back());
    const bool by_library = kind_of(node->type) >= Kind::floating && !prefers_own &&
                            chooses_library(preference, Setting::matmul, Service::products, device);
    const bool is_gpu = device.backend() == Backend::cuda || device.backend() == Backend::hip;
    if (is_half(node->type) && (by_library ? !is_gpu : device.is_cpu()))
      return convert(matrix_product(convert(a, Type::f32), convert(b, Type::f32), *this),
                     node->type);
    const ProductCall call{by_library, allows_tf32, is_automatic};
    if (is_complex(a->type) && !is_complex(b->type))
      return swapped(product_call({swapped(b), swapped(a)}, call));
    return product_call({a, b}, call);
  }

  bool has_hlo(const Node& /*node*/) const override { return true; }
  hlo::Arrays to_hlo(const Node& node, const hlo::Arrays& in) const override {
    const int rank = node.shape.rank();
    const auto whole = [&](const hlo::Value& x) {
      return x.writer->broadcast(
          x, natural_order(rank),
          extended(batch_of(node.shape), {x.shape[rank - 2], x.shape[rank - 1]}));
    };
    const std::string batch =
        rank == 2 ? ""
                  : text("lhs_batching_dimensions = [{0}], rhs_batching_dimensions = [{0}], ",
                         hlo::listed(natural_order(rank - 2)));
    const auto write = [&](const auto& a, const auto& b, const auto& precision) {
      return a.writer->op(
          "dot_general", {whole(a), whole(b)}, a.type, node.shape,
          text("dot_dimension_numbers = #stablehlo.dot<{}lhs_contracting_dimensions = [{}], "
               "rhs_contracting_dimensions = [{}]>, {}",
               batch, rank - 1, rank - 2, precision));
    };
    if (in[0].type == in[1].type) return export_contraction(node, in, allows_tf32, write);
    // The real operand multiplies each part of the complex one.
    const std::size_t complex = is_complex(in[0].type) ? 0 : 1;
    const Node real(node::Undef{}, real_type(node.type), node.shape);
    return {hlo::each_part(in[complex], [&](const hlo::Value& part) {
      hlo::Arrays reals = in;
      reals[complex] = {real.type, {part}};
      return export_contraction(real, reals, allows_tf32, write)[0].values[0];
    })};
  }
};

}  // namespace

Formula as_factor(const Formula& x, Type type) {
  return convert(x, is_complex(x->type) ? type : real_type(type));
}

Formula matrix_product(Formula a, Formula b, const ProductOptions& options) {
  const Shape shape = product_shape(a->shape, b->shape);
  check_shape(shape, "matmul");
  const std::int64_t rows = shape[shape.size() - 2], depth = a->shape.back(),
                     columns = shape.back();
  const std::int64_t count = count_of(batch_of(shape));
  const auto as_op = [&] {
    return make_op<ProductOp>(options, {with_rank(a, shape.rank()), with_rank(b, shape.rank())});
  };
  // The vectors of many replicas make a matrix, so the product must still be known as one.
  if (is_batching() && shorter_side(a->shape, b->shape) == 1 && count > 0 &&
      std::min(depth, std::max(rows, columns)) > max_unrolled_depth)
    return as_op();
  // A product with a vector is memory-bound on every device, so a plain formula is as fast.
  if (std::min(shorter_side(a->shape, b->shape), depth) <= 1 || count == 0 ||
      std::max({rows, depth, columns}) > INT32_MAX / (a->type == b->type ? 1 : 2))
    return as_formula(std::move(a), std::move(b), shape);
  if (a->type == Type::b8)
    return convert(matrix_product(convert(a, Type::i32), convert(b, Type::i32), options), Type::b8);
  // A batch that shares one side is one tall product.
  if (count > 1 && count_of(batch_of(b->shape)) == 1)
    return reshape(
        matrix_product(reshape(a, {count * rows, depth}), reshape(b, {depth, columns}), options),
        shape);
  if (count > 1 && columns == 1)
    return reshape(
        matrix_product(reshape(b, {count, depth}), swapped(reshape(a, {rows, depth})), options),
        shape);
  return as_op();
}

}  // namespace weft::detail
