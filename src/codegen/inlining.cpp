// Clones a kernel's instructions, with its parameters, arrays and group index replaced.
#include "codegen/inlining.hpp"

#include <algorithm>

#include "support/integers.hpp"
#include "support/text.hpp"

namespace weft::detail::ir {
namespace {

/// Rounded up, so that the next array is aligned for vectors too.
std::int64_t padded_bytes(const Instruction& array) {
  constexpr std::int64_t alignment = 16;
  return round_up(static_cast<std::int64_t>(array.immediate) * size_of(array.type), alignment);
}

/// How many leading operands are pairs of a memory and an index.
std::size_t address_operands(Code code) {
  if (code == Code::copy_to_local) return 4;
  const bool has_one = code == Code::load || code == Code::store || code == Code::load_vector ||
                       code == Code::store_vector || code == Code::atomic ||
                       code == Code::address || code == Code::load_fragments;
  return has_one ? 2 : 0;
}

class Inliner {
 public:
  Inliner(Builder& out, const Kernel& kernel, const InlinedArguments& arguments, Value group,
          const std::optional<Value>& scratch)
      : out_(out), kernel_(kernel), arguments_(arguments), group_(group), scratch_(scratch) {}

  void copy(const Block& block) {
    for (const Id id : block) {
      const Instruction& old = kernel_[id];
      Instruction made{old.code, old.type, old.operands, old.immediate, old.op, old.name};
      // No copy may outlast the barrier after this kernel, as the next one reuses its memory.
      if (old.code == Code::copy_to_local) made.immediate = 1;
      const std::size_t addresses = address_operands(old.code);
      for (std::size_t i = addresses; i < old.operands.size(); ++i)
        made.operands[i] = value_of(old.operands[i]).id;
      for (std::size_t i = 0; i < addresses; i += 2) {
        const auto [memory, index] =
            address_of(old.operands[i])
                .element(kernel_[old.operands[i]].type, value_of(old.operands[i + 1]));
        made.operands[i] = memory.id;
        made.operands[i + 1] = index.id;
      }
      const auto body = [&](Value own) {
        values_[id] = own;
        copy(old.body);
      };
      out_.adopt(std::move(made), body, [&] { copy(old.otherwise); });
    }
  }

 private:
  Value value_of(Id id) {
    const Instruction& old = kernel_[id];
    switch (old.code) {
      case Code::constant: return out_.constant_at(old.type, &old.immediate);
      case Code::parameter: return std::get<Value>(arguments_[old.immediate]);
      case Code::group_index: return group_;
      case Code::item_index: return out_.item_index();
      default: return values_[id];
    }
  }

  Address address_of(Id id) {
    const Instruction& old = kernel_[id];
    if (old.code == Code::alias) return address_of(old.operands[0]);
    if (old.code == Code::parameter) return std::get<Address>(arguments_[old.immediate]);
    const auto [known, is_new] = arrays_.try_emplace(id);
    const auto count = static_cast<std::int64_t>(old.immediate);
    if (!is_new) return known->second;
    if (old.code == Code::private_array)
      return known->second = {out_.private_array(old.type, count)};
    if (!scratch_) return known->second = {out_.array(old.name, old.type, count)};
    known->second = {*scratch_, scratch_used_};
    scratch_used_ += padded_bytes(old);
    return known->second;
  }

  Builder& out_;
  const Kernel& kernel_;
  const InlinedArguments& arguments_;
  Value group_;
  std::optional<Value> scratch_;
  std::int64_t scratch_used_ = 0;
  std::vector<Value> values_ = std::vector<Value>(kernel_.instructions.size());
  std::map<Id, Address> arrays_;
};

}  // namespace

std::pair<Value, Value> Address::element(Type type, Value index) const {
  Builder& out = *memory.builder;
  if (offset % size_of(type) != 0) throw_bug("an inlined kernel has a misaligned pointer");
  if (offset == 0 && !row) return {out.alias(memory, type), index};
  const bool is_narrow = index.type() == Type::i32 && out.kernel()[memory.id].code == Code::array;
  Value shifted = out.convert(index, is_narrow ? Type::i32 : Type::i64) + offset / size_of(type);
  if (row) shifted = shifted + out.convert(*row / size_of(type), shifted.type());
  return {out.alias(memory, type), shifted};
}

std::int64_t scratch_bytes(const Kernel& kernel) {
  std::int64_t bytes = 0;
  for (const Instruction& instruction : kernel.instructions)
    bytes += instruction.code == Code::array ? padded_bytes(instruction) : 0;
  return bytes;
}

bool has_collectives(const Kernel& kernel) {
  return std::ranges::any_of(kernel.instructions, [](const Instruction& it) {
    return it.code == Code::array || is_collective(it.code);
  });
}

void inline_group(Builder& out, const Kernel& kernel, const InlinedArguments& arguments,
                  Value group, const std::optional<Value>& scratch) {
  Inliner(out, kernel, arguments, group, scratch).copy(kernel.body);
}

}  // namespace weft::detail::ir
