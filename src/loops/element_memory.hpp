// Loads and stores of whole elements, for kernels that are written without a loop nest.
#pragma once

#include "codegen/number.hpp"
#include "loops/lowering.hpp"
#include "loops/step_writer.hpp"

namespace weft::detail {

class ElementMemory {
 public:
  ElementMemory(StepWriter& out, const std::string& name, const BufferRef& buffer,
                ir::Passing passing = ir::Passing::read_pointer)
      : type_(buffer.layout.type),
        memory_(out.bound(name, ir::memory_type(type_), passing, buffer.slot, buffer.offset)) {}

  ir::Number load(ir::Value index) const {
    const int count = ir::parts_of(type_);
    std::vector<ir::Value> parts(count);
    for (int part = 0; part < count; ++part)
      parts[part] = index.builder->load(memory_, index * count + part);
    return ir::from_memory(type_, parts);
  }

  void store(ir::Value index, const ir::Number& element) const {
    for (int part = 0; const ir::Value& value : ir::memory_parts(element))
      index.builder->store(memory_, index * ir::parts_of(type_) + part++, value);
  }

 private:
  Type type_;
  ir::Value memory_;
};

inline ir::Number plus(const ir::Number& a, const ir::Number& b) {
  return ir::apply(Op::add, std::array{a, b});
}
inline ir::Number times(const ir::Number& a, const ir::Number& b) {
  return ir::apply(Op::multiply, std::array{a, b});
}

}  // namespace weft::detail
