// Products and comparisons of whole arrays.

#include "weft/measures.hpp"

#include "ops/common.hpp"
#include "support/text.hpp"
#include "weft/creation.hpp"

namespace weft::detail {
namespace {

Formula whole(Reduction reduction, const Formula& formula) {
  return reduce(reduction, formula, std::nullopt, 0);
}

Tensor as_number(const Formula& formula, Type type, Place place) {
  Tensor result = evaluate(convert(formula, type), place);
  return reshaped(result, {});
}

}  // namespace

Tensor inner_product(Formula a, const Formula& b, bool conjugates) {
  const char* name = conjugates ? "vdot" : "dot";
  const Place place = result_place({a, b}, name);
  if (conjugates ? count_of(a->shape) != count_of(b->shape)
                 : a->shape.rank() != 1 || a->shape != b->shape) {
    throw ShapeError(text("{}: it takes two {} of one size, and got {} and {}.", name,
                          conjugates ? "arrays" : "vectors", to_string(a->shape),
                          to_string(b->shape)));
  }
  const Type type = promote(a->type, b->type);
  a = convert(flattened(a), is_half(type) ? Type::f32 : type);
  if (conjugates && is_complex(type)) a = operate(Op::conj, a);
  return as_number(whole(Reduction::sum, operate(Op::multiply, a, convert(flattened(b), a->type))),
                   type, place);
}

Tensor are_equal(const Formula& a, const Formula& b, bool equal_nan) {
  const Place place = result_place({a, b}, "array_equal");
  if (a->shape != b->shape) return filled({}, scalar(false, Type::b8, "array_equal"), place);
  // Integers are not rounded to a narrow floating type, which would make different ones equal.
  const Type common = promote(a->type, b->type);
  const bool rounds = !widens(a->type, common) || !widens(b->type, common);
  Formula alike = operate(Op::equal, rounds ? convert(a, wide_type(common)) : a, b);
  if (equal_nan)
    alike = operate(Op::logical_or, alike,
                    operate(Op::logical_and, operate(Op::isnan, a), operate(Op::isnan, b)));
  return as_number(whole(Reduction::all, alike), Type::b8, place);
}

}  // namespace weft::detail
