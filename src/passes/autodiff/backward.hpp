// Reverse differentiation of a graph.
#pragma once

#include <unordered_set>

#include "graph/function.hpp"
#include "passes/autodiff/liveness.hpp"

namespace weft::detail {

constexpr bool can_vary(Type type) { return kind_of(type) >= Kind::floating; }

/// The type in which cotangents are added up.
constexpr Type sum_type(Type type) { return is_half(type) ? Type::f32 : type; }

/// Applies a linear function of numbers to numbers, or to each floating field of structs.
Formula apply_linear(const Formulas& operands,
                     const std::function<Formula(const Formulas&)>& apply);
/// Throws if a part of type `part`, at `offset` bytes into a struct, reads a floating field as a
/// different floating type. Such a reinterpretation has no derivative.
void check_same_floats(Type record, int offset, Type part);

/// A running sum is a list of arrays. It is `x` itself, unless `x` holds 16-bit floats; then it has
/// one array for each floating field, as float or wider, so that rounding errors do not build up.
Formulas start_sum(const Formula& x);
/// Adds to a running sum, which may be empty.
Formulas add_to_sum(Formulas total, const Formula& x);
/// The running sum as one array, of the `sum_type`.
Formula finish_sum(const Formulas& total, Type type);

/// The sources, and the nodes of `order` that vary with them.
std::unordered_set<const Node*> varying_with(const Formulas& sources, const Formulas& order);

/// The value is 0 outside the live elements, and a null one is 0 and dead everywhere. It has the
/// type of its array, or the `sum_type` of that.
struct Cotangent {
  Formula value;
  Liveness live = {};

  Liveness liveness() const { return value ? live : Liveness::dead(); }
};
using Cotangents = std::vector<Cotangent>;

struct BodyFacts;
class Replacements;

struct Sweep {
  /// The slopes that must be masked at dead elements. Forward mode needs fewer than the default.
  enum class Guards : std::uint8_t { nothing, elementwise_slopes, all_slopes };
  Guards guards = Guards::all_slopes;
  /// The bytes that the derivative of one loop or kernel may store in order to run it in reverse.
  std::int64_t memory = std::int64_t{1} << 30;
  /// Null outside the bodies of control flow.
  const BodyFacts* body = nullptr;
  /// If set, the rules note here each forward pass that can take the place of the original.
  Replacements* replacements = nullptr;

  /// As `hazard_of`, but `none` for the slopes that this sweep does not guard.
  Hazard hazard(const Node& node, std::size_t operand) const;
};

/// The cotangent of each source, given one for each output. `beyond` holds the hazard that each
/// source's cotangent will meet later, and is empty if there is none. Throws TraceError or
/// Unsupported where something that varies has no derivative.
Cotangents backward(const Formulas& outputs, const Cotangents& cotangents, const Formulas& sources,
                    const std::vector<Hazard>& beyond, const Sweep& sweep);
/// For a whole function. All elements of the cotangents are live, and no result is null.
Formulas backward(const Formulas& outputs, const Formulas& cotangents, const Formulas& sources,
                  const Sweep& sweep);

/// What changes when the differentiated argument does, as far as one sweep can tell.
struct Variation {
  std::unordered_set<const Node*> nodes;  ///< as from `varying_with`
  /// The sources. In a body, also the cotangents that enter it, which may depend on anything.
  std::unordered_set<const Node*> origins;
};

/// One node of the sweep. The rules below give a cotangent for each operand that `varies` marks.
struct BackwardStep {
  Formula node;
  std::vector<bool> varies;
  /// The hazard that each operand's cotangent will meet. With none, its liveness is not needed.
  std::vector<Hazard> beyond;
  const Sweep& sweep;
  const Variation& variation;
  /// For control flow, by operand: what other users have given a sparse array that it only reads.
  /// The rule adds to that in place, and gives the total.
  Cotangents earlier = {};
};
Cotangents through_array_node(const BackwardStep& step, const Cotangent& cotangent);
/// For a Scan or a Recurrence.
Cotangents through_scan(const BackwardStep& step, const Cotangent& cotangent);
/// `cotangents` are those of the node's results, as far as the last that has one.
Cotangents through_loop(const BackwardStep& step, Cotangents cotangents);
Cotangents through_branches(const BackwardStep& step, Cotangents cotangents);
Cotangents through_custom(const BackwardStep& step, const Cotangents& cotangents);

}  // namespace weft::detail
