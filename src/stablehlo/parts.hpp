// Arrays of any element type, as tensors of the real scalars that kernels know.
#pragma once

#include "stablehlo/writer.hpp"

namespace weft::detail::hlo {

/// An array as tensors of its shape, one for each of `ir::Number::parts`.
struct Parts {
  Type type = Type::b8;
  Values values;
};
using Arrays = std::vector<Parts>;

Type part_type(Type type);

template <class Change>
Parts each_part(Parts parts, const Change& change) {
  for (Value& value : parts.values) value = change(value);
  return parts;
}

/// Lists the parts of all the arrays, and regroups such a list like the models.
Values flat(const Arrays& arrays);
Arrays grouped(const Values& values, Arrays models);

/// Converts to and from one tensor, as `@main` and the FFT take an array.
Value packed(const Parts& parts);
Parts unpacked(const Value& whole, Type type, const Shape& shape);

/// An array filled with one element.
Parts uniform_parts(Writer& out, const Bits& element, Type type, const Shape& shape);

/// Writes the box into the base at the corner, which has a scalar for each axis.
Parts updated(Parts base, const Parts& box, const Values& corner);

}  // namespace weft::detail::hlo
