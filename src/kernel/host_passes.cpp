// Rewrites a kernel for the host.
#include "kernel/host_passes.hpp"

#include <algorithm>
#include <map>
#include <optional>

#include "kernel/spelling.hpp"

namespace weft::detail::ir {
namespace {

class HostLowering {
 public:
  HostLowering(Kernel& kernel, const Target& target) : kernel_(kernel), target_(target) {}

  void run() {
    if (kernel_.group_size > 1) wrap_in_item_loop();
    kernel_.body = rewrite(Block(kernel_.body), std::nullopt);
  }

 private:
  void wrap_in_item_loop() {
    const auto size = static_cast<std::uint64_t>(kernel_.group_size);
    const Id count = kernel_.add({Code::constant, Type::i32, {}, size});
    const Id loop = kernel_.add(
        {Code::items, Type::i32, operand_list({count}), size, Op::add, "item", kernel_.body});
    for (Instruction& instruction : kernel_.instructions) {
      for (Id& operand : instruction.operands) {
        if (kernel_[operand].code == Code::item_index) operand = loop;
      }
    }
    kernel_.body = {loop};
  }

  /// `loop` is the enclosing loop over lanes or items.
  Block rewrite(const Block& block, std::optional<Id> loop) {
    Block result;
    for (const Id id : block) {
      const Instruction instruction = kernel_[id];
      if (instruction.code == Code::lanes || instruction.code == Code::items) {
        Block body = rewrite(instruction.body, id);
        kernel_[id].body = std::move(body);
        for (const Id piece : split_at_barriers(kernel_, id)) result.push_back(piece);
        continue;
      }
      if (has_body(instruction.code)) {
        // Control within a lane may differ between lanes, so its math stays scalar.
        const auto inner = loop && kernel_[*loop].code == Code::items ? loop : std::nullopt;
        Block body = rewrite(instruction.body, inner);
        Block otherwise = rewrite(instruction.otherwise, inner);
        kernel_[id].body = std::move(body);
        kernel_[id].otherwise = std::move(otherwise);
      } else if (loop && instruction.code == Code::shuffle) {
        shuffle_through_array(id, *loop, result);
      } else if (loop && kernel_[*loop].code == Code::lanes && has_vector_form(instruction)) {
        call_on_arrays(id, *loop, result);
      }
      result.push_back(id);
    }
    return result;
  }

  bool has_vector_form(const Instruction& instruction) const {
    if (instruction.code != Code::operation) return false;
    std::string name(library_function(instruction.op, instruction.type));
    if (instruction.type == Type::f32) name += 'f';
    return std::ranges::count(target_.vector_functions, name) > 0;
  }

  /// Stores `value` in a scratch array at the lane's position, and gives the array.
  Id share(Id value, std::size_t slot, Id loop, Block& block) {
    const Type type = kernel_[value].type;
    const std::uint64_t size = kernel_[loop].immediate;
    const auto [entry, is_new] = scratch_.try_emplace({type, slot, size});
    if (is_new) entry->second = kernel_.add({Code::array, type, {}, size, Op::add, "scratch"});
    block.push_back(kernel_.add({Code::store, type, operand_list({entry->second, loop, value})}));
    return entry->second;
  }

  // As on a GPU, only the low bits of the source's index count: it is in the reader's subgroup.
  void shuffle_through_array(Id id, Id loop, Block& block) {
    const auto add = [&](Code code, Op op, Id a, Id b) {
      block.push_back(kernel_.add({code, Type::i32, operand_list({a, b}), 0, op}));
      return block.back();
    };
    block.push_back(kernel_.add({Code::barrier}));
    const Id array = share(kernel_[id].operands[0], 0, loop, block);
    block.push_back(kernel_.add({Code::barrier}));
    const Id width = kernel_.add(
        {Code::constant, Type::i32, {}, static_cast<std::uint64_t>(target_.subgroup_width)});
    const Id first =
        add(Code::arithmetic, Op::subtract, loop, add(Code::arithmetic, Op::fmod, loop, width));
    const Id source = add(Code::arithmetic, Op::add, first,
                          add(Code::operation, Op::mod, kernel_[id].operands[1], width));
    kernel_[id] = {Code::load, Type::u32, operand_list({array, source})};
  }

  // Every element goes through the same vector function, so its bits never depend on its position.
  void call_on_arrays(Id id, Id loop, Block& block) {
    const Instruction operation = kernel_[id];
    Instruction call{Code::vector_call, operation.type, kernel_[loop].operands, 0, operation.op};
    for (std::size_t slot = 0; slot < operation.operands.size(); ++slot) {
      call.operands.push_back(share(operation.operands[slot], slot, loop, block));
    }
    kernel_[id] = {Code::load, operation.type, operand_list({call.operands[1], loop})};
    block.push_back(kernel_.add(std::move(call)));
  }

  Kernel& kernel_;
  const Target& target_;
  std::map<std::tuple<Type, std::size_t, std::uint64_t>, Id> scratch_;
};

}  // namespace

void lower_for_host(Kernel& kernel, const Target& target) { HostLowering(kernel, target).run(); }

}  // namespace weft::detail::ir
