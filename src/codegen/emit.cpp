// Kernel IR to source.
#include "codegen/emit.hpp"

#include <map>
#include <set>

#include "codegen/dead_code.hpp"
#include "codegen/host_passes.hpp"
#include "codegen/multiply_add.hpp"
#include "codegen/prelude.hpp"
#include "codegen/special/special.hpp"
#include "codegen/spelling.hpp"
#include "support/text.hpp"

namespace weft::detail::ir {
namespace {

/// With more uses than this, inlining a long function costs more compile time than it is worth.
constexpr int max_inlined_uses = 10;

/// Larger arrays go on the heap, as the caller's thread runs kernels and may have a small stack.
constexpr std::uint64_t max_stack_bytes = 64 << 10;
/// An array that could fit the vector registers stays on the stack, or it would never get there.
constexpr std::uint64_t max_register_bytes = 2 << 10;

/// From sm_90 on, a kernel may start before the previous one has finished, and must wait for it.
constexpr const char* await_earlier_work =
    "#if __CUDA_ARCH__ >= 900\n  asm volatile(\"griddepcontrol.wait;\" ::: \"memory\");\n#endif\n";

const char* c_operator(Op op) {
  switch (op) {
    case Op::add: return "+";
    case Op::subtract: return "-";
    case Op::multiply: return "*";
    case Op::divide: return "/";
    case Op::fmod: return "%";
    default: return ">>";
  }
}

/// The local and private arrays that the kernel uses.
std::set<Id> arrays_of(const Kernel& kernel) {
  std::set<Id> arrays;
  walk(kernel, kernel.body, [&](Id id) {
    for (const Id operand : kernel[id].operands) {
      const Id memory = memory_of(kernel, operand);
      if (kernel[memory].code == Code::array || kernel[memory].code == Code::private_array)
        arrays.insert(memory);
    }
  });
  return arrays;
}

/// Checked for every GPU target, so that the simulator refuses what NVIDIA's compiler would.
void check_local_memory(const Kernel& kernel) {
  if (const std::int64_t bytes = local_bytes(kernel); bytes > max_local_bytes)
    throw_bug(text("the kernel {} has {} bytes of local memory", kernel.name, bytes));
}

class Emitter {
 public:
  Emitter(const Kernel& kernel, const Target& target, Prelude& prelude)
      : kernel_(kernel),
        on_host_(target.dialect == Dialect::c),
        simulated_(on_host_ && target.has_groups()),
        can_copy_asynchronously_(target.dialect == Dialect::cuda && target.has_tensor_cores()),
        dialect_(target.dialect),
        target_(target),
        prelude_(prelude) {}

  /// The source that follows the prelude. `attributes` go before the function.
  std::string run(std::string_view attributes = "") {
    walk(kernel_, kernel_.body, [&](Id id) {
      if (is_long(kernel_[id])) ++uses_[{kernel_[id].op, kernel_[id].type}];
      if (kernel_[id].code == Code::copy_to_local && can_copy_asynchronously_ &&
          (copy_barriers_ == 0 || kernel_[id].immediate < copy_barriers_))
        copy_barriers_ = kernel_[id].immediate;
      for (const Id operand : kernel_[id].operands) {
        if (kernel_[operand].code == Code::atomic) used_atomics_.insert(&kernel_[operand]);
      }
    });
    open_function();
    write(kernel_.body);
    if (copy_barriers_ > 0) await_copies(0);
    if (on_host_) close();
    if (on_heap_) line("__builtin_free(heap);");
    close();
    return text("\n{}\n{}{}", argument_struct(), attributes, body_);
  }

 private:
  /// The code of a special function, in terms of `a`, `b` and `c`.
  std::string function_body(Op op, Type type) const {
    Kernel function = special_function(op, type);
    fuse_multiply_add(function);
    eliminate_dead_code(function);
    Emitter inner(function, target_, prelude_);
    inner.is_function_ = true;
    inner.write({function.body.begin(), function.body.end() - 1});
    const std::string result = inner.name(returned_by(function));
    return text("{}return {};", inner.body_, result);
  }

