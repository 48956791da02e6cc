// Finds chains of stencils in a function, and turns each into a stencil program of one step.
#include <algorithm>
#include <map>
#include <numeric>
#include <unordered_set>

#include "stencil/lowering.hpp"
#include "stencil/op.hpp"
#include "stencil/passes.hpp"

namespace weft::detail::stencil {
namespace {

/// The stages of a smaller chain stay in the cache, and their launches cost too little to matter.
std::int64_t min_points() { return forced_ranking != nullptr ? 2 * max_components : 1 << 10; }
/// Each further shift in a chain widens the halo. Tiles are narrower in three dimensions.
constexpr int max_chain = 8, max_solid_chain = 4;
/// The values of a sparse update are computed at every point, so its steps must be small.
constexpr std::int64_t max_step = 2;
/// Each chain that is judged by itself costs a plan of the whole function.
constexpr std::size_t max_judged_chains = 4;

bool has_steps_up_to(const IndexMap& map, std::int64_t most) {
  return std::ranges::all_of(map.sources,
                             [&](const auto& it) { return it.step >= 0 && it.step <= most; });
}

/// Whether it updates only every few points, as a red-black sweep or a prolongation does.
bool is_sparse_update(const Node& node) {
  return node.as<node::Update>() != nullptr && !has_steps_up_to(node.as<node::Update>()->map, 1);
}

bool may_be_in_chain(const Node& node) {
  const std::int64_t count = count_of(node.shape);
  if (count == 0) return false;
  if (const auto* moved = node.as<node::Reindex>()) return has_steps_up_to(moved->map, 1);
  if (const auto* update = node.as<node::Update>()) return has_steps_up_to(update->map, max_step);
  if (const auto* picked = node.as<node::Gather>())
    return node.operands[0]->shape[picked->axis] <= max_components;
  if (const auto* reduce = node.as<node::Reduce>()) {
    return count_of(node.operands[0]->shape) <= max_components * count &&
           reduce->reduction != Reduction::argmin && reduce->reduction != Reduction::argmax;
  }
  if (node.as<node::Check>() != nullptr) return count <= max_components;
  return is_pointwise(node) || node.as<node::Extend>() != nullptr ||
         node.as<node::Concatenate>() != nullptr;
}

/// The values of a sparse update may read strided slices of its grid. What else they read has a
/// coarser grid, and is left to another chain.
bool may_be_in_sparse_values(const Node& node) {
  const auto* moved = node.as<node::Reindex>();
  return moved != nullptr ? has_steps_up_to(moved->map, max_step)
                          : is_pointwise(node) && may_be_in_chain(node);
}

/// Whether the node may read its operand at other points than its own.
bool is_shift(const Node& node) {
  const auto* moved = node.as<node::Reindex>();
  const auto is_moved = [](const IndexMap::Source& it) { return it.start != 0 && it.step != 0; };
  return node.as<node::Extend>() != nullptr ||
         (moved != nullptr && std::ranges::any_of(moved->map.sources, is_moved));
}

bool shifts_computed_value(const Formula& node) {
  if (count_of(node->shape) < min_points() || !is_shift(*node)) return false;
  const Node* source = node.get();
  while (source->as<node::Reindex>() != nullptr || source->as<node::Extend>() != nullptr)
    source = source->operands[0].get();
  return may_be_in_chain(*source);
}

/// Connected nodes that no path leaves and enters again.
struct Chain {
  std::unordered_set<const Node*> members;
  Formulas outputs;
};

class ChainFinder {
 public:
  ChainFinder(const Formulas& roots, Formulas nodes)
      : nodes_(std::move(nodes)), leaders_(nodes_.size()), is_read_outside_(nodes_.size()) {
    for (std::size_t i = 0; i < nodes_.size(); ++i) numbers_[nodes_[i].get()] = i;
    std::iota(leaders_.begin(), leaders_.end(), 0);
    is_root_.resize(nodes_.size());
    may_join_.resize(nodes_.size());
    for (const Formula& root : roots) is_root_[number_of(root)] = true;
  }

