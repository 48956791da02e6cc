// Copies that print nothing. A derivative runs only such copies, so that no line is printed twice.
#pragma once

#include "graph/function.hpp"

namespace weft::detail {

/// The results of a silent copy of a kernel's launch. Empty if the node is no launch that prints.
/// It is defined with the kernels' primitive, in ops/kernel.
Formulas silent_launch(const Formula& node);

ControlFlow without_prints(ControlFlow flow);

/// A rule for `rewritten`, which takes each result of a node that prints from a silent copy.
class Silencer {
 public:
  Formula operator()(const Formula& node);

 private:
  std::unordered_map<Formula, Formulas> copies_;  ///< empty for a node that is silent already
};

}  // namespace weft::detail
