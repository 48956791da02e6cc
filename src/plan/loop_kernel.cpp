// Splices the kernels of a loop's bodies into one. Each step becomes a loop over its groups and a
// barrier, so it does the same arithmetic in the same order as its launch would.
#include "plan/loop_kernel.hpp"

#include <algorithm>
#include <cstring>

#include "codegen/inlining.hpp"
#include "core/layout.hpp"
#include "loops/step_writer.hpp"
#include "plan/loop_outline.hpp"
#include "plan/loop_survey.hpp"

namespace weft::detail {
namespace {

using ir::Address;
using ir::Passing;
using ir::Value;
using Addresses = std::vector<Address>;

class LoopKernelWriter {
 public:
  LoopKernelWriter(const ControlFlow& flow, const LoopSurvey& survey, const Target& target)
      : flow_(flow),
        has_groups_(target.has_groups()),
        out_(is_while_ ? "while_loop" : "repeat_n", survey.group_size, false, target),
        local_bytes_left_(target.group_local_bytes()) {
    if (has_groups_) stop_ = take_local(1);
    if (has_groups_ && survey.scratch_bytes > 0) scratch_ = take_local(survey.scratch_bytes);
  }

  std::optional<Plan> write(const ControlPlan& control) {
    const Function& body = flow_.bodies[0];
    const std::size_t stacked = is_while_ ? 0 : body.results.size() - flow_.carried;
    Addresses given;
    for (std::uint32_t i = 0; i < body.parameters.size() + stacked; ++i) {
      const bool writes = i < flow_.carried || i >= body.parameters.size();
      given.push_back({pointer({Slot::Role::input, i}, writes)});
    }
    // The CPU's cache holds the state where it is. A GPU's holds only what is never written.
    Addresses operands = given;
    std::vector<std::pair<std::size_t, std::int64_t>> held;
    for (std::size_t i = 0; has_groups_ && i < flow_.carried; ++i) {
      const std::int64_t bytes =
          byte_count(control.bodies[0].function.ports().parameters[i].layout);
      const std::optional<Value> local = take_local(bytes);
      if (!local) continue;
      move_bytes(operands[i] = {*local}, given[i], bytes);
      held.emplace_back(i, bytes);
    }
    barrier();
    if (is_while_) write_while(control, operands);
    else write_control(flow_, control, operands, out_.number("count", flow_.count));
    for (const auto& [i, bytes] : held) move_bytes(given[i], operands[i], bytes);

    // Predication may add two flags.
    if (out_.kernel().argument_bytes + 2 * sizeof(void*) > max_argument_bytes) return std::nullopt;
    out_.add_launch(1);
    out_.add_to(plan_);
    plan_.steps[0].schedule = "one kernel for " + outline_of(flow_, control);
    plan_.notes = {note_on_loop(flow_, control)};
    return std::move(plan_);
  }

 private:
  /// Where the slots of a body lie, in one of its runs.
  struct Frame {
    const PlannedBody& body;
    const Addresses& arguments;
    const Addresses& results;
    std::map<std::uint32_t, Address> temporaries = {};
  };

  Value pointer(Slot slot, bool writes) {
    const auto [known, is_new] = pointers_.try_emplace(slot);
    if (is_new) {
      known->second = out_.bound("memory", Type::u8,
                                 writes ? Passing::write_pointer : Passing::read_pointer, slot, 0);
    }
    return known->second;
  }

  std::optional<Value> take_local(std::int64_t bytes) {
    bytes = round_up(std::max<std::int64_t>(bytes, 1), vector_bytes);
    if (bytes > local_bytes_left_) return std::nullopt;
    local_bytes_left_ -= bytes;
    return out_.array("local", Type::u64, bytes / size_of(Type::u64));
  }

  /// Reuses an idle buffer if it can, and takes global memory only when local memory has run out.
  Address allocate(std::int64_t bytes) {
    if (const auto idle = idle_.find(bytes); idle != idle_.end())
      return idle_.extract(idle).mapped();
    const std::optional<Value> local = take_local(bytes);
    return {local ? *local : pointer(plan_.add_temporary(bytes), true)};
  }

