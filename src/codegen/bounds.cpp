// Interval analysis of integers. One pass is enough, as operands are numbered before their users.
#include "codegen/bounds.hpp"

#include <algorithm>

#include "core/reports.hpp"

namespace weft::detail::ir {
namespace {

__extension__ using Wide = __int128;

/// How many nested `minimum`s are searched for a loop's bound. The search doubles with each.
constexpr int max_minimum_depth = 4;

struct Interval {
  Wide low = 0;
  Wide high = 0;
};

Interval whole_range(Type type) {
  const Wide count = Wide{1} << 8 * size_of(type);
  return is_signed(type) ? Interval{-count / 2, count / 2 - 1} : Interval{0, count - 1};
}

class Prover {
 public:
  explicit Prover(Kernel& kernel) : kernel_(kernel), ranges_(kernel.instructions.size()) {}

  void run() {
    // Constants go first, because folding may have numbered one after its users.
    for (Id id = 0; id < ranges_.size(); ++id) {
      if (kernel_[id].code == Code::constant) measure(id);
    }
    for (Id id = 0; id < ranges_.size(); ++id) {
      measure(id);
      const Instruction& instruction = kernel_[id];
      if (instruction.code == Code::operation && instruction.op == Op::less &&
          is_integer(instruction.operands[0]) &&
          is_below(instruction.operands[0], instruction.operands[1])) {
        kernel_[id] = {Code::convert, Type::b8, operand_list({one_})};
      }
    }
  }

 private:
  bool is_integer(Id id) const { return kind_of(kernel_[id].type) == Kind::integer; }

  /// A result that may wrap around can be any value of its type.
  void measure(Id id) {
    if (!is_integer(id)) return;
    const Interval whole = whole_range(kernel_[id].type);
    const Interval exact = unwrapped(kernel_[id], whole);
    ranges_[id] = exact.low >= whole.low && exact.high <= whole.high ? exact : whole;
  }

  Interval unwrapped(const Instruction& instruction, Interval unknown) const {
    if (instruction.code == Code::constant) return {instruction.immediate, instruction.immediate};
    if (instruction.operands.empty() || !is_integer(instruction.operands[0])) return unknown;
    const Interval a = ranges_[instruction.operands[0]];
    if (instruction.code == Code::convert) return a;
    if (instruction.operands.size() < 2) return unknown;
    const Interval b = ranges_[instruction.operands[1]];
    if (instruction.code == Code::loop)
      return counts_up(instruction) ? Interval{a.low, std::max(b.high - 1, a.low)} : unknown;
    if (instruction.code != Code::operation && instruction.code != Code::arithmetic) return unknown;
    const bool natural = a.low >= 0 && b.low >= 0 && std::max(a.high, b.high) <= INT64_MAX;
    switch (instruction.op) {
      case Op::add: return {a.low + b.low, a.high + b.high};
      case Op::subtract: return {a.low - b.high, a.high - b.low};
      case Op::multiply: return natural ? Interval{a.low * b.low, a.high * b.high} : unknown;
      case Op::fmod: return natural && b.low > 0 ? Interval{0, b.high - 1} : unknown;
      case Op::minimum: return {std::min(a.low, b.low), std::min(a.high, b.high)};
      case Op::maximum: return {std::max(a.low, b.low), std::max(a.high, b.high)};
      default: return unknown;
    }
  }

  static bool counts_up(const Instruction& instruction) {
    return instruction.code == Code::loop && instruction.op == Op::less;
  }

  bool is_at_most(Id a, Id b, int depth) const {
    const Instruction& instruction = kernel_[a];
    const auto either = [&](Id operand) { return is_at_most(operand, b, depth - 1); };
    return a == b ||
           (depth > 0 && instruction.code == Code::operation && instruction.op == Op::minimum &&
            std::ranges::any_of(instruction.operands, either));
  }

  /// A bounds check compares a signed index and extent as unsigned numbers. It always passes for a
  /// loop counter that starts at 0 or above and stops at or before the extent.
  bool is_below(Id a, Id b) const {
    if (ranges_[a].high < ranges_[b].low) return true;
    if (kernel_[a].code != Code::convert || kernel_[b].code != Code::convert ||
        kernel_[a].type != Type::u64)
      return false;
    const Id counter = kernel_[a].operands[0];
    return counts_up(kernel_[counter]) && ranges_[counter].low >= 0 &&
           is_at_most(kernel_[counter].operands[1], kernel_[b].operands[0], max_minimum_depth);
  }

  Kernel& kernel_;
  Id one_ = kernel_.add({Code::constant, Type::u8, {}, 1});
  std::vector<Interval> ranges_;
};

}  // namespace

void fold_proven_comparisons(Kernel& kernel) { Prover(kernel).run(); }

void store_first_fault(Value status, Value fault) {
  Builder& out = *status.builder;
  const Value first = out.constant(Type::i32, 0);
  out.when(equal(out.load(status, first), 0), [&] { out.store(status, first, fault); });
}

Value fault_index_bits(Value index) {
  const Value near = minimum(maximum(index, -largest_fault_index), largest_fault_index);
  return index.builder->convert(near, Type::u64) & (2 * largest_fault_index + 1);
}

}  // namespace weft::detail::ir