  /// Whether the operation takes many instructions, and so may be called out of line. An integer
  /// operation by a constant, such as `i % 32`, is cheap, but only if it is inlined.
  bool is_long(const Instruction& instruction) const {
    if (instruction.code != Code::operation) return false;
    const Instruction& last = kernel_[instruction.operands.back()];
    return cost_of(instruction.op, last.type) > division_cost &&
           (last.code != Code::constant || kind_of(last.type) != Kind::integer);
  }

  void line(const std::string& code) { body_.append(2 * depth_, ' ').append(code) += '\n'; }
  void open(const std::string& head) {
    line(head + " {");
    ++depth_;
  }
  void close() {
    --depth_;
    line("}");
  }

  std::string argument_struct() const {
    std::string fields = "  i64 first_group;\n";
    for (const Parameter& parameter : kernel_.parameters) {
      fields += text("  {}{}{} {};\n", parameter.passing == Passing::read_pointer ? "const " : "",
                     short_name(parameter.type), parameter.passing == Passing::value ? "" : "*",
                     parameter.name);
    }
    return text("typedef struct {{\n{}}} Arguments;\n", fields);
  }

  void open_function() {
    if (on_host_) {
      open(text("void {}(const Arguments* arguments, i64 begin, i64 end)", kernel_.name));
      line("const Arguments args = *arguments;");
    } else {
      line(dialect_ == Dialect::cuda
               ? text("extern \"C\" __global__ __launch_bounds__({}{})", kernel_.group_size,
                      kernel_.resident_groups > 0 ? text(", {}", kernel_.resident_groups) : "")
               : text("extern \"C\" __attribute__((global, amdgpu_flat_work_group_size(1, {})))",
                      kernel_.group_size));
      open(text("void {}(const Arguments args)", kernel_.name));
    }
    declare_arrays();
    if (dialect_ == Dialect::cuda) body_ += await_earlier_work;
    if (!on_host_) return;
    open("for (i64 group = begin; group < end; ++group)");
    for (const Id id : arrays_) {
      if (simulated_ && kernel_[id].name == "local")
        line(text("__builtin_memset({}, 0xff, {});", name(id), bytes_of(id)));
    }
  }

  std::uint64_t bytes_of(Id array) const {
    return (kernel_[array].immediate * size_of(kernel_[array].type) + 63) / 64 * 64;
  }

  void declare_arrays() {
    std::uint64_t bytes = 0;
    for (const Id id : arrays_) bytes += bytes_of(id);
    on_heap_ = on_host_ && bytes > max_stack_bytes;
    if (on_heap_) {
      line("void* aligned_alloc(unsigned long, unsigned long);");  // clang has no built-in for it
      line(text("char* const heap = aligned_alloc(64, {});", bytes));
      line("if (!heap) __builtin_trap();");
    }
    std::uint64_t stack_left = max_stack_bytes;
    for (const Id id : arrays_) {
      const char* type = short_name(kernel_[id].type);
      bytes -= bytes_of(id);
      const bool stays = bytes_of(id) <= std::min(max_register_bytes, stack_left);
      if (stays) stack_left -= bytes_of(id);
      if (on_heap_ && !stays) {
        line(text("{0}* const restrict {1} = ({0}*)(heap + {2});", type, name(id), bytes));
      } else if (on_host_) {
        line(text("{} {} {}[{}];", prelude_.words().group_array, type, name(id),
                  bytes_of(id) / size_of(kernel_[id].type)));
      } else {
        const std::string_view where =
            kernel_[id].code == Code::array ? prelude_.words().group_array : "";
        line(text("{}{}{} {}[{}];", where, where.empty() ? "" : " ", type, name(id),
                  kernel_[id].immediate));
      }
    }
  }

