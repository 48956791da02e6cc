// Turns nodes into steps of a plan, given where each is to be written.
#pragma once

#include "schedule/lowering.hpp"

namespace weft::detail {

class Planner {
 public:
  /// Inputs have their homes from the start.
  Planner(const Graph& graph, const Target& target);

  Home temporary_for(Graph::Index index);
  /// Computes the node, with all that is fused into it, or copies it if it has a home already.
  void compute(Graph::Index index, const Home& home);
  void schedule(Nest nest);
  Plan finish();

  std::vector<std::optional<Home>> homes;
  Plan plan;

 private:
  template <class Action>
  void transform(const Action& fourier, bool overwrites, Graph::Index index, const Home& home);

  const Graph& graph_;
  const Target& target_;
  std::vector<int> users_;
};

}  // namespace weft::detail