  void barrier() {
    if (has_groups_) out_.barrier();
  }

  /// Copies, or clears if there is no source. The items share the work.
  void move_bytes(const Address& to, const std::optional<Address>& from, std::int64_t bytes) {
    const Type word = integer_type(false, lowest_bit(bytes | size_of(Type::u64)));
    const Value first = out_.convert(out_.item_index(), Type::i64);
    out_.loop(first, bytes / size_of(word), out_.kernel().group_size, [&](Value i) {
      const auto [memory, index] = to.element(word, i);
      out_.store(memory, index, from ? load(*from, word, i) : out_.constant(word, 0));
    });
  }

  Value load(const Address& address, Type type, Value i) {
    const auto [memory, index] = address.element(type, i);
    return out_.load(memory, index);
  }

  /// The barrier keeps a later step from changing the flag before every item has read it.
  Value is_set(const Address& flag) {
    const Value value = load(flag, Type::u8, out_.constant(Type::i32, 0)) > 0;
    barrier();
    return value;
  }

  /// After an error in the data, the loop might never end. The status word lies in the host's
  /// memory, so looking at it more often would slow every loop that checks an index.
  void leave_after_error(Value iteration) {
    constexpr int interval = 256;
    out_.when(ir::equal(iteration & (interval - 1), interval - 1), [&] {
      const Value zero = out_.constant(Type::i32, 0);
      const Value outlook = scalar({Slot::Role::outlook}, 0, Type::u8);
      const auto is = [&](Outlook it) { return ir::equal(outlook, static_cast<int>(it)); };
      const Value failed = out_.variable("failed", is(Outlook::has_failed));
      out_.when(is(Outlook::see_status) & ir::equal(out_.item_index(), 0), [&] {
        const Value status = out_.alias(pointer({Slot::Role::status}, true), Type::u64);
        out_.assign(failed, out_.atomic(ir::AtomicKind::load, status, zero, {}) > 0);
      });
      Value leaves = out_.read(failed);
      if (stop_) {
        out_.when(ir::equal(out_.item_index(), 0), [&] {
          out_.store(out_.alias(*stop_, Type::u8), zero, out_.convert(leaves, Type::u8));
        });
        barrier();
        leaves = is_set({*stop_});
      }
      out_.when(leaves, [&] { out_.jump(true); });
    });
  }

  void write_while(const ControlPlan& control, const Addresses& operands) {
    const Addresses flag{allocate(1)};
    Addresses results(operands.begin(),
                      operands.begin() + static_cast<std::ptrdiff_t>(flow_.carried));
    results.push_back(flag[0]);
    const bool step_tests = control.schedule.step_tests;
    if (step_tests) write_body({control.bodies[1], operands, flag});
    const Value done = out_.variable("done", out_.index(0));
    out_.forever([&] {
      if (!step_tests) write_body({control.bodies[1], operands, flag});
      out_.when(!is_set(flag[0]), [&] { out_.jump(true); });
      write_body({control.bodies[0], operands, results});
      const Value iteration = out_.read(done);
      out_.assign(done, iteration + 1);
      leave_after_error(iteration);
    });
  }

