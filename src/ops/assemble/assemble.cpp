// Arrays made of the elements of others: repeats, grids, triangles and differences.
#include "weft/assemble.hpp"

#include <algorithm>

#include "core/layout.hpp"
#include "ops/evaluation.hpp"
#include "ops/matmul/matrices.hpp"
#include "support/text.hpp"
#include "weft/rearrange.hpp"

namespace weft::detail {
namespace {

/// Repeats each element `inner[axis]` times, and then each whole axis `outer[axis]` times.
Tensor repeated_along_axes(const Formula& source, const Shape& outer, const Shape& inner,
                           const char* operation) {
  IndexMap map;
  Shape shape;
  for (int axis = 0; axis < source->shape.rank(); ++axis) {
    const Shape parts{outer[axis], source->shape[axis], inner[axis]};
    check_shape(parts, operation);
    shape.push_back(count_of(parts));
    // Axes of extent 1 are left out, so that the rank stays small.
    if (parts[0] != 1) map.shape.push_back(parts[0]);
    map.sources.push_back({0, parts[1] != 1 ? 1 : 0, map.shape.rank()});
    for (const std::int64_t extent : {parts[1], parts[2]}) {
      if (extent != 1) map.shape.push_back(extent);
    }
  }
  check_shape(shape, operation);
  check_shape(map.shape, operation);
  Tensor result = evaluate(reindex(source, std::move(map)));
  result.layout = dense_layout(source->type, shape);
  return result;
}

}  // namespace

IndexMap matrix_transpose_map(const Shape& shape) {
  if (shape.rank() < 2)
    throw ShapeError(
        text("matrix_transpose: the shape {} has fewer than two axes.", to_string(shape)));
  return swap_axes_map(shape, -1, -2);
}

Shape common_shape(std::initializer_list<Shape> shapes, const char* operation) {
  Shape common;
  for (const Shape& shape : shapes) {
    check_shape(shape, operation);
    common = broadcast_shapes(common, shape, operation);
  }
  return common;
}

Tensor tiled(const Formula& source, Shape repeats) {
  check_shape(repeats, "tile");
  const int rank = std::max(source->shape.rank(), repeats.rank());
  repeats = extended(filled_shape(rank - repeats.rank(), 1), repeats);
  return repeated_along_axes(with_rank(source, rank), repeats, filled_shape(rank, 1), "tile");
}

Tensor repeated(Formula source, std::int64_t count, Bound axis) {
  const int along = axis_or_flatten(source, axis, "repeat");
  if (count < 0) throw ShapeError(text("repeat: the count {} is negative.", count));
  Shape inner = filled_shape(source->shape.rank(), 1);
  inner[along] = count;
  return repeated_along_axes(source, filled_shape(inner.rank(), 1), inner, "repeat");
}

Tensor repeated_by(Formula source, const Formula& counts, Bound axis) {
  const Place place = result_place({source, counts}, "repeat");
  const int along = axis_or_flatten(source, axis, "repeat");
  const Formula each = broadcast(convert(counts, Type::i64), {source->shape[along]}, "repeat");
  // In double the total cannot wrap, and a negative count turns it into NaN.
  const Formula terms = choose(is_less(each, 0), NAN, convert(each, Type::f64));
  const auto total = reduce_to_host<double>(Reduction::sum, terms, place);
  if (!(total < 0x1p53))
    throw ShapeError("repeat: a count is negative, or their sum is too large; the limit is 2^50.");
  const Formula ends = scan_along(each, 0, Reduction::sum, false);
  const Shape length{static_cast<std::int64_t>(total)};
  check_shape(length, "repeat");
  return evaluate(gather(source, materialised(search(ends, iota(length[0]), true), place), along),
                  place);
}

std::vector<Tensor> grids(const std::vector<Formula>& vectors, bool swaps_first_axes) {
  const Place place = result_place(vectors, "meshgrid");
  const int rank = static_cast<int>(vectors.size());
  const auto axis_of = [&](int i) { return swaps_first_axes && rank > 1 && i < 2 ? 1 - i : i; };
  Shape shape = filled_shape(rank, 1);
  for (int i = 0; i < rank; ++i) shape[axis_of(i)] = count_of(vectors[i]->shape);
  check_shape(shape, "meshgrid");
  std::vector<Tensor> results(rank);
  for (int i = 0; i < rank; ++i)
    results[i] = evaluate(
        broadcast(laid_along(flattened(vectors[i]), axis_of(i), rank), shape, "meshgrid"), place);
  return results;
}

Tensor triangle(const Formula& source, std::int64_t diagonal, bool upper) {
  const Shape& shape = source->shape;
  if (shape.empty())
    throw ShapeError(text("{}: a 0-d array has no triangle.", upper ? "triu" : "tril"));
  return evaluate(masked(source, upper ? Op::greater_equal : Op::less_equal, diagonal));
}

Tensor diagonal_or_matrix(const Formula& source, std::int64_t offset) {
  const Shape& shape = source->shape;
  if (shape.rank() == 2) return evaluate(reindex(source, diagonal_map(shape, offset, 0, 1)));
  if (shape.rank() != 1) {
    throw ShapeError(
        text("diag: it takes a vector or a matrix, and got {}. For a batch, use diagonal.",
             to_string(shape)));
  }
  constexpr std::int64_t max_offset = std::int64_t{1} << 32;  // beyond any matrix that can exist
  const std::int64_t extra = std::abs(std::clamp(offset, -max_offset, max_offset));
  const Shape square = filled_shape(2, shape[0] + extra);
  check_shape(square, "diag");
  const Formula padded =
      pad(source, {0, extra}, PadMode::constant, scalar(false, source->type, "diag"));
  return evaluate(masked(broadcast(laid_along(padded, offset < 0 ? 1 : 0, 2), square, "diag"),
                         Op::equal, offset),
                  place_of(source));
}

Tensor differences(Formula source, std::int64_t order, std::int64_t axis) {
  // Each fused order doubles the reads for an element, so the result is materialised now and then.
  constexpr std::int64_t max_fused = 4;
  if (order < 0) throw ShapeError(text("diff: the order {} is negative.", order));
  const Place place = place_of(source);
  const int along = normal_axis(axis, source->shape.rank(), "diff");
  if (order >= source->shape[along]) return evaluate(part_along(source, along, 0, 0));
  for (std::int64_t done = 0; done < order; ++done) {
    if (done > 0 && done % max_fused == 0) source = materialised(source, place);
    const std::int64_t extent = source->shape[along];
    source =
        operate(source->type == Type::b8 ? Op::not_equal : Op::subtract,
                part_along(source, along, 1, extent), part_along(source, along, 0, extent - 1));
  }
  return evaluate(source, place);
}

Tensor appended(Formula first, Formula second, Bound axis) {
  axis_or_flatten(second, axis, "append");
  const int along = axis_or_flatten(first, axis, "append");
  return evaluate(concatenate({std::move(first), std::move(second)}, along));
}

}  // namespace weft::detail
