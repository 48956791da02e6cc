// Recognises an attention that is written with products and a softmax, as a trace records it.
//
// The value of a literal may change between calls, so nothing here looks at one.
#include <algorithm>

#include "graph/attention_pattern.hpp"
#include "ops/attention/attention.hpp"
#include "ops/matmul/products.hpp"
#include "weft/detail/tracing.hpp"

namespace weft::detail {
namespace {

/// A real product in full precision. One that allows TF32 is left to the library's tensor cores.
bool is_plain_product(const Formula& node) {
  const auto* options = dynamic_cast<const ProductOptions*>(op_of(*node));
  return options != nullptr && !options->allows_tf32 && node->operands.size() == 2 &&
         kind_of(node->type) == Kind::floating;
}

/// Whether the node converts between the operands' `type` and that of the kernels' scores. Rounding
/// to a narrower type, or computing in a wider one, gives other results than the kernels would.
bool changes_precision(const Formula& node, Type type) {
  const auto is_used = [&](Type it) { return it == type || it == promote(type, Type::f32); };
  if (node->as<node::Convert>() == nullptr || !is_used(node->type)) return false;
  // Every sum is carried in double, and rounded afterwards.
  const Node& source = *node->operands[0];
  return is_used(source.type) || source.as<node::Reduce>() != nullptr;
}

/// Looks through changes of precision, the annotations by which `softmax` refines its derivatives,
/// and the reshapes that keep each row whole.
Formula same_rows(Formula node, Type type) {
  while (changes_precision(node, type) || is_apply(node, Op::detach) ||
         is_apply(node, Op::with_slope) ||
         (keeps_order(*node) && !node->shape.empty() && !node->operands[0]->shape.empty() &&
          node->shape.back() == node->operands[0]->shape.back()))
    node = node->operands[0];
  return node;
}

/// Whether the node reduces each row of `terms`, and has the shape that broadcasts along them.
bool reduces_rows_of(Formula node, Reduction reduction, const Formula& terms, Type type) {
  Shape kept = terms->shape;
  if (kept.empty()) return false;
  kept.back() = 1;
  if (node->shape != kept) return false;
  // A softmax does not vary with the peak that it subtracts, so derivatives may stop at that.
  const auto is_stop = [&] {
    const auto* mark = node->as<node::Mark>();
    return reduction == Reduction::max &&
           (is_apply(node, Op::detach) || (mark != nullptr && mark->stops));
  };
  while (changes_precision(node, type) || is_stop() || keeps_order(*node)) node = node->operands[0];
  const auto* reduce = node->as<node::Reduce>();
  return reduce != nullptr && reduce->reduction == reduction && node->shape == kept &&
         node->operands[0]->shape == terms->shape &&
         same_rows(node->operands[0], type) == same_rows(terms, type);
}

/// `x`, if the node is `e / sum(e)` for `e = exp(x - max(x))` along the last axis; or else null.
Formula logits_of(const Formula& weights) {
  const Type type = weights->type;
  const Formula ratio = same_rows(weights, type);
  if (!is_apply(ratio, Op::divide) && !is_apply(ratio, Op::true_divide)) return nullptr;
  const Formula powers = same_rows(ratio->operands[0], type);
  if (!is_apply(powers, Op::exp) ||
      !reduces_rows_of(ratio->operands[1], Reduction::sum, ratio->operands[0], type))
    return nullptr;
  const Formula shifted = same_rows(powers->operands[0], type);
  const bool is_shifted =
      is_apply(shifted, Op::subtract) &&
      reduces_rows_of(shifted->operands[1], Reduction::max, shifted->operands[0], type);
  return is_shifted ? shifted->operands[0] : nullptr;
}

/// Undoes broadcasting, so that a mask or a bias takes no more memory than it must.
Formula unbroadcast(Formula x) {
  const auto widens = [&] {
    return x->as<node::Convert>() != nullptr && kind_of(x->type) == Kind::floating &&
           kind_of(x->operands[0]->type) == Kind::floating &&
           size_of(x->type) > size_of(x->operands[0]->type);
  };
  while (widens() || is_broadcast(*x)) x = x->operands[0];
  return x;
}

/// Whether a derivative that is being recorded may pass through the formula.
bool may_vary(const Formula& x) {
  const auto is_mark = [](const Node& node) { return node.as<node::Mark>() != nullptr; };
  return is_differentiating() &&
         std::ranges::any_of(in_order({x}, is_mark), [&](const Formula& it) {
           return is_mark(*it) && !it->as<node::Mark>()->stops;
         });
}

/// Finds the queries, the keys and what is applied to their product. The values are known.
class ScoreMatcher {
 public:
  ScoreMatcher(const Formula& values, Shape scores) : values_(values), scores_(std::move(scores)) {}