  /// A repeat, a cond or a call. The addresses are those of its step's bindings.
  void write_control(const ControlFlow& flow, const ControlPlan& control,
                     const Addresses& addresses, Value count) {
    const Ports& ports = control.bodies[0].function.ports();
    const auto parameters = std::ssize(ports.parameters);
    const bool is_branch = flow.form == ControlFlow::Form::branch;
    Addresses arguments(addresses.begin(), addresses.begin() + parameters), results = arguments;
    results.resize(flow.carried);
    results.insert(results.end(), addresses.begin() + parameters + (is_branch ? 1 : 0),
                   addresses.end());
    const auto write_side = [&](int side) {
      write_body({control.bodies[side], arguments, results});
    };
    if (is_branch) {
      out_.when(
          is_set(addresses[parameters]), [&] { write_side(0); }, [&] { write_side(1); });
      return;
    }
    if (flow.form == ControlFlow::Form::call) return write_side(0);
    out_.loop(0, count, 1, [&](Value iteration) {
      const Value row = flow.backward ? count - 1 - iteration : iteration;
      const auto advance = [&](Address& address, const Port& port) {
        const Value bytes = row * round_up(byte_count(port.layout), vector_bytes);
        address.row = address.row ? *address.row + bytes : bytes;
      };
      for (std::size_t i = flow.carried; i < flow.carried + flow.sliced; ++i)
        advance(arguments[i], ports.parameters[i]);
      for (std::size_t i = flow.carried; i < results.size(); ++i)
        advance(results[i], ports.results[i]);
      const auto outer = iterations_;
      if (flow.iteration) iterations_[*flow.iteration] = iteration;
      write_side(0);
      iterations_ = outer;
      leave_after_error(iteration);
    });
  }

  void write_body(Frame frame) {
    const Plan& plan = frame.body.plan;
    for (std::size_t number = 0; number < plan.steps.size(); ++number) {
      const Step& step = plan.steps[number];
      if (step.control) {
        Addresses addresses;
        for (const Binding& it : step.bindings) addresses.push_back(address_of(it.slot, frame));
        write_control(*step.control, *step.control_plan, addresses,
                      out_.index(step.control->count));
      } else {
        write_launch(step, frame);
      }
      std::erase_if(frame.temporaries, [&](const auto& entry) {
        const Temporary& temporary = plan.temporaries[entry.first];
        if (temporary.last_step == number) idle_.emplace(temporary.bytes, entry.second);
        return temporary.last_step == number;
      });
    }
  }

  void write_launch(const Step& step, Frame& frame) {
    const Plan& plan = frame.body.plan;
    const ir::Kernel& kernel = plan.kernels[step.kernel];
    if (step.cleared) {
      move_bytes(address_of({Slot::Role::temporary, *step.cleared}, frame), std::nullopt,
                 plan.temporaries[*step.cleared].bytes);
      barrier();
    }
    ir::InlinedArguments arguments;
    for (const ir::Parameter& parameter : kernel.parameters) {
      const auto bound = std::ranges::find(step.bindings, parameter.offset, &Binding::position);
      if (bound == step.bindings.end())
        arguments.emplace_back(known_scalar(parameter.type, &step.arguments[parameter.offset]));
      else if (parameter.passing == Passing::value)
        arguments.emplace_back(bound_scalar(*bound, parameter.type, frame));
      else arguments.emplace_back(address_of(bound->slot, frame).plus(bound->offset));
    }
    const bool has_collectives = ir::has_collectives(kernel);
    const auto write_group = [&](Value group) {
      const auto write = [&] { ir::inline_group(out_, kernel, arguments, group, scratch_); };
      if (kernel.group_size == out_.kernel().group_size) write();
      else out_.when(out_.item_index() < kernel.group_size, write);
      if (has_collectives) barrier();
    };
    if (step.groups == 1) write_group(out_.index(0));
    else out_.loop(out_.index(0), step.groups, 1, write_group);
    if (!has_collectives) barrier();
  }

  Address address_of(Slot slot, Frame& frame) {
    const Plan& plan = frame.body.plan;
    if (slot.role == Slot::Role::result) return frame.results[slot.index];
    if (slot.role == Slot::Role::input) {
      const node::ParameterView& view = plan.inputs[slot.index];
      return frame.arguments.at(view.source).plus(view.offset);
    }
    if (slot.role == Slot::Role::temporary) {
      if (!frame.temporaries.contains(slot.index))
        frame.temporaries[slot.index] = allocate(plan.temporaries[slot.index].bytes);
      return frame.temporaries[slot.index];
    }
    if (slot.role != Slot::Role::table) return {pointer(slot, true)};
    plan_.tables.push_back(plan.tables[slot.index]);
    return {pointer({slot.role, static_cast<std::uint32_t>(plan_.tables.size() - 1)}, false)};
  }

