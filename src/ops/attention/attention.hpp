// Attention, `softmax(q k^T) v`, as an operation that never stores the scores.
#pragma once

#include "graph/term.hpp"
#include "ops/libraries.hpp"

namespace weft::detail {

/// The attributes of an attention, which also tell how many operands it has.
struct AttentionForm {
  bool causal = false;
  bool has_bias = false;
  bool has_mask = false;
  Preference preference = Preference::automatic;
};

/// The scores are `where(mask, scale * q k^T + bias, fill)`. If it is causal, a query ignores the
/// keys after its own position.
struct Attention {
  /// The inverse of `form` and `operands`. Further operands are ignored.
  static Attention from(const AttentionForm& form, std::span<const Formula> operands);
  AttentionForm form() const { return {causal, bias != nullptr, mask != nullptr, preference}; }
  Formulas operands() const;
  /// Gives all the arrays one rank.
  Attention aligned() const;

  /// The type of the scores and of all sums.
  Type score_type() const { return promote(q->type, Type::f32); }
  Shape batch() const;
  std::int64_t queries() const { return q->shape[q->shape.size() - 2]; }
  std::int64_t keys() const { return k->shape[k->shape.size() - 2]; }
  std::int64_t depth() const { return q->shape.back(); }
  std::int64_t width() const { return v->shape.back(); }

  /// (..., queries, depth), (..., keys, depth) and (..., keys, width), of one floating type.
  Formula q, k, v;
  Formula scale;      ///< 0-d, of the score type
  Formula bias = {};  ///< null, or floating; it broadcasts to the scores
  Formula mask = {};  ///< null, or bool; it broadcasts to the scores
  Formula fill = {};  ///< 0-d, of the score type; null if there is no mask
  bool causal = false;
  Preference preference = preference_of(Setting::attention);
};

/// What a pass over the scores computes: the output, or the gradient of an operand.
enum class AttentionPass : std::uint8_t { output, query_gradient, key_gradient, value_gradient };

/// What a gradient needs besides the operands. The last three have one element for each query.
struct AttentionResiduals {
  Formula cotangent;  ///< of the output
  Formula peak;       ///< a query's weights are `exp(scores - peak) * share`
  Formula share;      ///< 0 for a query whose output is dead
  Formula delta;      ///< the dot product of the output and its cotangent
};

/// For each row of a `k` or `v` of this shape, whether the mask lets any query see it.
Formula rows_seen(const Formula& mask, const Shape& shape);
/// Whether the kernels suit these extents. If not, the scores are about as small as an operand.
bool repays_fusion(const Attention& it);
/// The output, by the operation.
Formula fused_attention(const Attention& it);
/// The output, the peak and the sum of `exp(scores - peak)`, by products and a softmax.
Formulas unfused_attention(const Attention& it);

/// The same three by cuDNN, or none if it does not serve.
Formulas attention_by_library(Device device, const Attention& it);
/// The same three, by cuDNN or else by kernels.
Formulas attention_on(Device device, const Attention& given);
/// A gradient for each matrix of the batch. `wanted` tells which of `q`, `k` and `v` need one, as
/// they may share a pass.
Formula attention_gradient_on(Device device, const Attention& given, AttentionPass pass,
                              const AttentionResiduals& residuals, std::array<bool, 3> wanted);

/// The value of a 0-d formula of constants.
std::optional<double> known_number(const Formula& x);
/// Replaces a mask or a bias that only hides the keys after each query by the `causal` flag.
Attention with_causality_found(Attention it);

}  // namespace weft::detail
