// Follows chains of updates to their storage, and compares the elements that they read and write.
#include "plan/aliasing.hpp"

#include "core/layout.hpp"
#include "plan/planner.hpp"

namespace weft::detail {
namespace {

using Index = Graph::Index;

/// The node whose buffer this one takes over, if any.
std::optional<Index> base_index(const Graph& graph, Index index) {
  if (!updated_base(graph[index])) return std::nullopt;
  const Index base = graph.operands(index)[base_number(graph[index])];
  const auto* output = graph[index].as<node::GetResult>();
  return output == nullptr ? base : graph.operands(base)[output->index];
}

bool are_same_elements(const Footprint& a, const Footprint& b) {
  bool same = a.address == b.address && a.layout.shape == b.layout.shape &&
              size_of(a.layout.type) == size_of(b.layout.type);
  for (int axis = 0; same && axis < a.layout.shape.rank(); ++axis)
    same = a.layout.shape[axis] == 1 || a.layout.strides[axis] == b.layout.strides[axis];
  return same;
}

bool may_meet(const Footprint& a, const Footprint& b) {
  return may_overlap(a.layout, b.layout, b.address - a.address);
}

}  // namespace

Aliasing::Aliasing(const BoundFunction& function)
    : graph_(function.graph()),
      ports_(function.ports()),
      origins_(graph_.size()),
      replaced_(graph_.size(), none) {
  for (Index index = 0; index < graph_.size(); ++index) {
    const std::optional<Index> base = base_index(graph_, index);
    origins_[index] = base && version(*base) != none ? origins_[*base] : index;
  }
  for (std::size_t number = 0; number < ports_.results.size(); ++number) {
    const std::optional<Index> result = function.result(number);
    const std::optional<std::size_t>& region = ports_.results[number].region;
    if (result && region && !is_array_leaf(graph_[origins_[*result]]))
      replaced_[origins_[*result]] = graph_.size() + 2 * *region + 1;
  }
}

// A node's key is its index. After those, each region has one key for its version and one for its
// storage.
Aliasing::Key Aliasing::version(Index index) const {
  if (graph_[index].as<node::Undef>() != nullptr) return none;
  const auto* view = graph_[index].as<node::ParameterView>();
  if (view == nullptr) return index;
  return view->region ? graph_.size() + 2 * *view->region : none;
}

Aliasing::Key Aliasing::storage(Index index) const {
  const Key first = version(origins_[index]);
  return is_region(first) ? first + 1 : first;
}

Footprint Aliasing::footprint(Index index, const IndexMap* map) const {
  const Node& origin = graph_[origins_[index]];
  const auto* view = origin.as<node::ParameterView>();
  BufferRef buffer = view != nullptr ? BufferRef{{}, view->layout, 0, view->offset}
                                     : BufferRef{{}, dense_layout(origin.type, origin.shape)};
  if (map != nullptr) buffer = part_of(buffer, *map);
  return {buffer.offset, buffer.layout};
}

bool Aliasing::is_clobbered(const Read& read, Index change) const {
  if (storage(read.node) != storage(change)) return false;
  const auto* update = graph_[change].as<node::Update>();
  if (update == nullptr) return true;
  // The distance between two parameters of one region is known only when the plan runs.
  const auto* view = graph_[origins_[read.node]].as<node::ParameterView>();
  if (view != nullptr && view->source != graph_[origins_[change]].as<node::ParameterView>()->source)
    return true;
  const Footprint written = footprint(change, &update->map);
  const Footprint elements = footprint(
      read.node, read.view == read.node ? nullptr : &graph_[read.view].as<node::Reindex>()->map);
  const bool is_older = is_array_leaf(graph_[read.node]) || read.node < change;
  return may_meet(written, elements) &&
         !(is_older && read.is_view_aligned && are_same_elements(written, elements));
}

bool Aliasing::reads_own_element(const Read& read, Index result) const {
  const auto* view = graph_[origins_[read.node]].as<node::ParameterView>();
  return read.is_aligned && !is_change(graph_[result]) && view != nullptr && view->offset == 0 &&
         view->layout.shape == graph_[result].shape &&
         (view->layout == ports_.parameters[view->source].layout || is_dense(view->layout));
}

bool Aliasing::overlap(Index update, Index other) const {
  if (storage(update) != storage(other)) return false;
  return origins_[update] != origins_[other] ||
         may_meet(footprint(update, &graph_[update].as<node::Update>()->map),
                  footprint(other, &graph_[other].as<node::Update>()->map));
}

}  // namespace weft::detail
