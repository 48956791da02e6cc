// Finds the producer and the consumer of a primitive.
#include "passes/neighbours.hpp"

#include <algorithm>
#include <map>

#include "graph/walk.hpp"

namespace weft::detail {
namespace {

/// A value that is shared or broadcast is computed again for each use, up to this many
/// instructions. The planner has the same bound for the kernels of formulas.
constexpr int max_repeated_instructions = 24;
/// Each operand and each rearrangement of a side formula adds to the kernel's arguments.
constexpr int max_side_arguments = 32;
constexpr int saturated_count = 1 << 20;

/// Whether a side formula may compute the node. A Check stays outside, so that the planner sees it.
bool is_side_node(const Node& node) {
  if (node.as<node::Reindex>() != nullptr) {
    // A part of an argument stays outside too. The planner then knows which part is read.
    const Node& whole = *node.operands[0];
    return whole.as<node::Parameter>() == nullptr || count_of(node.shape) >= count_of(whole.shape);
  }
  return (is_pointwise(node) && node.as<node::Check>() == nullptr) ||
         node.as<node::Iota>() != nullptr || node.as<node::Reshape>() != nullptr ||
         node.as<node::Extend>() != nullptr || node.as<node::Concatenate>() != nullptr ||
         node.as<node::Gather>() != nullptr;
}

/// Whether the node uses most elements of this operand more than once.
bool broadcasts(const Node& node, const Node& operand) {
  return node.as<node::Concatenate>() == nullptr &&
         2 * count_of(operand.shape) <= count_of(node.shape);
}

/// Whether it takes a block of its operand, and keeps the order of the axes.
bool is_plain_slice(const Node& node) {
  const auto* moved = node.as<node::Reindex>();
  if (moved == nullptr) return false;
  std::int64_t last = -1, count = 1;
  for (const IndexMap::Source& source : moved->map.sources) {
    if (source.step == 0 || node.shape[source.axis] == 1) continue;
    if (source.step != 1 || source.axis <= last) return false;
    last = source.axis;
    count *= node.shape[last];
  }
  return count == count_of(node.shape);
}

bool is_among(const Node& node, Views views) {
  if (views == Views::none) return false;
  if (keeps_order(node)) return true;
  const auto* extend = node.as<node::Extend>();
  const bool is_roll =
      extend != nullptr && extend->mode == PadMode::wrap && node.shape == node.operands[0]->shape;
  return views == Views::all && (is_roll || is_plain_slice(node));
}

}  // namespace

Neighbours::Neighbours(const Function& function, Device device, const Target& target,
                       bool is_statement)
    : device_(device),
      target_(target),
      is_statement_(is_statement),
      nodes_(in_order(function.roots())) {
  for (std::size_t position = 0; const Formula& node : nodes_) {
    Facts own{.position = position++, .is_fusable = is_side_node(*node)};
    own.instructions = own.is_fusable ? own_instructions(*node) : 0;
    own.loads = own.is_fusable ? 0 : 1;
    for (const Formula& operand : node->operands) {
      Facts& used = facts_.at(operand.get());
      if (!used.users.empty() && used.users.back() == node) continue;
      used.users.push_back(node);
      if (!own.is_fusable) continue;
      // A broadcast operand stays in the cache, and is stored if it is costly.
      const bool is_repeated = broadcasts(*node, *operand);
      if (!is_repeated || used.instructions <= max_repeated_instructions)
        own.instructions = std::min(own.instructions + used.instructions, saturated_count);
      if (!is_repeated) own.loads = std::min(own.loads + used.loads, saturated_count);
    }
    facts_.emplace(node.get(), std::move(own));
  }
  for (const Formula& root : function.roots()) facts_.at(root.get()).is_result = true;
}

Formula Neighbours::only_user(const Formula& node) const {
  const Facts& known = facts(node);
  const bool has_one = !known.is_result && known.users.size() == 1 && !is_taken(known.users[0]);
  return has_one ? known.users[0] : nullptr;
}

bool Neighbours::is_stored(const Formula& node) const {
  return facts(node).is_result || std::ranges::any_of(users(node), [](const Formula& user) {
           return op_of(*user) != nullptr || is_multi_output(*user);
         });
}

Formula Neighbours::consumer(const Formula& node, Views views, int max_instructions) const {
  // For each node so far, the last view on the way to it. An operation whose operands came through
  // different views would combine different elements.
  ByNode<const Node*> view_of{{node.get(), node.get()}};
  std::map<std::size_t, Formula> pending;
  Formula last = node;
  for (Formula next = node; !facts(next).is_result;) {
    for (const Formula& user : users(next)) pending.emplace(facts(user).position, user);
    if (pending.empty() || std::ssize(view_of) > max_instructions) break;
    next = pending.extract(pending.begin()).mapped();
    if (!facts(next).is_fusable || is_taken(next) || count_of(next->shape) == 0) break;
    const Node*& view = view_of[next.get()];
    if (is_among(*next, views)) view = next.get();
    else if (!is_pointwise(*next)) break;
    for (const Formula& operand : next->operands) {
      const auto known = view_of.find(operand.get());
      if (known == view_of.end() || view == next.get()) continue;
      if (operand->shape != next->shape || (view != nullptr && view != known->second)) return last;
      view = known->second;
    }
    if (!pending.empty()) continue;
    if (nodes_to_cut(next, node).instructions > max_instructions) break;
    last = next;
  }
  return last;
}

Neighbours::Cut Neighbours::nodes_to_cut(const Formula& root, const Formula& given) const {
  Cut cut;
  const auto is_inside = [&](const Formula& node) { return cut.nodes.contains(node.get()); };
  // The uses of the given value come first, as they must be inside whatever they cost.
  for (Formulas reached{given}; given && !reached.empty();) {
    const Formula node = std::move(reached.back());
    reached.pop_back();
    if (node == root) continue;
    for (const Formula& user : users(node)) {
      if (cut.nodes.insert(user.get()).second) reached.push_back(user);
    }
  }
  // A view costs nothing, so it is always inside. What it shows is then shared in its stead.
  std::unordered_set<const Node*> shared_views;
  const auto belongs = [&](const Formula& node) {
    const Facts& known = facts(node);
    if (!known.is_fusable || known.is_result) return false;
    const auto is_in_step = [&](const Formula& user) {
      return is_inside(user) && is_pointwise(*user);
    };
    const auto repeats = [&](const Formula& user) {
      return is_inside(user) && broadcasts(*user, *node);
    };
    const bool is_shared = known.users.size() > 1 ? !std::ranges::all_of(known.users, is_in_step)
                                                  : shared_views.contains(known.users[0].get());
    if (node->as<node::Reindex>() != nullptr) {
      if (is_shared) shared_views.insert(node.get());
      return true;
    }
    if (!is_shared && std::ranges::none_of(known.users, repeats)) return true;
    return known.instructions <= max_repeated_instructions && (!is_shared || known.loads <= 1);
  };
  std::map<std::size_t, Formula> pending{{facts(root).position, root}};
  int arguments = 0;
  while (!pending.empty()) {
    const Formula node = pending.extract(std::prev(pending.end())).mapped();
    if (node == given) continue;
    if (!is_inside(node) && !belongs(node)) {
      ++arguments;
      continue;
    }
    cut.nodes.insert(node.get());
    cut.instructions += own_instructions(*node);
    if (!is_pointwise(*node) && !is_broadcast(*node)) ++arguments;
    for (const Formula& operand : node->operands) pending.emplace(facts(operand).position, operand);
  }
  if (arguments > max_side_arguments) cut.instructions = saturated_count;
  return cut;
}

Side Neighbours::cut(const Formula& root, const Formula& given, Formulas& operands,
                     int max_instructions) const {
  Cut inside = nodes_to_cut(root, given);
  if (!given && inside.instructions > max_instructions) inside = {};
  const auto is_outside = [&](const Node& node) { return !inside.nodes.contains(&node); };
  const auto image = [&](const Formula& node, std::span<Formula> parts) {
    if (!is_outside(*node)) return with_operands(node, parts);
    std::size_t number = SideFormula::given;
    if (node != given) {
      number = std::ranges::find(operands, node) - operands.begin();
      if (number == operands.size()) operands.push_back(node);
    }
    return plain_node(node::Traced{number}, node->type, node->shape, {});
  };
  return std::make_shared<SideFormula>(walk<Formula>({root}, is_outside, image)[0]);
}

void Neighbours::take(const Substitution& substitution) {
  const auto is_old = [&](const Node& node) { return facts_.contains(&node); };
  std::unordered_set<const Node*> kept;
  for (const Formula& node : in_order({substitution.image}, is_old)) kept.insert(node.get());
  const auto stops = [&](const Node& node) { return kept.contains(&node); };
  for (const Formula& node : in_order({substitution.node}, stops)) {
    if (!stops(*node)) facts_.at(node.get()).is_taken = true;
  }
  facts_.at(substitution.node.get()).is_fusable = false;
}

}  // namespace weft::detail
