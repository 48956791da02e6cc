// Kernel IR to the interpreter's statements.
#include <dlfcn.h>

#include <algorithm>

#include "codegen/dead_code.hpp"
#include "codegen/host_passes.hpp"
#include "codegen/spelling.hpp"
#include "exec/interpreter/program.hpp"

namespace weft::detail::interpreter {
namespace {

using ir::Code;
using ir::Id;

/// Makes explicit what the interpreter needs: indices and counts of 64 bits, and tests for NaN.
class Preparation {
 public:
  explicit Preparation(ir::Kernel& kernel) : kernel_(kernel) {}

  ir::Block rewrite(const ir::Block& block) {
    ir::Block result;
    for (const Id id : block) {
      const ir::Instruction it = kernel_[id];
      if (it.code == Code::load || it.code == Code::store) widen_operand(id, 1, result);
      if (it.code == Code::lanes || it.code == Code::vector_call) widen_operand(id, 0, result);
      if (shows_bits(it) && may_be_computed_nan(it.operands.back()))
        give_up_at_nan(it.operands.back(), result);
      ir::Block body = rewrite(it.body), otherwise = rewrite(it.otherwise);
      kernel_[id].body = std::move(body);
      kernel_[id].otherwise = std::move(otherwise);
      result.push_back(id);
    }
    return result;
  }

 private:
  void widen_operand(Id id, std::size_t position, ir::Block& block) {
    const Id narrow = kernel_[id].operands[position];
    if (size_of(kernel_[narrow].type) == 8) return;
    block.push_back(kernel_.add({Code::convert, Type::i64, ir::operand_list({narrow})}));
    kernel_[id].operands[position] = block.back();
  }

  /// Whether the instruction can tell one NaN from another in its last operand.
  static bool shows_bits(const ir::Instruction& it) {
    return it.code == Code::store || it.code == Code::bitcast ||
           (it.code == Code::convert && is_half(it.type)) ||
           (it.code == Code::operation && (it.op == Op::signbit || it.op == Op::copysign));
  }

  bool may_be_computed_nan(Id id) const {
    const ir::Instruction& it = kernel_[id];
    if (it.type != Type::f32 && it.type != Type::f64) return false;
    if (it.code == Code::convert) return kernel_[it.operands[0]].type >= Type::f32;
    if (it.code == Code::operation && it.op == Op::where)
      return !is_copied(it.operands[1]) || !is_copied(it.operands[2]);
    return !is_copied(id);
  }

  bool is_copied(Id id) const {
    const Code code = kernel_[id].code;
    return ir::is_global(code) || code == Code::load || code == Code::bitcast;
  }

  /// The atomic instruction stands for any at which the interpreter gives up.
  void give_up_at_nan(Id value, ir::Block& block) {
    const Id is_nan =
        kernel_.add({Code::operation, Type::b8, ir::operand_list({value}), 0, Op::isnan});
    const Id stop = kernel_.add({Code::atomic});
    block.push_back(is_nan);
    block.push_back(
        kernel_.add({.code = Code::when, .operands = ir::operand_list({is_nan}), .body = {stop}}));
  }

  ir::Kernel& kernel_;
};

class Translator {
 public:
  Translator(const ir::Kernel& kernel, const Target& target)
      : kernel_(kernel), target_(target), values_(kernel.instructions.size()) {}

  std::optional<Program> run() {
    classify(kernel_.body, false);
    program_.group_index = allocate(register_lanes * sizeof(std::int64_t));
    for (Id id = 0; id < values_.size(); ++id) {
      if (values_[id].is_used && ir::is_global(kernel_[id].code)) define_global(id);
    }
    write(kernel_.body, program_.group);
    // Larger arrays would take longer to clear than most launches that are worth interpreting.
    constexpr std::size_t max_bytes = std::size_t{4} << 20;
    if (!is_possible_ || program_.bytes > max_bytes) return std::nullopt;
    return std::move(program_);
  }

 private:
  using Kind = Statement::Kind;
  /// How a value depends on the lane. A linear one is an integer, and may wrap.
  enum class Form : std::uint8_t { uniform, linear, varying };
  struct Value {
    Form form = Form::uniform;
    bool is_used = false;
    bool needs_all_lanes = false;
    Register where = 0;
  };

  // Estimates for a processor of today, in nanoseconds.
  static constexpr int scalar_time = 2, spread_time = 5, branch_time = 4, gather_time = 60;
  static int block_access_time(Type type) { return 8 + 3 * size_of(type); }

  void require(bool condition) { is_possible_ = is_possible_ && condition; }
  Form form_of(Id id) const { return values_[id].form; }
  Type type_of(Id id) const { return kernel_[id].type; }

  bool is_linear(const ir::Instruction& it) const {
    if (kind_of(it.type) != detail::Kind::integer || size_of(it.type) < 4) return false;
    if (it.code == Code::convert)
      return type_of(it.operands[0]) == Type::i32 || size_of(type_of(it.operands[0])) == 8;
    if (it.code != Code::arithmetic && (it.code != Code::operation || size_of(it.type) < 8))
      return false;
    return it.op == Op::add || it.op == Op::subtract ||
           (it.op == Op::multiply && form_of(it.operands[0]) != form_of(it.operands[1]));
  }

