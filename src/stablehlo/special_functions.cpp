// Runs a special function's code for all elements at once. Both sides of a branch are computed, a
// mask limits their assignments, and a loop goes on until every element has left it.
#include <set>

#include "codegen/special/special.hpp"
#include "stablehlo/elementwise.hpp"

namespace weft::detail::hlo {
namespace {

class MaskedRun {
 public:
  MaskedRun(Op op, const Values& arguments)
      : function_(ir::special_function(op, arguments[0].type)), arguments_(arguments) {}

  Value result() {
    run({function_.body.begin(), function_.body.end() - 1}, truth(true));
    return value_of(ir::returned_by(function_));
  }

 private:
  Value truth(bool value) const { return out_.number(value, Type::b8, arguments_[0].shape); }
  Value logic(const char* name, const Values& operands) const {
    return out_.op(name, operands, Type::b8, operands[0].shape);
  }

  Value value_of(ir::Id id) const {
    const ir::Instruction& it = function_[id];
    if (it.code == ir::Code::parameter) return arguments_[it.immediate];
    return it.code == ir::Code::constant ? value_of_instruction(it, {}, arguments_[0])
                                         : values_.at(id);
  }

  /// Returns the mask of the elements that have not jumped out of the block.
  Value run(const ir::Block& block, Value mask) {
    for (const ir::Id id : block) {
      const ir::Instruction& it = function_[id];
      Values in;
      for (const ir::Id operand : it.operands) in.push_back(value_of(operand));
      switch (it.code) {
        case ir::Code::jump: return truth(false);
        case ir::Code::forever: loop(it.body, mask); break;
        case ir::Code::when: {
          const Value taken = run(it.body, logic("and", {mask, in[0]}));
          const Value other = run(it.otherwise, logic("and", {mask, logic("not", {in[0]})}));
          if (!it.body.empty() && function_[it.body.back()].code == ir::Code::jump)
            mask = logic("or", {taken, other});
          break;
        }
        case ir::Code::assign:
          values_[it.operands[0]] = out_.op("select", {mask, in[1], in[0]}, it.type, mask.shape);
          break;
        case ir::Code::variable:
        case ir::Code::read: values_[id] = in[0]; break;
        default: values_[id] = value_of_instruction(it, in, arguments_[0]);
      }
    }
    return mask;
  }

  Value any_of(const Value& mask) const {
    const Value no = out_.number(false, Type::b8, {});
    const Region either = [&](const Values& sides) { return Values{logic("or", sides)}; };
    Axes axes;
    for (int axis = 0; axis < mask.shape.rank(); ++axis) axes.push_back(axis);
    return out_.op("reduce", {mask, no}, {no}, "dimensions = " + array_attribute(axes), {no, no},
                   {either})[0];
  }

  /// The loop's state is the outer variables that it assigns, and then the mask.
  void loop(const ir::Block& body, const Value& mask) {
    std::set<ir::Id> carried;
    ir::walk(function_, body, [&](ir::Id id) {
      const ir::Instruction& it = function_[id];
      if (it.code == ir::Code::assign && values_.contains(it.operands[0]))
        carried.insert(it.operands[0]);
    });
    const auto state_with = [&](const Value& last) {
      Values state;
      for (const ir::Id id : carried) state.push_back(values_.at(id));
      state.push_back(last);
      return state;
    };
    const auto restore = [&](const Values& state) {
      for (std::size_t i = 0; const ir::Id id : carried) values_[id] = state[i++];
    };
    const Region goes_on = [&](const Values& state) { return Values{any_of(state.back())}; };
    const Region step = [&](const Values& state) {
      restore(state);
      return state_with(run(body, state.back()));
    };
    const Values start = state_with(mask);
    restore(out_.op("while", start, start, "", start, {goes_on, step}));
  }

  ir::Kernel function_;
  const Values& arguments_;
  Writer& out_ = *arguments_[0].writer;
  std::map<ir::Id, Value> values_;
};

}  // namespace

Value special_function_of(Op op, const Values& arguments) {
  return MaskedRun(op, arguments).result();
}

}  // namespace weft::detail::hlo
