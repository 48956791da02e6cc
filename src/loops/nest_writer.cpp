// Writes the body of a loop nest.
#include "loops/nest_writer.hpp"

#include <algorithm>

#include "codegen/random.hpp"
#include "loops/gpu/narrow_loads.hpp"
#include "loops/skipped_arms.hpp"
#include "support/text.hpp"

namespace weft::detail {

using ir::Number;
using ir::Value;

namespace {

std::vector<ir::Id> ids_of(const Point& point) {
  std::vector<ir::Id> ids;
  for (const Value& counter : point) ids.push_back(counter.id);
  if (point.shift) ids.push_back(point.shift->name);
  return ids;
}

/// How much the point's shift adds to the form. It is empty if the form does not depend on the
/// shifted loops, so that equal loads can be merged.
std::optional<std::int64_t> shift_of(const Linear& form, const Point& point) {
  std::optional<std::int64_t> total;
  for (std::size_t loop = 0; point.shift && loop < form.loops.size(); ++loop) {
    if (const std::int64_t part = point.shift->by[loop] * form.loops[loop]; part != 0)
      total = total.value_or(0) + part;
  }
  return total;
}

}  // namespace

Point Run::at(int lane) const {
  Point point = first;
  if (lane > 0) point[loop] = point[loop] + lane;
  return point;
}

int alignment_of(const Access& access, int loop) {
  const std::int64_t unit = size_of(ir::memory_type(access.type));
  std::int64_t low_bits = vector_bytes | (access.misalignment + access.offset.constant * unit);
  for (const std::int64_t coefficient : access.offset.derived) low_bits |= coefficient * unit;
  for (int other = 0; other < std::ssize(access.offset.loops); ++other) {
    if (other != loop) low_bits |= access.offset.loops[other] * unit;
  }
  return lowest_bit(low_bits);
}

std::string map_name(const Nest& nest) {
  const Instruction& last = nest.program[nest.main_output().value];
  if (last.form == Instruction::Form::apply) return text("map_{}", rule_of(last.op).name);
  if (last.form == Instruction::Form::convert) return "cast";
  if (last.form == Instruction::Form::first) return "take";
  if (last.form == Instruction::Form::search) return "search";
  if (last.form == Instruction::Form::draw) return "draw";
  if (last.form == Instruction::Form::extract || last.form == Instruction::Form::insert)
    return "map";
  return last.form == Instruction::Form::load ? "copy" : "fill";
}

NestWriter::NestWriter(const Nest& nest, const std::string& name, int group_size,
                       const Target& target)
    : StepWriter(text("{}_{}", name, ir::short_name(nest.main_write().type)), group_size,
                 nest.fits_32_bits(), target),
      nest_(nest),
      has_groups_(target.has_groups()),
      dialect_(target.dialect) {}

Number NestWriter::as(Type type, const Number& number) {
  const Type from = number.type();
  // CUDA alone has instructions between float16 and double, which others reach by way of float.
  const bool is_direct = dialect_ == Dialect::cuda && ((from == Type::f16 && type == Type::f64) ||
                                                       (from == Type::f64 && type == Type::f16));
  if (is_direct)
    return adopt({ir::Code::convert, type, ir::operand_list({number.real.id})}, [](Value) {}, {});
  return from == type ? number : ir::convert(number, type);
}

const Divisor& NestWriter::extent_divisor(int loop) {
  if (!extents_.contains(loop)) extents_[loop] = divisor("extent", nest_.extents[loop]);
  return extents_[loop];
}

void NestWriter::unravel(Value count, int first, int end, Point& point) {
  for (int loop = end - 1; loop > first; --loop) {
    const Value outer = extent_divisor(loop).divide(count);
    point[loop] = count - outer * extent(loop);
    count = outer;
  }
  if (first < end) point[first] = count;
}

// A coefficient of 0 or of one element is part of the source; any other is an argument. Accesses
// with equal strides, such as a stencil's, share their arguments and their arithmetic.
Value NestWriter::unshifted(const Linear& form, int unit, const Point& point, Counters& counters) {
  std::vector<std::int64_t> numbers = form.derived;
  numbers.insert(numbers.end(), form.loops.begin(), form.loops.end());
  std::vector<Value>& factors = coefficients_[{form.plus(-form.constant), unit}];
  for (std::size_t i = factors.size(); i < numbers.size(); ++i) {
    factors.push_back(numbers[i] == 0 || std::abs(numbers[i]) == unit
                          ? index(numbers[i])
                          : number("stride", numbers[i]));
  }
  Value total = index(0);
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    if (numbers[i] == 0) continue;
    const Value counter = i < form.derived.size() ? derived_counter(i, point, counters)
                                                  : point[i - form.derived.size()];
    total = total + counter * factors[i];
  }
  return total;
}

