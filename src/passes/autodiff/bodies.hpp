// What the derivatives of loops and branches share: ways to build bodies, to pass cotangents
// through them, and to run a forward pass in place of the original.
#pragma once

#include "passes/autodiff/backward.hpp"
#include "passes/autodiff/sparse_access.hpp"

namespace weft::detail {

/// The lists, one after another.
template <class... Lists>
Formulas listed(Formulas all, const Lists&... more) {
  (all.insert(all.end(), more.begin(), more.end()), ...);
  return all;
}

/// Copies `count` formulas of a list, and advances past them.
inline Formulas next_formulas(Formulas::const_iterator& next, std::size_t count) {
  const auto first = std::exchange(next, next + static_cast<std::ptrdiff_t>(count));
  return {first, next};
}

template <class T>
std::vector<T> chosen(const std::vector<T>& all, const std::vector<std::size_t>& indices) {
  std::vector<T> some;
  some.reserve(indices.size());
  for (const std::size_t index : indices) some.push_back(all[index]);
  return some;
}

/// The indices from `begin` to `end` at which the test holds.
template <class Test>
std::vector<std::size_t> indices_where(std::size_t begin, std::size_t end, const Test& test) {
  std::vector<std::size_t> indices;
  for (std::size_t i = begin; i < end; ++i) {
    if (test(i)) indices.push_back(i);
  }
  return indices;
}

Formulas parameters_like(const Formulas& models);
std::int64_t total_bytes_of(const Formulas& arrays);
/// The function's results for these arguments. Its free parameters stay as they are.
inline Formulas results_for(const Function& function, const Formulas& arguments) {
  return substituted(function.results, function.parameters, arguments);
}
/// The sources, and the nodes of `order` that depend on them, of whatever type.
std::unordered_set<const Node*> depending_on(const Formulas& sources, const Formulas& order);

/// Whether the node is control flow of this form, or holds some in its bodies.
bool holds_form(const Node& node, ControlFlow::Form form);
inline bool holds_loop(const Node& node) {
  return holds_form(node, ControlFlow::Form::repeat) ||
         holds_form(node, ControlFlow::Form::while_loop);
}

/// The operands that vary, and the values that a loop carries which come to vary in some iteration.
std::vector<bool> varying_parameters(const ControlFlow& flow, std::vector<bool> operands);

/// A derivative runs a loop again with more results. Its copy then takes the place of the original,
/// so that the loop runs only once.
class Replacements {
 public:
  void add(const Formula& producer, Formulas results) { results_[producer] = std::move(results); }
  /// Nothing at or below a node of `kept` is replaced.
  Formulas applied_to(const Formulas& roots, const Formulas& kept = {}) const;

 private:
  std::unordered_map<Formula, Formulas> results_;
};

/// What a sweep knows about the body that it differentiates.
struct BodyFacts {
  SparseAccesses accesses;
  /// The nodes that differ between the iterations of the enclosing loops.
  std::unordered_set<const Node*> changing = {};
};

/// Carries the cotangents or tangents of some arrays into or out of a body. Each becomes its value
/// and the masks of its liveness.
class CotangentPorts {
 public:
  /// A cotangent that will meet no hazard has no masks.
  CotangentPorts(Formulas models, std::vector<Hazard> beyond);

  /// Widens the masks so that they can hold these cotangents too. Returns whether any has changed.
  bool admit(const Cotangents& cotangents);

  Formulas pack(const Cotangents& cotangents) const;
  /// The inverse of `pack`; it advances past the arrays. They may all have an extra leading axis.
  Cotangents unpack(Formulas::const_iterator& next) const;
  Cotangents unpack(const Formulas& arrays) const;
  /// New parameters for the arrays that `pack` gives.
  Formulas parameters() const { return parameters_like(pack(Cotangents(models_.size()))); }

 private:
  Liveness liveness_of(const Cotangent& cotangent, std::size_t i) const;

  Formulas models_;
  std::vector<Hazard> beyond_;
  std::vector<std::vector<Liveness>> cases_;
  std::vector<MaskPorts> ports_;
};

/// The arrays in which some cotangents enter a body, the parameters that receive them, and the
/// cotangents as the body sees them.
struct PassedCotangents {
  /// With a count, the body of a loop takes one slice of each cotangent in each iteration.
  PassedCotangents(const Cotangents& outside, const Formulas& models,
                   std::optional<std::int64_t> count = std::nullopt);

  Formulas operands, parameters;
  Cotangents inside;
};

}  // namespace weft::detail
