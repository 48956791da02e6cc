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

}  // namespace weft::detail
