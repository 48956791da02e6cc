// Reverse differentiation of a graph.
#pragma once

#include <unordered_set>

#include "graph/function.hpp"
#include "passes/autodiff/liveness.hpp"

namespace weft::detail {

constexpr bool can_vary(Type type) { return kind_of(type) >= Kind::floating; }

/// The type in which cotangents are added up.
constexpr Type sum_type(Type type) { return is_half(type) ? Type::f32 : type; }

/// The floating fields of struct types, by offset. The core knows a struct by its size alone, so
/// they are those that the program reads or writes.
class StructFields {
 public:
  using Fields = std::vector<std::pair<int, Type>>;

  explicit StructFields(Formulas roots) : unread_(std::move(roots)) {}

  /// Applies a linear function of numbers to numbers, or to each floating field of structs.
  Formula linear(const Formulas& operands,
                 const std::function<Formula(const Formulas&)>& apply) const;

  /// A running sum is a list of arrays: `x` itself, or if that holds 16-bit floats, each of its
  /// floating fields as a float or wider.
  Formulas widened(const Formula& x) const;
  /// Adds to a running sum, which may be empty.
  Formulas sum(Formulas total, const Formula& x) const;
  /// The sum as one array, of the `sum_type`.
  Formula finished(const Formulas& total, Type type) const;

 private:
  void learn(const Formulas& roots) const;
  Fields floating_fields(Type type) const;
  /// All the floating fields if one has 16 bits, and otherwise none.
  Fields fields_to_widen(Type type) const;

  // The graph is read when the first struct comes.
  mutable Formulas unread_;
  mutable std::unordered_map<Type, Fields> fields_;
};

/// The nodes among those in order that vary with the sources, which are among them too.
std::unordered_set<const Node*> varying_with(const Formulas& sources, const Formulas& order);

/// The value is 0 outside the live elements. A null one is 0, and dead, everywhere. It has the type
/// of its array, or the `sum_type` of that.
struct Cotangent {
  Formula value;
  Liveness live = {};

  Liveness liveness() const { return value ? live : Liveness::dead(); }
};
using Cotangents = std::vector<Cotangent>;

struct Sweep {
  const StructFields& fields;
  /// What dead elements are kept from. Forward mode needs less than the default.
  enum class Guards : std::uint8_t { nothing, elementwise_slopes, all_slopes };
  Guards guards = Guards::all_slopes;

  /// As `hazard_of`, for what it guards.
  Hazard hazard(const Node& node, std::size_t operand) const;
};

/// The cotangent of each source, given one for each output. `beyond` holds what each source's
/// cotangent will meet later; it is empty if that is nothing. Throws TraceError or Unsupported
/// where something that varies has no derivative.
Cotangents backward(const Formulas& outputs, const Cotangents& cotangents, const Formulas& sources,
                    const std::vector<Hazard>& beyond, const Sweep& sweep);
/// For a whole function. All elements of the cotangents are live, and no result is null.
Formulas backward(const Formulas& outputs, const Formulas& cotangents, const Formulas& sources,
                  const Sweep& sweep);

/// These give a cotangent for each operand; `varies` says which are wanted.
struct BackwardStep {
  Formula node;
  std::vector<bool> varies;
  /// By operand, what its cotangent will meet. Where that is nothing, it may be given as all live.
  std::vector<Hazard> beyond;
  const Sweep& sweep;
};
Cotangents through_array_node(const BackwardStep& step, const Cotangent& cotangent);
/// For a Scan or a Recurrence.
Cotangents through_scan(const BackwardStep& step, const Cotangent& cotangent);
/// For a contraction or a Solution.
Cotangents through_algebra(const BackwardStep& step, const Cotangent& cotangent);
/// `cotangents` are those of the node's results, as far as the last that has one.
Cotangents through_multi_output(const BackwardStep& step, Cotangents cotangents);
Cotangents through_custom(const BackwardStep& step, const Cotangents& cotangents);

}  // namespace weft::detail