Value NestWriter::linear_part(const Linear& form, int unit, const Point& point,
                              Counters& counters) {
  const Value first = unshifted(form, unit, point, counters);
  const std::optional<std::int64_t> shift = shift_of(form, point);
  if (!shift) return first;
  const auto [known, is_new] = shifts_.try_emplace({point.shift.value().name, form.loops});
  if (is_new) known->second = number("shift", *shift);
  return first + known->second;
}

Value NestWriter::offset_in(const Access& access, const Point& point) {
  Counters counters;
  const int unit = ir::parts_of(access.type);
  return shares_pointers_ ? linear_part(access.offset, unit, point, counters)
                          : unshifted(access.offset, unit, point, counters);
}

Value NestWriter::offset_of(const Linear& form, const Point& point) {
  Counters counters;
  return linear_part(form, 1, point, counters);
}

Value NestWriter::with_constant(const Linear& form, const Point& point, Counters& counters) {
  if (!constants_.contains(&form)) constants_[&form] = number("start", form.constant);
  return linear_part(form, 1, point, counters) + constants_[&form];
}

Value NestWriter::derived_counter(std::size_t index, const Point& point, Counters& counters) {
  if (counters.contains(index)) return counters[index];
  const Derived& counter = nest_.derived[index];
  if (counter.form == Derived::Form::indirect) return indirect_.at({index, ids_of(point)});
  const bool divides = counter.form == Derived::Form::quotient;
  if (!bounds_.contains(index)) {
    bounds_[index] = divides ? divisor("period", counter.bound)
                             : Divisor{number("last", counter.bound), std::nullopt};
  }
  const Value of = with_constant(counter.of, point, counters);
  return counters[index] = divides ? bounds_[index].divide(of)
                                   : ir::minimum(ir::maximum(of, 0), bounds_[index].value);
}

Value NestWriter::value_of(const Linear& form, const Point& point) {
  Counters counters;
  return with_constant(form, point, counters);
}

// Each shift gets its own pointer argument, so that an address takes one instruction.
Value NestWriter::pointer(const Access& access, const Point& point) {
  const std::optional<std::int64_t> shift =
      shares_pointers_ ? std::nullopt : shift_of(access.offset, point);
  const auto [known, is_new] = pointers_.try_emplace(
      {&access, shift ? std::optional(point.shift.value().name) : std::nullopt});
  if (is_new) {
    const bool writes =
        std::ranges::none_of(nest_.reads, [&](const Access& read) { return &read == &access; });
    const Type type = ir::memory_type(access.type);
    known->second =
        bound(writes ? "out" : "in", type,
              writes ? ir::Passing::write_pointer : ir::Passing::read_pointer, access.slot,
              (access.offset.constant + shift.value_or(0)) * size_of(type));
  }
  return known->second;
}

void NestWriter::locate_outputs(const Point& point) {
  offset_in(nest_.main_write(), point);
  for (const Output& output : nest_.outputs) offset_in(output.access, point);
}

void NestWriter::prefetch(const Access& access, const Point& point) {
  const Value words = alias(pointer(access, point), integer_type(false, align_of(access.type)));
  atomic(ir::AtomicKind::load, words, offset_in(access, point), {});
}

int NestWriter::vector_length(const Access& access, const Run& run) const {
  const bool together = run.width > 1 && nest_.is_contiguous(access, run.loop);
  const int aligned = alignment_of(access, together && !run.starts_anywhere ? run.loop : -1);
  const int scalars = (together ? run.width : 1) * ir::parts_of(access.type);
  return has_groups_
             ? std::min(lowest_bit(scalars), aligned / size_of(ir::memory_type(access.type)))
             : 1;
}

