// The rules of attention and of its gradients.
#include <algorithm>
#include <cmath>

#include "ops/attention/attention.hpp"
#include "ops/attention/operands.hpp"
#include "ops/matmul/products.hpp"

namespace weft::detail {
namespace {

Term sum_of_rows(const Term& x) { return reduce(Reduction::sum, x, Axes{-1}, 0); }

/// The softmax of the scores, written out.
struct StoredWeights {
  explicit StoredWeights(const Attention& it) {
    const Type type = it.score_type();
    Term scores = matrix_product(convert(it.q, type), swapped(convert(it.k, type))) * it.scale;
    if (it.bias) scores = scores + convert(it.bias, type);
    if (it.mask) scores = choose(it.mask, scores, it.fill);
    if (it.causal)
      scores = choose(is_less(0, diagonal_numbers(it.queries(), it.keys())), -HUGE_VAL, scores);
    scores = broadcast(scores, extended(it.batch(), {it.queries(), it.keys()}), "attention");
    peak = detach(reduce(Reduction::max, scores, Axes{-1}, 0));
    const Term powers = call(Op::exp, scores - peak);
    total = sum_of_rows(powers);
    weights = powers / total;
  }

  Formula peak, total, weights;
};

/// The operands of the same attention for a batch of replicas. Empty if that needs a scale or a
/// fill for each replica.
Formulas batched_operands(const BatchStep& step, std::size_t first) {
  Formulas operands;
  for (std::size_t i = first; i < step.operands.size(); ++i) {
    const int rank = step.node->operands[i]->shape.rank();
    if (rank == 0 && step.is_batched[i]) return {};
    operands.push_back(rank == 0 ? step.operands[i] : with_rank(step.operands[i], rank + 1));
  }
  return operands;
}

struct AttentionGradient {
  AttentionForm form;
  AttentionPass pass;
  std::array<bool, 3> wanted;  ///< which of the three gradients were asked for together
};

/// (operands..., residuals...): the gradient of `q`, `k` or `v`, summed to that operand's shape.
class AttentionGradientOp final : public OpDefWith<AttentionGradient> {
 public:
  using OpDefWith::OpDefWith;

  const char* name() const override { return "attention"; }
  Inferred infer(std::span<const Formula> in) const override {
    return {in[operand()]->type, in[operand()]->shape};
  }
  bool is_linear(const Formula& /*node*/, const std::vector<bool>& depends) const override {
    // Only the cotangent and the delta, which is linear in it, may depend.
    const auto cotangent = depends.end() - residual_count;
    return std::count(depends.begin(), depends.end() - 1, true) == 1 && *cotangent;
  }

  /// It computes the residuals again, so that higher derivatives need not pass through them.
  Formula decompose(const Formula& node) const override {
    const Attention it = Attention::from(form, node->operands);
    const AttentionResiduals residuals = residuals_of(*node);
    const auto wide = [&](const Formula& x) { return convert(x, it.score_type()); };
    const auto finished = [&](const Formula& x) {
      return convert(summed_to_shape(x, node->shape), node->type);
    };
    const Term is_dead = is_equal(residuals.share, 0);
    const Term weights = choose(is_dead, 0, StoredWeights(it).weights);
    const Formula g = wide(residuals.cotangent);
    if (pass == AttentionPass::value_gradient) return finished(matrix_product(swapped(weights), g));
    const Term by_weights = matrix_product(g, swapped(wide(it.v)));
    Term by_scores = weights * (by_weights - sum_of_rows(weights * by_weights)) * it.scale;
    if (it.mask) by_scores = choose(it.mask, by_scores, 0);
    return finished(pass == AttentionPass::query_gradient
                        ? matrix_product(by_scores, wide(it.k))
                        : matrix_product(swapped(by_scores), wide(it.q)));
  }

