// The rules of a scatter that keeps the last value for each element.
#include "ops/op.hpp"
#include "ops/scatter/scatter.hpp"
#include "ops/sort/op.hpp"

namespace weft::detail {
namespace {

struct ScatterAxis {
  int axis;
};

/// (values, positions, base), where the positions broadcast to the values. Its derivative and its
/// export are those of its decomposition.
class OrderedScatterOp final : public OpDefWith<ScatterAxis> {
 public:
  using OpDefWith::OpDefWith;

  const char* name() const override { return "scatter"; }
  Inferred infer(std::span<const Formula> in) const override { return {in[2]->type, in[2]->shape}; }
  Hazard hazard() const override { return Hazard::none; }

  /// Drops all values but the last for each element, so that the order no longer matters.
  Formula decompose(const Formula& node) const override {
    const auto& in = node->operands;
    const PositionRuns runs = runs_of(in[1], node->shape[axis], axis);
    return scattered(in[2], broadcast(runs.ends, in[0]->shape, name()),
                     gather_along(in[0], runs.order, axis), axis, node::Scatter::Mode::distinct);
  }

  /// Positions that the replicas share are sorted once.
  Formulas batch(const BatchStep& step) const override {
    const Formula positions = with_rank(step.operands[1], step.shape().rank());
    return {scattered_in_order(step.batched(2), positions, step.batched(0), axis + 1)};
  }

  /// A CPU simply writes the values in order. A GPU's items run in no fixed order.
  Formula select_implementation(const Formula& node, Device device) const override {
    const auto& in = node->operands;
    if (!device.is_cpu()) return decompose(node);
    return scattered(in[2], broadcast(in[1], in[0]->shape, name()), in[0], axis,
                     node::Scatter::Mode::in_order);
  }
};

}  // namespace

PositionRuns runs_of(const Formula& positions, std::int64_t extent, int axis) {
  // Narrower keys take fewer radix passes. A position of -1 becomes the largest key, which equals
  // the padding below, so it never ends a run.
  int size = 1;
  while (size < 8 && extent >> 8 * size != 0) size *= 2;
  const Type type = integer_type(false, size);
  const Formula keys = convert(positions, type);
  const Formula order = sort_along(keys, axis, {true, false});
  const Formula sorted = gather_along(keys, order, axis);
  Shape widths;
  widths.resize(2 * keys->shape.size());
  widths[2 * axis + 1] = 1;
  const Formula next = pad(part_along(sorted, axis, 1, keys->shape[axis]), widths,
                           PadMode::constant, scalar(extreme_value(type, true), type, "scatter"));
  return {order, sorted, choose(is_equal(sorted, next), -1, convert(sorted, Type::i64))};
}

Formula scattered_in_order(Formula base, Formula positions, Formula values, int axis) {
  return make_op<OrderedScatterOp>({axis},
                                   {std::move(values), std::move(positions), std::move(base)});
}

}  // namespace weft::detail
