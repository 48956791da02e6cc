// Transposes, triangles and identities.
#include "ops/matmul/matrices.hpp"

#include <algorithm>

#include "graph/term.hpp"

namespace weft::detail {

Shape batch_of(const Shape& shape) {
  Shape batch;
  batch.append(shape.data(), shape.size() - 2);
  return batch;
}

Shape product_shape(const Shape& a, const Shape& b) {
  return extended(broadcast_shapes(batch_of(a), batch_of(b), "matmul"),
                  {a[a.size() - 2], b.back()});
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
  return iota(columns) - laid_along(iota(rows), 0, 2);
}

Formula masked(const Formula& matrices, Op relation, std::int64_t diagonal) {
  const Shape& shape = matrices->shape;
  const Formula numbers = diagonal_numbers(shape[std::max(shape.rank() - 2, 0)], shape.back());
  return choose(call(relation, numbers, diagonal), matrices, scalar(false, matrices->type, "triu"));
}

Formula identity_matrix(Type type, std::int64_t rows, std::int64_t columns) {
  return convert(is_equal(diagonal_numbers(rows, columns), 0), type);
}

}  // namespace weft::detail
