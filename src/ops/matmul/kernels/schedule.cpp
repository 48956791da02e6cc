// Describes a product to BLAS, or to Weft's own kernel.
#include "loops/library_step.hpp"
#include "ops/matmul/products.hpp"
#include "ops/op.hpp"

namespace weft::detail {

namespace {

/// Row-major complex matrices, as real ones with twice the columns.
BufferRef as_reals(BufferRef matrices) {
  Layout& layout = matrices.layout;
  layout.type = real_type(layout.type);
  layout.shape.back() *= 2;
  layout.strides.back() = size_of(layout.type);
  return matrices;
}

/// Merges the batch axes that are contiguous with each other in both operands.
LibraryProduct describe_product(const Layout& a, const Layout& b, const Layout& result,
                                bool allows_tf32) {
  const Shape& shape = result.shape;
  const int size = size_of(result.type), last = shape.rank() - 1;
  const auto matrices = [&](const Layout& layout) -> LibraryProduct::Matrices {
    const bool is_row_major = layout.strides[last] == size;
    return {is_row_major, layout.strides[is_row_major ? last - 1 : last] / size, {0}};
  };
  LibraryProduct call{result.type,   allows_tf32, shape[last - 1], shape[last],
                      a.shape[last], {1},         matrices(a),     matrices(b)};
  for (int axis = 0; axis < last - 1; ++axis) {
    if (shape[axis] == 1) continue;
    const auto step_of = [&](const Layout& layout) {
      return layout.shape[axis] == 1 ? 0 : layout.strides[axis] / size;
    };
    const std::int64_t a_step = step_of(a), b_step = step_of(b);
    const bool is_contiguous =
        call.a.steps.back() == a_step * shape[axis] && call.b.steps.back() == b_step * shape[axis];
    if (!is_contiguous && call.batch.back() > 1) {
      for (Shape* list : {&call.batch, &call.a.steps, &call.b.steps}) list->push_back(1);
    }
    call.batch.back() *= shape[axis];
    call.a.steps.back() = a_step;
    call.b.steps.back() = b_step;
  }
  return call;
}

class ProductCallOp final : public OpDefWith<ProductCall> {
 public:
  using OpDefWith::OpDefWith;

  const char* name() const override { return "matmul"; }
  std::vector<const char*> operations() const override {
    std::vector<const char*> all(1 + (adds.bias ? 1 : 0) + (adds.matrix ? 1 : 0), "add");
    all[0] = name();
    return all;
  }
  Inferred infer(std::span<const Formula> in) const override {
    return {in[1]->type, product_shape(in[0]->shape, in[1]->shape)};
  }
  Traits traits() const override { return {.reads_transposes = true}; }
  std::vector<Substitution> fuse(const Formula& node, const Neighbours& around) const override {
    if (std::optional<Substitution> fused = fused_product(node, *this, around)) return {*fused};
    return {};
  }
  bool accepts(std::span<const BufferRef> buffers, const Target& target) const override {
    if (buffers.size() == 2 && buffers[0].layout.type != buffers[1].layout.type) {
      const Layout& b = buffers[1].layout;
      return b.strides.back() == size_of(b.type) && suits_product(as_reals(buffers[1]));
    }
    return buffers.size() > 2 ? OpDef::accepts(buffers, target) : suits_product(buffers.back());
  }
  void schedule(const std::vector<BufferRef>& buffers, const Target& target,
                Plan& plan) const override {
    if (buffers[0].layout.type != buffers[1].layout.type)
      return schedule({buffers[0], as_reals(buffers[1]), as_reals(buffers[2])}, target, plan);
    const Layout& result = buffers.back().layout;
    if (!by_library)
      return schedule_tiled_product({plain_result(result.type, result.shape)}, buffers, target,
                                    plan);
    LibraryProduct product =
        describe_product(buffers[0].layout, buffers[1].layout, result, allows_tf32);
    product.adds = adds;
    add_library_step(product, buffers, plan);
  }
};

}  // namespace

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

Formula product_call(Formulas operands, const ProductCall& call) {
  return make_op<ProductCallOp>(call, std::move(operands));
}

}  // namespace weft::detail
