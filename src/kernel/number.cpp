// Elements of every type, in terms of the IR's real scalars.
#include "kernel/number.hpp"

namespace weft::detail::ir {

Number::Number(Type whole, std::vector<Value> all_parts) {
  if (is_complex(whole)) imaginary = all_parts[1];
  if (is_record(whole)) words = std::move(all_parts);
  else real = all_parts[0];
}

Type Number::type() const {
  if (words.empty()) return is_pair() ? complex_type(real.type()) : real.type();
  const int word = size_of(words[0].type());
  return record_type(word * static_cast<int>(words.size()), word);
}

std::vector<Value> Number::parts() const {
  if (!words.empty()) return words;
  return is_pair() ? std::vector{real, imaginary} : std::vector{real};
}

Number apply(Op op, std::span<const Number> operands) {
  if (!operands.back().words.empty()) {  // `where`, the one operation on structs
    Number chosen = operands[2];
    for (std::size_t i = 0; i < chosen.words.size(); ++i)
      chosen.words[i] = select(operands[0].real, operands[1].words[i], chosen.words[i]);
    return chosen;
  }
  if (operands.back().is_pair()) return apply_complex(op, operands);
  if (op == Op::make_complex) return {operands[0].real, operands[1].real};

  Builder& builder = *operands[0].real.builder;
  const Type type = operands.back().type();
  const bool widened = is_half(type) && op != Op::where;
  SmallVector<Value, 3> values;
  for (const Number& operand : operands) {
    values.push_back(widened ? builder.convert(operand.real, Type::f32) : operand.real);
  }
  return builder.convert(builder.apply(op, values), result_type(op, type));
}

Number convert(const Number& number, Type type) {
  Builder& builder = *number.real.builder;
  const Value real = builder.convert(number.real, real_type(type));
  if (number.is_pair() && type == Type::b8) return real | builder.convert(number.imaginary, type);
  if (!is_complex(type)) return real;
  return {real, number.is_pair() ? builder.convert(number.imaginary, real.type())
                                 : builder.constant(real.type(), 0)};
}

Number from_memory(Type type, std::span<const Value> parts) {
  if (is_complex(type) || is_record(type))
    return {type, {parts.begin(), parts.begin() + parts_of(type)}};
  return parts[0].builder->convert(parts[0], type);
}

void append_memory_parts(const Number& number, std::vector<Value>& parts) {
  for (const Value& part : number.parts())
    parts.push_back(part.builder->convert(part, memory_type(number.type())));
}

}  // namespace weft::detail::ir
