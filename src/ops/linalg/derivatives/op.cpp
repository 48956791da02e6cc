// The node that attaches a rule to the results of a factorisation.
#include "ops/op.hpp"

#include <algorithm>

#include "ops/linalg/derivatives/rules.hpp"
#include "passes/batching/batch_step.hpp"
#include "weft/detail/tracing.hpp"

namespace weft::detail {
namespace {

struct MatrixRuleRow {
  const char* name;
  std::size_t results;
  Formulas (*through)(const MatrixStep&);
};

/// In the order of `MatrixRule`.
constexpr MatrixRuleRow matrix_rules[] = {
    {"det", 1, through_det},
    {"det", 1, through_cofactors},
    {"det", 1, through_cofactor_slope},
    {"slogdet", 2, through_slogdet},
    {"lu", 1, through_lu},
    {"qr", 2, through_qr},
    {"eigh", 2, through_eigh},
    {"eig", 2, through_eig},
    {"svd", 3, through_svd},
    {"pinv", 1, through_pinv},
    {"eigh or svd", 1, through_limit},
};

/// The shape with extent 1 on all but the batch axis.
Shape one_for_each_matrix(const Shape& shape) {
  return extended({shape[0]}, filled_shape(shape.size() - 1, 1));
}

struct MatrixRuleAttributes {
  MatrixRule rule;
};

/// (results..., inputs...): the results themselves. The inputs are computed only for a derivative.
class MatrixRuleOp final : public OpDefWith<MatrixRuleAttributes> {
 public:
  using OpDefWith::OpDefWith;

  const char* name() const override { return row().name; }
  Inferred infer(std::span<const Formula> /*in*/) const override { return {Type::u8, {0}}; }
  Traits traits() const override { return {.updated_operands = row().results}; }
  Formula decompose(const Formula& node) const override {
    Formulas results = node->operands;
    results.resize(row().results);
    return make_multi_output(node::Tuple{}, std::move(results));
  }
  bool is_linear(const Formula& /*node*/, const std::vector<bool>& depends) const override {
    return !depends[row().results];
  }

  Formulas results_of(const Formula& node) const {
    Formulas results;
    for (std::size_t i = 0; i < row().results; ++i)
      results.push_back(get_result(node, i, node->operands[i]->type, node->operands[i]->shape));
    return results;
  }

  /// A matrix is live if any element of its results is.
  Cotangents vjp(const BackwardStep& step, const Cotangents& results) const override {
    const Formulas& in = step.node->operands;
    const std::size_t count = row().results;
    MatrixStep own{step.node,
                   results_of(step.node),
                   {in.begin() + static_cast<std::ptrdiff_t>(count), in.end()},
                   results,
                   step.varies[count],
                   step.sweep,
                   step.variation};
    own.g.resize(count);
    const Shape batch{in[0]->shape[0]};
    Region live = Region::none(batch);
    for (std::size_t i = 0; i < count; ++i)
      live = live | own.live(i).reduced_to(one_for_each_matrix(in[i]->shape)).reshaped(batch);

    Cotangents given(count);
    for (const Formula& value : row().through(own)) {
      const Node& input = *in[given.size()];
      const Region read = live.reshaped(one_for_each_matrix(input.shape)).broadcast_to(input.shape);
      given.push_back(
          {value ? read.select(convert(value, input.type)) : nullptr, {input.type, read}});
    }
    return given;
  }

  Formulas batch(const BatchStep& step) const override {
    Formulas operands;
    for (std::size_t i = 0; i < step.operands.size(); ++i) {
      Shape merged = step.node->operands[i]->shape;
      merged[0] *= step.count;
      operands.push_back(reshape(step.batched(i), merged));
    }
    Formulas results = results_of(make_op<MatrixRuleOp>({rule}, std::move(operands)));
    for (std::size_t i = 0; i < results.size(); ++i)
      results[i] = reshape(results[i], stacked_shape(step.count, step.node->operands[i]->shape));
    return results;
  }

 private:
  const MatrixRuleRow& row() const { return matrix_rules[static_cast<int>(rule)]; }
};

Formulas ruled(MatrixRule rule, Formulas operands, const Formulas& inputs) {
  // No derivative follows the way in which the results were computed.
  for (Formula& result : operands)
    result = plain_node(node::Mark{.stops = true}, result->type, result->shape, {result});
  operands.insert(operands.end(), inputs.begin(), inputs.end());
  return MatrixRuleOp({rule}).results_of(make_op<MatrixRuleOp>({rule}, std::move(operands)));
}

}  // namespace

Formulas with_rule(MatrixRule rule, Formulas results, const Formulas& inputs) {
  if (!is_differentiating() || count_of(inputs[0]->shape) == 0) return results;
  return ruled(rule, std::move(results), inputs);
}

Formula with_inner_rule(MatrixRule rule, const Formula& result, const Formulas& inputs) {
  return ruled(rule, {result}, inputs)[0];
}

}  // namespace weft::detail
