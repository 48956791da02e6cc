// A function as one graph whose leaves have layouts: what the planner takes.
#pragma once

#include "graph/function.hpp"
#include "graph/graph.hpp"

namespace weft::detail {

/// How a parameter or a result lies in memory.
struct Port {
  Layout layout;
  int misalignment = 0;
  bool is_scalar = false;  ///< a parameter that the host passes by value
  /// Ports that may share memory have the same region; a new result has none. A result's is the
  /// number of the parameter that it replaces, if no other parameter is in it.
  std::optional<std::size_t> region = {};
};

struct Ports {
  std::vector<Port> parameters;
  std::vector<Port> results;
};

class BoundFunction {
 public:
  /// The function has been simplified.
  BoundFunction(const Function& function, Ports ports);

  const Graph& graph() const { return graph_; }
  const Ports& ports() const { return ports_; }
  /// Covers all that the plan depends on: no constant's value.
  Hash key(Device device) const;

  /// Where an input of the graph lies: in a parameter, or beyond their count in a constant.
  struct Source {
    std::size_t number;
    std::int64_t offset;
  };
  Source source_of(const node::Input& input) const;
  const Formulas& constants() const { return constants_; }
  /// The parameter that a scalar of the graph stands for, unless it is a constant.
  std::optional<std::size_t> parameter_of(const node::Argument* argument) const;

  /// The node of a result, which may have another shape if the port is dense. None if nothing
  /// needs writing.
  std::optional<Graph::Index> result(std::size_t number) const;

 private:
  Formula bind(const Function& function);
  Formula input_for(std::size_t number, const Port& port) const;
  Formula bound(const Formula& node);

  Ports ports_;
  Formulas constants_;
  std::unordered_map<const node::Argument*, std::size_t> scalars_;
  std::vector<std::optional<std::size_t>> places_;  ///< of the results among the root's operands
  Formulas parameters_;
  Formula root_;
  Graph graph_;
};

}  // namespace weft::detail