  std::string name(Id id) {
    const Instruction& instruction = kernel_[id];
    switch (instruction.code) {
      case Code::constant: return prelude_.literal(instruction.type, instruction.immediate);
      case Code::parameter:
        if (is_function_) return {"abc"[instruction.immediate]};
        return "args." + kernel_.parameters[instruction.immediate].name;
      case Code::alias:
        return text("(({}*){})", short_name(instruction.type), name(instruction.operands[0]));
      case Code::group_index: return std::string(prelude_.words().group_index);
      case Code::item_index: return std::string(prelude_.words().item_index);
      default: return text("{}{}", instruction.name.empty() ? "v" : instruction.name + "_", id);
    }
  }

  void write(const Block& block) {
    for (const Id id : block) {
      std::vector<std::string> operands;
      for (const Id operand : kernel_[id].operands) operands.push_back(name(operand));
      if (is_guarded_store(kernel_[id]))
        write_guarded_store(kernel_[kernel_[id].body[0]], operands[0]);
      else if (is_guarded_copy(kernel_[id])) write_copy(kernel_[id].body[0], operands[0]);
      else if (has_body(kernel_[id].code)) write_control(id, operands);
      else write_statement(id, operands);
    }
  }

  /// Whether the branch holds only a store to an argument. That becomes a predicated store, because
  /// NVIDIA's compiler would branch around it and recompute its address inside the branch.
  bool is_guarded_store(const Instruction& branch) const {
    if (dialect_ != Dialect::cuda || branch.code != Code::when || branch.body.size() != 1 ||
        !branch.otherwise.empty())
      return false;
    const Instruction& only = kernel_[branch.body[0]];
    return only.code == Code::store && kernel_[only.operands[0]].code == Code::parameter;
  }

  bool is_guarded_copy(const Instruction& branch) const {
    return can_copy_asynchronously_ && branch.code == Code::when && branch.body.size() == 1 &&
           branch.otherwise.empty() && kernel_[branch.body[0]].code == Code::copy_to_local;
  }

  void write_guarded_store(const Instruction& store, const std::string& condition) {
    const Type type = kernel_[store.operands[0]].type;
    const int bits = 8 * size_of(type), register_bits = std::max(bits, 16);
    const std::string value = name(store.operands[2]);
    const bool is_real = type == Type::f32 || type == Type::f64;
    const char constraint = is_real ? "fd"[bits / 64] : "hrl"[register_bits / 32];
    line(text(
        R"(asm volatile("{{ .reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.b{} [%1], %2; }}" :: "r"((i32){}), "l"({} + {}), "{}"({}) : "memory");)",
        bits, condition, name(store.operands[0]), name(store.operands[1]), constraint,
        is_real ? value : text("(u{}){}", register_bits, value)));
  }

  void write_control(Id id, const std::vector<std::string>& in) {
    const Instruction& instruction = kernel_[id];
    const char* type = short_name(instruction.type);
    if (instruction.code == Code::when) {
      open(text("if ({})", in[0]));
    } else if (instruction.code == Code::forever) {
      open("for (;;)");
    } else if (instruction.code == Code::loop) {
      // Schedules do their own unrolling, so the compiler's would only add compile time.
      const auto unrolling = static_cast<Unrolling>(instruction.immediate);
      if (!on_host_ && unrolling != Unrolling::allowed)
        line(unrolling == Unrolling::never ? "#pragma unroll 1" : "#pragma unroll");
      open(text("for ({0} {1} = {2}; {1} {5} {3}; {1} += {4})", type, name(id), in[0], in[1], in[2],
                instruction.op == Op::less ? '<' : '>'));
    } else {
      if (instruction.code == Code::lanes) line("#pragma omp simd");
      open(text("for ({0} {1} = 0; {1} < {2}; ++{1})", type, name(id), in[0]));
    }
    write(instruction.body);
    if (!instruction.otherwise.empty()) {
      --depth_;
      open("} else");
      write(instruction.otherwise);
    }
    close();
  }

