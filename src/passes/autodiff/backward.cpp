// The backward sweep.
#include "passes/autodiff/backward.hpp"

#include <algorithm>
#include <utility>

#include "graph/op_def.hpp"
#include "passes/autodiff/bodies.hpp"
#include "passes/unused_results.hpp"
#include "support/float_mode.hpp"
#include "support/text.hpp"
#include "weft/detail/formula.hpp"

namespace weft::detail {
namespace {

/// The sum of the cotangents that the users of one array have given it so far.
class CotangentSum {
 public:
  void add(Cotangent more) {
    if (!first_.value) {
      first_ = std::move(more);
      return;
    }
    if (total_.empty()) total_ = start_sum(first_.value);
    total_ = add_to_sum(std::move(total_), more.value);
    first_.live.add(more.live);
  }

  /// These are added last, in place.
  void add_at(const SparseAccess& read, Cotangent more) {
    of_reads_.emplace_back(&read, std::move(more));
  }

  Cotangent total() const {
    Cotangent sum = first_;
    if (!total_.empty()) sum.value = finish_sum(total_, first_.value->type);
    for (const auto& [read, more] : of_reads_) sum = written_at(*read, sum, more);
    return sum;
  }

 private:
  Cotangent first_;  ///< with the liveness of all
  Formulas total_;   ///< empty until there is a second
  std::vector<std::pair<const SparseAccess*, Cotangent>> of_reads_;
};

/// The worst hazard that the cotangent of each varying node will meet, at the node or further back.
ByNode<Hazard> hazards_in(const Formulas& order, const std::unordered_set<const Node*>& varying,
                          ByNode<Hazard> of_sources, const Sweep& sweep) {
  ByNode<Hazard> hazards = std::move(of_sources);
  for (const Formula& node : order) {
    if (!varying.contains(node.get()) || hazards.contains(node.get())) continue;
    Hazard worst = is_multi_output(*node) ? sweep.hazard(*node, 0) : Hazard::none;
    for (std::size_t i = 0; i < node->operands.size(); ++i) {
      const auto operand = hazards.find(node->operands[i].get());
      if (operand == hazards.end()) continue;
      worst = std::max(
          {worst, operand->second, is_multi_output(*node) ? worst : sweep.hazard(*node, i)});
    }
    hazards[node.get()] = worst;
  }
  return hazards;
}

/// Whether the node's rule takes a cotangent in the `sum_type`. These nodes update an array
/// repeatedly, and each version adds to the same cotangent, so rounding it each time would lose
/// digits.
bool takes_sum_type(const Node& node) {
  if (const auto* apply = node.as<node::Apply>()) {
    constexpr Op updates[] = {Op::add, Op::subtract, Op::multiply, Op::where};
    return std::ranges::count(updates, apply->op) > 0;
  }
  return node.as<node::Update>() != nullptr || node.as<node::Scatter>() != nullptr ||
         node.as<node::Reshape>() != nullptr || node.as<node::Mark>() != nullptr ||
         node.as<node::Convert>() != nullptr;
}

/// Differentiates other nodes, which `rewrite` makes, that give the same results.
Cotangents through_equivalent(const BackwardStep& step, Cotangents cotangents,
                              const std::function<Formulas(const Formula&)>& rewrite) {
  // A Mark makes each operand a source of its own, even if it occurs twice.
  Formulas operands(step.node->operands.begin(), step.node->operands.end()), sources;
  std::vector<Hazard> beyond;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    operands[i] = plain_node(node::Mark{}, operands[i]->type, operands[i]->shape, {operands[i]});
    if (!step.varies[i]) continue;
    sources.push_back(operands[i]);
    beyond.push_back(step.beyond[i]);
  }
  const Formulas outputs = rewrite(remade(step.node, operands));
  cotangents.resize(outputs.size());
  const Cotangents found = backward(outputs, cotangents, sources, beyond, step.sweep);
  Cotangents given;
  for (auto next = found.begin(); const bool varies : step.varies)
    given.push_back(varies ? *next++ : Cotangent{});
  return given;
}

/// Uses the operation's own rule, or else differentiates its decomposition.
Cotangents through_op(const OpDef& op, const BackwardStep& step, Cotangents cotangents) {
  Cotangents narrowed = cotangents;
  if (!is_multi_output(*step.node)) narrowed[0].value = convert(narrowed[0].value, step.node->type);
  if (Cotangents given = op.vjp(step, narrowed); !given.empty()) return given;
  return through_equivalent(step, std::move(cotangents), [&](const Formula& node) {
    const Formula image = op.decompose(node);
    if (!image) {
      throw Unsupported(
          text("grad: Weft has no derivative of {}. Give it one with custom_vjp.", op.name()));
    }
    return is_multi_output(*image) ? image->operands : Formulas{image};
  });
}

Cotangents through_node(const BackwardStep& step, Cotangents cotangents) {
  const Node& node = *step.node;
  if (node.as<node::UserKernel>() != nullptr) {
    return through_equivalent(step, std::move(cotangents),
                              [](const Formula& launch) { return as_operation(launch).results; });
  }
  if (const OpDef* op = op_of(node)) return through_op(*op, step, std::move(cotangents));
  if (node.as<node::Custom>() != nullptr) return through_custom(step, cotangents);
  if (const auto* control = node.as<node::Control>()) {
    return is_loop(*control->flow) ? through_loop(step, std::move(cotangents))
                                   : through_branches(step, std::move(cotangents));
  }
  if (!takes_sum_type(node)) cotangents[0].value = convert(cotangents[0].value, node.type);
  if (node.as<node::Scan>() != nullptr || node.as<node::Recurrence>() != nullptr)
    return through_scan(step, cotangents[0]);
  return through_array_node(step, cotangents[0]);
}

}  // namespace

