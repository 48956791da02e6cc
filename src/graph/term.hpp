// Formulas with operators, for the rules that write many.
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

/// The same elements, as constants.
inline Term detach(const Term& value) { return call(Op::detach, value); }
/// `value`, whose derivative by `x` is `slope`, however it was computed. Higher derivatives are
/// those of `slope`. The slope of a complex `x` is a cotangent: `d/dx + i d/dy`.
inline Term with_slope(const Term& value, const Term& x, const Term& slope) {
  return call(Op::with_slope, detach(value), x, slope);
}
/// The same for a function of two arguments.
inline Term with_slopes(const Term& value, const Term& a, const Term& by_a, const Term& b,
                        const Term& by_b) {
  return call(Op::with_slope, with_slope(value, a, by_a), b, by_b);
}
/// `value`, with the derivatives of `model`. The model is not computed for its own sake.
inline Term with_derivatives_of(const Term& value, const Term& model) {
  return with_slope(value, model, 1);
}

}  // namespace weft::detail
