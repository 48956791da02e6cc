// Runs a special function's code for plain numbers, which then need no device and no compiler.
#include <bit>
#include <cmath>

#include "codegen/special/special.hpp"
#include "support/text.hpp"

namespace weft::detail::ir {
namespace {

/// Truth values and counters are held as doubles too.
double apply_on_host(Op op, double a, double b, double c) {
  const auto truth = [](bool value) { return value ? 1.0 : 0.0; };
  // clang-format off
  switch (op) {
    case Op::add:           return a + b;
    case Op::subtract:      return a - b;
    case Op::multiply:      return a * b;
    case Op::divide:        return a / b;
    case Op::fma:           return std::fma(a, b, c);
    case Op::negative:      return -a;
    case Op::abs:           return std::abs(a);
    case Op::minimum:       return a < b || std::isnan(a) ? a : b;
    case Op::maximum:       return a > b || std::isnan(a) ? a : b;
    case Op::where:         return a != 0 ? b : c;
    case Op::equal:         return truth(a == b);
    case Op::less:          return truth(a < b);
    case Op::less_equal:    return truth(a <= b);
    case Op::greater:       return truth(a > b);
    case Op::greater_equal: return truth(a >= b);
    case Op::logical_not:   return truth(a == 0);
    case Op::bitwise_and:   return truth(a != 0 && b != 0);
    case Op::bitwise_or:    return truth(a != 0 || b != 0);
    case Op::bitwise_xor:   return truth(a != b);
    case Op::isinf:         return truth(std::isinf(a));
    case Op::rint:          return std::rint(a);
    case Op::sqrt:          return std::sqrt(a);
    case Op::exp:           return std::exp(a);
    case Op::expm1:         return std::expm1(a);
    case Op::log:           return std::log(a);
    case Op::log1p:         return std::log1p(a);
    case Op::sin:           return std::sin(a);
    case Op::cos:           return std::cos(a);
    case Op::tan:           return std::tan(a);
    default:                throw_bug(text("{} has no form for plain numbers", rule_of(op).name));
  }
  // clang-format on
}

class HostEvaluation {
 public:
  HostEvaluation(const Kernel& function, std::span<const double> arguments)
      : function_(function), arguments_(arguments), values_(function.instructions.size()) {}

  /// False if it has left its loop.
  bool run(const Block& block) {
    for (const Id id : block) {
      const Instruction& it = function_[id];
      const auto in = [&](std::size_t i) {
        return i < it.operands.size() ? value_of(it.operands[i]) : 0;
      };
      switch (it.code) {
        case Code::jump: return false;
        case Code::when:
          if (!run(in(0) != 0 ? it.body : it.otherwise)) return false;
          break;
        case Code::forever:
          while (run(it.body)) {
          }
          break;
        case Code::assign: values_[it.operands[0]] = in(1); break;
        case Code::store: break;
        case Code::operation:
        case Code::arithmetic: values_[id] = apply_on_host(it.op, in(0), in(1), in(2)); break;
        default: values_[id] = in(0);
      }
    }
    return true;
  }

  double value_of(Id id) const {
    const Instruction& it = function_[id];
    if (it.code == Code::parameter) return arguments_[it.immediate];
    if (it.code != Code::constant) return values_[id];
    return it.type == Type::f64 ? std::bit_cast<double>(it.immediate)
                                : static_cast<std::int32_t>(it.immediate);
  }

 private:
  const Kernel& function_;
  std::span<const double> arguments_;
  std::vector<double> values_;
};

}  // namespace

double evaluate_function(const Kernel& function, std::span<const double> arguments) {
  HostEvaluation evaluation(function, arguments);
  evaluation.run(function.body);
  return evaluation.value_of(returned_by(function));
}

}  // namespace weft::detail::ir