  /// The vector at `in[0] + in[1]`. The simulator traps if it is misaligned, as a GPU would.
  std::string vector_at(const Instruction& instruction, const std::vector<std::string>& in) {
    const std::string type = prelude_.vector_type(instruction.type, instruction.immediate);
    if (on_host_)
      line(text("if ((u64)({} + {}) % sizeof({}) != 0) __builtin_trap();", in[0], in[1], type));
    return text("*({}{}*)({} + {})", instruction.code == Code::load_vector ? "const " : "", type,
                in[0], in[1]);
  }

  /// Ends a batch of copies, and waits for all but the latest batches.
  void await_copies(std::uint64_t latest) {
    line(text(R"(asm volatile("cp.async.commit_group; cp.async.wait_group {};" ::: "memory");)",
              latest));
  }

  void write_copy(Id id, const std::string& condition = "1") {
    const auto place = [&](int first) {
      return text("({} + {})", name(kernel_[id].operands[first]),
                  name(kernel_[id].operands[first + 1]));
    };
    const std::string to = place(0), from = place(2);
    if (on_host_) {
      line(text("if (((u64){} | (u64){}) % 16 != 0) __builtin_trap();", to, from));
      line(text("__builtin_memcpy({}, {}, 16);", to, from));
    } else if (can_copy_asynchronously_) {
      line(text(
          R"(asm volatile("{{ .reg .pred p; setp.ne.b32 p, %2, 0; @p cp.async.cg.shared.global.L2::128B [%0], [%1], 16; }}" :: "r"((u32)__cvta_generic_to_shared{}), "l"{}, "r"((i32){}) : "memory");)",
          to, from, condition));
    } else {
      line(text("*({0}*){1} = *(const {0}*){2};", prelude_.vector_type(Type::u32, 4), to, from));
    }
  }

  void define(const std::string& type, Id id, const std::string& value) {
    line(text("const {} {} = {};", type, name(id), value));
  }

  void write_statement(Id id, const std::vector<std::string>& in) {
    const Instruction& instruction = kernel_[id];
    const auto vector = [&] {
      return prelude_.vector_type(instruction.type, instruction.immediate);
    };
    switch (instruction.code) {
      case Code::variable:
        return line(text("{} {} = {};", short_name(instruction.type), name(id), in[0]));
      case Code::assign: return line(text("{} = {};", in[0], in[1]));
      case Code::store: return line(text("{}[{}] = {};", in[0], in[1], in[2]));
      case Code::load_vector: return define(vector(), id, vector_at(instruction, in));
      case Code::store_vector:
        line(text("const {} {} = {{{{{}}}}};", vector(), name(id),
                  join({in.begin() + 2, in.end()}, ", ")));
        return line(text("{} = {};", vector_at(instruction, in), name(id)));
      case Code::jump: return line(instruction.immediate != 0 ? "break;" : "continue;");
      case Code::copy_to_local: return write_copy(id);
      case Code::multiply_fragments:
        return define(prelude_.vector_type(Type::f32, 4), id,
                      prelude_.fragment_product(static_cast<Type>(instruction.immediate), in));
      case Code::load_fragments:
        return define(prelude_.vector_type(Type::u32, 4), id,
                      prelude_.fragment_load(instruction.immediate != 0, in));
      case Code::barrier:
        if (copy_barriers_ > 0 && instruction.immediate == 0) await_copies(copy_barriers_ - 1);
        return line(std::string(instruction.immediate != 0 ? prelude_.words().subgroup_barrier
                                                           : prelude_.words().barrier));
      case Code::vector_call:
        return line(text("{}({});", prelude_.vector_function(instruction.op, instruction.type),
                         join(in, ", ")));
      default: return define(short_name(instruction.type), id, expression(instruction, in));
    }
  }

