// The rules of a sort along the last axis, and of the selection of its first positions.
#include "ops/sort/op.hpp"

#include "ops/op.hpp"
#include "stablehlo/elementwise.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

class SortOp final : public OpDefWith<Sort> {
 public:
  using OpDefWith::OpDefWith;

  const char* name() const override { return "sort"; }
  Inferred infer(std::span<const Formula> in) const override {
    return {gives_positions ? Type::i64 : in[0]->type, in[0]->shape};
  }

  Hazard hazard() const override { return Hazard::none; }
  /// Each cotangent goes back to where its element came from.
  Cotangents vjp(const BackwardStep& step, const Cotangents& g) const override {
    const Formula& keys = step.node->operands[0];
    const int axis = keys->shape.rank() - 1;
    const Formula order = sort_along(keys, axis, {true, descending});
    const Formula unsorted =
        scattered(zeros_like(keys), order, g[0].value, axis, node::Scatter::Mode::distinct);
    return {cotangent_of(step, 0, unsorted, g[0], [&](const Region& live) {
      return live.is_uniform_along(axis) ? live : gathered_from(live, order, axis, keys->shape);
    })};
  }

  Formulas batch(const BatchStep& step) const override {
    return {make_op<SortOp>(*this, step.operands)};
  }

  bool accepts(std::span<const BufferRef> buffers, const Target& /*target*/) const override {
    return is_dense(buffers.back().layout) && buffers.back().offset == 0;
  }
  void schedule(const std::vector<BufferRef>& buffers, const Target& target,
                Plan& plan) const override {
    schedule_sort(*this, buffers[0], buffers[1], target, plan);
  }

  bool has_hlo(const Node& /*node*/) const override { return true; }
  hlo::Arrays to_hlo(const Node& node, const hlo::Arrays& in) const override {
    hlo::Writer& out = *in[0].values[0].writer;
    const std::string last = text("dimension = {} : i64", node.shape.rank() - 1);
    const auto key_of = [&](std::span<const ir::Number> element) {
      return ir::sort_key(ir::memory_parts(element[0])[0], in[0].type);
    };
    const hlo::Value keys = hlo::elementwise(in, key_of).values[0];
    const hlo::Value payload = gives_positions
                                   ? out.op("iota", {}, Type::i64, node.shape, "iota_" + last)
                                   : in[0].values[0];
    const hlo::Value key = out.like(keys.type, {}), value = out.like(payload.type, {});
    const hlo::Region precedes = [&](const hlo::Values& pair) {
      return hlo::Values{hlo::compare(descending ? "GT" : "LT", pair[0], pair[1])};
    };
    const hlo::Values sorted =
        out.op("sort", {keys, payload}, {keys, payload}, last + ", is_stable = true",
               {key, key, value, value}, {precedes});
    return {{node.type, {sorted[1]}}};
  }
};

struct FirstPositions {
  std::int64_t count;
  bool descending;
};

/// It gives only positions, so derivatives pass through the gather that uses them.
class TopKOp final : public OpDefWith<FirstPositions> {
 public:
  using OpDefWith::OpDefWith;

  const char* name() const override { return "top_k"; }
  Inferred infer(std::span<const Formula> in) const override {
    Shape shape = in[0]->shape;
    shape.back() = count;
    return {Type::i64, shape};
  }

  Formula decompose(const Formula& node) const override {
    const int axis = node->shape.rank() - 1;
    return part_along(sort_along(node->operands[0], axis, {true, descending}), axis, 0, count);
  }
  Hazard hazard() const override { return Hazard::none; }
  Formulas batch(const BatchStep& step) const override {
    return {make_op<TopKOp>(*this, step.operands)};
  }

  /// Selection repays its own cost only if it leaves a much shorter sort.
  Formula select_implementation(const Formula& node, Device /*device*/) const override {
    return 2 * count <= node->operands[0]->shape.back() ? nullptr : decompose(node);
  }
  bool accepts(std::span<const BufferRef> buffers, const Target& /*target*/) const override {
    return is_dense(buffers.back().layout) && buffers.back().offset == 0;
  }
  void schedule(const std::vector<BufferRef>& buffers, const Target& target,
                Plan& plan) const override {
    schedule_sort({true, descending}, buffers[0], buffers[1], target, plan);
  }
};

/// Applies an operation on rows along any axis.
template <class Def>
Formula along_axis(typename Def::Attributes attributes, Formula keys, int axis) {
  const bool is_last = axis == keys->shape.rank() - 1;
  if (!is_last) keys = reindex(keys, move_axis_map(keys->shape, axis, -1));
  const Formula rows = make_op<Def>(attributes, {keys});
  return is_last ? rows : reindex(rows, move_axis_map(rows->shape, -1, axis));
}

}  // namespace

Formula sort_along(Formula keys, int axis, Sort sort) {
  if (count_of(keys->shape) == 0)
    return make_filled(*keys, false, sort.gives_positions ? Type::i64 : keys->type, keys->shape);
  return along_axis<SortOp>(sort, std::move(keys), axis);
}

Formula first_positions_along(Formula keys, int axis, std::int64_t count, bool descending) {
  Shape shape = keys->shape;
  shape[axis] = count;
  if (count_of(shape) == 0) return make_filled(*keys, false, Type::i64, shape);
  return along_axis<TopKOp>({count, descending}, std::move(keys), axis);
}

}  // namespace weft::detail
