// Follows the item's indices through a tape, to the stores that every item reaches.
#include "kernel/overwrites.hpp"

#include <algorithm>

namespace weft::detail {
namespace {

class StoreSearch {
 public:
  StoreSearch(const KernelTape& tape, const KernelForm& form)
      : tape_(tape), form_(form), is_assigned_(tape.entries.size()) {
    std::span<const Id> rest = tape.operands;
    for (const KernelTape::Entry& entry : tape.entries) {
      operands_.push_back(rest.first(entry.operand_count));
      rest = rest.subspan(entry.operand_count);
      if (entry.code == Code::store) is_assigned_[operands_.back()[0]] = true;
    }
  }

  std::vector<bool> run() const {
    std::vector<bool> stored(form_.arguments.size());
    std::vector<bool> reached_by_all{true};  // for each open body
    for (Id id = 0; id < operands_.size(); ++id) {
      const Code code = code_of(id);
      const std::span<const Id> in = operands_[id];
      if (code == Code::end) {
        reached_by_all.pop_back();
      } else if (code >= Code::when && code < Code::end) {
        reached_by_all.push_back(reached_by_all.back() && code == Code::when &&
                                 code_of(origin_of(in[0])) == Code::in_range);
      } else if (code == Code::store && reached_by_all.back() && is_own_element(in[0], in[1])) {
        stored[tape_.entries[operands_[in[0]][0]].immediate] = true;
      }
    }
    return stored;
  }

 private:
  using Code = KernelTape::Code;
  using Id = KernelTape::Id;

  Code code_of(Id id) const { return tape_.entries[id].code; }

  /// Follows copies and wide integer conversions back to the entry that computed the value.
  Id origin_of(Id id) const {
    const Type type = tape_.entries[id].type;
    if (code_of(id) == Code::convert && kind_of(type) == Kind::integer && size_of(type) >= 4)
      return origin_of(operands_[id][0]);
    if (code_of(id) != Code::read) return id;
    const Id source = operands_[id][0];
    return code_of(source) == Code::variable && !is_assigned_[source]
               ? origin_of(operands_[source][0])
               : id;
  }

  bool is_own_element(Id element, Id value) const {
    const std::span<const Id> in = operands_[element];
    if (code_of(element) != Code::element || code_of(in[0]) != Code::argument ||
        tape_.entries[value].type != form_.arguments[tape_.entries[in[0]].immediate].type)
      return false;
    std::int64_t axis = 0;
    return std::ranges::all_of(in.subspan(1), [&](Id index) {
      const KernelTape::Entry& origin = tape_.entries[origin_of(index)];
      return origin.code == Code::position && Position{origin.kind} == Position::index &&
             origin.immediate == axis++;
    });
  }

  const KernelTape& tape_;
  const KernelForm& form_;
  std::vector<std::span<const Id>> operands_;  ///< by entry
  std::vector<bool> is_assigned_;
};

}  // namespace

std::vector<bool> overwritten_arguments(const KernelTape& tape, const KernelForm& form,
                                        const LoweredKernel& lowered) {
  std::vector<bool> overwritten = StoreSearch(tape, form).run();
  // The tape also has the loads whose values are never used, and the kernel does not.
  const ir::Kernel& kernel = lowered.kernel;
  walk(kernel, kernel.body, [&](ir::Id id) {
    const ir::Code code = kernel[id].code;
    if (code != ir::Code::load && code != ir::Code::load_vector && code != ir::Code::atomic) return;
    const ir::Instruction& memory = kernel[memory_of(kernel, kernel[id].operands[0])];
    if (memory.code != ir::Code::parameter) return;
    const Supply& supply = lowered.supplies[memory.immediate];
    if (supply.of == Supply::Of::address && supply.argument < std::ssize(overwritten))
      overwritten[supply.argument] = false;
  });
  return overwritten;
}

}  // namespace weft::detail
