// What the rules of products and convolutions share.
#pragma once

#include "ops/op.hpp"
#include "support/text.hpp"

namespace weft::detail {

/// An operation that sums products of its operands' elements, and so is linear in each of them.
template <class Fields>
class ContractionOp : public OpDefWith<Fields> {
 public:
  using OpDefWith<Fields>::OpDefWith;

  Hazard hazard() const final { return Hazard::operands; }
  bool is_linear(const Formula& /*node*/, const std::vector<bool>& depends) const final {
    return std::ranges::count(depends, true) == 1;
  }
};

/// Liveness for a node in which each element reads whole lines of its operands, such as a product.
///
/// If a line holds a NaN, so does every element that reads it. The lines that only dead elements
/// read are therefore zeroed before they multiply the cotangent. Finding them takes a pass over the
/// mask. That pass is skipped if a ReLU or a max pool made the mask, as those never drop a NaN.
class LineLiveness {
 public:
  LineLiveness(const BackwardStep& step, const Cotangent& cotangent)
      : step_(step),
        exact_(cotangent.live.region(step.node->shape)),
        coarse_(exact_.without_comparisons()) {}

  /// `to_operand` takes a region of the node to the elements of the operand that it reads.
  template <class ToOperand>
  Formula operand(std::size_t i, const ToOperand& to_operand) const {
    const Formula& value = step_.node->operands[i];
    if (coarse_.is_all() || step_.sweep.hazard(*step_.node, i) == Hazard::none) return value;
    return to_operand(coarse_).select(value);
  }

  template <class ToOperand>
  Cotangent cotangent(std::size_t i, const Formula& value, const ToOperand& to_operand) const {
    const Region& live = step_.beyond[i] == Hazard::singular ? exact_ : coarse_;
    if (live.is_all() || step_.beyond[i] == Hazard::none) return {value};
    const Region read = to_operand(live);
    return {read.select(value), {value->type, read}};
  }

 private:
  const BackwardStep& step_;
  Region exact_, coarse_;
};

/// Exports a contraction of two operands. `write(a, b, precision)` writes its StableHLO operation.
template <class Write>
hlo::Arrays export_contraction(const Node& node, const hlo::Arrays& in, bool allows_tf32,
                               const Write& write) {
  // Weft sums 16-bit floats as floats, which XLA does not promise.
  const auto converted = [&](const hlo::Value& x, Type type) {
    return is_half(node.type) ? x.writer->op("convert", {x}, type, x.shape) : x;
  };
  const hlo::Value a = converted(hlo::packed(in[0]), Type::f32);
  const hlo::Value b = converted(hlo::packed(in[1]), Type::f32);
  const std::string precision =
      text("precision_config = [#stablehlo<precision {0}>, #stablehlo<precision {0}>]",
           allows_tf32 ? "DEFAULT" : "HIGHEST");
  return {hlo::unpacked(converted(write(a, b, precision), node.type), node.type, node.shape)};
}

}  // namespace weft::detail
