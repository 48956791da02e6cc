// Rewrites the nodes that write part of an array, by how their bases and results are used.
#include "plan/updates.hpp"

#include <algorithm>
#include <unordered_set>

#include "graph/dense_views.hpp"
#include "passes/in_place.hpp"
#include "plan/update_forms.hpp"

namespace weft::detail {
namespace {

/// A fused concatenation computes every part at every position, so with more parts it is stored.
constexpr std::size_t max_fused_parts = 8;
/// One that is stored anyway is written part by part if the parts lie in runs of this many.
constexpr std::int64_t min_part_run = 32;
/// Each select adds its values' work to every point of the kernel.
constexpr int max_selects = 8;
/// A thin box is selected only in an array that is small enough for its own launch to cost more,
/// and only if its values take few nodes.
constexpr std::int64_t max_thin_select_points = 1 << 21;
constexpr int max_thin_select_nodes = 12;
/// On the CPU a smaller array stays in the cache, where a temporary costs less than more launches.
constexpr std::int64_t min_framed_points = 1 << 12;
/// Each scatter of a chain takes local memory and registers for every item.
constexpr std::size_t max_chained_scatters = 8;

/// The nodes of a function in order, with their users. A root has a null user.
struct Uses {
  explicit Uses(const Formulas& roots) : nodes(in_order(roots)) {
    for (const Formula& root : roots) users[root.get()].push_back(nullptr);
    for (const Formula& node : nodes) {
      for (const Formula& operand : node->operands) users[operand.get()].push_back(node.get());
    }
  }

  /// Rebuilds the roots. The rule gets each original node, and that node with new operands.
  template <class Rule>
  Formulas rebuilt(Formulas roots, const Rule& rule) {
    for (const Formula& node : nodes) {
      Formulas operands = node->operands;
      for (Formula& operand : operands) operand = images[operand.get()];
      images[node.get()] = rule(*node, remade(node, std::move(operands)));
    }
    for (Formula& root : roots) root = images[root.get()];
    return roots;
  }

  Formulas nodes;
  ByNode<std::vector<const Node*>> users;
  ByNode<Formula> images;
};

/// Drops each Update whose users only read its values back or overwrite them. If an Update has to
/// be written anyway, its readers find the values there, and they need no temporary.
Formulas without_dead_updates(const Formulas& roots) {
  Uses uses(roots);
  std::unordered_set<const Node*> dead;
  return uses.rebuilt(roots, [&](const Node& node, Formula image) {
    if (!node.operands.empty() && dead.contains(node.operands[0].get())) {
      const Formulas& old = image->operands[0]->operands;
      image = map_of_update(node) != nullptr ? remade(image, {old[0], image->operands[1]}) : old[1];
    }
    const IndexMap* map = map_of_update(node);
    const auto needs_only_values = [&](const Node* user) {
      if (user == nullptr) return false;
      const IndexMap* next = map_of_update(*user);
      return reads_same(*user, node, *map) ||
             (next != nullptr && user->operands[1].get() != &node && are_equal(*next, *map));
    };
    if (map != nullptr && std::ranges::all_of(uses.users[&node], needs_only_values))
      dead.insert(&node);
    return image;
  });
}

class UpdateArranger {
 public:
  UpdateArranger(const Function& function, const Formulas& roots, const Ports& ports,
                 const Target& target)
      : roots_(roots), uses_(roots), is_gpu_(target.has_groups()) {
    for (std::size_t i = 0; i < ports.parameters.size(); ++i)
      facts_[function.parameters[i].get()].region = ports.parameters[i].region;
    for (std::size_t i = 0; i < ports.results.size(); ++i) {
      Facts& facts = facts_[roots[i].get()];
      facts.is_result = true;
      facts.final_region = ports.results[i].region;
    }
  }

  Formulas run() {
    for (std::size_t i = uses_.nodes.size(); i-- > 0;) look_back_from(*uses_.nodes[i]);
    return uses_.rebuilt(roots_, [&](const Node& node, const Formula& image) {
      if (map_of_update(node) != nullptr) return arranged(node, image);
      if (node.as<node::Scatter>() != nullptr) return chained(node, image);
      return is_assembled(node) ? assembled(*image) : image;
    });
  }