  /// `depth` bounds the search, which tries both sides of each sum and product.
  std::optional<Attention> match(Formula node, int depth) const {
    while (changes_precision(node, values_->type)) node = node->operands[0];
    if (const Formula product = same_rows(node, values_->type); is_plain_product(product))
      return of_product(product, node->shape);
    const auto* apply = node->as<node::Apply>();
    if (apply == nullptr || depth == 0) return std::nullopt;
    const Formulas& in = node->operands;
    const std::size_t first = apply->op == Op::where ? 1 : 0;
    if (in.size() != first + 2) return std::nullopt;
    for (std::size_t side = first; side < in.size(); ++side) {
      std::optional<Attention> it = match(in[side], depth - 1);
      if (it && extend(*it, apply->op, in, side)) return it;
    }
    return std::nullopt;
  }

 private:
  std::optional<Attention> of_product(const Formula& product, const Shape& shape) const {
    Formula q = product->operands[0], k = swapped(product->operands[1]);
    if (shape.rank() < 2 || shape.back() != scores_.back() ||
        shape[shape.size() - 2] != scores_[scores_.size() - 2] || q->type != values_->type)
      return std::nullopt;
    if (shape != product->shape) {
      // A batch that shares its keys was recorded as one tall product.
      if (count_of(batch_of(k->shape)) != 1) return std::nullopt;
      Shape rows = shape;
      rows.back() = q->shape.back();
      q = reshape(q, rows);
      k = reshape(k, {shape.back(), rows.back()});
    }
    Attention it{q, k, values_, nullptr};
    it.scale = scalar(1, it.score_type(), "attention");
    return it;
  }

  /// Applies one more operation, whose operand at `side` is the scores so far.
  static bool extend(Attention& it, Op op, const Formulas& in, std::size_t side) {
    const Formula other = unbroadcast(in[op == Op::where ? 3 - side : 1 - side]);
    if (kind_of(other->type) != Kind::floating) return false;
    const auto applied = [&](const Formula& x) -> Formula {
      return call(op, convert(x, it.score_type()), convert(other, it.score_type()));
    };
    if (op == Op::multiply || (side == 0 && (op == Op::divide || op == Op::true_divide))) {
      if (other->shape.empty() && !may_vary(other)) {
        for (Formula* part : {&it.scale, &it.bias, &it.fill}) {
          if (*part) *part = applied(*part);
        }
        return true;
      }
      // A learned temperature, or one for each head, scales the queries instead. In float16 that
      // could overflow where the scores do not.
      const bool is_per_key = !other->shape.empty() && other->shape.back() != 1;
      if (it.bias || it.mask || is_per_key || it.q->type == Type::f16) return false;
      it.q = convert(applied(it.q), it.q->type);
      return true;
    }
    // The gradient of a bias needs the stored scores anyway.
    if (may_vary(other)) return false;
    if (op == Op::add || (op == Op::subtract && side == 0)) {
      if (it.mask) return false;
      it.bias = it.bias ? applied(it.bias) : op == Op::add ? other : (-Term(other)).formula;
      return true;
    }
    if (op != Op::where || it.mask || !other->shape.empty()) return false;
    it.mask = side == 1 ? unbroadcast(in[0]) : call(Op::logical_not, unbroadcast(in[0])).formula;
    it.fill = convert(other, it.score_type());
    return true;
  }

  const Formula& values_;
  Shape scores_;
};

}  // namespace

Formula with_attention_fused(const Formula& node) {
  constexpr int max_score_operations = 5;
  const Formula logits = is_plain_product(node) ? logits_of(node->operands[0]) : nullptr;
  if (!logits || logits->shape.rank() < 2) return node;
  Formula values = node->operands[1];
  if (logits->shape != node->operands[0]->shape) {
    // A batch that shares its values was recorded as one tall product.
    if (count_of(batch_of(values->shape)) != 1) return node;
    values = reshape(values, {logits->shape.back(), node->shape.back()});
  }
  const std::optional<Attention> found =
      ScoreMatcher(values, logits->shape).match(logits, max_score_operations);
  if (!found) return node;
  const Attention it = found->aligned();
  if (!repays_fusion(it)) return node;
  // The counts differ if the logits were broadcast along the batch by an operand that was dropped.
  const Formula output = fused_attention(it);
  return count_of(output->shape) == count_of(node->shape) ? reshape(output, node->shape) : node;
}

}  // namespace weft::detail
