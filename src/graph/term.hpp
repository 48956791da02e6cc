// Shorthand for the rules that build many formulas: operators, and a few common idioms.
#pragma once

#include "graph/function.hpp"
#include "graph/indexing.hpp"

namespace weft::detail {

/// A formula, or a number that takes the type of the formula beside it.
struct Term : Operand {
  Term(Formula array) : Operand(std::move(array)) {}
  Term(double number) : Operand(Literal(number)) {}
  Term(int number) : Operand(Literal(number)) {}
  Term(std::int64_t number) : Operand(Literal(number)) {}

  operator Formula() const { return formula; }
};

template <class... Terms>
Term call(Op op, const Terms&... terms) {
  return operate(op, Operand(Term(terms))...);
}

inline Term operator+(const Term& a, const Term& b) { return call(Op::add, a, b); }
inline Term operator-(const Term& a, const Term& b) { return call(Op::subtract, a, b); }
inline Term operator*(const Term& a, const Term& b) { return call(Op::multiply, a, b); }
inline Term operator/(const Term& a, const Term& b) { return call(Op::divide, a, b); }
inline Term operator-(const Term& a) { return call(Op::negative, a); }
inline Term operator&(const Term& a, const Term& b) { return call(Op::logical_and, a, b); }
inline Term operator|(const Term& a, const Term& b) { return call(Op::logical_or, a, b); }
inline Term is_less(const Term& a, const Term& b) { return call(Op::less, a, b); }
inline Term is_equal(const Term& a, const Term& b) { return call(Op::equal, a, b); }
inline Term choose(const Term& condition, const Term& a, const Term& b) {
  return call(Op::where, condition, a, b);
}

inline Term clamped(const Term& x, const Term& low, const Term& high) {
  return call(Op::minimum, call(Op::maximum, x, low), high);
}
/// Applies a function of reals to each part of a complex `x`. Scaling by parts keeps an infinite
/// part from turning the other into NaN, as a complex product would.
template <class Scale>
Formula by_parts(const Formula& x, const Scale& scale) {
  if (!is_complex(x->type)) return scale(x);
  return call(Op::make_complex, scale(call(Op::real, x)), scale(call(Op::imag, x)));
}

inline bool is_apply(const Formula& node, Op op) {
  return node->as<node::Apply>() != nullptr && node->as<node::Apply>()->op == op;
}
inline Formula permuted(const Formula& x, const Axes& order) {
  return order == natural_order(order.rank()) ? x : reindex(x, permute_map(x->shape, order));
}
/// Prepends axes of extent 1.
inline Formula with_rank(const Formula& x, int rank) {
  return reshape(x, extended(filled_shape(rank - x->shape.rank(), 1), x->shape));
}

/// The same elements, which derivatives treat as constants.
inline Term detach(const Term& value) { return call(Op::detach, value); }
/// `value`, with `slope` as its derivative with respect to `x`. Higher derivatives are those of
/// `slope`. The slope for a complex `x` is a cotangent: `d/dx + i d/dy`.
inline Term with_slope(const Term& value, const Term& x, const Term& slope) {
  return call(Op::with_slope, detach(value), x, slope);
}
/// The same for a function of two arguments.
inline Term with_slopes(const Term& value, const Term& a, const Term& by_a, const Term& b,
                        const Term& by_b) {
  return call(Op::with_slope, with_slope(value, a, by_a), b, by_b);
}
/// `value`, with the derivatives of `model`. The model is computed only if a derivative needs it.
inline Term with_derivatives_of(const Term& value, const Term& model) {
  return with_slope(value, model, 1);
}

}  // namespace weft::detail
