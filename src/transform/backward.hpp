// Reverse differentiation of a graph.
#pragma once

#include <unordered_set>

#include "graph/function.hpp"

namespace weft::detail {

constexpr bool can_vary(Type type) { return kind_of(type) >= Kind::floating; }

/// The floating fields of struct types, by offset. The core knows a struct by its size alone, so
/// they are those that the program reads or writes.
class StructFields {
 public:
  using Fields = std::vector<std::pair<int, Type>>;

  explicit StructFields(Formulas roots) : unread_(std::move(roots)) {}

  /// Applies a linear function of numbers to numbers, or to each floating field of structs.
  Formula linear(const Formulas& operands,
                 const std::function<Formula(const Formulas&)>& apply) const;
  /// Either may be null, for zero.
  Formula sum(const Formula& a, const Formula& b) const;

 private:
  void learn(const Formulas& roots) const;
  Fields floating_fields(Type type) const;

  // The graph is read when the first struct comes.
  mutable Formulas unread_;
  mutable std::unordered_map<Type, Fields> fields_;
};

/// The nodes among those in order that vary with the sources, which are among them too.
std::unordered_set<const Node*> varying_with(const Formulas& sources, const Formulas& order);

/// The cotangent of each source, given one for each output; a null one is zero. Throws TraceError
/// or Unsupported where something that varies has no derivative.
Formulas backward(const Formulas& outputs, const Formulas& cotangents, const Formulas& sources,
                  const StructFields& fields);

/// These give a cotangent, or null, for each operand; `varies` says which are wanted.
struct BackwardStep {
  Formula node;
  std::vector<bool> varies;
  const StructFields& fields;
};
Formulas through_array_node(const BackwardStep& step, const Formula& cotangent);
/// For a contraction or a Solution.
Formulas through_algebra(const Formula& node, const Formula& cotangent);
/// `cotangents` are those of the node's results, as far as the last that has one.
Formulas through_bundle(const BackwardStep& step, Formulas cotangents);

}  // namespace weft::detail
