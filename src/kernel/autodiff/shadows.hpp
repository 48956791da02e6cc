// Shadow memory: for each active array, another that holds the derivative of each of its reals.
#pragma once

#include "kernel/autodiff/signals.hpp"
#include "passes/autodiff/backward.hpp"

namespace weft::detail::portable {

class Shadow {
 public:
  /// For a private array. It begins here, and is dead.
  static Shadow declared(Builder& out, Type type, const Shape& shape);
  /// For a local array. The whole group must reach this, and a barrier before it uses the shadow.
  static Shadow local(Builder& out, Type type, const Shape& shape);
  /// A new operand. Its shape is the primal's, or one that broadcasts to it, of that rank or 0-d.
  /// Unless it is encoded, all of it counts as live.
  static Shadow operand(Builder& out, const Array& primal, const Shape& shape, bool is_encoded);

  ArrayId array() const { return values_; }

  // Each takes an access to the primal array, and the type of the scalar there. `is_shared` says
  // that other items may use that element at the same time.
  Signal read(const Access& at, Type type) const;
  void write(const Access& at, Type type, const Signal& signal) const;
  void add(const Access& at, const Signal& signal, bool is_shared) const;
  /// Reads the signal, and leaves a dead one.
  Signal take(const Access& at, Type type, bool is_shared) const;

 private:
  Shadow(Builder& out, Type primal, ArrayId values)
      : out_(&out), primal_(primal), values_(values) {}

  Access place_of(const Access& at) const;
  Formula stored(const Signal& signal, Type type) const;

  Builder* out_;
  Type primal_;
  ArrayId values_;
  bool is_encoded_ = true;
  bool is_broadcast_ = false;
  /// A variable keeps its liveness in another, which compilers can often prove constant.
  std::optional<ArrayId> flag_;
};

/// Has each item of the group visit its share of a local array. `visit` takes the number of the
/// element within that share, and its indices.
void share_out(Builder& out, const Shape& shape,
               const std::function<void(const Formula&, const Formulas&)>& visit);

// Shadows of operands, as arrays of the graph.

/// The floating scalars in an element.
std::vector<RecordField> reals_of(Type type);
/// The element type itself, or one with floats in place of its 16-bit floats.
Type shadow_type(Type type);
/// The shadow that holds this derivative of an array of `type`. It is encoded unless all is live.
Formula as_shadow(const Cotangent& derivative, Type type);
/// The inverse.
Cotangent from_shadow(const Formula& shadow, Type type, bool is_encoded);
/// Turns each -0 into +0, which changes an all-live shadow between its two forms.
Formula recoded(const Formula& shadow);
Formula dead_shadow(Type type, const Shape& shape, bool is_encoded);
/// Computes each real of a shadow from those at its place in others. It visits them in order.
Formula each_real(const Formulas& shadows, const std::function<Formula(const Formulas&)>& compute);

}  // namespace weft::detail::portable