void NestWriter::for_each_vector(const Access& access, const Run& run,
                                 const std::function<void(Value, int)>& visit) {
  const bool together = run.width > 1 && nest_.is_contiguous(access, run.loop);
  const int scalars = (together ? run.width : 1) * ir::parts_of(access.type);
  const int count = vector_length(access, run);
  for (int lane = 0; lane < (together ? 1 : run.width); ++lane) {
    const Value offset = offset_in(access, run.at(lane));
    for (int done = 0; done < scalars; done += count) visit(offset + done, count);
  }
}

std::vector<Value> NestWriter::load_as_words(const Access& access, const Run& run) {
  if (!has_groups_ || run.width == 1) return {};
  const std::optional<int> step = narrow_step(nest_, access, run.loop);
  if (!step) return {};
  const WordLoad words(access, run, *step);
  if (words.load_count() * vector_length(access, run) >= run.width * ir::parts_of(access.type))
    return {};
  const auto [known, is_new] = word_pointers_.try_emplace(&access);
  if (is_new) {
    const int unit = align_of(access.type);
    const std::int64_t offset = access.offset.constant * unit;
    const std::int64_t lead = (access.misalignment + offset) & (vector_bytes - 1);
    const Value base =
        bound("words", Type::u32, ir::Passing::read_pointer, access.slot, offset - lead);
    known->second = {base, number("lead", lead / unit)};
  }
  return words.load(known->second.first, offset_in(access, run.first) + known->second.second);
}

std::vector<Number> NestWriter::load(const Access& access, const Run& run) {
  if (run.width > 1 && !nest_.varies_along(access.offset, run.loop)) {
    std::vector<Number> repeated(run.width, load(access, {run.first})[0]);
    return repeated;
  }
  std::vector<Value> parts = load_as_words(access, run);
  if (parts.empty()) {
    for_each_vector(access, run, [&](Value offset, int count) {
      for (const Value& part : load_vector(pointer(access, run.first), offset, count))
        parts.push_back(part);
    });
  }
  std::vector<Number> values;
  for (std::size_t i = 0; i < parts.size(); i += ir::parts_of(access.type)) {
    values.push_back(ir::from_memory(access.type, std::span(parts).subspan(i)));
  }
  return values;
}

std::vector<Number> NestWriter::load_read(std::size_t slot, const Run& run) {
  if (!keeps_loads_) return load(nest_.reads[slot], run);
  std::vector<Number>& known = loads_[{slot, ids_of(run.first), run.width}];
  if (known.empty()) known = load(nest_.reads[slot], run);
  return known;
}

NestWriter::Values NestWriter::evaluate_outputs(const Run& run, const Given& given,
                                                const std::vector<std::size_t>& also) {
  std::vector<std::size_t> wanted;
  for (const Output& output : nest_.outputs) {
    if (!output.is_per_row) wanted.push_back(output.value);
  }
  wanted.insert(wanted.end(), also.begin(), also.end());
  return wanted.empty() ? Values() : evaluate_all(wanted, run, given);
}

void NestWriter::write_outputs(const Run& run, const Values& values) {
  for (std::size_t next = 0; const Output& output : nest_.outputs) {
    if (!output.is_per_row) write(output.access, run, values[next++]);
  }
}

void NestWriter::write(const Access& access, const Run& run, std::span<const Number> values) {
  std::vector<Value> parts;
  for (const Number& value : values) ir::append_memory_parts(value, parts);
  std::span<const Value> rest = parts;
  for_each_vector(access, run, [&](Value offset, int count) {
    store_vector(pointer(access, run.first), offset, rest.first(count));
    rest = rest.subspan(count);
  });
}

void NestWriter::write_aligned(const Run& run, std::span<const Number> values) {
  const Access& access = nest_.main_write();
  std::vector<Value> parts;
  for (const Number& value : values) ir::append_memory_parts(value, parts);
  const int count = lowest_bit(std::ssize(parts) | vector_bytes / align_of(access.type));
  for (std::size_t done = 0; done < parts.size(); done += count) {
    store_vector(pointer(access), offset_in(access, run.first) + done,
                 std::span(parts).subspan(done, count));
  }
}