  Form form_for(const ir::Instruction& it, bool in_lanes) const {
    if (it.code == Code::lanes) return Form::linear;
    if (it.code == Code::variable) return in_lanes ? Form::varying : Form::uniform;
    Form widest = Form::uniform;
    for (const Id operand : it.operands) widest = std::max(widest, form_of(operand));
    return widest == Form::linear && !is_linear(it) ? Form::varying : widest;
  }

  void classify(const ir::Block& block, bool in_lanes) {
    for (const Id id : block) {
      const ir::Instruction& it = kernel_[id];
      const Form form = values_[id].form = form_for(it, in_lanes);
      const bool is_access =
          it.code == Code::load || it.code == Code::store || it.code == Code::atomic;
      for (const Id operand : it.operands) {
        values_[operand].is_used = values_[ir::memory_of(kernel_, operand)].is_used = true;
        if (form == Form::varying && !is_access) values_[operand].needs_all_lanes = true;
      }
      if (in_lanes) {
        if (it.code == Code::store) values_[it.operands[2]].needs_all_lanes = true;
        require(it.code != Code::lanes && it.code != Code::vector_call);
        require(it.code != Code::assign || form_of(it.operands[0]) == Form::varying);
      }
      classify(it.body, in_lanes || it.code == Code::lanes);
      classify(it.otherwise, in_lanes);
    }
  }

  Register allocate(std::size_t bytes) {
    const std::size_t alignment = bytes < 64 ? 16 : 64;
    const std::size_t start = (program_.bytes + alignment - 1) / alignment * alignment;
    program_.bytes = start + (bytes + alignment - 1) / alignment * alignment;
    return static_cast<Register>(start);
  }

  Register define(Id id) {
    const bool is_full = form_of(id) == Form::varying || values_[id].needs_all_lanes;
    const std::size_t size = size_of(type_of(id));
    return values_[id].where = allocate(is_full ? size * register_lanes : 2 * sizeof(void*));
  }
  Register register_of(Id id) const { return values_[ir::memory_of(kernel_, id)].where; }

  static void append(Statement statement, int nanoseconds, Sequence& out) {
    out.statements.push_back(std::move(statement));
    out.nanoseconds += nanoseconds;
  }

  void spread_if_needed(Id id, Sequence& out) const {
    if (values_[id].needs_all_lanes && form_of(id) != Form::varying)
      append({Kind::spread, size_of(type_of(id)), false, register_of(id)}, spread_time, out);
  }

  void define_global(Id id) {
    using Source = Program::Input::Source;
    const ir::Instruction& it = kernel_[id];
    const int size = size_of(it.type);
    constexpr int address_size = sizeof(void*);
    if (it.code == Code::alias) return;
    if (it.code == Code::group_index) {
      values_[id].where = program_.group_index;
      return spread_if_needed(id, program_.group);
    }
    const Register where = define(id);
    if (it.code == Code::parameter) {
      const ir::Parameter& parameter = kernel_.parameters[it.immediate];
      const bool is_value = parameter.passing == ir::Passing::value;
      program_.inputs.push_back(
          {Source::argument, where, is_value ? size : address_size, parameter.offset});
    } else if (it.code == Code::array || it.code == Code::private_array) {
      const Register elements = allocate(std::max<std::size_t>(it.immediate * size, 64));
      program_.inputs.push_back({Source::array, where, address_size, elements});
    } else {
      program_.inputs.push_back(
          {Source::constant, where, size, it.code == Code::constant ? it.immediate : 0});
    }
    spread_if_needed(id, program_.start);
  }

  /// Missing operands are read from the first one's register.
  void apply(const std::optional<LaneFunction>& function, Form form, Register result,
             std::vector<Register> in, Sequence& out) {
    if (!function) return require(false);
    const bool is_varying = form == Form::varying;
    in.resize(3, in[0]);
    append({Kind::apply, 0, is_varying, result, in[0], in[1], in[2],
            is_varying ? function->all : function->first_two},
           is_varying ? function->nanoseconds : scalar_time + function->nanoseconds / 32, out);
  }

  std::optional<LaneFunction> function_for(const ir::Instruction& it) const {
    const Type from = type_of(it.operands.back());
    if (it.code == Code::convert) return lane_conversion(from, it.type);
    if (it.code == Code::bitcast) return lane_copy(from);
    if (it.code == Code::variable || it.code == Code::read)
      return from == it.type ? std::optional(lane_copy(from)) : std::nullopt;
    // `plain_fmax` picks the other of two zeros.
    if (it.code == Code::operation && it.op == Op::fmax && it.immediate != 0) return std::nullopt;
    return result_type(it.op, from) == it.type ? lane_operation(it.op, from) : std::nullopt;
  }

  void write_value(Id id, const std::vector<Register>& in, Sequence& out) {
    const ir::Instruction& it = kernel_[id];
    if (it.code == Code::convert && form_of(id) == Form::linear &&
        size_of(it.type) > size_of(type_of(it.operands[0]))) {
      append({Kind::widen, 8, false, define(id), in[0]}, scalar_time, out);
    } else {
      apply(function_for(it), form_of(id), define(id), in, out);
    }
    spread_if_needed(id, out);
  }

