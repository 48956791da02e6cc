// Loop fission: splits a loop over lanes at its barriers, so that one thread can run a group.
#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "codegen/host_passes.hpp"

namespace weft::detail::ir {
namespace {

class Splitter {
 public:
  Splitter(Kernel& kernel, Id loop) : kernel_(kernel), loop_(loop) {}

  Block run() {
    const Block body = std::exchange(kernel_[loop_].body, {});
    const Block pieces = cut(body);
    for (const Id id : pieces) find_crossings(id, std::nullopt);
    Block result = rewrite(pieces);
    for (auto& [id, instruction] : pending_) kernel_[id] = std::move(instruction);
    return result;
  }

 private:
  /// Whether the loop must be split at or inside this instruction. A jump is a cut only if its loop
  /// contains another cut; `in_loop` is set inside a loop that is not yet known to contain one.
  bool holds_cut(Id id, bool in_loop = false) const {
    const Instruction& instruction = kernel_[id];
    const auto holds = [&](Id inner) {
      return holds_cut(inner, in_loop || instruction.code != Code::when);
    };
    return instruction.code == Code::barrier || instruction.code == Code::vector_call ||
           (instruction.code == Code::jump && !in_loop) ||
           std::ranges::any_of(instruction.body, holds) ||
           std::ranges::any_of(instruction.otherwise, holds);
  }

  /// Gathers each run of instructions between cuts into a segment: a copy of the loop.
  Block cut(const Block& block) {
    Block result;
    std::optional<Id> segment;
    for (const Id id : block) {
      if (holds_cut(id)) {
        segment.reset();
        Block body = cut(Block(kernel_[id].body));
        Block otherwise = cut(Block(kernel_[id].otherwise));
        kernel_[id].body = std::move(body);
        kernel_[id].otherwise = std::move(otherwise);
        if (kernel_[id].code != Code::barrier) result.push_back(id);
        continue;
      }
      if (!segment) {
        segment = kernel_.add(kernel_[loop_]);
        segments_.insert(*segment);
        result.push_back(*segment);
      }
      kernel_[*segment].body.push_back(id);
      defining_segment_[id] = *segment;
    }
    return result;
  }

  bool crosses(Id value, std::optional<Id> segment) const {
    const auto found = defining_segment_.find(value);
    return found != defining_segment_.end() && found->second != segment;
  }

  /// Index arithmetic is recomputed instead of spilled, so that the C compiler still sees that
  /// accesses are contiguous.
  bool is_repeatable(Id value) {
    if (!defining_segment_.contains(value)) return true;
    if (kernel_[value].code != Code::arithmetic) return false;
    if (const auto known = repeatable_.find(value); known != repeatable_.end())
      return known->second;
    return repeatable_[value] = std::ranges::all_of(kernel_[value].operands,
                                                    [&](Id id) { return is_repeatable(id); });
  }

  void find_crossings(Id id, std::optional<Id> segment) {
    if (segments_.contains(id)) segment = id;
    const Instruction instruction = kernel_[id];
    for (const Id value : instruction.operands) {
      if (!crosses(value, segment) || spills_.contains(value) || is_repeatable(value)) continue;
      spills_[value] = kernel_.add(
          {Code::array, kernel_[value].type, {}, kernel_[loop_].immediate, Op::add, "kept"});
    }
    for (const Id inner : instruction.body) find_crossings(inner, segment);
    for (const Id inner : instruction.otherwise) find_crossings(inner, segment);
  }

  /// Outside a segment a value is the same for all lanes, so lane 0's copy is read.
  Id lane_in(std::optional<Id> segment) {
    return segment ? *segment : kernel_.add({Code::constant, kernel_[loop_].type});
  }

  /// Makes `value` available in `segment`, appending any reload or recomputation to `block`.
  Id fetch(Id value, std::optional<Id> segment, Block& block, std::map<Id, Id>& fetched) {
    if (value == loop_) return lane_in(segment);
    if (!crosses(value, segment)) return value;
    if (const auto known = fetched.find(value); known != fetched.end()) return known->second;
    Instruction copy = kernel_[value];
    if (is_repeatable(value)) {
      for (Id& operand : copy.operands) operand = fetch(operand, segment, block, fetched);
    } else {
      copy = {Code::load, copy.type, operand_list({spills_.at(value), lane_in(segment)})};
    }
    block.push_back(kernel_.add(std::move(copy)));
    return fetched[value] = block.back();
  }

  Block rewrite(const Block& block, std::optional<Id> segment = std::nullopt) {
    Block result;
    std::map<Id, Id> fetched;
    for (const Id id : block) {
      Instruction instruction = kernel_[id];
      if (segment) redirect_variable(id, instruction);
      for (Id& operand : instruction.operands) operand = fetch(operand, segment, result, fetched);
      instruction.body = rewrite(instruction.body, segments_.contains(id) ? id : segment);
      instruction.otherwise = rewrite(instruction.otherwise, segment);
      result.push_back(id);
      if (spills_.contains(id) && instruction.code != Code::store) {
        result.push_back(kernel_.add(
            {Code::store, instruction.type, operand_list({spills_[id], lane_in(segment), id})}));
      }
      pending_.emplace_back(id, std::move(instruction));
    }
    return result;
  }

  /// Replaces a variable that is live across a cut by an element of its spill array.
  void redirect_variable(Id id, Instruction& instruction) const {
    const bool is_access = instruction.code == Code::read || instruction.code == Code::assign;
    if (!is_access && instruction.code != Code::variable) return;
    const auto spill = spills_.find(is_access ? instruction.operands[0] : id);
    if (spill == spills_.end()) return;
    Operands operands = operand_list({spill->second, loop_});
    if (instruction.code != Code::read) operands.push_back(instruction.operands.back());
    instruction = {instruction.code == Code::read ? Code::load : Code::store, instruction.type,
                   operands};
  }

  Kernel& kernel_;
  Id loop_;
  std::set<Id> segments_;
  std::map<Id, Id> defining_segment_;  ///< the segment at whose top level a value is defined
  std::map<Id, Id> spills_;            ///< the array that carries a value across cuts
  std::map<Id, bool> repeatable_;
  /// Rewritten instructions are applied at the end, so that recomputing copies original operands.
  std::vector<std::pair<Id, Instruction>> pending_;
};

}  // namespace

Block split_at_barriers(Kernel& kernel, Id loop) { return Splitter(kernel, loop).run(); }

}  // namespace weft::detail::ir