  std::string expression(const Instruction& instruction, const std::vector<std::string>& in) {
    const Type from = kernel_[instruction.operands.back()].type;
    switch (instruction.code) {
      case Code::operation: {
        if (instruction.immediate != 0) return prelude_.plain_operation(instruction.op, in);
        const bool out_of_line = !on_host_ && is_long(instruction) &&
                                 uses_[{instruction.op, instruction.type}] > max_inlined_uses;
        if (!is_special(instruction.op))
          return prelude_.operation(instruction.op, from, in, out_of_line);
        // Inlining gains nothing for a function that iterates, nor on the host, where its branches
        // keep a loop from being vectorised.
        return prelude_.defined_operation(instruction.op, from, in,
                                          out_of_line || on_host_ || in.size() > 1,
                                          [&] { return function_body(instruction.op, from); });
      }
      case Code::arithmetic: return text("{} {} {}", in[0], c_operator(instruction.op), in[1]);
      case Code::convert: return prelude_.conversion(from, instruction.type, in[0]);
      case Code::bitcast: return prelude_.bitcast(from, instruction.type, in[0]);
      case Code::read: return in[0];
      case Code::load: return text("{}[{}]", in[0], in[1]);
      case Code::address: return text("(u64)({} + {})", in[0], in[1]);
      case Code::element: return text("{}.at[{}]", in[0], instruction.immediate);
      case Code::ballot: return prelude_.ballot(in, kernel_.group_size);
      case Code::match: return prelude_.match(in, kernel_.group_size);
      case Code::atomic: {
        std::vector<std::string> operands(in.begin() + 1, in.end());
        operands[0] = text("({} + {})", in[0], in[1]);
        return prelude_.atomic(
            static_cast<AtomicKind>(instruction.immediate), instruction.type, operands,
            used_atomics_.contains(&instruction),
            kernel_[memory_of(kernel_, instruction.operands[0])].code == Code::parameter);
      }
      case Code::shuffle: return prelude_.shuffle(in);
      default:
        throw_bug(text("the kernel {} has an instruction that gives no value", kernel_.name));
    }
  }

  const Kernel& kernel_;
  bool on_host_;
  bool simulated_;
  bool can_copy_asynchronously_;     ///< from sm_80 on
  std::uint64_t copy_barriers_ = 0;  ///< the fewest that an asynchronous copy may take, if any
  bool on_heap_ = false;
  Dialect dialect_;
  const Target& target_;
  bool is_function_ = false;
  Prelude& prelude_;
  std::map<std::pair<Op, Type>, int> uses_;
  std::set<const Instruction*> used_atomics_;
  std::set<Id> arrays_ = arrays_of(kernel_);
  std::string body_;
  std::size_t depth_ = 0;
};

void prepare_to_emit(Kernel& kernel, const Target& target) {
  eliminate_dead_code(kernel);
  if (target.has_groups()) check_local_memory(kernel);
  if (target.dialect == Dialect::c) lower_for_host(kernel, target);
  check(kernel);
}

}  // namespace

std::int64_t local_bytes(const Kernel& kernel) {
  std::uint64_t bytes = 0;
  for (const Id id : arrays_of(kernel)) {
    if (kernel[id].code == Code::array) bytes += kernel[id].immediate * size_of(kernel[id].type);
  }
  return static_cast<std::int64_t>(bytes);
}

std::string emit(Kernel kernel, const Target& target) {
  prepare_to_emit(kernel, target);
  Prelude prelude(target);
  const std::string code = Emitter(kernel, target, prelude).run();
  return prelude.source() + code;
}

std::string emit_together(std::vector<Kernel> kernels, const Target& target) {
  // GCC would stop inlining helpers that many kernels call, and then could not vectorise them.
  const std::string_view attributes =
      target.dialect == Dialect::c ? "__attribute__((flatten))\n" : "";
  Prelude prelude(target);
  std::string code;
  for (Kernel& kernel : kernels) {
    prepare_to_emit(kernel, target);
    code += text("\n#define Arguments Arguments_{}{}#undef Arguments\n", kernel.name,
                 Emitter(kernel, target, prelude).run(attributes));
  }
  return prelude.source() + code;
}

}  // namespace weft::detail::ir