  void write_access(Id id, const std::vector<Register>& in, Sequence& out) {
    const ir::Instruction& it = kernel_[id];
    const Type type = type_of(it.operands[0]);
    const Form index = form_of(it.operands[1]);
    const bool gathers = index == Form::varying;
    const int time = gathers                 ? gather_time
                     : index == Form::linear ? block_access_time(type)
                                             : branch_time;
    if (it.code == Code::store)
      return append({Kind::store, size_of(type), gathers, 0, in[0], in[1], in[2]}, 2 * time, out);
    require(type == it.type);
    const Kind kind = index == Form::uniform ? Kind::load_uniform : Kind::load;
    append({kind, size_of(type), gathers, define(id), in[0], in[1]}, time, out);
    spread_if_needed(id, out);
  }

  void write_vector_call(const ir::Instruction& it, const std::vector<Register>& in,
                         Sequence& out) {
    const std::string name =
        std::string(ir::library_function(it.op, it.type)) + (it.type == Type::f32 ? "f" : "");
    Statement call{Kind::vector_call, size_of(it.type), false, 0, in[0], in[1], in.back()};
    call.call = vector_call_for(it.type, target_.vector_bytes);
    call.vector_function = dlsym(RTLD_DEFAULT, vector_symbol(name, target_.vector_bytes).c_str());
    require(call.call != nullptr && call.vector_function != nullptr);
    append(std::move(call), branch_time, out);
  }

  /// A counted loop becomes an endless one that tests its counter first, and advances it last.
  void write_loop(Id id, const std::vector<Register>& in, Sequence& out) {
    const ir::Instruction& it = kernel_[id];
    Statement loop{Kind::loop};
    if (it.code == Code::loop) {
      const Form form = form_of(id);
      const Register counter = define(id), is_over = allocate(register_lanes);
      apply(lane_copy(it.type), form, counter, {in[0]}, out);
      apply(lane_operation(it.op == Op::less ? Op::greater_equal : Op::less_equal, it.type), form,
            is_over, {counter, in[1]}, loop.body);
      Statement test{Kind::when, 1, form == Form::varying, 0, is_over};
      append({Kind::leave_loop}, 0, test.body);
      append(std::move(test), branch_time, loop.body);
      spread_if_needed(id, loop.body);
      apply(lane_operation(Op::add, it.type), form, counter, {counter, in[2]}, loop.otherwise);
    }
    write(it.body, loop.body);
    append(std::move(loop), branch_time, out);
  }

  void write(const ir::Block& block, Sequence& out) {
    for (const Id id : block) {
      const ir::Instruction& it = kernel_[id];
      std::vector<Register> in;
      for (const Id operand : it.operands) in.push_back(register_of(operand));
      const bool is_varying = form_of(id) == Form::varying;
      switch (it.code) {
        case Code::operation:
        case Code::arithmetic:
        case Code::convert:
        case Code::bitcast:
        case Code::variable:
        case Code::read: write_value(id, in, out); break;
        case Code::load:
        case Code::store: write_access(id, in, out); break;
        case Code::vector_call: write_vector_call(it, in, out); break;
        case Code::forever:
        case Code::loop: write_loop(id, in, out); break;
        case Code::assign: {
          const Type type = type_of(it.operands[0]);
          if (is_varying)
            append({Kind::assign, size_of(type), true, in[0], in[1]}, block_access_time(type), out);
          else apply(lane_copy(type), Form::uniform, in[0], {in[1]}, out);
          break;
        }
        case Code::when: {
          Statement branch{Kind::when, 1, is_varying, 0, in[0]};
          write(it.body, branch.body);
          write(it.otherwise, branch.otherwise);
          append(std::move(branch), branch_time, out);
          break;
        }
        case Code::lanes: {
          Statement loop{Kind::lanes, size_of(it.type), false, define(id), in[0]};
          spread_if_needed(id, loop.body);
          write(it.body, loop.body);
          append(std::move(loop), branch_time, out);
          break;
        }
        case Code::jump:
          append({it.immediate != 0 ? Kind::leave_loop : Kind::next_iteration}, 0, out);
          break;
        case Code::atomic:
          define(id);
          append({Kind::give_up}, 0, out);
          break;
        case Code::barrier: break;  // the group has one item, or its loop would have been split
        default: require(false);
      }
    }
  }

  const ir::Kernel& kernel_;
  const Target& target_;
  std::vector<Value> values_;
  Program program_;
  bool is_possible_ = true;
};

}  // namespace

std::optional<Program> translate(ir::Kernel kernel, const Target& target) {
  if (!has_lane_functions()) return std::nullopt;
  ir::eliminate_dead_code(kernel);
  ir::lower_for_host(kernel, target);
  kernel.body = Preparation(kernel).rewrite(ir::Block(kernel.body));
  return Translator(kernel, target).run();
}

}  // namespace weft::detail::interpreter