Cotangents OpDef::vjp(const BackwardStep& /*step*/, const Cotangents& /*results*/) const {
  return {};
}

Hazard Sweep::hazard(const Node& node, std::size_t operand) const {
  if (guards == Guards::nothing) return Hazard::none;
  const Hazard found = hazard_of(node, operand);
  if (guards == Guards::all_slopes || found == Hazard::none) return found;
  // In a pullback each slope is just a factor, so nothing tells which ones are singular.
  return op_of(node) != nullptr && found == Hazard::operands ? Hazard::none : Hazard::singular;
}

std::unordered_set<const Node*> varying_with(const Formulas& sources, const Formulas& order) {
  std::unordered_set<const Node*> varying;
  for (const Formula& source : sources) varying.insert(source.get());
  const auto varies = [&](const Formula& node) { return varying.contains(node.get()); };
  for (const Formula& node : order) {
    const auto* mark = node->as<node::Mark>();
    const bool passes =
        is_multi_output(*node) || (can_vary(node->type) && count_of(node->shape) > 0);
    if (passes && (mark == nullptr || !mark->stops) && std::ranges::any_of(node->operands, varies))
      varying.insert(node.get());
  }
  return varying;
}

Cotangents backward(const Formulas& outputs, const Cotangents& cotangents, const Formulas& sources,
                    const std::vector<Hazard>& beyond, const Sweep& sweep) {
  const DefaultFloatMode float_mode;
  const std::unordered_set<const Node*> is_source = varying_with(sources, {});
  const Formulas order =
      in_order(outputs, [&](const Node& node) { return is_source.contains(&node); });
  Variation variation{varying_with(sources, order), is_source};
  for (const Cotangent& cotangent : cotangents) {
    if (sweep.body != nullptr && cotangent.value) variation.origins.insert(cotangent.value.get());
  }
  const std::unordered_set<const Node*>& varying = variation.nodes;
  const auto varies = [&](const Formula& node) { return varying.contains(node.get()); };
  ByNode<Hazard> hazards;
  for (std::size_t i = 0; i < sources.size(); ++i)
    hazards[sources[i].get()] = beyond.empty() ? Hazard::none : beyond[i];
  hazards = hazards_in(order, varying, std::move(hazards), sweep);
  const auto hazard_at = [&](const Formula& node) {
    const auto found = hazards.find(node.get());
    return found == hazards.end() ? Hazard::none : found->second;
  };

  // A multi-output node has a cotangent for each result.
  ByNode<std::vector<CotangentSum>> known;
  const SparseAccesses none;
  const SparseAccesses& sparse = sweep.body != nullptr ? sweep.body->accesses : none;
  const auto give = [&](Formula node, Cotangent cotangent, std::size_t index = 0) {
    if (!cotangent.value || cotangent.live.is_dead() || !varies(node)) return;
    if (hazard_at(node) == Hazard::none) cotangent.live = {};
    if (const auto version = sparse.versions.find(node.get()); version != sparse.versions.end()) {
      node = version->second;
      cotangent = reshaped(cotangent, node->shape);
    }
    std::vector<CotangentSum>& sums = known[node.get()];
    sums.resize(std::max(sums.size(), index + 1));
    sums[index].add(std::move(cotangent));
  };
  const auto take_earlier = [&](const Formula& node) -> Cotangent {
    const auto version = sparse.versions.find(node.get());
    if (version == sparse.versions.end() || !known.contains(version->second.get())) return {};
    return reshaped(known.extract(version->second.get()).mapped()[0].total(), node->shape);
  };
  // The residuals of all loops are held at the same time.
  Sweep shared = sweep;
  shared.memory /= std::max<std::int64_t>(1, std::ranges::count_if(order, [&](const Formula& it) {
                                            return varies(it) && holds_loop(*it);
                                          }));

  for (std::size_t i = 0; i < outputs.size(); ++i) give(outputs[i], cotangents[i]);
  for (auto each = order.rbegin(); each != order.rend(); ++each) {
    const Formula& node = *each;
    if (!known.contains(node.get()) || is_source.contains(node.get())) continue;
    Cotangents totals;
    for (const CotangentSum& sum : known[node.get()]) totals.push_back(sum.total());
    known.erase(node.get());
    if (const auto* picked = node->as<node::GetResult>()) {
      give(node->operands[0], std::move(totals[0]), picked->index);
      continue;
    }
    if (const auto read = sparse.reads.find(node.get()); read != sparse.reads.end()) {
      std::vector<CotangentSum>& sums = known[read->second.whole.get()];
      sums.resize(1);
      sums[0].add_at(read->second, std::move(totals[0]));
      continue;
    }
    if (const auto write = sparse.writes.find(node.get()); write != sparse.writes.end()) {
      const SparseAccess& access = write->second;
      give(access.values, read_at(access, totals[0], access.values->shape));
      give(access.whole, written_at(access, totals[0], {}));
      continue;
    }
    const auto* control = node->as<node::Control>();
    BackwardStep step{node, {}, {}, control != nullptr ? shared : sweep, variation};
    for (const Formula& operand : node->operands) {
      if (control != nullptr) {
        const bool is_read = step.earlier.size() >= control->flow->carried;
        step.earlier.push_back(is_read ? take_earlier(operand) : Cotangent{});
      }
      step.varies.push_back(varies(operand));
      step.beyond.push_back(hazard_at(operand));
    }
    Cotangents given = through_node(step, std::move(totals));
    for (std::size_t i = 0; i < given.size(); ++i) give(node->operands[i], std::move(given[i]));
  }

  Cotangents found;
  for (const Formula& source : sources) {
    found.push_back(known.contains(source.get()) ? known[source.get()][0].total() : Cotangent{});
  }
  return found;
}

Formulas backward(const Formulas& outputs, const Formulas& cotangents, const Formulas& sources,
                  const Sweep& sweep) {
  Cotangents seeds;
  seeds.reserve(cotangents.size());
  for (const Formula& value : cotangents) seeds.push_back({value});
  Formulas found;
  for (const Cotangent& cotangent : backward(outputs, seeds, sources, {}, sweep)) {
    const Formula& source = sources[found.size()];
    found.push_back(cotangent.value ? convert(cotangent.value, source->type) : zeros_like(source));
  }
  return found;
}

}  // namespace weft::detail