  std::vector<Chain> run() {
    connect();
    std::map<std::size_t, Chain> chains;
    std::vector<bool> is_read_inside(nodes_.size()), is_stored = is_root_;
    for (std::size_t i = nodes_.size(); i-- > 0;) {
      const Formula& node = nodes_[i];
      const bool is_output = is_read_outside_[i] || is_root_[i];
      const bool is_member =
          may_join_[i] && (is_read_inside[i] || is_output) &&
          !(is_output && is_better_outside(*node, is_stored[i] || is_read_inside[i]));
      if (is_member) chains[leader_of(i)].members.insert(node.get());
      if (is_member && is_output) chains[leader_of(i)].outputs.push_back(node);
      for (const Formula& operand : node->operands) {
        const std::size_t k = number_of(operand);
        (is_member && leader_of(k) == leader_of(i) ? is_read_inside : is_read_outside_)[k] = true;
        if (!is_pointwise(*node) && node->as<node::Reduce>() == nullptr) is_stored[k] = true;
        if (is_stored[i] && !is_member) is_stored[k] = true;
      }
    }
    std::vector<Chain> found;
    found.reserve(chains.size());
    for (auto& [leader, chain] : chains) found.push_back(std::move(chain));
    return found;
  }

 private:
  std::size_t number_of(const Formula& node) const { return numbers_.at(node.get()); }

  std::size_t leader_of(std::size_t i) {
    while (leaders_[i] != i) i = leaders_[i] = leaders_[leaders_[i]];
    return i;
  }

  /// Puts each node in the last stage that comes before its users, and joins neighbours of a stage.
  void connect() {
    struct Position {
      int stage = 0;
      int shifts = 0;          ///< between it and the end of its stage
      bool is_sparse = false;  ///< whether it is among the values of a sparse update
      auto operator<=>(const Position&) const = default;
    };
    const auto fits = [](const Node& node, const Position& at) {
      return at.is_sparse ? may_be_in_sparse_values(node) : may_be_in_chain(node);
    };
    std::vector<Position> positions(nodes_.size());
    for (std::size_t i = nodes_.size(); i-- > 0;) {
      const Node& node = *nodes_[i];
      const Position& own = positions[i];
      may_join_[i] = fits(node, own);
      const bool ends_sparse = own.is_sparse && node.as<node::Reindex>() != nullptr;
      for (const Formula& operand : node.operands) {
        Position next{
            own.stage, own.shifts + (is_shift(node) ? 1 : 0),
            own.is_sparse ? !ends_sparse : is_sparse_update(node) && operand == node.operands[1]};
        if (!may_join_[i] || !fits(*operand, next) || (ends_sparse && may_be_in_chain(node)) ||
            next.shifts > (node.shape.rank() < 3 ? max_chain : max_solid_chain))
          next = {own.stage + 1};
        positions[number_of(operand)] = std::max(positions[number_of(operand)], next);
      }
    }
    // Sharing a scalar does not join two chains, unless it was picked from one of them.
    std::vector<bool> joins(nodes_.size());
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      joins[i] = count_of(nodes_[i]->shape) > 1;
      for (const Formula& operand : nodes_[i]->operands) {
        const std::size_t k = number_of(operand);
        if (positions[k].stage != positions[i].stage || !joins[k]) continue;
        leaders_[leader_of(k)] = leader_of(i);
        joins[i] = true;
      }
    }
  }

  /// Whether a node that others read should be left to them: a view, a small array, or arithmetic
  /// that would otherwise be fused into a reduction.
  static bool is_better_outside(const Node& node, bool is_needed_anyway) {
    const auto is_view = [](const Formula& x) { return is_shift(*x); };
    return node.as<node::Reindex>() != nullptr || count_of(node.shape) < min_points() / 2 ||
           (is_pointwise(node) && !is_needed_anyway &&
            std::ranges::none_of(node.operands, is_view));
  }

