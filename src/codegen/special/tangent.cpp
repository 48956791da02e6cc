// Differentiates a special function's code, by following each instruction with its tangent.
#include "codegen/builder.hpp"
#include "codegen/dead_code.hpp"
#include "codegen/special/special.hpp"
#include "support/text.hpp"

namespace weft::detail::ir {
namespace {

class TangentCopy {
 public:
  TangentCopy(const Kernel& function, std::size_t argument)
      : function_(function), out_(function.name, 1) {
    for (Id id = 0; id < values_.size(); ++id) {
      const Instruction& it = function[id];
      if (it.code == Code::constant) values_[id] = out_.constant_at(it.type, &it.immediate);
      if (it.code != Code::parameter) continue;
      values_[id] = out_.parameter("argument", it.type, function.parameters[it.immediate].passing);
      if (it.immediate == argument) tangents_[id] = out_.constant(it.type, 1);
    }
  }

  Kernel run() {
    copy(function_.body);
    Kernel result = out_.finish();
    eliminate_dead_code(result);
    return result;
  }

 private:
  /// Empty where it is known to be 0.
  using Tangent = std::optional<Value>;

  Value tangent_or_zero(Id id) {
    return tangents_[id].value_or(out_.constant(function_[id].type, 0));
  }

  void copy(const Block& block) {
    for (const Id id : block) {
      const Instruction& it = function_[id];
      std::vector<Value> in;
      for (const Id operand : it.operands) in.push_back(values_[operand]);
      const Tangent first = in.empty() ? std::nullopt : tangents_[it.operands[0]];
      const bool is_real = kind_of(it.type) == Kind::floating;
      switch (it.code) {
        case Code::when:
          out_.when(
              in[0], [&] { copy(it.body); }, [&] { copy(it.otherwise); });
          break;
        case Code::forever: out_.forever([&] { copy(it.body); }); break;
        case Code::jump: out_.jump(it.immediate != 0); break;
        case Code::store: out_.store(in[0], in[1], tangent_or_zero(it.operands[2])); break;
        case Code::variable:
          values_[id] = out_.variable(it.name, in[0]);
          if (is_real) tangents_[id] = out_.variable("tangent", tangent_or_zero(it.operands[0]));
          break;
        case Code::read:
          values_[id] = out_.read(in[0]);
          if (first) tangents_[id] = out_.read(*first);
          break;
        case Code::assign:
          out_.assign(in[0], in[1]);
          if (first) out_.assign(*first, tangent_or_zero(it.operands[1]));
          break;
        case Code::convert:
          values_[id] = out_.convert(in[0], it.type);
          if (first) tangents_[id] = out_.convert(*first, it.type);
          break;
        case Code::arithmetic: values_[id] = out_.arithmetic(it.op, in[0], in[1]); break;
        default:
          values_[id] = out_.apply(it.op, in);
          if (is_real) tangents_[id] = tangent_of(it, in, values_[id]);
      }
    }
  }

  Tangent tangent_of(const Instruction& it, const std::vector<Value>& in, Value y) {
    Tangent total;
    for (std::size_t i = 0; i < in.size(); ++i) {
      const Tangent& tangent = tangents_[it.operands[i]];
      if (!tangent) continue;
      if (it.op == Op::where)
        return select(in[0], tangent_or_zero(it.operands[1]), tangent_or_zero(it.operands[2]));
      const Value term = contribution(it.op, i, in, y, *tangent);
      total = total ? *total + term : term;
    }
    return total && it.op == Op::divide ? *total / in[1] : total;
  }

  /// For a quotient, it has yet to be divided by the divisor.
  static Value contribution(Op op, std::size_t operand, const std::vector<Value>& in, Value y,
                            Value tangent) {
    // clang-format off
    switch (op) {
      case Op::add:      return tangent;
      case Op::subtract: return operand == 0 ? tangent : -tangent;
      case Op::negative: return -tangent;
      case Op::multiply:
      case Op::fma:      return operand == 2 ? tangent : tangent * in[1 - operand];
      case Op::divide:   return operand == 0 ? tangent : -(y * tangent);
      case Op::abs:      return select(in[0] < 0, -tangent, tangent);
      case Op::minimum:
      case Op::maximum:  return select(operand == 0 ? equal(in[0], y) : !equal(in[0], y), tangent, 0);
      case Op::sqrt:     return 0.5 * tangent / y;
      case Op::exp:      return tangent * y;
      case Op::expm1:    return tangent * call(Op::exp, {in[0]});
      case Op::log:      return tangent / in[0];
      case Op::log1p:    return tangent / (1 + in[0]);
      default:           throw_bug(text("{} has no tangent in a special function", rule_of(op).name));
    }
    // clang-format on
  }

  const Kernel& function_;
  Builder out_;
  std::vector<Value> values_ = std::vector<Value>(function_.instructions.size());
  std::vector<Tangent> tangents_ = std::vector<Tangent>(values_.size());
};

}  // namespace

Kernel tangent_function(const Kernel& function, std::size_t argument) {
  return TangentCopy(function, argument).run();
}

}  // namespace weft::detail::ir
