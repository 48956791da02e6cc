// Which nodes would share memory if every update ran in place, and which reads that would spoil.
#pragma once

#include "core/footprint.hpp"
#include "passes/in_place.hpp"
#include "plan/bound_function.hpp"

namespace weft::detail {

/// One path by which a kernel reads a materialised node or a view of a parameter.
struct Read {
  Graph::Index node;
  bool is_aligned;         ///< each point reads only its own element, or one broadcast to it
  Graph::Index view;       ///< the Reindex that is applied directly to the node, or else the node
  bool is_view_aligned;    ///< likewise, for the elements of the view
  Graph::Index narrowest;  ///< the first node on the path that has the fewest elements

  auto operator<=>(const Read&) const = default;
};

class Aliasing {
 public:
  /// Names some memory that a kernel may overwrite.
  using Key = std::size_t;
  static constexpr Key none = SIZE_MAX;

  explicit Aliasing(const BoundFunction& function);

  /// The elements that are lost if this node is updated in place. All views of a region share them.
  Key version(Graph::Index index) const;
  /// The memory that holds the node: that of the first base in its chain of updates.
  Key storage(Graph::Index index) const;
  /// Whether the storage is a parameter's.
  bool is_region(Key storage) const { return storage != none && storage >= graph_.size(); }
  /// The parameter's storage that the node overwrites, because it or an update of it is a result.
  Key replaced(Graph::Index index) const { return replaced_[index]; }

  /// Whether the read could meet an element that another point of `change` writes in place.
  bool is_clobbered(const Read& read, Graph::Index change) const;
  /// Whether each point of the result reads only the very element that it replaces.
  bool reads_own_element(const Read& read, Graph::Index result) const;
  /// Whether two Updates could write the same element.
  bool overlap(Graph::Index update, Graph::Index other) const;

 private:
  /// The elements of the node, or those that the map selects, within its storage.
  Footprint footprint(Graph::Index index, const IndexMap* map) const;

  const Graph& graph_;
  const Ports& ports_;
  std::vector<Graph::Index> origins_;  ///< the first base in each node's chain of updates
  std::vector<Key> replaced_;
};

}  // namespace weft::detail