  Formulas nodes_;
  ByNode<std::size_t> numbers_;
  std::vector<std::size_t> leaders_;
  std::vector<bool> is_root_;
  std::vector<bool> may_join_;
  std::vector<bool> is_read_outside_;
};

struct TiledChain {
  Formulas outputs;
  Formulas results;  ///< what replaces them
  double microseconds;
};

std::optional<TiledChain> tiled(const Chain& chain, const std::unordered_set<const Node*>& outputs,
                                const Target& target) {
  // A node between members is computed too, even if it was left to its other readers.
  std::unordered_set<const Node*> fields = chain.members;
  const auto is_boundary = [&](const Node& node) {
    return !chain.members.contains(&node) && (outputs.contains(&node) || !may_be_in_chain(node));
  };
  bool has_chain = false;
  for (const Formula& node : in_order(chain.outputs, is_boundary)) {
    if (is_boundary(*node)) continue;
    if (std::ranges::any_of(node->operands,
                            [&](const Formula& x) { return fields.contains(x.get()); }))
      fields.insert(node.get());
    has_chain =
        has_chain || (fields.contains(node->operands[0].get()) && shifts_computed_value(node));
  }
  if (!has_chain) return std::nullopt;

  std::vector<Shape> shapes;
  shapes.reserve(chain.outputs.size());
  for (const Formula& output : chain.outputs) shapes.push_back(output->shape);
  const auto role_of = [&](const Node& node) {
    using Role = Lowering::Role;
    return fields.contains(&node)    ? Role::field
           : outputs.contains(&node) ? Role::stored
                                     : Role::given;
  };
  const std::vector<Lowered> attempts =
      Lowering::attempts(shapes, role_of, [&](Lowering& lowering) {
        for (const Formula& output : chain.outputs)
          lowering.add_result(plain_node(node::Undef{}, output->type, output->shape, {}));
        for (std::size_t i = 0; i < chain.outputs.size(); ++i)
          lowering.store_whole(chain.outputs[i], i);
      });
  std::optional<Choice> best;
  Formulas operands;
  for (const Lowered& lowered : attempts) {
    std::optional<Choice> choice = choose(lowered.program, 1, target);
    if (!choice || (best && best->microseconds <= choice->microseconds)) continue;
    best = std::move(choice);
    operands = lowered.operands;
  }
  if (!best) return std::nullopt;
  return TiledChain{chain.outputs, run_program(*best, 1, operands), best->microseconds};
}

/// A chain's operands may read the outputs of earlier chains, so the walk enters each replacement.
Function with_chains(const Function& function, const std::vector<TiledChain>& chains) {
  ByNode<Formula> replacements, images;
  for (const TiledChain& chain : chains) {
    for (std::size_t i = 0; i < chain.outputs.size(); ++i)
      replacements[chain.outputs[i].get()] = chain.results[i];
  }
  const auto resolved = [&](const Formula& node) -> const Formula& {
    const auto found = replacements.find(node.get());
    return found != replacements.end() ? found->second : node;
  };
  Formulas roots = function.roots();
  for (Formula& root : roots) root = resolved(root);
  for (Formulas pending = roots; !pending.empty();) {
    const Formula node = pending.back();
    Formulas operands;
    for (const Formula& operand : images.contains(node.get()) ? Formulas() : node->operands) {
      const auto known = images.find(resolved(operand).get());
      if (known != images.end()) operands.push_back(known->second);
      else pending.push_back(resolved(operand));
    }
    if (pending.back() != node) continue;
    if (!images.contains(node.get())) images[node.get()] = remade(node, std::move(operands));
    pending.pop_back();
  }
  for (Formula& root : roots) root = images.at(root.get());
  return function.with_roots(roots);
}

}  // namespace

Function with_tiled_chains(const Function& function, const PassOptions& options) {
  const Formulas roots = function.roots();
  Formulas nodes = in_order(roots);
  if (std::ranges::none_of(nodes, shifts_computed_value)) return function;
  const std::vector<Chain> chains = ChainFinder(roots, std::move(nodes)).run();
  std::unordered_set<const Node*> outputs;
  for (const Chain& chain : chains) {
    for (const Formula& output : chain.outputs) outputs.insert(output.get());
  }
  std::vector<TiledChain> candidates, accepted;
  for (const Chain& chain : chains) {
    if (std::optional<TiledChain> one = tiled(chain, outputs, options.target))
      candidates.push_back(std::move(*one));
  }
  if (candidates.empty()) return function;

  const auto time_of = [&](const Function& version) {
    return microseconds_of(options.plan_function(version), options.target);
  };
  Function best = function;
  double best_time = time_of(function);
  const std::size_t batch = candidates.size() <= max_judged_chains ? 1 : candidates.size();
  for (auto next = candidates.begin(); next != candidates.end();
       next += static_cast<std::ptrdiff_t>(batch)) {
    double own_time = 0;
    std::vector<TiledChain> more = accepted;
    more.insert(more.end(), next, next + static_cast<std::ptrdiff_t>(batch));
    const Function version = with_chains(function, more);
    const double time = time_of(version);
    for (std::size_t i = accepted.size(); i < more.size(); ++i) own_time += more[i].microseconds;
    if (!is_worthwhile(options.runs * own_time, options.runs * (own_time + best_time - time)))
      continue;
    best = version;
    best_time = time;
    accepted = std::move(more);
  }
  return best;
}

}  // namespace weft::detail::stencil
