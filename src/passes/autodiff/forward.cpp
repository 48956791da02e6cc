// A pullback is linear, and its own pullback is the derivative. So most nodes need no forward rule.
// Control flow has one, because its pullback would store residuals, and so have sparse accesses.
// Those nodes cut the graph into stages, and each stage is transposed twice.
#include "passes/autodiff/forward.hpp"

#include <algorithm>

#include "graph/term.hpp"
#include "passes/autodiff/bodies.hpp"
#include "support/float_mode.hpp"

namespace weft::detail {
namespace {

Cotangents transposed_twice(const Formulas& outputs, const Formulas& sources,
                            const Cotangents& tangents, const std::vector<Hazard>& beyond,
                            Sweep sweep) {
  Formulas marks;
  Cotangents seeds;
  // Most pullbacks ignore the cotangent at which they are transposed, but that of `eigh` or `svd`
  // looks at it to tell whether the function depends on a choice of basis.
  for (const Formula& y : outputs)
    seeds.push_back({marks.emplace_back(
        plain_node(node::Mark{}, y->type, y->shape, {irregular_like(y, marks.size())}))});
  // `where` drops the tangent that it does not choose, so the pullback needs no masks. Its
  // transpose does, to avoid multiplying a zero tangent by an infinite slope, as in
  // `sqrt(maximum(x, 0))`.
  sweep.body = nullptr;
  sweep.replacements = nullptr;
  sweep.guards = Sweep::Guards::nothing;
  const Cotangents pulled = backward(outputs, seeds, sources, {}, sweep);
  Formulas linear;
  Cotangents directions;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    if (!pulled[i].value || !tangents[i].value) continue;
    linear.push_back(convert(pulled[i].value, sources[i]->type));
    directions.push_back(tangents[i]);
  }
  sweep.guards = Sweep::Guards::elementwise_slopes;
  return backward(linear, directions, marks, beyond, sweep);
}

class ForwardSweep {
 public:
  ForwardSweep(const Formulas& outputs, const Formulas& sources, const Cotangents& tangents,
               Hazard beyond, const Sweep& sweep)
      : sweep_(sweep), beyond_(beyond), worst_(beyond) {
    for (std::size_t i = 0; i < sources.size(); ++i) tangents_[sources[i].get()] = tangents[i];
    Formulas order = in_order(outputs, [&](const Node& node) { return tangents_.contains(&node); });
    varying_ = varying_with(sources, order);

    std::unordered_set<const Node*> needed;
    for (const Formula& output : outputs) needed.insert(output.get());
    is_output_ = needed;
    const Formulas all = order;
    std::erase_if(order, [&](const Formula& node) {
      return !varying_.contains(node.get()) || tangents_.contains(node.get());
    });
    for (auto node = order.rbegin(); node != order.rend(); ++node) {
      if (!needed.contains(node->get())) continue;
      for (const Formula& input : inputs_of(**node)) needed.insert(input.get());
    }
    // A node also waits for what it reads without a tangent, as through a comparison. Otherwise an
    // earlier stage could read the results of control flow that needs that stage's tangents.
    for (const Formula& node : all) {
      if (tangents_.contains(node.get())) continue;
      std::size_t stage = 0;
      for (const Formula& operand : node->operands)
        stage = std::max(stage, stage_of_[operand.get()]);
      stage_of_[node.get()] = stage;
      if (needed.contains(node.get()) && varying_.contains(node.get())) add_to_stage(node);
    }
  }

  Cotangents run(const Formulas& outputs) {
    for (const Formulas& stage : stages_) run_stage(stage);
    Cotangents found;
    for (const Formula& output : outputs) found.push_back(tangents_[output.get()]);
    return found;
  }

 private:
  const SparseAccess* access_of(const Node& node) const {
    if (sweep_.body == nullptr) return nullptr;
    for (const auto* table : {&sweep_.body->accesses.reads, &sweep_.body->accesses.writes}) {
      if (const auto found = table->find(&node); found != table->end()) return &found->second;
    }
    return nullptr;
  }

  bool has_rule(const Node& node) const {
    const Node& producer = node.as<node::GetResult>() != nullptr ? *node.operands[0] : node;
    return producer.as<node::Control>() != nullptr || access_of(node) != nullptr;
  }

  /// The varying nodes from whose tangents that of this node follows.
  Formulas inputs_of(const Node& node) const {
    const SparseAccess* access = access_of(node);
    Formulas inputs = access != nullptr ? Formulas{access->whole, access->values} : node.operands;
    std::erase_if(inputs, [&](const Formula& input) { return !varying_.contains(input.get()); });
    return inputs;
  }