 private:
  struct Facts {
    /// The parameter's memory that holds the node, if its chain of updates has run in place so far.
    std::optional<std::size_t> region;
    /// Whether the node or the end of its chain is a result, and the memory which that replaces.
    bool is_result = false;
    std::optional<std::size_t> final_region;
    bool is_stencil = false;  ///< a large Update whose values read its base at other points
    bool precedes_stencil = false;
    bool is_covered = false;  ///< in a chain of Updates that together write every element
    bool is_first_cover = false;
    int selects = 0;  ///< the Updates since the last stencil that have become selects
    bool is_out_of_place = false;
  };

  static bool is_large(const Node& update) {
    return 2 * count_of(update.operands[1]->shape) > count_of(update.shape);
  }
  bool has_one_user(const Node& node) { return uses_.users[&node].size() == 1; }

  void look_back_from(const Node& node) {
    const IndexMap* map = map_of_update(node);
    if (map == nullptr && node.as<node::Scatter>() == nullptr) return;
    const Formula& base = node.operands[base_number(node)];
    Facts &own = facts_[&node], &before = facts_[base.get()];
    own.is_stencil = map != nullptr && takes_box(*map) && is_large(node) &&
                     reads_across(node.operands[1], base, map);
    before.precedes_stencil |= own.is_stencil || own.precedes_stencil;
    if (own.is_result && !std::exchange(before.is_result, true))
      before.final_region = own.final_region;
    if (map != nullptr && !own.is_covered) find_cover(node);
  }

  /// Marks the chain of Updates that ends here if its slabs tile the array. Its base is then needed
  /// only by their values, so they can go to a new array at no cost.
  void find_cover(const Node& last) {
    std::vector<const Node*> chain;
    std::vector<std::pair<std::int64_t, std::int64_t>> slabs;
    std::optional<int> axis;
    std::int64_t covered = 0;
    for (const Node* it = &last; !axis || covered < last.shape[*axis]; it = it->operands[0].get()) {
      if (map_of_update(*it) == nullptr || !takes_box(*map_of_update(*it)) ||
          (it != &last && !has_one_user(*it)) || !searched_.insert(it).second)
        return;
      const UpdatedBox box(*it);
      const std::optional<int> own = box.slab_axis();
      if (!own || axis.value_or(*own) != own) return;
      axis = own;
      chain.push_back(it);
      slabs.emplace_back(box.corner[*own], box.end(*own));
      covered += box.shape[*own];
    }
    std::ranges::sort(slabs);
    const auto overlap = [](const auto& a, const auto& b) { return a.second > b.first; };
    if (std::ranges::adjacent_find(slabs, overlap) != slabs.end()) return;
    const Formula& base = chain.back()->operands[0];
    const auto reads_old = [&](const Node* it) {
      return it != chain.back() && reads_across(it->operands[1], base, map_of_update(*it));
    };
    if (!is_written_anew(*base, *chain.back()) && std::ranges::none_of(chain, reads_old)) return;
    for (const Node* it : chain) facts_[it].is_covered = true;
    facts_[chain.back()].is_first_cover = true;
  }

  /// Whether running the update in place would first take a whole pass to compute or copy its base.
  bool is_written_anew(const Node& base, const Node& update) {
    const Facts &before = facts_[&base], &own = facts_[&update];
    if (base.as<node::Parameter>() != nullptr || base.as<node::Constant>() != nullptr)
      return !before.region || (own.is_result && own.final_region != before.region);
    if (!is_elementwise(base) && before.selects == 0) return false;
    if (base.as<node::Reindex>() != nullptr && base.operands[0]->shape.empty()) return true;
    return !keeps_order(base) && !is_assembled(base) &&
           std::ranges::all_of(uses_.users[&base], [&](const Node* user) {
             return user == &update ||
                    (user != nullptr && reads_same(*user, base, *map_of_update(update)));
           });
  }

  Formula arranged(const Node& node, const Formula& image) {
    const Node& base = *node.operands[0];
    Facts& own = facts_[&node];
    const Facts& before = facts_[&base];
    if (own.is_covered)
      return own.is_first_cover ? remade(image, {undefined_like(node), image->operands[1]}) : image;
    if (takes_box(*map_of_update(node)) && (own.is_stencil || before.selects < max_selects)) {
      // A lone stencil in a parameter would only trade the copy of its values for one of its
      // result.
      const bool flips = own.is_stencil && (!before.region || before.region != own.final_region ||
                                            own.precedes_stencil);
      const bool is_anew = is_written_anew(base, node);
      if (!is_gpu_ && is_large(node) && (flips || is_anew) &&
          count_of(node.shape) >= min_framed_points)
        return framed(*image);
      if (const Formula select = is_gpu_ ? as_select(node, *image, flips, is_anew) : nullptr) {
        own.selects = own.is_stencil ? 1 : before.selects + 1;
        own.is_out_of_place = flips || is_out_of_place(base);
        return select;
      }
    }
    own.region = before.region;
    return image;
  }

