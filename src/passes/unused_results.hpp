// Dead code elimination for control flow: results that nothing reads, and what only they need.
#pragma once

#include <map>

#include "graph/function.hpp"

namespace weft::detail {

inline bool is_loop(const ControlFlow& flow) {
  return flow.form == ControlFlow::Form::repeat || flow.form == ControlFlow::Form::while_loop;
}

/// It remembers what it has found about each body, so keep one for all questions about a graph.
class ResultUses {
 public:
  using Mask = std::vector<bool>;

  /// The operands of a Control node on which the chosen results, or its effects, depend. A loop
  /// needs each value that it carries for the sake of a chosen one.
  Mask operands_for(const Node& control, Mask results);

  /// The roots, with each Control node below them reduced to the results that they need.
  Formulas pruned(const Formulas& roots);

 private:
  /// The nodes that some roots need. A Control node has the mask of its needed results.
  ByNode<Mask> needed_by(const Formulas& roots, const Formulas& order);

  std::map<std::pair<std::shared_ptr<const ControlFlow>, Mask>, Mask> known_;
};

}  // namespace weft::detail