  Formulas batch(const BatchStep& step) const override {
    Formulas operands = batched_operands(step, 0);
    if (operands.empty()) return {};
    // All three take the same operands, so that they can still share a pass.
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      if (wanted[i]) operands[i] = step.batched(i);
    }
    for (std::size_t i = operands.size() - residual_count; i < operands.size(); ++i)
      operands[i] = step.batched(i);
    return {make_op<AttentionGradientOp>(*this, std::move(operands))};
  }

  Formula select_implementation(const Formula& node, Device device) const override {
    const Attention it = Attention::from(form, node->operands);
    const Formula each = attention_gradient_on(device, it, pass, residuals_of(*node), wanted);
    return convert(summed_to_shape(each, node->shape), node->type);
  }

 private:
  static constexpr int residual_count = 4;

  std::size_t operand() const { return static_cast<std::size_t>(pass) - 1; }
  static AttentionResiduals residuals_of(const Node& node) {
    const auto last = node.operands.end() - residual_count;
    return {last[0], last[1], last[2], last[3]};
  }
};

Formulas attention_results(const Attention& it);

/// (output, peak, total, operands...): it overwrites the first three.
class AttentionOp final : public OpDefWith<AttentionForm> {
 public:
  using OpDefWith::OpDefWith;

  static constexpr std::size_t result_count = 3;

  const char* name() const override { return "attention"; }
  Inferred infer(std::span<const Formula> /*in*/) const override { return {Type::u8, {0}}; }
  Traits traits() const override { return {.updated_operands = result_count}; }
  Hazard hazard() const override { return Hazard::operands; }

  Formula decompose(const Formula& node) const override {
    return make_multi_output(node::Tuple{}, unfused_attention(attention_of(*node)));
  }
  Formula select_implementation(const Formula& node, Device device) const override {
    return make_multi_output(node::Tuple{}, attention_on(device, attention_of(*node)));
  }
  Formulas batch(const BatchStep& step) const override {
    const Formulas operands = batched_operands(step, result_count);
    return operands.empty() ? operands : attention_results(Attention::from(*this, operands));
  }

  /// The gradient of a bias has the size of the scores, so the decomposition gives that.
  Cotangents vjp(const BackwardStep& step, const Cotangents& results) const override {
    const auto after_v = step.varies.begin() + result_count + 3;
    if (std::find(after_v, step.varies.end(), true) != step.varies.end()) return {};
    Attention it = attention_of(*step.node);
    const auto result = [&](std::size_t i) {
      return get_result(step.node, i, step.node->operands[i]->type, step.node->operands[i]->shape);
    };
    const Formula output = result(0), g = convert(results[0].value, output->type);
    Region live = results[0].live.region(output->shape);
    if (std::ranges::count(step.beyond, Hazard::singular) == 0) live = live.without_comparisons();

    // What no live element reads is zeroed, so that a NaN there does not spread through a product.
    const std::array regions = read_by(live, it, step.sweep.guards != Sweep::Guards::nothing);
    it.q = regions[0].select(it.q);
    it.k = regions[1].select(it.k);
    it.v = regions[2].select(it.v);
    const Formula total = result(2);
    const Formula terms = convert(g, total->type) * convert(output, total->type);
    Formulas operands = it.operands();
    operands.insert(operands.end(),
                    {g, result(1), live.reduced_to(total->shape).select(1 / Term(total)),
                     sum_of_rows(live.select(terms))});

    Cotangents given(step.varies.size());
    std::array<bool, 3> wanted{};
    std::copy(after_v - 3, after_v, wanted.begin());
    for (std::size_t i = 0; i < regions.size(); ++i) {
      if (!wanted[i]) continue;
      const Formula gradient = make_op<AttentionGradientOp>(
          {*this, static_cast<AttentionPass>(i + 1), wanted}, operands);
      given[result_count + i] = {regions[i].select(gradient), {gradient->type, regions[i]}};
    }
    return given;
  }

 private:
  Attention attention_of(const Node& node) const {
    return Attention::from(*this, std::span(node.operands).subspan(result_count));
  }