Number NestWriter::argument(const Instruction& instruction) {
  const Type type = ir::memory_type(instruction.type);
  std::vector<Value>& parts = arguments_[instruction.slot];
  while (std::ssize(parts) < ir::parts_of(instruction.type)) {
    const Slot slot{Slot::Role::argument, static_cast<std::uint32_t>(instruction.slot)};
    parts.push_back(
        bound("scalar", type, ir::Passing::value, slot, std::ssize(parts) * size_of(type)));
  }
  return ir::from_memory(instruction.type, parts);
}

Number NestWriter::compute(const Instruction& instruction, std::span<const Number> operands,
                           const Point& point) {
  using Form = Instruction::Form;
  const auto slot = static_cast<int>(instruction.slot);
  switch (instruction.form) {
    case Form::argument: return argument(instruction);
    case Form::index: return convert(value_of(nest_.indices[slot], point), instruction.type);
    case Form::negative: return value_of(nest_.indices[slot], point) < 0;
    case Form::apply: return ir::apply(instruction.op, operands);
    case Form::extract: return ir::extract(operands[0], slot, instruction.type);
    case Form::insert: return ir::insert(operands[0], slot, operands[1]);
    case Form::convert: return ir::convert(operands[0], instruction.type);
    case Form::check: return checked(instruction, operands[0].real);
    case Form::counter:
      return indirect_[{instruction.slot, ids_of(point)}] =
                 ir::maximum(as_index(operands[0].real), 0);
    case Form::first: return operands[0];
    case Form::search: return searched(instruction, operands[0]);
    case Form::draw: return ir::draw(static_cast<ir::Distribution>(slot), operands);
    default: throw_bug("an emitter did not supply a reduction's result or a scan's operand");
  }
}

std::vector<std::vector<Number>> NestWriter::evaluate_all(const std::vector<std::size_t>& wanted,
                                                          const Run& run, const Given& given,
                                                          std::span<const Number> sides) {
  const std::size_t count = std::ranges::max(wanted) + 1;
  std::vector<int> uses(count);
  for (const std::size_t instruction : wanted) ++uses[instruction];
  for (std::size_t i = count; i-- > 0;) {
    if (given.contains(i)) uses[i] = 0;
    if (uses[i] == 0) continue;
    for (const std::size_t operand : nest_.program[i].operands) ++uses[operand];
  }
  // The CPU's loops must stay free of branches, to use vector instructions.
  const SkippedArms arms = has_groups_ ? find_skipped_arms(nest_, uses) : SkippedArms();
  for (const auto& [choice, arm] : arms) {
    for (const std::size_t i : arm) uses[i] = 0;
  }

  Values values(count);
  const auto compute_lane = [&](std::size_t i, int lane) {
    const Instruction& instruction = nest_.program[i];
    std::vector<Number> operands;
    operands.reserve(instruction.operands.size());
    for (const std::size_t operand : instruction.operands)
      operands.push_back(values[operand][lane]);
    values[i].push_back(compute(instruction, operands, run.at(lane)));
  };
  const auto compute_arm = [&](const std::vector<std::size_t>& arm, int lane, Value is_chosen) {
    const ir::NumberStore result("arm", ir::zero_of(*this, nest_.program[arm.back()].type));
    when(is_chosen, [&] {
      for (const std::size_t i : arm) compute_lane(i, lane);
      result.assign(values[arm.back()][lane]);
    });
    values[arm.back()][lane] = result.read();
  };
  for (std::size_t i = 0; i < count; ++i) {
    const Instruction& instruction = nest_.program[i];
    if (given.contains(i)) values[i].assign(run.width, given.at(i));
    else if (instruction.form == Instruction::Form::side)
      values[i].assign(sides.begin(), sides.end());
    if (uses[i] == 0) continue;
    if (instruction.form == Instruction::Form::load) values[i] = load_read(instruction.slot, run);
    for (int lane = static_cast<int>(values[i].size()); lane < run.width; ++lane) {
      for (const std::size_t side : {1, 2}) {
        const auto arm = arms.find({i, side});
        if (arm == arms.end()) continue;
        const Value condition = values[instruction.operands[0]][lane].real;
        compute_arm(arm->second, lane, side == 1 ? condition : !condition);
      }
      compute_lane(i, lane);
    }
  }
  std::vector<std::vector<Number>> results(wanted.size());
  for (std::size_t i = 0; i < wanted.size(); ++i) results[i] = values[wanted[i]];
  return results;
}

}  // namespace weft::detail
