// Checks the operands of a factorisation or a solve, and merges their batch axes.
#include "ops/linalg/batch.hpp"

#include "ops/linalg/small.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

const char* solver_libraries(Backend backend) {
  switch (backend) {
    case Backend::cpu:
    case Backend::sim: return "OpenBLAS, MKL or another LAPACK";
    case Backend::cuda: return "cuBLAS and cuSOLVER";
    case Backend::hip: return "hipBLAS and hipSOLVER";
  }
  throw_bug("a back end has no solver");
}

}  // namespace

Batch::Batch(const char* operation, const Formula& matrices, const Formula& b, Library needs)
    : name(operation), place(result_place({matrices, b}, operation)) {
  const Shape& whole = matrices->shape;
  if (whole.rank() < 2)
    throw ShapeError(text("{}: it takes matrices, and the shape is {}.", name, to_string(whole)));
  shape = batch_of(whole);
  rows = whole[whole.size() - 2];
  columns = whole.back();
  a = convert(reshape(matrices, {count_of(shape), rows, columns}),
              solver_type(promote(matrices->type, b ? b->type : Type::b8)));
  if (needs == Library::never || (needs == Library::unless_small && are_small(a))) return;
  try {
    library_status(Service::factorings, place.device.backend());
  } catch (const Unsupported& error) {
    throw Unsupported(text("{}: on {} it needs {}: {}.", name, place.device.name(),
                           solver_libraries(place.device.backend()), error.what()));
  }
}

void Batch::require_square() const {
  if (rows != columns)
    throw ShapeError(text("{}: it takes square matrices, and the shape is {}.", name,
                          to_string(extended(shape, {rows, columns}))));
}

Formula Batch::restored(const Formula& flat) const {
  return reshape(flat, taken_shape(flat->shape, shape, 0));
}

std::vector<Tensor> Batch::evaluated(Formulas flat) const {
  for (Formula& result : flat) result = restored(result);
  return evaluate_together(flat, place);
}

std::pair<Formula, Shape> right_side(const Batch& batch, const Formula& b) {
  const bool is_vector = b->shape.rank() == 1;
  if (b->shape.empty() || b->shape[is_vector ? 0 : b->shape.size() - 2] != batch.rows) {
    throw ShapeError(text("{}: a has the shape {}, so b needs {} rows, and its shape is {}.{}",
                          batch.name, to_string(extended(batch.shape, {batch.rows, batch.columns})),
                          batch.rows, to_string(b->shape),
                          b->shape.rank() > 1 && b->shape.back() == batch.rows
                              ? " For a batch of vectors, pass b(ellipsis, newaxis)."
                              : ""));
  }
  const Formula matrices = convert(is_vector ? reshape(b, {batch.rows, 1}) : b, batch.a->type);
  Shape shape = extended(broadcast_shapes(batch.shape, batch_of(matrices->shape), batch.name),
                         {batch.columns});
  if (!is_vector) shape.push_back(b->shape.back());
  check_shape(shape, batch.name);
  return {matrices, shape};
}

Tensor solve_each(const Batch& batch, const Formula& b, const FlatSolver& solver) {
  batch.require_square();
  const auto [sides, shape] = right_side(batch, b);

  // Each matrix takes all its right-hand sides at once, so the axes along which it is broadcast
  // join the columns.
  const Shape all = broadcast_shapes(batch.shape, batch_of(sides->shape), batch.name);
  Axes distinct, shared;
  for (int axis = 0, skipped = all.rank() - batch.shape.rank(); axis < all.rank(); ++axis)
    (axis >= skipped && batch.shape[axis - skipped] != 1 ? distinct : shared).push_back(axis);
  const Shape whole = extended(all, {batch.rows, sides->shape.back()});
  const Axes order = extended(extended(distinct, shared), {all.rank() + 1, all.rank()});
  const Formula arranged = permuted(broadcast(sides, whole, batch.name), order);
  std::int64_t width = whole.back();
  for (const std::int64_t axis : shared) width *= all[axis];
  const Formula flat = swapped(reshape(arranged, {batch.a->shape[0], width, batch.rows}));

  const Formula found = solver(flat, width > whole.back() && whole.back() == 1);
  const Formula x = reshape(swapped(found), arranged->shape);
  Axes back = order;
  for (int axis = 0; axis < order.rank(); ++axis) back[order[axis]] = axis;
  return evaluate_together({reshape(permuted(x, back), shape)}, batch.place)[0];
}

}  // namespace weft::detail
