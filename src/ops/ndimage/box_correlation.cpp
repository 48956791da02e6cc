// The rules of a correlation with a box of weights. Its operands are the input and the weights.
#include "ops/ndimage/box_correlation.hpp"

#include "ops/matmul/contraction.hpp"

namespace weft::detail {
namespace {

/// Up to this many weights, a formula with a term for each is faster than a GPU's kernel, because
/// it fuses with the padding. On the CPU, that would keep it from being vectorised.
constexpr std::int64_t max_fused_box = 16;
/// For export and for batches of weights, a box is written as slices up to this size, and otherwise
/// as a gather.
constexpr std::int64_t max_box_terms = 49;

struct BoxCorrelation {
  bool skips_zeros;
};

Neighbourhood box_of_weights(const Formula& weights) {
  return {weights->shape, filled_shape(weights->shape.size(), 0), PadMode::constant};
}

/// Spreads each element of a result over the elements that it read.
Formula spread_by_weights(const Formula& g, const Formula& weights, bool skips_zeros) {
  Shape widths;
  for (const std::int64_t size : weights->shape) widths = extended(widths, {size - 1, size - 1});
  return box_correlated(pad(g, widths, PadMode::constant, scalar(false, g->type, "grad")),
                        reindex(weights, flip_map(weights->shape, std::nullopt)), skips_zeros);
}

class BoxCorrelationOp final : public ContractionOp<BoxCorrelation> {
 public:
  using ContractionOp::ContractionOp;

  const char* name() const override { return "correlate"; }
  Inferred infer(std::span<const Formula> in) const override {
    return {in[0]->type, box_of_weights(in[1]).unpadded(in[0]->shape)};
  }

  Formula decompose(const Formula& node) const override {
    const Formula &padded = node->operands[0], &weights = node->operands[1];
    const Neighbourhood box = box_of_weights(weights);
    if (count_of(box.size) > max_box_terms) {
      const Formula listed = reshape(weights, box.long_extents());
      const Formula terms = counted(box_windows(padded, box), listed) * listed;
      return convert(reduced_over_box(Reduction::sum, terms, box), node->type);
    }
    Formula total;
    for (std::int64_t tap = 0; const Formula& view : shifted_views(padded, box)) {
      const Formula weight = reshape(part_along(flattened(weights), 0, tap, tap + 1), {});
      const Term term = counted(view, weight) * weight;
      total = total ? total + term : term;
      ++tap;
    }
    return total;
  }

  Cotangents vjp(const BackwardStep& step, const Cotangents& g) const override {
    const Formula &padded = step.node->operands[0], &weights = step.node->operands[1];
    Cotangents given(2);
    if (step.varies[0]) {
      const auto reads = [&](const Region& live) {
        const Formula ones = broadcast(scalar(1, Type::f32, "grad"), weights->shape, "grad");
        const Formula counts = spread_by_weights(convert(live.full_mask(), Type::f32), ones, false);
        return Region::all(counts->shape) & Region::Condition{is_less(0, counts)};
      };
      given[0] = LineLiveness(step, g[0])
                     .cotangent(0, spread_by_weights(g[0].value, weights, skips_zeros), reads);
    }
    if (step.varies[1]) {
      const Neighbourhood box = box_of_weights(weights);
      const Shape& shape = step.node->shape;
      const auto beside_box = [&](const Formula& x) {
        return reshape(x, extended(shape, filled_shape(box.long_axes().size(), 1)));
      };
      Term elements = counted(box_windows(padded, box), reshape(weights, box.long_extents()));
      const Region live = g[0].live.region(shape);
      if (!live.is_all()) elements = choose(beside_box(live.full_mask()), elements, 0);
      const Formula sums =
          reduce(Reduction::sum, elements * beside_box(g[0].value), natural_order(shape.rank()), 0);
      given[1] = {reshape(convert(sums, weights->type), weights->shape)};
    }
    return given;
  }

  /// If the replicas have different weights, the decomposition is batched.
  Formulas batch(const BatchStep& step) const override {
    if (step.is_batched[1]) return {};
    const Formula &padded = step.operands[0], &weights = step.operands[1];
    return {box_correlated(padded, with_rank(weights, padded->shape.rank()), skips_zeros)};
  }

  Formula select_implementation(const Formula& node, Device device) const override {
    const std::int64_t max_terms = device.is_cpu() ? 1 : max_fused_box;
    return count_of(node->operands[1]->shape) <= max_terms ? decompose(node) : nullptr;
  }
  void schedule(const std::vector<BufferRef>& buffers, const Target& target,
                Plan& plan) const override {
    schedule_box_correlation(buffers, skips_zeros, target, plan);
  }

 private:
  /// What a weight multiplies. A finite element stays, as it is the derivative by a weight of 0.
  Term counted(const Term& element, const Term& weight) const {
    if (!skips_zeros) return element;
    return choose(call(Op::isfinite, element) | call(Op::not_equal, weight, 0), element, 0);
  }
};

}  // namespace

Formula box_correlated(const Formula& padded, const Formula& weights, bool skips_zeros) {
  if (is_complex(weights->type)) {
    const Formula x = convert(padded, weights->type);
    const auto product = [&](Op of_x, Op of_weights) {
      return box_correlated(call(of_x, x), call(of_weights, weights), skips_zeros);
    };
    return call(Op::make_complex, product(Op::real, Op::real) - product(Op::imag, Op::imag),
                product(Op::real, Op::imag) + product(Op::imag, Op::real));
  }
  return by_parts(padded, [&](const Formula& part) {
    return make_op<BoxCorrelationOp>({skips_zeros}, {part, weights});
  });
}

}  // namespace weft::detail
