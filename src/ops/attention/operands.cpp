// Finds the array in memory of which an operand is a view.
#include "ops/attention/operands.hpp"

#include <algorithm>

#include "core/layout.hpp"

namespace weft::detail {
namespace {

Shape element_strides(const Shape& shape) { return dense_layout(Type::u8, shape).strides; }

}  // namespace

BufferRef MatrixView::within(BufferRef whole) const {
  const int size = size_of(whole.layout.type);
  whole.offset += offset * size;
  whole.layout.shape = shape;
  whole.layout.strides = strides;
  for (std::int64_t& stride : whole.layout.strides) stride *= size;
  return whole;
}

ViewedMatrices dense_matrices(const Formula& x) {
  return {x, {x->shape, element_strides(x->shape)}};
}

ViewedMatrices matrices_in_place(const Formula& x) {
  ViewedMatrices found = dense_matrices(x);
  MatrixView& view = found.view;
  if (const auto* moved = x->as<node::Reindex>()) {
    found.whole = x->operands[0];
    const Shape steps = element_strides(found.whole->shape);
    std::ranges::fill(view.strides, 0);
    for (std::size_t axis = 0; axis < steps.size(); ++axis) {
      const IndexMap::Source& source = moved->map.sources[axis];
      view.offset += source.start * steps[axis];
      if (source.step != 0) view.strides[source.axis] += source.step * steps[axis];
    }
  }
  while (keeps_order(*found.whole)) found.whole = found.whole->operands[0];

  // Any other formula is computed straight into the dense layout, at no cost.
  const Node& whole = *found.whole;
  const bool is_in_memory = whole.as<node::Parameter>() != nullptr || op_of(whole) != nullptr ||
                            whole.as<node::GetResult>() != nullptr;
  const auto is_aligned = [&](std::int64_t step) {
    return step >= 0 && step * size_of(x->type) % vector_bytes == 0;
  };
  const bool suits = is_in_memory && view.strides.back() == 1 && is_aligned(view.offset) &&
                     std::all_of(view.strides.begin(), view.strides.end() - 1, is_aligned);
  return suits ? found : dense_matrices(x);
}

}  // namespace weft::detail
