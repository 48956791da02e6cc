// The rules of the separable filter. Its operands are the input, the weights of each axis, and
// `cval` unless that is 0.
#include "ops/ndimage/separable.hpp"

#include <algorithm>

#include "ops/evaluation.hpp"
#include "ops/matmul/contraction.hpp"
#include "ops/ndimage/box_correlation.hpp"
#include "weft/creation.hpp"

namespace weft::detail {
namespace {

class SeparableOp final : public OpDefWith<SeparableFilter> {
 public:
  using OpDefWith::OpDefWith;

  const char* name() const override { return "correlate1d"; }
  Inferred infer(std::span<const Formula> in) const override { return {in[1]->type, in[0]->shape}; }

  Formula decompose(const Formula& node) const override {
    const Formulas& in = node->operands;
    const Formula cval = in.size() > axes.size() + 1 ? in.back() : nullptr;
    Formula x = convert(in[0], node->type);
    for (std::size_t i = 0; i < axes.size(); ++i) {
      const Neighbourhood line = box.along(static_cast<int>(axes[i]));
      x = box_correlated(padded_for(x, line, cval), reshape(in[i + 1], line.size), skips_zeros);
    }
    return x;
  }

  Hazard hazard() const override { return Hazard::operands; }
  bool is_linear(const Formula& node, const std::vector<bool>& depends) const override {
    return node->operands.size() == axes.size() + 1 && std::ranges::count(depends, true) == 1;
  }
  /// If the weights vary, the decomposition is differentiated.
  Cotangents vjp(const BackwardStep& step, const Cotangents& g) const override {
    if (std::count(step.varies.begin() + 1, step.varies.end(), true) > 0) return {};
    const Formulas& in = step.node->operands;
    const Formulas weights(in.begin() + 1, in.begin() + 1 + axes.rank());
    const auto reads = [&](const Region& live) {
      Formulas ones;
      for (const Formula& each : weights)
        ones.push_back(broadcast(scalar(1, Type::f32, "grad"), each->shape, "grad"));
      const Formula counts = adjoint(convert(live.full_mask(), Type::f32), ones, step.sweep);
      return Region::all(counts->shape) & Region::Condition{is_less(0, counts)};
    };
    Cotangents given(in.size());
    const Formula value = convert(adjoint(g[0].value, weights, step.sweep), sum_type(in[0]->type));
    given[0] = LineLiveness(step, g[0]).cotangent(0, value, reads);
    return given;
  }

  /// If the replicas have different weights, the decomposition is batched.
  Formulas batch(const BatchStep& step) const override {
    if (std::count(step.is_batched.begin() + 1, step.is_batched.end(), true) > 0) return {};
    SeparableFilter all = *this;
    all.box.size = extended({1}, box.size);
    all.box.before = extended({0}, box.before);
    for (std::int64_t& axis : all.axes) ++axis;
    return {make_op<SeparableOp>(all, step.operands)};
  }

  Formula select_implementation(const Formula& /*node*/, Device /*device*/) const override {
    return nullptr;
  }
  bool accepts(std::span<const BufferRef> buffers, const Target& /*target*/) const override {
    return is_dense(buffers.back().layout);
  }
  void schedule(const std::vector<BufferRef>& buffers, const Target& target,
                Plan& plan) const override {
    schedule_separable(*this, buffers, target, plan);
  }

 private:
  /// Applies the transpose of the filter's matrix.
  Formula adjoint(Formula g, Formulas weights, const Sweep& sweep) const {
    if (!is_symmetric) {
      for (Formula& each : weights) each = flipped(each, 0);
    }
    SeparableFilter reverse{box.flipped(), axes, is_symmetric, skips_zeros};
    if (box.mode == PadMode::constant || box.mode == PadMode::wrap ||
        (box.mode == PadMode::symmetric && is_symmetric))
      return separably_filtered(reverse, g, weights, 0);
    // Find the cotangent of the padded input, and add its border to the elements that it repeats.
    reverse.box.mode = PadMode::constant;
    const Formula input = make_parameter(weights[0]->type, g->shape);
    g = separably_filtered(reverse, padded_for(g, {box.size, box.before, PadMode::constant}, {}),
                           weights, 0);
    return backward({padded_for(input, box, nullptr)}, Formulas{g}, {input}, sweep)[0];
  }
};

/// It rounds on the host, which saves a launch.
Formula uploaded_weights(const std::vector<double>& table, Type type, Device device) {
  if (type == Type::f64) return NumberList(table).on(device);
  const std::vector<float> rounded(table.begin(), table.end());
  return read(copied(rounded.data(), rounded.size(), type, type, {rounded.size()}, device));
}

}  // namespace

Formula separably_filtered(const SeparableFilter& filter, const Formula& x, const Formulas& weights,
                           double cval) {
  const auto of_reals = [&](const Formula& part, double border) {
    Formulas operands{part};
    operands.insert(operands.end(), weights.begin(), weights.end());
    if (filter.box.mode == PadMode::constant && border != 0)
      operands.push_back(scalar(border, weights[0]->type, "correlate1d"));
    return make_op<SeparableOp>(filter, std::move(operands));
  };
  if (!is_complex(x->type)) return of_reals(x, cval);
  return call(Op::make_complex, of_reals(call(Op::real, x), cval), of_reals(call(Op::imag, x), 0));
}

Tensor filtered_by_tables(const SeparableFilter& filter, const Formula& x,
                          const std::vector<std::vector<double>>& tables, double cval) {
  const Type type = filtered_type(x->type);
  const Place place = place_of(x);
  if (tables.empty() || count_of(x->shape) == 0) return evaluate(convert(x, type), place);
  Formulas weights;
  for (std::size_t i = 0; i < tables.size(); ++i) {
    weights.push_back(i > 0 && tables[i] == tables[i - 1]
                          ? weights.back()
                          : uploaded_weights(tables[i], weight_type(type), place.device));
  }
  return evaluate(convert(separably_filtered(filter, x, weights, cval), type), place);
}

}  // namespace weft::detail
