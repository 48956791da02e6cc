// Derivatives by a user's backward function.
#include <algorithm>

#include "graph/term.hpp"
#include "graph/walk.hpp"
#include "passes/autodiff/backward.hpp"
#include "weft/core/error.hpp"

namespace weft::detail {
namespace {

/// Propagates dead elements forward through a linear backward function, as far as that consists of
/// elementwise operations, rearrangements and sums. It keeps them 0 where they are multiplied by a
/// slope.
class RuleLiveness {
 public:
  void know(const Formula& node, const Region& region) { regions_.emplace(node, region); }

  Formula operator()(const Formula& node) {
    const std::optional<Region> region = region_from_operands(*node);
    if (!region || region->is_all()) return node;
    Formula made = node->as<node::Apply>() != nullptr ? region->select(node) : node;
    regions_.emplace(made, *region);
    return made;
  }

  Region region_of(const Formula& node) const {
    const auto found = regions_.find(node);
    return found != regions_.end() ? found->second : Region::all(node->shape);
  }

 private:
  std::optional<Region> region_from_operands(const Node& node) const {
    const Formulas& in = node.operands;
    if (std::ranges::none_of(in,
                             [&](const Formula& operand) { return regions_.contains(operand); }) ||
        kind_of(node.type) < Kind::floating || count_of(node.shape) == 0)
      return std::nullopt;
    Region first = region_of(in[0]);
    if (const auto* moved = node.as<node::Reindex>()) return first.reindexed(moved->map);
    if (node.as<node::Reshape>() != nullptr) return first.reshaped(node.shape);
    if (node.as<node::Reduce>() != nullptr) return first.reduced_to(node.shape);
    if (node.as<node::Convert>() != nullptr || node.as<node::Mark>() != nullptr) return first;
    const auto* apply = node.as<node::Apply>();
    if (apply == nullptr) return std::nullopt;
    const auto of = [&](std::size_t i) { return region_of(in[i]).broadcast_to(node.shape); };
    const auto product = [&] { return of(regions_.contains(in[0]) ? 0 : 1); };
    switch (apply->op) {
      case Op::multiply: return product();
      case Op::fma: return product() | of(2);
      case Op::where: return is_zero(in[1]) ? of(2) : is_zero(in[2]) ? of(1) : of(1) | of(2);
      case Op::add:
      case Op::subtract:
      case Op::make_complex: return of(0) | of(1);
      default: return of(0);
    }
  }

  static bool is_zero(const Formula& node) {
    const auto* constant = node->as<node::Argument>();
    return constant != nullptr && constant->bits == Literal(false).as(node->type, "grad");
  }

  std::unordered_map<Formula, Region> regions_;  ///< each node is 0 outside its region
};

}  // namespace

Cotangents through_custom(const BackwardStep& step, const Cotangents& cotangents) {
  const CustomRule& rule = *step.node->as<node::Custom>()->rule;
  const Formulas& operands = step.node->operands;
  const auto results = static_cast<std::ptrdiff_t>(rule.results);
  if (std::count(step.varies.begin(), step.varies.begin() + results, true) > 0) {
    throw TraceError(
        "custom_jvp or custom_vjp: its function captures an array that is being differentiated. "
        "Pass that array as an argument.");
  }
  Formulas arguments(operands.begin() + results, operands.end());
  std::vector<Region> live;
  live.reserve(operands.size());
  for (const Formula& argument : arguments) live.push_back(Region::all(argument->shape));
  for (std::size_t i = 0; i < rule.results; ++i) {
    const Cotangent cotangent = i < cotangents.size() ? cotangents[i] : Cotangent{};
    arguments.push_back(cotangent.value ? convert(cotangent.value, operands[i]->type)
                                        : zeros_like(operands[i]));
    live.push_back((rule.is_linear ? cotangent.liveness() : Liveness()).region(operands[i]->shape));
  }

  const Formulas& parameters = rule.backward.parameters;
  RuleLiveness liveness;
  const auto apply = [&](const Formula& node, std::span<Formula> inputs) {
    if (node->as<node::Parameter>() == nullptr) return liveness(with_operands(node, inputs));
    const std::size_t i = std::ranges::find(parameters, node) - parameters.begin();
    if (live[i].is_all()) return arguments[i];
    // Two cotangents may be one formula, and yet differ in liveness.
    Formula marked = plain_node(node::Mark{}, node->type, node->shape, {arguments[i]});
    liveness.know(marked, live[i]);
    return marked;
  };
  Cotangents given(rule.results);
  for (const Formula& value : walk<Formula>(rule.backward.results, {}, apply))
    given.push_back({value, {value->type, liveness.region_of(value)}});
  return given;
}

}  // namespace weft::detail
