// StableHLO's dynamic_slice, dynamic_update_slice and pad. The arrays hold real scalars.
#include "ops/kernel/export/slices.hpp"

#include "ops/op.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

struct SliceSizes {
  Shape sizes;
};

/// (whole, corner...)
class DynamicSliceOp final : public OpDefWith<SliceSizes> {
 public:
  using OpDefWith::OpDefWith;

  const char* name() const override { return "dynamic_slice"; }
  Inferred infer(std::span<const Formula> in) const override { return {in[0]->type, sizes}; }
  bool has_hlo(const Node& /*node*/) const override { return true; }
  hlo::Arrays to_hlo(const Node& node, const hlo::Arrays& in) const override {
    const hlo::Value& whole = in[0].values[0];
    return {{node.type,
             {whole.writer->op(name(), hlo::flat(in), whole.type, sizes,
                               "slice_sizes = " + hlo::array_attribute(sizes))}}};
  }
};

/// (whole, part, corner...)
class DynamicUpdateOp final : public OpDefWith<SliceSizes> {
 public:
  using OpDefWith::OpDefWith;

  const char* name() const override { return "dynamic_update_slice"; }
  Inferred infer(std::span<const Formula> in) const override { return {in[0]->type, in[0]->shape}; }
  bool has_hlo(const Node& /*node*/) const override { return true; }
  hlo::Arrays to_hlo(const Node& /*node*/, const hlo::Arrays& in) const override {
    return {hlo::updated(in[0], in[1], hlo::flat({in.begin() + 2, in.end()}))};
  }
};

struct PaddedBox {
  Shape corner;
  Shape sizes;
};

/// (part)
class ZeroPadOp final : public OpDefWith<PaddedBox> {
 public:
  using OpDefWith::OpDefWith;

  const char* name() const override { return "pad"; }
  Inferred infer(std::span<const Formula> in) const override { return {in[0]->type, sizes}; }
  bool has_hlo(const Node& /*node*/) const override { return true; }
  hlo::Arrays to_hlo(const Node& node, const hlo::Arrays& in) const override {
    const hlo::Value& part = in[0].values[0];
    Shape after = sizes;
    for (int axis = 0; axis < after.rank(); ++axis) after[axis] -= corner[axis] + part.shape[axis];
    const std::string attributes =
        text("edge_padding_low = {}, edge_padding_high = {}, interior_padding = {}",
             hlo::array_attribute(corner), hlo::array_attribute(after),
             hlo::array_attribute(filled_shape(sizes.size(), 0)));
    const hlo::Value zero = part.writer->number(false, part.type, {});
    return {{node.type, {part.writer->op(name(), {part, zero}, part.type, sizes, attributes)}}};
  }
};

}  // namespace

Formula dynamic_slice(const Formula& whole, const Formulas& corner, const Shape& shape) {
  if (shape == whole->shape) return whole;
  Formulas operands = corner;
  operands.insert(operands.begin(), whole);
  return make_op<DynamicSliceOp>({shape}, std::move(operands));
}

Formula dynamic_update(const Formula& whole, const Formulas& corner, const Formula& part) {
  if (part->shape == whole->shape) return part;
  Formulas operands = corner;
  operands.insert(operands.begin(), {whole, part});
  return make_op<DynamicUpdateOp>({part->shape}, std::move(operands));
}

Formula among_zeros(const Formula& part, const Shape& corner, const Shape& shape) {
  return part->shape == shape ? part : make_op<ZeroPadOp>({corner, shape}, {part});
}

}  // namespace weft::detail
