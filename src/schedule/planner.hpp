// Turns nodes into steps of a plan, given where each is to be written.
#pragma once

#include "schedule/lowering.hpp"

namespace weft::detail {

Home part_of(Home home, const IndexMap& map);

class Planner {
 public:
  /// Inputs have their homes from the start.
  Planner(const Graph& graph, const Target& target);

  Home temporary_for(Graph::Index index);
  /// Computes the node, with all that is fused into it, or copies it if it has a home already.
  void compute(Graph::Index index, const Home& home);
  void schedule(Nest nest);
  Plan finish();
  const Target& target() const { return target_; }

  std::vector<std::optional<Home>> homes;
  Plan plan;

 private:
  template <class Action>
  void transform(const Action& fourier, bool overwrites, Graph::Index index, const Home& home);

  void contract(Graph::Index index, const Home& home);
  /// Where the node lies, if it is in memory or is a view of what is.
  std::optional<Home> viewed(Graph::Index index) const;

  const Graph& graph_;
  const Target& target_;
  bool backward_ = false;
  std::vector<int> users_;
};

}  // namespace weft::detail
