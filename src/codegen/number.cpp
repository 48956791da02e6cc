// Elements of every type, in terms of the IR's real scalars.
#include "codegen/number.hpp"

namespace weft::detail::ir {

Number::Number(Type whole, std::vector<Value> all_parts) : record(whole) {
  if (is_complex(whole)) imaginary = all_parts[1];
  if (is_record(whole)) words = std::move(all_parts);
  else real = all_parts[0];
}

Type Number::type() const {
  if (!words.empty()) return record;
  return is_pair() ? complex_type(real.type()) : real.type();
}

std::vector<Value> Number::parts() const {
  if (!words.empty()) return words;
  return is_pair() ? std::vector{real, imaginary} : std::vector{real};
}

Number apply(Op op, std::span<const Number> operands) {
  if (is_annotation(op)) return operands[0];
  if (op == Op::where) return choose(operands[0].real, operands[1], operands[2]);
  if (operands.back().is_pair()) return apply_complex(op, operands);
  if (op == Op::make_complex) return {operands[0].real, operands[1].real};

  Builder& builder = *operands[0].real.builder;
  const Type type = operands.back().type();
  const bool widened = is_half(type);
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

std::vector<Value> memory_parts(const Number& number) {
  std::vector<Value> parts;
  append_memory_parts(number, parts);
  return parts;
}

Number zero_of(Builder& builder, Type type) {
  return from_memory(type, std::vector(parts_of(type), builder.constant(memory_type(type), false)));
}

Number choose(Value condition, const Number& if_true, const Number& if_false) {
  std::vector<Value> parts = if_true.parts();
  const std::vector<Value> others = if_false.parts();
  for (std::size_t i = 0; i < parts.size(); ++i) parts[i] = select(condition, parts[i], others[i]);
  return {if_true.type(), std::move(parts)};
}

NumberStore::NumberStore(Builder& builder, const std::string& name, Type type, std::int64_t count)
    : type_(type), places_(parts_of(type)) {
  for (Value& place : places_) place = builder.array(name, memory_type(type), count);
}

NumberStore::NumberStore(const std::string& name, const Number& initial)
    : type_(initial.type()), places_(memory_parts(initial)) {
  for (Value& place : places_) place = place.builder->variable(name, place);
}

Number NumberStore::load(Value index) const {
  std::vector<Value> parts = places_;
  for (Value& part : parts) part = part.builder->load(part, index);
  return from_memory(type_, parts);
}

void NumberStore::store(Value index, const Number& value) const {
  const std::vector<Value> parts = memory_parts(value);
  for (std::size_t i = 0; i < parts.size(); ++i) index.builder->store(places_[i], index, parts[i]);
}

Number NumberStore::read() const {
  std::vector<Value> parts = places_;
  for (Value& part : parts) part = part.builder->read(part);
  return from_memory(type_, parts);
}

void NumberStore::assign(const Number& value) const {
  const std::vector<Value> parts = memory_parts(value);
  for (std::size_t i = 0; i < parts.size(); ++i) parts[i].builder->assign(places_[i], parts[i]);
}

Value sort_key(Value part, Type type) {
  Builder& builder = *part.builder;
  const int size = size_of(type);
  const Value bits = builder.convert(builder.bitcast(part, integer_type(false, size)),
                                     size == 8 ? Type::u64 : Type::u32);
  const std::uint64_t sign = std::uint64_t{1} << (8 * size - 1);
  if (type == Type::b8) return minimum(bits, 1);
  if (kind_of(type) == Kind::integer) return is_signed(type) ? bits ^ sign : bits;
  if (size >= 4) {
    // As a signed integer, a negative number's absolute value is the sign bit less its magnitude.
    const Value folded = call(Op::abs, {builder.bitcast(bits, integer_type(true, size))});
    const Value key = builder.bitcast(folded, bits.type()) ^ ((bits & sign) ^ sign);
    return select(call(Op::isnan, {builder.bitcast(bits, type)}), sign - 1 + sign, key);
  }
  const std::uint64_t infinite_bits = type == Type::f16 ? 0x7c00 : 0x7f80;
  const Value magnitude = bits & (sign - 1);
  // Negate without selecting on the sign: a host compiler may branch, and mispredict half the time.
  const Value negates = -(bits >> (8 * size - 1));
  return select(magnitude > infinite_bits, sign - 1 + sign, (magnitude ^ negates) - negates + sign);
}

}  // namespace weft::detail::ir
