// Propagates known integers through a kernel, to find which branches run and how often loops do.
#include "codegen/path_length.hpp"

#include <algorithm>
#include <cmath>

#include "codegen/spelling.hpp"

namespace weft::detail::ir {
namespace {

using Known = std::optional<std::int64_t>;

/// Ignores the width of the type, which is good enough for an estimate.
Known folded_integer(Op op, std::int64_t a, std::int64_t b) {
  const auto x = static_cast<std::uint64_t>(a), y = static_cast<std::uint64_t>(b);
  switch (op) {
    case Op::add: return x + y;
    case Op::subtract: return x - y;
    case Op::multiply: return x * y;
    case Op::divide: return b > 0 ? Known(a / b) : std::nullopt;
    case Op::fmod: return b > 0 ? Known(a % b) : std::nullopt;
    case Op::left_shift: return x << (y % 64);
    case Op::right_shift: return a >> (y % 64);
    case Op::bitwise_and: return a & b;
    case Op::bitwise_or: return a | b;
    case Op::minimum: return std::min(a, b);
    case Op::maximum: return std::max(a, b);
    case Op::equal: return a == b;
    case Op::less: return a < b;
    case Op::less_equal: return a <= b;
    case Op::greater: return a > b;
    case Op::greater_equal: return a >= b;
    default: return std::nullopt;
  }
}

struct PathMeter {
  /// An item waits about as long as it takes to execute this many dependent instructions.
  static constexpr double exchange_cost = 8;
  /// The host runs about this many lanes with one instruction.
  static constexpr double vector_lanes = 4;

  Known value_of(Id id) const {
    const Instruction& it = kernel[id];
    if (kind_of(it.type) == Kind::floating) return std::nullopt;
    if (it.code == Code::constant) {
      return it.type == Type::i32 ? static_cast<std::int32_t>(it.immediate)
                                  : static_cast<std::int64_t>(it.immediate);
    }
    if (it.code == Code::parameter) return arguments[it.immediate];
    return it.code == Code::group_index || it.code == Code::item_index ? 0 : values[id];
  }

  double length_of(const Block& block) {
    double total = 0;
    for (const Id id : block) total += length_of(id);
    return total;
  }

  double length_of(Id id) {
    const Instruction& it = kernel[id];
    const auto operand = [&](std::size_t i) {
      return i < it.operands.size() ? value_of(it.operands[i]) : std::nullopt;
    };
    const Known a = operand(0), b = operand(1), c = operand(2);
    switch (it.code) {
      case Code::convert: return (values[id] = a) ? 0 : 1;
      case Code::operation:
      case Code::arithmetic:
        if (a && it.op == Op::where) values[id] = *a != 0 ? b : c;
        else if (a && b) values[id] = folded_integer(it.op, *a, *b);
        return values[id] ? 0 : cost_of(it.op, it.type);
      case Code::when:
        if (a) return length_of(*a != 0 ? it.body : it.otherwise);
        return 1 + std::max(length_of(it.body), length_of(it.otherwise));
      case Code::forever: return unknown_iterations * length_of(it.body);
      case Code::loop: {
        values[id] = a;
        if (!a || !b || c.value_or(0) == 0) return unknown_iterations * length_of(it.body);
        const double distance = static_cast<double>(*b) - static_cast<double>(*a);
        return std::max(std::ceil(distance / static_cast<double>(c.value_or(1))), 0.0) *
               length_of(it.body);
      }
      case Code::lanes:
        return std::ceil(static_cast<double>(a.value_or(it.immediate)) / vector_lanes) *
               length_of(it.body);
      case Code::atomic:
      case Code::barrier:
      case Code::shuffle: return exchange_cost;
      case Code::variable:
      case Code::read:
      case Code::assign:
      case Code::element:
      case Code::bitcast: return 0;
      default: return 1;
    }
  }

  const Kernel& kernel;
  const std::vector<Known>& arguments;
  int unknown_iterations;
  std::vector<Known> values = std::vector<Known>(kernel.instructions.size());
};

}  // namespace

double path_length(const Kernel& kernel, const std::vector<Known>& arguments,
                   int unknown_iterations) {
  return PathMeter{kernel, arguments, unknown_iterations}.length_of(kernel.body);
}

}  // namespace weft::detail::ir