  /// An integer becomes a constant, so that the index arithmetic folds. A floating value stays an
  /// argument, as a compiler may round differently where it folds a function of one.
  Value known_scalar(Type type, const std::byte* bytes) {
    if (kind_of(type) != Kind::floating) return out_.constant_at(type, bytes);
    std::int64_t bits = 0;
    std::memcpy(&bits, bytes, size_of(type));
    const auto [known, is_new] = floats_.try_emplace({type, bits});
    if (is_new) known->second = out_.number("scalar", bits, type);
    return known->second;
  }

  Value bound_scalar(const Binding& binding, Type type, const Frame& frame) {
    Slot slot = binding.slot;
    if (slot.role == Slot::Role::argument) {
      const node::Argument& argument = *frame.body.function.graph().arguments()[slot.index];
      if (!argument.literal) return known_scalar(type, argument.bits.data() + binding.offset);
      slot = {Slot::Role::literal, *argument.literal};
    }
    const bool is_own = slot.role == Slot::Role::literal && iterations_.contains(slot.index);
    return is_own ? iterations_[slot.index] : scalar(slot, binding.offset, type);
  }

  Value scalar(Slot slot, std::int64_t offset, Type type) {
    const auto [known, is_new] = scalars_.try_emplace({slot, offset, type});
    if (is_new) known->second = out_.bound("scalar", type, Passing::value, slot, offset);
    return known->second;
  }

  const ControlFlow& flow_;
  bool is_while_ = flow_.form == ControlFlow::Form::while_loop;
  bool has_groups_;
  StepWriter out_;
  Plan plan_;
  std::int64_t local_bytes_left_;
  std::optional<Value> stop_;                  ///< where one item tells the others of an error
  std::optional<Value> scratch_;               ///< the local arrays of each step's kernel in turn
  std::multimap<std::int64_t, Address> idle_;  ///< buffers of dead temporaries, by their size
  std::map<std::uint32_t, Value> iterations_;  ///< of the enclosing loops, by their literals
  std::map<Slot, Value> pointers_;
  std::map<std::tuple<Slot, std::int64_t, Type>, Value> scalars_;
  std::map<std::pair<Type, std::int64_t>, Value> floats_;
};

}  // namespace

std::optional<Plan> loop_kernel(const ControlFlow& flow, const ControlPlan& control,
                                const Target& target) {
  const std::optional<LoopSurvey> survey = survey_small_loop(flow, control, target);
  return survey ? LoopKernelWriter(flow, *survey, target).write(control) : std::nullopt;
}

void replace_by_loop_kernel(Step& step, const Plan& kernel, Plan& plan) {
  const auto number = static_cast<std::size_t>(&step - plan.steps.data());
  Step launch = kernel.steps[0];
  launch.kernel = plan.kernels.size();
  plan.kernels.push_back(kernel.kernels[0]);
  for (Binding& binding : launch.bindings) {
    Slot& slot = binding.slot;
    if (slot.role == Slot::Role::input) {
      slot = step.bindings[slot.index].slot;
    } else if (slot.role == Slot::Role::temporary) {
      slot = plan.add_temporary(kernel.temporaries[slot.index].bytes);
      plan.temporaries.back().last_step = number;
    } else if (slot.role == Slot::Role::table) {
      plan.tables.push_back(kernel.tables[slot.index]);
      slot.index = static_cast<std::uint32_t>(plan.tables.size() - 1);
    }
  }
  add_to_note(*std::ranges::upper_bound(plan.notes, number, {}, &Note::end_step), kernel.notes[0]);
  if (step.control->form == ControlFlow::Form::while_loop) plan.has_while_kernel = true;
  step = std::move(launch);
}

}  // namespace weft::detail
