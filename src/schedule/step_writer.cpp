// Writes a kernel together with the arguments of its launch.
#include "schedule/step_writer.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/text.hpp"

namespace weft::detail {

using ir::Value;

Value Divisor::divide(Value number) const {
  if (!magic_and_shift) return number / value;
  ir::Builder& builder = *number.builder;
  const auto widen = [&](Value part) {
    return builder.convert(builder.convert(part, Type::u32), Type::u64);
  };
  return builder.convert(
      (widen(number) * widen(magic_and_shift->first)) >> widen(magic_and_shift->second),
      number.type());
}

StepWriter::StepWriter(std::string name, int group_size, bool narrow, const Target& target)
    : Builder(std::move(name), group_size),
      narrow_(narrow),
      index_type_(index_type_for(narrow, target)) {}

Value StepWriter::number(const std::string& name, std::int64_t value, Type type) {
  const Value result = parameter(name, type, ir::Passing::value);
  set(result, value);
  return result;
}

void StepWriter::set(Value number, std::int64_t value) {
  static_assert(std::endian::native == std::endian::little);
  next_.arguments.resize(kernel().argument_bytes);
  const ir::Parameter& field = kernel().parameters[kernel()[number.id].immediate];
  std::memcpy(&next_.arguments[field.offset], &value, size_of(field.type));
}

int power_below(std::int64_t count, int most) {
  return static_cast<int>(
      std::bit_floor(static_cast<std::uint64_t>(std::clamp<std::int64_t>(count, 1, most))));
}

int division_shift(std::int64_t divisor) {
  return 31 + static_cast<int>(std::bit_width(static_cast<std::uint64_t>(divisor - 1)));
}

std::int64_t division_magic(std::int64_t divisor) {
  return divide_up(std::int64_t{1} << division_shift(divisor), divisor);
}

Divisor StepWriter::divisor(const std::string& name, std::int64_t value) {
  Divisor result{number(name, value), std::nullopt};
  if (narrow_) {
    const Value magic = number(name + "_magic", division_magic(value), Type::u32);
    result.magic_and_shift = {magic, number(name + "_shift", division_shift(value), Type::u32)};
  }
  return result;
}

Value StepWriter::bound(const std::string& name, Type type, ir::Passing passing, Slot slot,
                        std::int64_t offset) {
  const Value result = parameter(name, type, passing);
  const std::uint32_t position = kernel().parameters.back().offset;
  next_.bindings.push_back({slot, offset, position, kernel().argument_bytes - position});
  return result;
}

void StepWriter::rebind(Value pointer, Slot slot, std::int64_t offset) {
  const std::uint32_t position = kernel().parameters[kernel()[pointer.id].immediate].offset;
  Binding& binding = *std::ranges::find(next_.bindings, position, &Binding::position);
  binding.slot = slot;
  binding.offset = offset;
}

Value StepWriter::group_number(bool backward) {
  const Value origin = number("origin", 0);
  if (backward) last_group_ = origin;
  return named("group", origin + as_index(group_index()) * number("direction", backward ? -1 : 1));
}

void StepWriter::add_launch(std::int64_t groups) {
  if (last_group_) set(*last_group_, groups - 1);
  next_.groups = groups;
  launches_.push_back(next_);
}

void StepWriter::add_to(Plan& plan) {
  // So that the simulator refuses what NVIDIA's compiler would.
  std::uint64_t local_bytes = 0;
  for (const ir::Instruction& it : kernel().instructions) {
    if (it.code == ir::Code::array) local_bytes += it.immediate * size_of(it.type);
  }
  if (kernel().group_size > 1 && local_bytes > 48 << 10)
    throw_bug("the kernel " + kernel().name + " has too much local memory");
  plan.kernels.push_back(finish());
  for (Step& step : launches_) {
    step.kernel = plan.kernels.size() - 1;
    step.arguments.resize(plan.kernels.back().argument_bytes);
    plan.steps.push_back(std::move(step));
  }
}

}  // namespace weft::detail
