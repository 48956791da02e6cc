// Elements of every type, in terms of the IR's real scalars.
#include "kernel/number.hpp"

namespace weft::detail::ir {

Number apply(Op op, std::span<const Number> operands) {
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
  if (is_complex(type)) return {parts[0], parts[1]};
  return parts[0].builder->convert(parts[0], type);
}

void append_memory_parts(const Number& number, std::vector<Value>& parts) {
  parts.push_back(number.real.builder->convert(number.real, memory_type(number.type())));
  if (number.is_pair()) parts.push_back(number.imaginary);
}

}  // namespace weft::detail::ir
