// Elements of every type, in terms of the IR's real scalars.
#pragma once

#include "codegen/builder.hpp"

namespace weft::detail::ir {

/// An element of any type. A complex number is a pair of values, a struct is its `words`, and any
/// other number has only `real`.
struct Number {
  Number() = default;
  Number(Value only) : real(only) {}
  Number(Value real_part, Value imaginary_part) : real(real_part), imaginary(imaginary_part) {}
  /// The inverse of `parts`.
  Number(Type whole, std::vector<Value> all_parts);

  bool is_pair() const { return imaginary.builder != nullptr; }
  Type type() const;
  std::vector<Value> parts() const;

  Value real;
  Value imaginary;
  std::vector<Value> words;
  Type record{};  ///< the struct's type, if there are `words`
};

/// The operands must have the types that the operation's rule gives them. A 16-bit float is
/// computed as float and rounded back.
Number apply(Op op, std::span<const Number> operands);
/// Complex to real drops the imaginary part. Floating to integer truncates and saturates, and
/// takes NaN to 0.
Number convert(const Number& number, Type type);

/// An element lies in memory as `parts_of(type)` scalars of `memory_type(type)`: its memory parts.
constexpr Type memory_type(Type type) {
  return type == Type::b8 || is_record(type) ? integer_type(false, align_of(type))
                                             : real_type(type);
}
constexpr int parts_of(Type type) { return size_of(type) / align_of(type); }

Number from_memory(Type type, std::span<const Value> parts);
void append_memory_parts(const Number& number, std::vector<Value>& parts);
std::vector<Value> memory_parts(const Number& number);
Number zero_of(Builder& builder, Type type);

Number choose(Value condition, const Number& if_true, const Number& if_false);

/// Elements of one type in local memory or in variables, with one array or variable for each part.
class NumberStore {
 public:
  /// An array of `count` elements that the group shares.
  NumberStore(Builder& builder, const std::string& name, Type type, std::int64_t count);
  /// A variable.
  NumberStore(const std::string& name, const Number& initial);

  Number load(Value index) const;
  void store(Value index, const Number& value) const;
  Number read() const;
  void assign(const Number& value) const;

 private:
  Type type_;
  std::vector<Value> places_;
};

/// Maps an element's memory part to an unsigned key of at least 32 bits, in the order of sorts:
/// both zeros are equal, and every NaN is last.
Value sort_key(Value part, Type type);

/// These read and replace the field at `offset` bytes into a struct.
Number extract(const Number& record, int offset, Type type);
Number insert(Number record, int offset, const Number& field);

Number apply_complex(Op op, std::span<const Number> operands);

}  // namespace weft::detail::ir
