// matmul, kron and cov.
#include "graph/deviations.hpp"
#include "ops/evaluation.hpp"
#include "ops/matmul/products.hpp"
#include "support/text.hpp"
#include "weft/linalg.hpp"

namespace weft::detail {

Tensor matmul(Formula a, Formula b, Precision precision) {
  const Place place = result_place({a, b}, "matmul");
  const Shape left = a->shape, right = b->shape;
  if (left.empty() || right.empty())
    throw ShapeError(text("matmul: it takes no 0-d array, and got {} by {}. Use *.",
                          to_string(left), to_string(right)));
  if (left.rank() == 1) a = reshape(a, {1, left[0]});
  if (right.rank() == 1) b = reshape(b, {right[0], 1});
  if (left.back() != b->shape[b->shape.size() - 2]) {
    throw ShapeError(
        text("matmul: the inner extents differ: {} by {}.{}", to_string(left), to_string(right),
             right.rank() > 1 && left.back() == right.back() ? " Did you mean transpose(b)?" : ""));
  }
  Shape shape = broadcast_shapes(batch_of(a->shape), batch_of(b->shape), "matmul");
  if (left.rank() > 1) shape.push_back(left[left.size() - 2]);
  if (right.rank() > 1) shape.push_back(right.back());
  check_shape(shape, "matmul");
  const Type type = promote(a->type, b->type);
  // A formula whose elements are each used once stays fused.
  const auto ready = [&](const Formula& side) {
    const bool is_reused =
        count_of(side->shape) / std::max<std::int64_t>(left.back(), 1) < count_of(shape);
    return is_reused ? materialised(as_factor(side, type), place) : as_factor(side, type);
  };
  Formula product = matrix_product(ready(a), ready(b), {precision == Precision::tf32});
  if (product->as<node::Reshape>() != nullptr) product = product->operands[0];
  return reshaped(evaluate(product, place), shape);
}

Tensor kronecker(const Formula& a, const Formula& b) {
  const Place place = result_place({a, b}, "kron");
  const int rank = std::max(a->shape.rank(), b->shape.rank());
  const auto extent = [&](const Formula& x, int axis) {
    return axis < rank - x->shape.rank() ? 1 : x->shape[axis - rank + x->shape.rank()];
  };
  Shape outer, inner, shape;
  for (int axis = 0; axis < rank; ++axis) {
    const std::int64_t first = extent(a, axis), second = extent(b, axis);
    check_shape({first, second}, "kron");
    shape.push_back(first * second);
    // Axes of extent 1 are left out, so that the rank stays small.
    for (const auto& [of_a, of_b] :
         {std::pair<std::int64_t, std::int64_t>(first, 1), {1, second}}) {
      if (of_a * of_b == 1) continue;
      outer.push_back(of_a);
      inner.push_back(of_b);
    }
  }
  check_shape(shape, "kron");
  check_shape(outer, "kron");
  return reshaped(evaluate(reshape(a, outer) * reshape(b, inner), place), shape);
}

Tensor covariance(const Formula& samples, double lost_degrees) {
  const Shape& shape = samples->shape;
  if (shape.empty() || shape.rank() > 2)
    throw ShapeError(
        text("cov: it takes a vector or a matrix, and the shape is {}.", to_string(shape)));
  const Place place = place_of(samples);
  const Type type = solver_type(samples->type);
  const Formula wide =
      convert(reshape(samples, {shape.rank() == 1 ? 1 : shape[0], shape.back()}), wide_type(type));
  const Formula centred =
      materialised(convert(deviations_of(wide, Axes{1}, 0, false).values, type), place);
  const Formula sums = read(matmul(centred, adjoint_of(centred), Precision::full));
  const Formula means = sums / std::max(static_cast<double>(shape.back()) - lost_degrees, 0.0);
  const Tensor result =
      evaluate(convert(means, result_type(Reduction::mean, samples->type)), place);
  return shape.rank() == 1 ? reshaped(result, {}) : result;
}

}  // namespace weft::detail
