// Rewrites a kernel for the host.
#include "codegen/host_passes.hpp"

#include <algorithm>
#include <map>
#include <optional>

#include "codegen/spelling.hpp"

namespace weft::detail::ir {
namespace {

/// The most elements in a host vector. Vector calls pad their arrays to a multiple of this.
constexpr std::uint64_t widest_vector = 16;

class HostLowering {
 public:
  HostLowering(Kernel& kernel, const Target& target) : kernel_(kernel), target_(target) {}

  void run() {
    if (kernel_.group_size > 1) wrap_in_item_loop();
    kernel_.body = rewrite(Block(kernel_.body), std::nullopt, false);
    for (const auto& [array, lanes] : private_lanes_) kernel_[array].immediate *= lanes;
  }

 private:
  void wrap_in_item_loop() {
    const auto size = static_cast<std::uint64_t>(kernel_.group_size);
    const Id count = kernel_.add({Code::constant, Type::i32, {}, size});
    const Code code = target_.has_groups() ? Code::items : Code::lanes;
    const std::uint64_t room = (size + widest_vector - 1) / widest_vector * widest_vector;
    const Id loop =
        kernel_.add({code, Type::i32, operand_list({count}), room, Op::add, "item", kernel_.body});
    for (Instruction& instruction : kernel_.instructions) {
      for (Id& operand : instruction.operands) {
        if (kernel_[operand].code == Code::item_index) operand = loop;
      }
    }
    kernel_.body = {loop};
  }

  /// `loop` is the enclosing loop over lanes or items. Nested control flow may differ between
  /// lanes, so only math directly in that loop, where `in_step` is set, becomes vector calls.
  Block rewrite(const Block& block, std::optional<Id> loop, bool in_step) {
    Block result;
    for (const Id id : block) {
      const Instruction instruction = kernel_[id];
      const bool is_lane_loop = instruction.code == Code::lanes || instruction.code == Code::items;
      Block body =
          rewrite(instruction.body, is_lane_loop ? id : loop, instruction.code == Code::lanes);
      Block otherwise = rewrite(instruction.otherwise, loop, false);
      kernel_[id].body = std::move(body);
      kernel_[id].otherwise = std::move(otherwise);
      if (is_lane_loop) {
        for (const Id piece : split_at_barriers(kernel_, id)) result.push_back(piece);
        continue;
      }
      if (loop) rewrite_in_lane(id, *loop, in_step, result);
      result.push_back(id);
    }
    return result;
  }

  void rewrite_in_lane(Id id, Id loop, bool in_step, Block& block) {
    const Code code = kernel_[id].code;
    if (code == Code::shuffle) {
      shuffle_through_array(id, loop, block);
    } else if (code == Code::ballot || code == Code::match) {
      const Id votes = publish(kernel_[id].operands[0], loop, block);
      kernel_[id].operands = operand_list({votes, loop});
    } else if (code == Code::multiply_fragments || code == Code::load_fragments) {
      publish_fragments(id, loop, block);
    } else if (code == Code::load || code == Code::store) {
      move_to_own_part(id, loop, block);
    } else if (in_step && has_vector_form(kernel_[id])) {
      call_on_arrays(id, loop, block);
    }
  }

  Id append(Instruction instruction, Block& block) {
    block.push_back(kernel_.add(std::move(instruction)));
    return block.back();
  }

  /// The private arrays of all lanes are concatenated into one, so offset the index by the lane's.
  void move_to_own_part(Id id, Id loop, Block& block) {
    const Operands operands = kernel_[id].operands;
    const Id array = memory_of(kernel_, operands[0]);
    if (kernel_[array].code != Code::private_array) return;
    private_lanes_[array] = kernel_[loop].immediate;
    const Type type = kernel_[operands[1]].type;
    const std::uint64_t count =
        kernel_[array].immediate * size_of(kernel_[array].type) / size_of(kernel_[id].type);
    const Id size = kernel_.add({Code::constant, type, {}, count});
    const Id lane = append({Code::convert, type, operand_list({loop})}, block);
    const Id start =
        append({Code::arithmetic, type, operand_list({lane, size}), 0, Op::multiply}, block);
    const Id index = append({Code::arithmetic, type, operand_list({start, operands[1]})}, block);
    kernel_[id].operands[1] = index;
  }

  /// Stores each lane's `value` in an array, between barriers, so that all lanes can read it.
  Id publish(Id value, Id loop, Block& block) {
    append({Code::barrier}, block);
    const Id array = share(value, 0, loop, block);
    append({Code::barrier}, block);
    return array;
  }

  /// Replaces each operand that other lanes need, a word or an index, by an array of it.
  void publish_fragments(Id id, Id loop, Block& block) {
    Operands operands = kernel_[id].operands;
    const bool is_load = kernel_[id].code == Code::load_fragments;
    append({Code::barrier}, block);
    if (is_load)
      operands[1] = append({Code::convert, Type::i32, operand_list({operands[1]})}, block);
    for (std::size_t slot = is_load ? 1 : 0; slot < operands.size(); ++slot) {
      if (kernel_[operands[slot]].type != Type::f32)
        operands[slot] = share(operands[slot], slot, loop, block);
    }
    append({Code::barrier}, block);
    operands.push_back(loop);
    kernel_[id].operands = std::move(operands);
  }

  bool has_vector_form(const Instruction& instruction) const {
    if (instruction.code != Code::operation) return false;
    std::string name(library_function(instruction.op, instruction.type));
    if (instruction.type == Type::f32) name += 'f';
    return std::ranges::count(target_.vector_functions, name) > 0;
  }

  /// Stores `value` in a scratch array at the lane's position, and returns the array.
  Id share(Id value, std::size_t slot, Id loop, Block& block) {
    const Type type = kernel_[value].type;
    const std::uint64_t size = kernel_[loop].immediate;
    const auto [entry, is_new] = scratch_.try_emplace({type, slot, size});
    if (is_new) entry->second = kernel_.add({Code::array, type, {}, size, Op::add, "scratch"});
    block.push_back(kernel_.add({Code::store, type, operand_list({entry->second, loop, value})}));
    return entry->second;
  }

  // As on a GPU, only the low bits of the source's index count, so it is in the reader's subgroup.
  void shuffle_through_array(Id id, Id loop, Block& block) {
    const auto add = [&](Code code, Op op, Id a, Id b) {
      return append({code, Type::i32, operand_list({a, b}), 0, op}, block);
    };
    const Id array = publish(kernel_[id].operands[0], loop, block);
    const Id width = kernel_.add(
        {Code::constant, Type::i32, {}, static_cast<std::uint64_t>(target_.subgroup_width)});
    const Id first =
        add(Code::arithmetic, Op::subtract, loop, add(Code::arithmetic, Op::fmod, loop, width));
    const Id source = add(Code::arithmetic, Op::add, first,
                          add(Code::operation, Op::mod, kernel_[id].operands[1], width));
    kernel_[id] = {Code::load, Type::u32, operand_list({array, source})};
  }

  // Every element goes through the same vector function, so its result never depends on position.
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
  std::map<Id, std::uint64_t> private_lanes_;
  std::map<std::tuple<Type, std::size_t, std::uint64_t>, Id> scratch_;
};

}  // namespace

void lower_for_host(Kernel& kernel, const Target& target) { HostLowering(kernel, target).run(); }

}  // namespace weft::detail::ir