  /// The elements of `q`, `k` and `v` on which a region of the output depends.
  static std::array<Region, 3> read_by(const Region& live, const Attention& it, bool follows_mask) {
    const int last = live.shape().rank() - 1;
    // Keeps the region's dependence on the batch, and on one of the last two axes if it is given.
    const auto lines = [&](const Formula& operand, int kept) {
      if (live.is_all()) return Region::all(operand->shape);
      Shape shape = operand->shape;
      for (const int axis : {last - 1, last}) shape[axis] = axis == kept ? shape[axis] : 1;
      return live.reduced_to(shape).broadcast_to(operand->shape);
    };
    Region keys = lines(it.k, -1);
    if (it.mask && follows_mask) keys = keys & Region::Condition{rows_seen(it.mask, it.k->shape)};
    return {lines(it.q, last - 1), keys, lines(it.v, last)};
  }
};

Formulas attention_results(const Attention& it) {
  const Shape rows = extended(it.batch(), {it.queries()});
  const Formula statistic = unwritten(it.score_type(), extended(rows, {1}));
  return results_of<AttentionOp>(
      it.form(), {unwritten(it.q->type, extended(rows, {it.width()})), statistic, statistic},
      it.operands());
}

}  // namespace

Attention Attention::from(const AttentionForm& form, std::span<const Formula> operands) {
  auto next = operands.begin() + 4;
  const auto optional = [&](bool is_there) { return is_there ? *next++ : nullptr; };
  return {operands[0],
          operands[1],
          operands[2],
          operands[3],
          optional(form.has_bias),
          optional(form.has_mask),
          optional(form.has_mask),
          form.causal,
          form.preference};
}

Formulas Attention::operands() const {
  Formulas all{q, k, v, scale, bias, mask, fill};
  std::erase(all, nullptr);
  return all;
}

Attention Attention::aligned() const {
  int rank = 0;
  for (const Formula& operand : operands()) rank = std::max(rank, operand->shape.rank());
  Attention same = *this;
  for (Formula* array : {&same.q, &same.k, &same.v, &same.bias, &same.mask}) {
    if (*array) *array = with_rank(*array, rank);
  }
  return same;
}

Shape Attention::batch() const {
  Shape all;
  for (const Formula& array : {q, k, v, bias, mask}) {
    if (array) all = broadcast_shapes(all, batch_of(array->shape), "attention");
  }
  return all;
}

Formula rows_seen(const Formula& mask, const Shape& shape) {
  Axes shared{shape.rank() - 1};
  for (int axis = 0; axis < shape.rank() - 2; ++axis) {
    if (shape[axis] == 1) shared.push_back(axis);
  }
  return reduce(Reduction::any, swapped(mask), shared, 0);
}

bool repays_fusion(const Attention& it) {
  // Fewer queries or keys would leave most of a tile empty. That costs little if the time goes into
  // reading many keys, although one query is better served by a plain formula.
  constexpr std::int64_t min_length = 16, many_keys = 1024;
  // The kernels compute the scores again for each part of a wide output, which only the memory of
  // very many scores can justify.
  constexpr std::int64_t max_plain_width = 256, min_lengths_per_width = 8;
  const std::int64_t length = std::min(it.queries(), it.keys());
  const auto [narrow, wide] = std::minmax({it.depth(), it.width()});
  return (length >= min_length || (length > 1 && it.keys() >= many_keys)) && narrow > 0 &&
         count_of(it.batch()) > 0 &&
         (wide <= max_plain_width || length >= min_lengths_per_width * wide);
}

Formula fused_attention(const Attention& it) { return attention_results(it)[0]; }

Formulas unfused_attention(const Attention& it) {
  const StoredWeights stored(it);
  const Formula output = matrix_product(stored.weights, convert(it.v, it.score_type()));
  return {convert(output, it.q->type), stored.peak, stored.total};
}

}  // namespace weft::detail
