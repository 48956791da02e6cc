// Describes a product to BLAS, or to Weft's own kernel.
#include "ops/matmul/kernels/schedule.hpp"

#include "core/layout.hpp"
#include "loops/library_step.hpp"

namespace weft::detail {

bool suits_product(const BufferRef& matrices) {
  const Layout& layout = matrices.layout;
  const int size = size_of(layout.type), last = layout.shape.rank() - 1;
  for (int axis = 0; axis <= last; ++axis) {
    if (layout.shape[axis] > 1 && (layout.strides[axis] < 0 || layout.strides[axis] % size != 0))
      return false;
  }
  const auto runs_along = [&](int fast, int slow) {
    const std::int64_t leading = layout.strides[slow] / size;
    return layout.strides[fast] == size && leading >= layout.shape[fast] && leading <= INT32_MAX;
  };
  return (matrices.misalignment + matrices.offset) % size == 0 &&
         (runs_along(last, last - 1) || runs_along(last - 1, last));
}

void schedule_product(const ProductCall& product, const BufferRef& a, const BufferRef& b,
                      const BufferRef& result, const Target& target, Plan& plan) {
  const Shape& shape = result.layout.shape;
  const int size = size_of(result.layout.type), last = shape.rank() - 1;
  const auto matrices = [&](const Layout& layout) -> LibraryProduct::Matrices {
    const bool is_row_major = layout.strides[last] == size;
    return {is_row_major, layout.strides[is_row_major ? last - 1 : last] / size, {0}};
  };
  LibraryProduct call{result.layout.type, product.allows_tf32,  shape[last - 1],
                      shape[last],        a.layout.shape[last], {1},
                      matrices(a.layout), matrices(b.layout)};
  for (int axis = 0; axis < last - 1; ++axis) {
    if (shape[axis] == 1) continue;
    const auto step_of = [&](const Layout& layout) {
      return layout.shape[axis] == 1 ? 0 : layout.strides[axis] / size;
    };
    const std::int64_t a_step = step_of(a.layout), b_step = step_of(b.layout);
    const bool runs_on =
        call.a.steps.back() == a_step * shape[axis] && call.b.steps.back() == b_step * shape[axis];
    if (!runs_on && call.batch.back() > 1) {
      for (Shape* list : {&call.batch, &call.a.steps, &call.b.steps}) list->push_back(1);
    }
    call.batch.back() *= shape[axis];
    call.a.steps.back() = a_step;
    call.b.steps.back() = b_step;
  }
  if (product.by_library) add_library_step(call, {a, b, result}, plan);
  else schedule_tiled_product(call, {a, b, result}, target, plan);
}

}  // namespace weft::detail
