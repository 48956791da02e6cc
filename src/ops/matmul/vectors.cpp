// Products of vectors: dot, vdot, vecdot and cross.
#include "ops/evaluation.hpp"
#include "support/text.hpp"
#include "weft/products.hpp"

namespace weft::detail {
namespace {

/// Two arrays of vectors along their last axes, in the type that their products are summed in.
struct VectorPairs {
  VectorPairs(const Formula& first, const Formula& second, std::int64_t axis, const char* name)
      : place(result_place({first, second}, name)), type(promote(first->type, second->type)) {
    const auto arranged = [&](const Formula& x) {
      const int along = normal_axis(axis, x->shape.rank(), name);
      return convert(
          along == x->shape.rank() - 1 ? x : reindex(x, move_axis_map(x->shape, along, -1)),
          is_half(type) ? Type::f32 : type);
    };
    a = arranged(first);
    b = arranged(second);
    if (a->shape.back() != b->shape.back()) {
      throw ShapeError(text("{}: the shapes {} and {} differ along axis {}.", name,
                            to_string(first->shape), to_string(second->shape), axis));
    }
    shape = broadcast_shapes(a->shape, b->shape, name);
  }

  Tensor dot_products(bool conjugates) const {
    const Term left = conjugates && is_complex(type) ? operate(Op::conj, a) : a;
    const Axes last{shape.rank() - 1};
    const Formula sums = convert(reduce(Reduction::sum, left * b, last, 0), type);
    Shape kept = shape;
    kept.pop_back();
    return reshaped(evaluate(sums, place), kept);
  }

  Place place;
  Type type;
  Formula a, b;
  Shape shape;
};

}  // namespace

Tensor inner_product(const Formula& a, const Formula& b, bool conjugates) {
  const char* name = conjugates ? "vdot" : "dot";
  if (conjugates ? count_of(a->shape) != count_of(b->shape)
                 : a->shape.rank() != 1 || a->shape != b->shape) {
    throw ShapeError(text("{}: it takes two {} of one size, and got {} and {}.", name,
                          conjugates ? "arrays" : "vectors", to_string(a->shape),
                          to_string(b->shape)));
  }
  return VectorPairs(flattened(a), flattened(b), 0, name).dot_products(conjugates);
}

Tensor inner_products(const Formula& a, const Formula& b, std::int64_t axis) {
  return VectorPairs(a, b, axis, "vecdot").dot_products(true);
}

Tensor cross_products(const Formula& a, const Formula& b, std::int64_t axis) {
  const VectorPairs pairs(a, b, axis, "cross");
  if (pairs.shape.back() != 3) {
    throw ShapeError(text("cross: the vectors need 3 elements, and axis {} of {} has {}.", axis,
                          to_string(a->shape), pairs.shape.back()));
  }
  if (pairs.type == Type::b8) throw Unsupported("cross: bools do not subtract. Cast them first.");
  const auto component = [](const Formula& x, int i) -> Term {
    return part_along(x, x->shape.rank() - 1, i % 3, i % 3 + 1);
  };
  Formulas parts;
  for (int i = 0; i < 3; ++i) {
    parts.push_back(component(pairs.a, i + 1) * component(pairs.b, i + 2) -
                    component(pairs.a, i + 2) * component(pairs.b, i + 1));
  }
  const Formula products = convert(concatenate(std::move(parts), -1), pairs.type);
  return evaluate(reindex(products, move_axis_map(pairs.shape, -1, axis)), pairs.place);
}

}  // namespace weft::detail
