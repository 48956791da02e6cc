// Struct elements in kernels. They are held as words, and fields are extracted with shifts.
#include "codegen/number.hpp"

namespace weft::detail::ir {
namespace {

/// Calls `visit(part, word, shift)` with the position of each memory part of a field.
template <class Visit>
void for_each_part(Type record, int offset, Type type, const Visit& visit) {
  const int word_size = size_of(memory_type(record));
  for (int part = 0; part < parts_of(type); ++part, offset += size_of(memory_type(type))) {
    visit(part, offset / word_size, offset % word_size * 8);
  }
}

}  // namespace

Number extract(const Number& record, int offset, Type type) {
  Builder& builder = *record.words[0].builder;
  const Type bits = integer_type(false, size_of(memory_type(type)));
  std::vector<Value> parts;
  for_each_part(record.type(), offset, type, [&](int /*part*/, int word, int shift) {
    const Value moved = shift == 0 ? record.words[word] : record.words[word] >> shift;
    parts.push_back(builder.bitcast(builder.convert(moved, bits), memory_type(type)));
  });
  return from_memory(type, parts);
}

Number insert(Number record, int offset, const Number& field) {
  Builder& builder = *record.words[0].builder;
  const Type word_type = memory_type(record.type());
  const int size = size_of(memory_type(field.type()));
  const std::vector<Value> parts = memory_parts(field);
  for_each_part(record.type(), offset, field.type(), [&](int part, int word, int shift) {
    Value bits =
        builder.convert(builder.bitcast(parts[part], integer_type(false, size)), word_type);
    if (size < size_of(word_type)) {
      const Value mask = builder.constant(word_type, ((std::uint64_t{1} << 8 * size) - 1) << shift);
      bits = (record.words[word] & call(Op::bitwise_not, {mask})) |
             call(Op::left_shift, {bits, shift});
    }
    record.words[word] = bits;
  });
  return record;
}

}  // namespace weft::detail::ir
