// The reverse-mode rule of cond and checkpoint. Each body is recomputed together with its own
// sweep.
#include <algorithm>

#include "passes/autodiff/bodies.hpp"
#include "passes/autodiff/residuals.hpp"
#include "passes/autodiff/silent.hpp"
#include "passes/unused_results.hpp"

namespace weft::detail {
namespace {

/// A residual makes the forward pass do more, so it must be this many times smaller than the
/// operands that it stands for. A slice of a history is.
constexpr std::int64_t min_residual_gain = 4;

class BranchReversal {
 public:
  BranchReversal(const BackwardStep& step, Cotangents cotangents)
      : step_(step),
        flow_(without_prints(*step.node->as<node::Control>()->flow)),
        inputs_(flow_.bodies[0].parameters),
        operands_(step.node->operands),
        cotangents_(std::move(cotangents)),
        inner_loops_(flow_.bodies.size()) {
    if (flow_.form == ControlFlow::Form::branch) predicate_ = operands_.back();
    operands_.resize(inputs_.size());
    cotangents_.resize(flow_.bodies[0].results.size());
    const BodyFacts* outer = step.sweep.body;
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      const Node* operand = operands_[i].get();
      if (outer != nullptr && outer->changing.contains(operand)) changing_.push_back(inputs_[i]);
      if (!step.varies[i]) continue;
      const bool is_sparse = outer != nullptr && outer->accesses.versions.contains(operand);
      if (is_sparse && (i < flow_.carried ? cotangents_[i] : step.earlier[i]).value) {
        in_place_.push_back(i);
        updated_.push_back(i < flow_.carried ? std::exchange(cotangents_[i], {}) : step.earlier[i]);
      } else {
        others_.push_back(i);
      }
    }
  }

  Cotangents run() {
    const auto given = indices_where(
        0, cotangents_.size(), [&](std::size_t i) { return cotangents_[i].value != nullptr; });
    const PassedCotangents seeds(chosen(cotangents_, given),
                                 chosen(flow_.bodies[0].results, given));
    // A cotangent that is updated in place needs masks if the body's own slopes do.
    const Hazard worst =
        std::max(step_.sweep.hazard(*step_.node, 0), std::ranges::max(step_.beyond));
    CotangentPorts ports(chosen(inputs_, in_place_), std::vector(in_place_.size(), worst));
    ports.admit(updated_);
    Formulas carried;
    std::vector<Cotangents> by_body;
    for (bool has_grown = true; has_grown;) {
      carried = ports.parameters();
      Cotangents all = ports.unpack(carried);
      all.insert(all.end(), seeds.inside.begin(), seeds.inside.end());
      by_body.clear();
      has_grown = false;
      for (std::size_t side = 0; side < flow_.bodies.size(); ++side)
        has_grown = ports.admit(by_body.emplace_back(sweep_body(side, given, all))) || has_grown;
    }
    const auto others_of = [&](const Cotangents& found) {
      return Cotangents(found.begin() + std::ssize(in_place_), found.end());
    };
    CotangentPorts exits(chosen(inputs_, others_), chosen(step_.beyond, others_));
    for (const Cotangents& found : by_body) exits.admit(others_of(found));

    const Formulas late = listed(carried, seeds.parameters);
    ControlFlow reverse{flow_.form, {}, carried.size()};
    for (std::size_t side = 0; side < by_body.size(); ++side) {
      const Formulas roots =
          listed(ports.pack(by_body[side]), exits.pack(others_of(by_body[side])));
      reverse.bodies.push_back({{}, reading_residuals(side, roots, late)});
    }
    reverse.bodies[0].parameters = listed(late, inputs_, residual_parameters_);
    const Formulas made =
        make_control(std::move(reverse),
                     listed(ports.pack(updated_), seeds.operands, operands_, stored_residuals()),
                     predicate_)
            .results;
    Cotangents result(inputs_.size());
    auto next = made.begin();
    for (auto i = in_place_.begin(); Cotangent & found : ports.unpack(next))
      result[*i++] = std::move(found);
    for (auto i = others_.begin(); Cotangent & found : exits.unpack(next))
      result[*i++] = std::move(found);
    return result;
  }

 private:
  /// Returns the cotangents that are updated in place, and then the others.
  Cotangents sweep_body(std::size_t side, const std::vector<std::size_t>& given,
                        const Cotangents& seeds) {
    const Function& body = flow_.bodies[side];
    Formulas outputs;
    for (const std::size_t i : in_place_)
      outputs.push_back(i < flow_.carried ? body.results[i] : inputs_[i]);
    std::vector<std::size_t> targets = in_place_;
    targets.insert(targets.end(), others_.begin(), others_.end());
    const BodyFacts facts{sparse_accesses_in(body, flow_.carried),
                          depending_on(changing_, in_order(body.results))};
    Sweep sweep = step_.sweep;
    sweep.body = &facts;
    sweep.replacements = &(inner_loops_[side] = {});
    return backward(listed(outputs, chosen(body.results, given)), seeds, chosen(inputs_, targets),
                    chosen(step_.beyond, targets), sweep);
  }

  /// An enclosing loop would store each changing operand that the reverse body reads. If it needs
  /// only a little of one, the forward pass returns that part as a residual.
  Formulas reading_residuals(std::size_t side, Formulas roots, const Formulas& late) {
    roots = uses_.pruned(inner_loops_[side].applied_to(roots));
    std::vector<LostValue> lost;
    for (const Formula& input : changing_)
      lost.push_back({input, total_bytes_of({input}) / min_residual_gain});
    Formulas& own = residuals_.emplace_back(residuals_for(roots, late, lost));
    std::erase_if(own, [](const Formula& node) { return node->as<node::Parameter>() != nullptr; });
    const Formulas parameters = parameters_like(own);
    residual_parameters_ = listed(residual_parameters_, parameters);
    return uses_.pruned(substituted(roots, own, parameters));
  }

  /// Runs the forward pass with the residuals of all bodies as further results.
  Formulas stored_residuals() const {
    if (residual_parameters_.empty()) return {};
    ControlFlow flow = flow_;
    for (std::size_t side = 0; side < flow.bodies.size(); ++side) {
      for (std::size_t owner = 0; owner < flow.bodies.size(); ++owner) {
        for (const Formula& residual : residuals_[owner])
          flow.bodies[side].results.push_back(side == owner ? residual : zeros_like(residual));
      }
    }
    const Formulas made = make_control(std::move(flow), operands_, predicate_).results;
    step_.sweep.replacements->add(step_.node, made);
    return {made.end() - std::ssize(residual_parameters_), made.end()};
  }

  const BackwardStep& step_;
  ControlFlow flow_;
  const Formulas& inputs_;
  Formulas operands_;
  Formula predicate_;
  Cotangents cotangents_;  ///< by result, except for those in `updated_`
  /// The varying parameters: those of sparse arrays whose cotangents are passed in, and the rest.
  std::vector<std::size_t> in_place_, others_;
  Cotangents updated_;  ///< for each of `in_place_`
  Formulas changing_;   ///< the parameters that change in an enclosing loop
  std::vector<Replacements> inner_loops_;
  std::vector<Formulas> residuals_;  ///< by body
  Formulas residual_parameters_;
  ResultUses uses_;
};

}  // namespace

Cotangents through_branches(const BackwardStep& step, Cotangents cotangents) {
  return BranchReversal(step, std::move(cotangents)).run();
}

}  // namespace weft::detail
