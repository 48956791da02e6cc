// The instructions of a loop nest that turn data into positions: checks and binary searches.
#include "codegen/bounds.hpp"
#include "core/reports.hpp"
#include "loops/nest_writer.hpp"

namespace weft::detail {

using ir::Number;
using ir::Value;

const std::vector<Value>& NestWriter::numbers_of(const Instruction& instruction) {
  std::vector<Value>& values = numbers_[&instruction];
  while (values.size() < instruction.numbers.size())
    values.push_back(number("given", instruction.numbers[values.size()], Type::i64));
  return values;
}

Value NestWriter::checked(const Instruction& instruction, Value index) {
  const std::vector<Value>& given = numbers_of(instruction);
  index = convert(index.type() == Type::u64 ? ir::minimum(index, INT64_MAX) : index, Type::i64);
  const Value position = index + ir::select(index < 0, given[1], 0);
  const Value inside = convert(position, Type::u64) < convert(given[0], Type::u64);
  if (!status_)
    status_ = bound("status", Type::u64, ir::Passing::write_pointer, {Slot::Role::status}, 0);
  const Value status = *status_;
  when(!inside, [&] {
    ir::store_first_fault(status, convert(given[2], Type::u64) << fault_label_shift |
                                      std::uint64_t{message_array_number} << fault_array_shift |
                                      ir::fault_index_bits(index));
  });
  return ir::select(inside, position, -1);
}

// The number of iterations depends only on the length, so the items of a subgroup never diverge.
Value NestWriter::searched(const Instruction& instruction, const Number& wanted) {
  const std::vector<Value>& given = numbers_of(instruction);
  const Access& sorted = nest_.reads[instruction.slot];
  const auto key_of = [&](const Number& element) {
    return ir::sort_key(ir::memory_parts(ir::convert(element, wanted.type()))[0], wanted.type());
  };
  const Value key = key_of(wanted);
  const Value first = variable("first", constant(Type::i64, 0));
  const Value candidates = variable("candidates", given[0] + 1);
  forever([&] {
    const Value half = read(candidates) >> 1;
    when(ir::equal(half, 0), [&] { jump(true); });
    const Value part = load(pointer(sorted), (read(first) + half - 1) * given[1]);
    const Value other = key_of(ir::from_memory(sorted.type, {&part, 1}));
    const Value is_before = (other < key) | (ir::equal(other, key) & (given[2] > 0));
    assign(first, read(first) + (half & -convert(is_before, Type::i64)));
    assign(candidates, read(candidates) - half);
  });
  return read(first);
}

}  // namespace weft::detail