  bool is_out_of_place(const Node& node) {
    return facts_[&node].is_out_of_place || node.as<node::Extend>() != nullptr ||
           (node.as<node::Concatenate>() != nullptr && !is_assembled(node));
  }

  /// Null if the Update is better run in place.
  Formula as_select(const Node& node, const Node& image, bool flips, bool is_anew) {
    if (is_large(node)) return flips || is_anew ? selected(image) : nullptr;
    if (count_of(node.shape) > max_thin_select_points) return nullptr;
    const Node &base = *node.operands[0], &values = *node.operands[1];
    int nodes_left = max_thin_select_nodes;
    if (is_anew) return is_cheap(values, base, nodes_left) ? selected(image) : nullptr;
    const bool copies_within = values.as<node::Reindex>() != nullptr &&
                               values.operands[0].get() == &base && uses_.users[&base].size() == 2;
    return copies_within && is_out_of_place(base) ? redirected(image) : nullptr;
  }

  static bool is_cheap(const Node& node, const Node& base, int& nodes_left) {
    if (&node == &base || !is_elementwise(node)) return true;
    --nodes_left;
    return nodes_left >= 0 && std::ranges::all_of(node.operands, [&](const Formula& operand) {
             return is_cheap(*operand, base, nodes_left);
           });
  }

  /// Equal parts share one kernel, in which each point computes one element of each.
  bool is_assembled(const Node& node) {
    const auto* joint = node.as<node::Concatenate>();
    if (joint == nullptr || has_many_parts(node)) return joint != nullptr;
    const Shape& shape = node.operands[0]->shape;
    std::int64_t run = 1;
    for (int axis = joint->axis; axis < shape.rank(); ++axis) run *= shape[axis];
    const auto needs_memory = [](const Node* user) {
      return user == nullptr || is_multi_output(*user);
    };
    return run >= min_part_run && std::ranges::any_of(uses_.users[&node], needs_memory) &&
           std::ranges::all_of(node.operands,
                               [&](const Formula& it) { return it->shape == shape; });
  }

  /// A GPU's atomic additions have no order, so those of several scatters can be interleaved.
  Formula chained(const Node& node, const Formula& image) {
    const Node& base = *image->operands[2];
    const auto *own = node.as<node::Scatter>(), *before = base.as<node::Scatter>();
    facts_[&node].region = facts_[node.operands[2].get()].region;
    if (!is_gpu_ || before == nullptr || own->mode != node::Scatter::Mode::add ||
        before->mode != own->mode || before->axis != own->axis || before->window != own->window ||
        !has_one_user(*node.operands[2]) || base.operands[0]->shape != node.operands[0]->shape ||
        base.operands.size() / 2 >= max_chained_scatters)
      return image;
    Formulas operands = base.operands;
    operands.insert(operands.end(), {image->operands[0], image->operands[1]});
    return plain_node(*own, node.type, node.shape, std::move(operands));
  }

  const Formulas& roots_;
  Uses uses_;
  bool is_gpu_;
  ByNode<Facts> facts_;
  std::unordered_set<const Node*> searched_;  ///< each Update is in one search for a cover
};

}  // namespace

bool has_many_parts(const Node& node) {
  return node.as<node::Concatenate>() != nullptr && node.operands.size() > max_fused_parts;
}

Function with_updates_arranged(const Function& function, const Ports& ports, const Target& target) {
  const auto writes_part = [](const Formula& node) {
    return node->as<node::Update>() != nullptr || node->as<node::Scatter>() != nullptr ||
           node->as<node::Concatenate>() != nullptr;
  };
  if (std::ranges::none_of(in_order(function.roots()), writes_part)) return function;
  const Formulas roots = without_dead_updates(function.roots());
  return function.with_roots(UpdateArranger(function, roots, ports, target).run());
}

}  // namespace weft::detail