  /// A node with a rule comes in the stage after its inputs. Any other joins the latest of theirs.
  void add_to_stage(const Formula& node) {
    const Formulas inputs = inputs_of(*node);
    std::size_t stage = stage_of_[node.get()];
    for (const Formula& input : inputs) stage = std::max(stage, stage_of_[input.get()]);
    if (has_rule(*node) && node->as<node::GetResult>() == nullptr) ++stage;
    for (const Formula& input : inputs) {
      if (stage_of_[input.get()] < stage) is_passed_on_.insert(input.get());
    }
    stage_of_[node.get()] = stage;
    stages_.resize(std::max(stages_.size(), stage + 1));
    stages_[stage].push_back(node);
    for (std::size_t i = 0; i < (is_multi_output(*node) ? 1 : node->operands.size()); ++i) {
      if (is_multi_output(*node) || varying_.contains(node->operands[i].get()))
        worst_ = std::max(worst_, Sweep{Sweep::Guards::elementwise_slopes}.hazard(*node, i));
    }
  }

  void run_stage(const Formulas& stage) {
    for (const Formula& node : stage) {
      if (has_rule(*node)) apply_rule(node);
    }
    Formulas outputs, sources;
    Cotangents tangents;
    std::vector<Hazard> beyond;
    std::unordered_set<const Node*> known;
    for (const Formula& node : stage) {
      if (has_rule(*node)) continue;
      known.insert(node.get());
      for (const Formula& input : inputs_of(*node)) {
        if (!known.insert(input.get()).second) continue;
        sources.push_back(input);
        tangents.push_back(tangent_of(input));
      }
      if (!is_output_.contains(node.get()) && !is_passed_on_.contains(node.get())) continue;
      outputs.push_back(node);
      beyond.push_back(is_passed_on_.contains(node.get()) ? worst_ : beyond_);
    }
    const Cotangents found = transposed_twice(outputs, sources, tangents, beyond, sweep_);
    for (std::size_t i = 0; i < outputs.size(); ++i) tangents_[outputs[i].get()] = found[i];
  }

  Cotangent tangent_of(const Formula& node) const {
    const auto found = tangents_.find(node.get());
    return found != tangents_.end() ? found->second : Cotangent{};
  }

  void apply_rule(const Formula& node) {
    if (const SparseAccess* access = access_of(*node)) {
      const Cotangent whole = tangent_of(access->whole);
      tangents_[node.get()] =
          access->values
              ? reshaped(written_at(*access, whole, tangent_of(access->values)), node->shape)
              : read_at(*access, whole, node->shape);
    } else if (const auto* picked = node->as<node::GetResult>()) {
      tangents_[node.get()] = of_results_[node->operands[0].get()][picked->index];
    } else {
      Cotangents given;
      for (const Formula& operand : node->operands) given.push_back(tangent_of(operand));
      of_results_[node.get()] = forward_through_control(node, given, worst_, sweep_);
    }
  }

  const Sweep& sweep_;
  Hazard beyond_, worst_;  ///< after the outputs, and anywhere
  std::unordered_set<const Node*> varying_, is_output_;
  std::unordered_set<const Node*> is_passed_on_;  ///< to a later stage
  ByNode<std::size_t> stage_of_;
  std::vector<Formulas> stages_;
  ByNode<Cotangent> tangents_;
  ByNode<Cotangents> of_results_;  ///< by Control node
};

}  // namespace

Formula irregular_like(const Formula& model, std::size_t number) {
  if (!can_vary(model->type)) return zeros_like(model);
  const Term at = reshape(convert(iota(count_of(model->shape)), Type::f64), model->shape);
  Term phase = call(Op::square, at + static_cast<double>(number + 1) / 7);
  return apply_linear({zeros_like(model)}, [&](const Formulas& field) {
    phase = phase * 1.5;
    const Type type = field[0]->type;
    return convert(is_complex(type)
                       ? call(Op::make_complex, call(Op::sin, phase), call(Op::cos, phase))
                       : call(Op::sin, phase),
                   type);
  });
}

Cotangents forward(const Formulas& outputs, const Formulas& sources, const Cotangents& tangents,
                   Hazard beyond, const Sweep& sweep) {
  const DefaultFloatMode float_mode;
  return ForwardSweep(outputs, sources, tangents, beyond, sweep).run(outputs);
}

}  // namespace weft::detail
