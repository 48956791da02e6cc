// What the iterative solvers build their graphs from: operators, inner products and loops.
#pragma once

#include "graph/term.hpp"

namespace weft::detail {

/// An operator as a graph. `output` is a formula of the parameter `input`, and of any others.
struct LinearMap {
  Formula operator()(const Formula& x) const { return substituted({output}, {input}, {x})[0]; }
  bool is_identity() const { return output == input; }
  /// Whether each element of the output needs only the same element of the input, so that computing
  /// it again costs less than storing it.
  bool is_diagonal() const;

  Formula input, output;
};

inline bool is_rearrangement(const Node& node) {
  return node.as<node::Reindex>() != nullptr || node.as<node::Reshape>() != nullptr;
}

/// The sum of `conj(a) * b`, as a 0-d double or complex double. Products of floats are formed in
/// double, where they cannot overflow.
Term inner_product(const Term& a, const Term& b);
Term squared_norm(const Term& x);
/// A 0-d factor times an array, in the array's precision.
Term times(const Term& factor, const Term& x);
Formula divided_by_reals(const Formula& x, const Term& divisors);

/// Builds a while loop. `step` gets a parameter for each part of the state, and gives the next
/// values. The last part is a 0-d bool that says whether to go on. Returns the final state.
///
/// The `invariants` are computed before the loop, and so is any costly operation that does not
/// depend on the state.
Formulas iterate(const Formulas& start, const Formulas& invariants,
                 const std::function<Formulas(const Formulas&)>& step);

}  // namespace weft::detail
