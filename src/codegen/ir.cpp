// The checker and the fingerprint of the kernel IR, and the names of its types.
#include "codegen/ir.hpp"

#include <algorithm>

#include "support/text.hpp"

namespace weft::detail::ir {
namespace {

class Checker {
 public:
  explicit Checker(const Kernel& kernel) : kernel_(kernel), visible_(kernel.instructions.size()) {}

  void check(const Block& block) {
    for (const Id id : block) {
      const Instruction& instruction = kernel_[id];
      for (const Id operand : instruction.operands) {
        require(is_global(kernel_[operand].code) || visible_[operand], id,
                "uses a value outside its block");
      }
      require(!is_complex(instruction.type) && types_fit(instruction), id,
              "has operands of the wrong type");
      visible_[id] = true;
      check(instruction.body);
      check(instruction.otherwise);
      if (has_body(instruction.code)) visible_[id] = false;
    }
    for (const Id id : block) visible_[id] = false;
  }

 private:
  void require(bool holds, Id id, const char* fault) const {
    if (!holds) throw_bug(text("instruction {} of the kernel {} {}", id, kernel_.name, fault));
  }

  bool types_fit(const Instruction& instruction) const {
    const auto& operands = instruction.operands;
    const auto type = [&](std::size_t i) { return kernel_[operands[i]].type; };
    const auto all_from = [&](std::size_t first, Type wanted) {
      return std::all_of(operands.begin() + first, operands.end(),
                         [&](Id id) { return kernel_[id].type == wanted; });
    };
    switch (instruction.code) {
      case Code::operation:
        if (instruction.op == Op::where)
          return type(0) == Type::b8 && all_from(1, instruction.type);
        return all_from(0, type(0)) && !is_half(type(0));
      case Code::arithmetic:
      case Code::loop: return all_from(0, instruction.type) && kind_of(type(0)) == Kind::integer;
      case Code::bitcast: return size_of(type(0)) == size_of(instruction.type);
      case Code::assign: return kernel_[operands[0]].code == Code::variable && all_from(1, type(0));
      case Code::load:
      case Code::load_vector:
      case Code::atomic:
      case Code::store:
      case Code::store_vector: return kind_of(type(1)) == Kind::integer && all_from(2, type(0));
      case Code::when: return type(0) == Type::b8;
      default: return true;
    }
  }

  const Kernel& kernel_;
  std::vector<bool> visible_;
};

}  // namespace

const char* short_name(Type type) {
  constexpr const char* names[] = {"b8",  "i8",  "i16",  "i32", "i64", "u8",  "u16", "u32",
                                   "u64", "f16", "bf16", "f32", "f64", "c64", "c128"};
  return is_record(type) ? "struct" : names[static_cast<int>(type)];
}

void check(const Kernel& kernel) { Checker(kernel).check(kernel.body); }

Hash fingerprint(const Kernel& kernel) {
  std::vector<std::uint32_t> words;
  const auto add = [&](auto... numbers) {
    (words.push_back(static_cast<std::uint32_t>(numbers)), ...);
  };
  const auto add_list = [&](const auto& list) {
    add(list.size());
    words.insert(words.end(), list.begin(), list.end());
  };
  add_list(kernel.name);
  add(kernel.group_size, kernel.resident_groups, kernel.parameters.size());
  for (const Parameter& parameter : kernel.parameters) add(parameter.type, parameter.passing);
  add_list(kernel.body);
  for (const Instruction& instruction : kernel.instructions) {
    add(instruction.code, instruction.type, instruction.op, instruction.immediate,
        instruction.immediate >> 32);
    add_list(instruction.operands);
    add_list(instruction.name);
    add_list(instruction.body);
    add_list(instruction.otherwise);
  }
  return hash_words(words);
}

}  // namespace weft::detail::ir
