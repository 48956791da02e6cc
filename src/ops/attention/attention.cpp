// nn::attention.
#include "ops/attention/attention.hpp"

#include <cmath>

#include "ops/evaluation.hpp"
#include "ops/matmul/matrices.hpp"
#include "support/float_mode.hpp"
#include "support/text.hpp"
#include "weft/nn.hpp"

namespace weft::detail {
namespace {

void check_attention_shapes(const Shape& q, const Shape& k, const Shape& v, const Formula& mask) {
  if (std::min({q.rank(), k.rank(), v.rank()}) < 2 || q.back() != k.back() ||
      k[k.size() - 2] != v[v.size() - 2]) {
    throw ShapeError(
        text("attention: the shapes must be (..., queries, depth), (..., keys, depth) and (..., "
             "keys, width), and are {}, {} and {}.",
             to_string(q), to_string(k), to_string(v)));
  }
  if (!mask) return;
  const Shape scores{q[q.size() - 2], k[k.size() - 2]};
  const Shape given = extended({1, 1}, mask->shape);
  for (std::size_t axis = 0; axis < 2; ++axis) {
    if (const std::int64_t extent = given[given.size() - 2 + axis];
        extent != 1 && extent != scores[axis])
      throw ShapeError(text("attention: the mask's shape {} must broadcast to (..., {}, {}).",
                            to_string(mask->shape), scores[0], scores[1]));
  }
}

/// True where a query sees a key. Null if there is no mask, and some query sees each key.
Formula visibility(const Attention& it) {
  if (!it.causal || (!it.mask && it.keys() <= it.queries())) return it.mask;
  const Term is_earlier = is_less(diagonal_numbers(it.queries(), it.keys()), 1);
  return it.mask ? (it.mask & is_earlier).formula : with_rank(is_earlier, it.q->shape.rank());
}

}  // namespace

Tensor attended(const Formula& q, const Formula& k, const Formula& v, const Formula& mask,
                const nn::AttentionOptions& options) {
  const DefaultFloatMode float_mode;
  const Place place = result_place({q, k, v, mask}, "attention");
  check_attention_shapes(q->shape, k->shape, v->shape, mask);
  const Type type = promote(q->type, promote(k->type, v->type));
  Attention it{convert(q, type), convert(k, type), convert(v, type), nullptr};
  const auto depth = static_cast<double>(std::max<std::int64_t>(it.depth(), 1));
  it.scale = scalar(options.scale.value_or(1 / std::sqrt(depth)), it.score_type(), "attention");
  it.causal = options.causal;
  if (mask) (mask->type == Type::b8 ? it.mask : it.bias) = mask;
  if (it.mask) it.fill = scalar(-HUGE_VAL, it.score_type(), "attention");
  it = it.aligned();
  const Shape shape = extended(it.batch(), {it.queries(), it.width()});
  check_shape(shape, "attention");
  if (it.keys() == 0 || count_of(shape) == 0) return evaluate(zeros_of(type, shape), place);

  const Formula sees = visibility(it);
  // Padding may hold NaN or infinity, which a weight of 0 would not remove.
  if (sees) {
    for (Formula* rows : {&it.k, &it.v}) *rows = choose(rows_seen(sees, (*rows)->shape), *rows, 0);
  }
  Formula output = repays_fusion(it) ? fused_attention(it) : unfused_attention(it)[0];
  if (it.mask) output = choose(reduce(Reduction::any, sees, Axes{-1}, 0), output, 0);
  return evaluate_together({output}, place)[0];
}

}  // namespace weft::detail
