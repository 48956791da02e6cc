// The rearrangements that the rules of `vmap` share.
#include "passes/batching/batch_step.hpp"

#include "graph/term.hpp"

namespace weft::detail {

Formula replicated(const Formula& x, std::int64_t count) {
  const Shape shape = stacked_shape(count, x->shape);
  check_shape(shape, "vmap");
  if (x->as<node::Undef>() != nullptr) return plain_node(node::Undef{}, x->type, shape, {});
  return broadcast(x, shape, "vmap");
}

Formula aligned_to(const Formula& x, int rank) {
  const int added = rank - x->shape.rank();
  if (added == 0) return x;
  Axes axes;
  for (int axis = 1; axis <= added; ++axis) axes.push_back(axis);
  return reindex(x, expand_dims_map(x->shape, axes));
}

Formula merged_into(const Formula& x, int axis) {
  Shape shape = taken_shape(x->shape, {}, 0);
  shape[axis] *= x->shape[0];
  if (x->as<node::Undef>() != nullptr) return plain_node(node::Undef{}, x->type, shape, {});
  return reshape(axis == 0 ? x : reindex(x, move_axis_map(x->shape, 0, axis)), shape);
}

Formula split_from(const Formula& x, int axis, std::int64_t count) {
  const Formula apart = reshape(x, taken_shape(x->shape, {count, x->shape[axis] / count}, axis));
  return axis == 0 ? apart : reindex(apart, move_axis_map(apart->shape, axis, 0));
}

}  // namespace weft::detail
