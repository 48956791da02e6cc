// Chooses the form of a product.
#include "ops/matmul/products.hpp"

#include <algorithm>

#include "graph/indexing.hpp"

namespace weft::detail {
namespace {

Formula with_rank(Formula x, int rank) {
  const Shape shape = extended(filled_shape(rank - x->shape.rank(), 1), x->shape);
  return reshape(std::move(x), shape);
}

Formula as_formula(Formula a, Formula b, const Shape& shape) {
  const Type type = a->type;
  const Type computed = is_half(type) ? Type::f32 : type;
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
  a = reindex(a, expand_dims_map(a->shape, {-1}));
  b = reindex(b, expand_dims_map(b->shape, {-3}));
  a = convert(a, computed);
  b = convert(b, computed);
  const std::int64_t depth = b->shape[b->shape.size() - 2];
  if (depth == 0 || depth > 8)
    return reshape(convert(reduce(Reduction::sum, operate(Op::multiply, a, b), Axes{-2}, 0), type),
                   shape);
  Formula total;
  for (std::int64_t k = 0; k < depth; ++k) {
    const Formula term = operate(Op::multiply, part_along(a, a->shape.rank() - 2, k, k + 1),
                                 part_along(b, b->shape.rank() - 2, k, k + 1));
    total = total ? operate(Op::add, total, term) : term;
  }
  return reshape(convert(total, type), shape);
}

}  // namespace

Shape batch_of(const Shape& shape) {
  Shape batch;
  batch.append(shape.data(), shape.size() - 2);
  return batch;
}

Formula swapped(Formula matrices) {
  IndexMap map = swap_axes_map(matrices->shape, -1, -2);
  return reindex(std::move(matrices), std::move(map));
}

Formula adjoint_of(Formula matrices) {
  if (is_complex(matrices->type)) matrices = operate(Op::conj, matrices);
  return swapped(std::move(matrices));
}

Formula diagonal_numbers(std::int64_t rows, std::int64_t columns) {
  return operate(Op::subtract, iota(columns), laid_along(iota(rows), 0, 2));
}

Formula masked(const Formula& matrices, Op relation, std::int64_t diagonal) {
  const Shape& shape = matrices->shape;
  const Formula numbers = diagonal_numbers(shape[std::max(shape.rank() - 2, 0)], shape.back());
  return operate(Op::where, operate(relation, numbers, Literal(diagonal)), matrices,
                 scalar(false, matrices->type, "triu"));
}

Formula identity_matrix(Type type, std::int64_t rows, std::int64_t columns) {
  return convert(operate(Op::equal, diagonal_numbers(rows, columns), Literal(0)), type);
}

bool is_thin_product(const Shape& a, const Shape& b, bool has_groups) {
  const std::int64_t depth = a.back();
  const std::int64_t rows =
      count_of(batch_of(b)) == 1 ? count_of(batch_of(a)) * a[a.size() - 2] : a[a.size() - 2];
  const std::int64_t columns =
      count_of(batch_of(a)) == 1 && b.back() == 1 ? count_of(batch_of(b)) : b.back();
  const std::int64_t side = std::min(rows, columns);
  return std::min(side, depth) <= 1 || (has_groups && side * depth <= 64) || count_of(a) == 0 ||
         count_of(b) == 0;
}

Formula matrix_product(Formula a, Formula b, const ProductMethod& method) {
  const Type type = a->type;
  const std::int64_t rows = a->shape[a->shape.size() - 2], depth = a->shape.back(),
                     columns = b->shape.back();
  const Shape batch = broadcast_shapes(batch_of(a->shape), batch_of(b->shape), "matmul");
  const Shape shape = extended(batch, {rows, columns});
  check_shape(shape, "matmul");
  const bool is_floating = kind_of(type) >= Kind::floating;
  const bool by_library = method.has_library && is_floating;
  const std::int64_t count = count_of(batch);
  if (is_thin_product(a->shape, b->shape, method.has_groups) ||
      std::max({rows, depth, columns}) > INT32_MAX)
    return as_formula(std::move(a), std::move(b), shape);
  if (type == Type::b8 || (is_half(type) && !(by_library && method.takes_halves))) {
    const Type wide = is_floating ? Type::f32 : Type::i32;
    return convert(matrix_product(convert(a, wide), convert(b, wide), method), type);
  }
  // A batch that shares one side is one tall product.
  if (count > 1 && count_of(batch_of(b->shape)) == 1)
    return reshape(
        matrix_product(reshape(a, {count * rows, depth}), reshape(b, {depth, columns}), method),
        shape);
  if (count > 1 && columns == 1)
    return reshape(
        matrix_product(reshape(b, {count, depth}), swapped(reshape(a, {rows, depth})), method),
        shape);
  return make_node(node::Product{method, by_library}, type, shape,
                   {with_rank(a, shape.rank()), with_rank(b, shape.rank())}, "matmul");
}

Formula SparseRows::rows() const {
  const std::int64_t count = columns->shape[0];
  return count == 0 ? zeros_of(Type::i64, {0})
                    : search(part_along(starts, 0, 1, height()), iota(count), true);
}

Formula sparse_product(const SparseRows& matrix, const Formula& dense) {
  const Type type = dense->type;
  const Shape shape{matrix.height(), dense->shape[1]};
  check_shape(shape, "matmul");
  if (count_of(shape) == 0 || matrix.values->shape[0] == 0)
    return make_filled(*dense, false, type, shape);
  const Type computed = is_half(type) ? Type::f32 : type;
  return convert(make_node(node::SparseProduct{}, computed, shape,
                           {matrix.starts, matrix.columns, convert(matrix.values, computed),
                            convert(dense, computed)},
                           "matmul"),
                 type);
}

Formula scattered_product(const Formula& values, const Formula& dense, const Formula& from,
                          const Formula& to, std::int64_t rows) {
  const Formula terms =
      operate(Op::multiply, laid_along(values, 0, 2), gather(dense, convert(from, Type::i64), 0));
  return scattered(zeros_of(terms->type, {rows, dense->shape[1]}),
                   broadcast(laid_along(convert(to, Type::i64), 0, 2), terms->shape, "matmul"),
                   terms, 0, node::Scatter::Mode::add);
}

}  // namespace weft::detail
