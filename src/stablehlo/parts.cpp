// Arrays as the tensors of their parts.
#include "stablehlo/parts.hpp"

#include "codegen/number.hpp"
#include "core/shapes.hpp"

namespace weft::detail::hlo {

Type part_type(Type type) { return type == Type::b8 ? type : ir::memory_type(type); }

Values flat(const Arrays& arrays) {
  Values all;
  for (const Parts& array : arrays) all.insert(all.end(), array.values.begin(), array.values.end());
  return all;
}

Arrays grouped(const Values& values, Arrays models) {
  auto next = values.begin();
  for (Parts& model : models) {
    for (Value& value : model.values) value = *next++;
  }
  return models;
}

Value packed(const Parts& parts) {
  const Value& first = parts.values[0];
  if (is_complex(parts.type))
    return first.writer->op("complex", parts.values, parts.type, first.shape);
  if (!is_record(parts.type)) return first;
  const auto widen = [](const Value& word) {
    return word.writer->reshape(word, extended(word.shape, {1}));
  };
  return first.writer->concatenate(each_part(parts, widen).values, first.shape.rank());
}

Parts unpacked(const Value& whole, Type type, const Shape& shape) {
  Writer& out = *whole.writer;
  if (is_complex(type))
    return {type,
            {out.op("real", {whole}, real_type(type), shape),
             out.op("imag", {whole}, real_type(type), shape)}};
  if (!is_record(type)) return {type, {whole}};
  Parts parts{type, {}};
  for (int word = 0; word < ir::parts_of(type); ++word) {
    const Value column = out.slice(whole, extended(filled_shape(shape.size(), 0), {word}),
                                   extended(shape, {word + 1}), filled_shape(shape.size() + 1, 1));
    parts.values.push_back(out.reshape(column, shape));
  }
  return parts;
}

Parts uniform_parts(Writer& out, const Bits& element, Type type, const Shape& shape) {
  Parts parts{type, {}};
  for (int at = 0; at < size_of(type); at += align_of(type))
    parts.values.push_back(out.splat(&element[at], part_type(type), shape));
  return parts;
}

Parts updated(Parts base, const Parts& box, const Values& corner) {
  for (std::size_t part = 0; Value & value : base.values) {
    Values operands{value, box.values[part++]};
    operands.insert(operands.end(), corner.begin(), corner.end());
    value = value.writer->op("dynamic_update_slice", operands, value.type, value.shape);
  }
  return base;
}

}  // namespace weft::detail::hlo
