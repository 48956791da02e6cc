// Writes a kernel together with the arguments of its launch.
#include "loops/step_writer.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace weft::detail {

using ir::Value;

/// Every count and offset fits in this many bits.
constexpr int wide_bits = 57;

Value Divisor::divide(Value number) const {
  if (!magic_and_shift) return number / value;
  ir::Builder& builder = *number.builder;
  const auto widen = [&](Value part) {
    return builder.convert(builder.convert(part, Type::u32), Type::u64);
  };
  if (magic_and_shift->first.type() == Type::u64) {
    // The upper half of a 128-bit product. Both factors are well below 2^64, so the sum of the
    // middle terms cannot overflow.
    const Value a = builder.convert(number, Type::u64) << (64 - wide_bits),
                b = magic_and_shift->first;
    const Value middle =
        (a >> 32) * widen(b) + widen(a) * (b >> 32) + ((widen(a) * widen(b)) >> 32);
    return builder.convert(
        ((a >> 32) * (b >> 32) + (middle >> 32)) >> widen(magic_and_shift->second), number.type());
  }
  return builder.convert(
      (widen(number) * widen(magic_and_shift->first)) >> widen(magic_and_shift->second),
      number.type());
}

StepWriter::StepWriter(std::string name, int group_size, bool narrow, const Target& target)
    : Builder(std::move(name), group_size),
      narrow_(narrow),
      has_groups_(target.has_groups()),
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

int power_below(std::int64_t count, int limit) {
  return static_cast<int>(
      std::bit_floor(static_cast<std::uint64_t>(std::clamp<std::int64_t>(count, 1, limit))));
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
  } else if (has_groups_) {
    const int shift = division_shift(value) - 31;
    const auto magic = __extension__ static_cast<std::int64_t>(
        ((__int128{1} << (wide_bits + shift)) + value - 1) / value);
    const Value factor = number(name + "_magic", magic, Type::u64);
    result.magic_and_shift = {factor, number(name + "_shift", shift, Type::u32)};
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

void StepWriter::rebind(Value pointer, Slot slot, std::optional<std::int64_t> offset) {
  const std::uint32_t position = kernel().parameters[kernel()[pointer.id].immediate].offset;
  Binding& binding = *std::ranges::find(next_.bindings, position, &Binding::position);
  binding.slot = slot;
  binding.offset = offset.value_or(binding.offset);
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
  plan.kernels.push_back(finish());
  for (Step& step : launches_) {
    step.kernel = plan.kernels.size() - 1;
    step.arguments.resize(plan.kernels.back().argument_bytes);
    plan.steps.push_back(std::move(step));
  }
}

}  // namespace weft::detail
