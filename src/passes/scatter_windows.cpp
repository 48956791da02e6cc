// Finds the scatters whose base is a view that is then written back, and gives them windows.
#include "passes/scatter_windows.hpp"

#include <unordered_set>

#include "core/layout.hpp"
#include "graph/walk.hpp"
#include "weft/detail/formula.hpp"

namespace weft::detail {
namespace {

using ScatterWindow = node::Scatter::Window;

/// A node's elements, as a window of the node that it rearranges.
struct NodeView {
  Formula whole;
  ScatterWindow window;

  Layout layout() const { return {Type::u8, window.shape, window.strides}; }
  bool keeps_order() const {
    return count_of(window.shape) == count_of(whole->shape) && is_dense(layout());
  }
  NodeView reindexed(const IndexMap& map) const {
    ScatterWindow part{window.offset, map.shape, filled_shape(map.shape.size(), 0)};
    for (std::size_t axis = 0; axis < map.sources.size(); ++axis) {
      const IndexMap::Source& source = map.sources[axis];
      part.offset += source.start * window.strides[axis];
      if (source.step != 0) part.strides[source.axis] += source.step * window.strides[axis];
    }
    return {whole, part};
  }
  /// Whether both have the same elements in the same row-major order.
  bool matches(const NodeView& other) const {
    if (whole != other.whole || window.offset != other.window.offset ||
        count_of(window.shape) != count_of(other.window.shape))
      return false;
    const std::optional<Layout> same = reshaped_layout(layout(), other.window.shape);
    for (int axis = 0; same && axis < same->shape.rank(); ++axis) {
      if (same->shape[axis] > 1 && same->strides[axis] != other.window.strides[axis]) return false;
    }
    return same.has_value();
  }
};

NodeView node_view(const Formula& node) {
  if (const auto* moved = node->as<node::Reindex>())
    return node_view(node->operands[0]).reindexed(moved->map);
  if (node->as<node::Reshape>() != nullptr) {
    const NodeView inner = node_view(node->operands[0]);
    if (const auto layout = reshaped_layout(inner.layout(), node->shape))
      return {inner.whole, {inner.window.offset, layout->shape, layout->strides}};
  }
  return {node, {0, node->shape, dense_layout(Type::u8, node->shape).strides}};
}

Formula without_reshapes(Formula node) {
  while (keeps_order(*node)) node = node->operands[0];
  return node;
}

/// The elements that an Update overwrites. Null unless its base is all of some node, in order.
std::optional<NodeView> target_of(const Node& update) {
  const auto* action = update.as<node::Update>();
  if (action == nullptr) return std::nullopt;
  const NodeView base = node_view(update.operands[0]);
  return base.keeps_order() ? std::optional(base.reindexed(action->map)) : std::nullopt;
}

/// The scatters that change a view which is later written back, by an Update or by a reshape.
std::unordered_set<const Node*> written_back(const Formulas& nodes) {
  std::unordered_set<const Node*> found;
  for (const Formula& node : nodes) {
    std::optional<NodeView> target = target_of(*node);
    if (!target && !keeps_order(*node)) continue;
    std::vector<const Node*> chain;
    Formula base = node->operands.back();
    while (without_reshapes(base)->as<node::Scatter>() != nullptr) {
      // An earlier scatter in the array's own shape is the whole that is viewed.
      const Formula scatter = without_reshapes(base);
      if (target ? scatter == target->whole : scatter->shape == node->shape) break;
      chain.push_back(scatter.get());
      base = scatter->operands[2];
    }
    if (chain.empty()) continue;
    // The simplifier forwards a view that was just written, so the chain may span several updates.
    const NodeView view = node_view(base);
    while (target && !target->matches(view)) {
      std::optional<NodeView> earlier = target_of(*target->whole);
      if (earlier && !earlier->matches({earlier->whole, target->window})) earlier.reset();
      target = earlier;
    }
    const bool is_reshaped_back =
        keeps_order(*node) && view.keeps_order() && view.whole->shape == node->shape;
    if (target || is_reshaped_back) found.insert(chain.begin(), chain.end());
  }
  return found;
}

/// The rearrangements from `whole` to `view`, applied to another node.
Formula same_view(const Formula& view, const Formula& whole, const Formula& other) {
  return view == whole ? other : remade(view, {same_view(view->operands[0], whole, other)});
}

/// Drops a write-back that the scatter has already done.
Formula without_write_back(const Formula& node) {
  if (keeps_order(*node)) {
    const Formula inner = without_reshapes(node);
    return inner->shape == node->shape ? inner : node;
  }
  const std::optional<NodeView> target = target_of(*node);
  if (!target) return node;
  const NodeView values = node_view(node->operands[1]);
  for (Formula link = values.whole; link->as<node::Scatter>() != nullptr;) {
    const std::optional<ScatterWindow>& window = link->as<node::Scatter>()->window;
    if (!window || !values.matches({values.whole, *window})) break;
    link = link->operands[2];
    if (target->matches({link, values.window})) return reshape(values.whole, node->shape);
  }
  return node;
}

}  // namespace

Function with_scatter_windows(const Function& function) {
  const Formulas roots = function.roots();
  const std::unordered_set<const Node*> chosen = written_back(in_order(roots));
  if (chosen.empty()) return function;
  return function.with_roots(walk<Formula>(roots, {}, [&](const Formula& old, auto operands) {
    const Formula node = with_operands(old, operands);
    if (!chosen.contains(old.get())) return without_write_back(node);
    Formulas in = node->operands;
    const NodeView base = node_view(in[2]);
    const Formula view = std::exchange(in[2], base.whole);
    node::Scatter scatter = *node->as<node::Scatter>();
    scatter.window = base.window;
    return same_view(view, base.whole, plain_node(scatter, node->type, base.whole->shape, in));
  }));
}

}  // namespace weft::detail
