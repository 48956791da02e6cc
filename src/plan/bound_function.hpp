// The planner's input: a function as one graph whose array leaves are views with known layouts.
#pragma once

#include "graph/function.hpp"
#include "graph/graph.hpp"

namespace weft::detail {

/// How a parameter or a result is laid out in memory.
struct Port {
  Layout layout;
  int misalignment = 0;
  bool is_scalar = false;  ///< a parameter that the host passes by value
  /// Ports that may share memory have the same region, and a new result has none. If a result
  /// replaces a parameter that overlaps no other, their region is that parameter's number.
  std::optional<std::size_t> region = {};
};

struct Ports {
  std::vector<Port> parameters;
  std::vector<Port> results;
};

struct PortedFunction {
  Function function;
  Ports ports;
};

/// A statement as a function of one result. Parameter `i` is the graph's input `i`, and run-time
/// literal `i` is its scalar `i`, so the plan holds no address and no value. A scatter updates its
/// destination, which is then one more parameter.
PortedFunction function_of_statement(const Graph& graph, Port destination);

/// The same for a tuple of formulas, whose results are new and dense. Its scalars stay constants.
PortedFunction function_of_tuple(const Graph& graph);

class BoundFunction {
 public:
  /// The function must have been simplified.
  BoundFunction(const Function& function, Ports ports);

  /// Its root is a Tuple of the results and effects.
  const Graph& graph() const { return graph_; }
  const Ports& ports() const { return ports_; }
  /// Covers everything that the plan depends on, which excludes the values of constants.
  Hash key(Device device) const;

  /// The Constant nodes. Views number them after the parameters.
  const Formulas& constants() const { return constants_; }
  /// The parameter that a scalar of the graph stands for, if any.
  std::optional<std::size_t> parameter_of(const node::Argument* argument) const;

  /// The node of a result, or none if nothing needs writing. If the port is dense, the node may
  /// have another shape with the same elements.
  std::optional<Graph::Index> result(std::size_t number) const;

 private:
  Formula bind(const Function& function);
  Formula bind_node(const Formula& node);
  Formula view_node(node::ParameterView view);

  Ports ports_;
  Formulas constants_;
  std::unordered_map<Hash, Formula> views_;
  std::unordered_map<const node::Argument*, std::size_t> scalars_;
  std::vector<std::optional<std::size_t>> result_operands_;  ///< positions in the root's operands
  Formulas parameters_;
  Formula root_;
  Graph graph_;
};

}  // namespace weft::detail
