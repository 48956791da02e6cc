// Resolves slots to addresses and values, and launches steps.
#include "exec/step_binding.hpp"

#include <cstring>

#include "core/footprint.hpp"

namespace weft::detail {
namespace {

/// The distinct bytes that the step reads plus those that it writes, or `unknown_bytes`.
std::int64_t traffic_of(const Step& step, const StepBinder& binder) {
  if (!step.traffic) return unknown_bytes;
  std::vector<Footprint> reads, writes;
  for (const Touch& touch : *step.traffic) {
    const auto address = reinterpret_cast<std::intptr_t>(binder.buffer(touch.slot).address);
    (touch.writes ? writes : reads).push_back({address + touch.offset, touch.layout});
  }
  return distinct_bytes(reads) + distinct_bytes(writes);
}

const std::byte* literal_in(const CallValues& values, std::uint32_t literal) {
  if (literal < first_iteration_literal) return values.literals[literal].scalar;
  const Iteration* loop = values.iteration;
  while (loop->literal != literal) loop = loop->outer;
  return reinterpret_cast<const std::byte*>(&loop->number);
}

}  // namespace

Buffer StepBinder::buffer(Slot slot) const {
  if (slot.role == Slot::Role::result) return values.results[slot.index];
  if (slot.role == Slot::Role::flag) return values.flags[slot.index];
  if (slot.role == Slot::Role::temporary)
    return {workspace, workspace->address() + loaded.memory.offsets[slot.index]};
  if (slot.role == Slot::Role::table)
    return {resources.tables[slot.index].get(), resources.tables[slot.index]->address()};
  const node::ParameterView& input = loaded.plan.inputs[slot.index];
  Buffer whole;
  if (input.source < values.arguments.size()) {
    whole = values.arguments[input.source].buffer;
  } else {
    const Constants::Array& array = constants.arrays[input.source - values.arguments.size()];
    whole = array.literal ? values.literals[*array.literal].buffer : buffer_of(array.elements);
  }
  return {whole.storage, whole.address + input.offset};
}

const std::byte* StepBinder::scalar(Slot slot) const {
  if (slot.role == Slot::Role::outlook) return reinterpret_cast<const std::byte*>(&outlook);
  if (slot.role == Slot::Role::literal) return literal_in(values, slot.index);
  const Constants::Scalar& it = constants.scalars[slot.index];
  if (it.literal) return literal_in(values, *it.literal);
  return it.parameter ? values.arguments[*it.parameter].scalar : it.bits.data();
}

void StepBinder::bind(const Step& step, const PrintScope& printing, Submission& work,
                      std::byte* arguments) const {
  if (!step.arguments.empty()) std::memcpy(arguments, step.arguments.data(), step.arguments.size());
  for (const Binding& binding : step.bindings) {
    const Slot::Role role = binding.slot.role;
    std::byte* const field = arguments + binding.position;
    if (role == Slot::Role::argument || role == Slot::Role::literal ||
        role == Slot::Role::outlook) {
      std::memcpy(field, scalar(binding.slot) + binding.offset, binding.size);
    } else if (role == Slot::Role::status || role == Slot::Role::print_buffer) {
      std::memcpy(field, role == Slot::Role::status ? &status : &printing.words, sizeof status);
    } else {
      const Buffer bound = buffer(binding.slot);
      // A loop's flags are written too, but the step that computes its test records that.
      const bool writes = role == Slot::Role::temporary || role == Slot::Role::result;
      work.use(*bound.storage, writes ? Intent::write : Intent::read);
      // Add as integers: the base address of a rolled or padded access may lie outside the block.
      const std::intptr_t pointer = reinterpret_cast<std::intptr_t>(bound.address) + binding.offset;
      std::memcpy(field, &pointer, sizeof pointer);
    }
  }
}

void call_library(const PreparedCall& call, std::span<const std::byte> arguments,
                  std::byte* work_area, Submission& work) {
  void* operands[max_library_operands];
  std::memcpy(operands, arguments.data(), arguments.size());
  call.run(operands, work_area, work);
}

void StepBinder::run(const Step& step) const {
  alignas(16) std::byte arguments[max_argument_bytes];
  const PrintScope printing(loaded.context, loaded.plan.prints);
  Submission work(loaded.context);
  bind(step, printing, work, arguments);
  const auto count_bytes = [&] { return traffic_of(step, *this); };
  if (step.call) {
    tally.launches.fetch_add(1, std::memory_order_relaxed);
    work.use(*workspace, Intent::write);
    return timed(&work, loaded.name_of(step), count_bytes, [&] {
      call_library(resources.calls[*step.call], {arguments, step.bindings.size() * sizeof(void*)},
                   workspace->address() + work_areas.offsets[*step.call], work);
    });
  }
  if (step.cleared) {
    timed_fill(work, buffer({Slot::Role::temporary, *step.cleared}).address, std::byte{},
               loaded.plan.temporaries[*step.cleared].bytes);
  }
  loaded.kernels[step.kernel].launch(work, step.groups, {arguments, step.arguments.size()},
                                     count_bytes);
}

}  // namespace weft::detail
