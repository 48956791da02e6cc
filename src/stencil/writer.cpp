// Writes a stencil program's instructions, and adds its launches to a plan.
#include "stencil/writer.hpp"

#include "codegen/bounds.hpp"
#include "codegen/random.hpp"
#include "core/layout.hpp"
#include "core/reports.hpp"
#include "graph/graph.hpp"
#include "support/integers.hpp"
#include "support/text.hpp"

namespace weft::detail::stencil {
namespace {

using ir::Number;
using ir::Value;

bool fits_32_bits(const Program& program) {
  // A position may be a few extents beyond the grid before it wraps around.
  constexpr std::int64_t max_scalars = std::int64_t{1} << 31, max_extent = max_scalars / 8;
  return std::ranges::max(program.extents) < max_extent &&
         std::ranges::all_of(program.arrays, [](const Operand& array) {
           return count_of(array.shape) * ir::parts_of(array.type) < max_scalars;
         });
}

std::string kernel_name(const Program& program) {
  return text("{}_{}", program.has(Form::shift) ? "stencil" : "columns",
              ir::short_name(std::ranges::max(std::span(program.arrays).first(program.written), {},
                                              [](const Operand& it) { return count_of(it.shape); })
                                 .type));
}

std::string to_string(const Schedule& schedule, const Program& program, bool has_groups) {
  const auto listed = [&](const Vector& v) {
    const std::int64_t* first = v.end() - std::max(std::popcount(program.axes()), 1);
    Shape shape;
    shape.append(first, v.end() - first);
    return weft::to_string(shape);
  };
  return text("steps={} tile={}{}{}", schedule.steps, listed(schedule.tile),
              has_groups ? " block=" + listed(schedule.block) : "",
              schedule.streams ? " streamed" : "");
}

}  // namespace

StencilWriter::StencilWriter(const Program& program, const Schedule& schedule,
                             const std::vector<BufferRef>& buffers, const Target& target)
    : StepWriter(kernel_name(program),
                 target.has_groups() ? static_cast<int>(product_of(schedule.items())) : 1,
                 fits_32_bits(program), target),
      program_(program),
      schedule_(schedule),
      buffers_(buffers) {
  if (target.has_groups() && std::ranges::any_of(program.code, &Instruction::is_check))
    has_reported_ = variable("reported", constant(Type::b8, false));
}

Value StencilWriter::size(std::int64_t value) {
  constexpr std::int64_t max_constant = 4;
  if (std::abs(value) <= max_constant) return index(value);
  if (!sizes_.contains(value)) sizes_[value] = number("size", value);
  return sizes_[value];
}

std::array<Value, grid_rank> StencilWriter::tile_origin() {
  const Vector counts = schedule_.tile_counts(program_.extents);
  std::array<Value, grid_rank> origin;
  Value rest = as_index(group_index());
  for (int axis = grid_rank; axis-- > 0;) {
    Value tile = index(0);
    if (counts[axis] > 1) {
      const Divisor tiles = divisor("tiles", counts[axis]);
      const Value outer = tiles.divide(rest);
      tile = std::exchange(rest, outer) - outer * tiles.value;
    }
    origin[axis] =
        named("origin", tile * size(schedule_.owned(axis)) - size(schedule_.before[axis]));
  }
  return origin;
}

Region StencilWriter::whole_region() const {
  const Vector counts = schedule_.tile_counts(program_.extents);
  Region region;
  for (int axis = 0; axis < grid_rank; ++axis) {
    region[axis] = {-schedule_.before[axis],
                    counts[axis] * schedule_.owned(axis) + schedule_.after[axis]};
  }
  return region;
}

// With the test at the end, the compiler can drop the load of a variable that the step overwrites.
void StencilWriter::for_each_step(const LoopBody& body) {
  if (program_.variables.empty()) return body(constant(Type::i32, 0));
  if (!steps_) steps_ = number("steps", 1, Type::i32);
  const Value done = variable("step", constant(Type::i32, 0));
  forever([&] {
    const Value step = read(done);
    body(step);
    assign(done, step + 1);
    when(step + 1 >= *steps_, [&] { jump(true); });
  });
}

Value StencilWriter::position(const Site& site, int axis, std::int64_t offset) {
  const std::int64_t extent = program_.extents[axis];
  const Interval& known = site.region[axis];
  offset = wrapped(known.begin + offset, extent) - known.begin;
  const Value moved = site.at[axis] + size(offset);
  if (known.end + offset <= extent) return moved;
  if (known.end + offset <= 3 * extent) {
    const Value once = moved - ir::select(moved >= size(extent), size(extent), 0);
    return known.end + offset <= 2 * extent
               ? once
               : once - ir::select(once >= size(extent), size(extent), 0);
  }
  if (!extents_.contains(axis)) extents_[axis] = divisor("extent", extent);
  return moved - extents_[axis].divide(moved) * extents_[axis].value;
}

Value StencilWriter::coordinate(const Coordinate& c, const Site& site) {
  return position(site, c.axis, c.offset) / index(c.step) * index(c.scale) + index(c.base);
}

Value StencilWriter::is_in(const Box& box, const Site& site) {
  std::optional<Value> all;
  // A stream moves along axis 0. With that test last, the others are the same for all planes.
  for (int axis = grid_rank; axis-- > 0;) {
    const Span& span = box[axis];
    if (is_inside(site.region[axis], span, program_.extents[axis]) == true) continue;
    const Value within = position(site, axis, -span.begin);
    Value inside = within < size(span.length);
    if (std::has_single_bit(static_cast<std::uint64_t>(span.step)) && span.step > 1)
      inside = inside & ir::equal(within & (span.step - 1), 0);
    else if (span.step > 1) inside = inside & ir::equal(within % span.step, 0);
    all = all ? *all & inside : inside;
  }
  return all ? *all : constant(Type::b8, true);
}

Value StencilWriter::offset_of(const Instruction& access, const Site& site, Value dynamic) {
  const Shape& shape = program_.arrays[access.slot].shape;
  Value total = index(0);
  std::int64_t stride = ir::parts_of(access.type), fixed = 0;
  for (int own = shape.rank(); own-- > 0; stride *= shape[own]) {
    const Coordinate& c = access.at[own];
    if (c.axis == Coordinate::fixed) {
      fixed += c.base * stride;
    } else if (c.axis == Coordinate::dynamic) {
      total = total +
              ir::minimum(ir::maximum(as_index(dynamic), 0), size(shape[own] - 1)) * size(stride);
    } else {
      const std::int64_t length = ((shape[own] - 1 - c.base) / c.scale + 1) * c.step;
      const bool stays_inside =
          access.form == Form::store ||
          is_inside(site.region[c.axis], {-c.offset, length}, program_.extents[c.axis]) == true;
      const Value at = coordinate(c, site);
      total = total + (stays_inside ? at : ir::minimum(at, size(shape[own] - 1))) * size(stride);
    }
  }
  return total + size(fixed);
}

Value StencilWriter::pointer(std::size_t array) {
  if (!pointers_.contains(array)) {
    const bool writes = array < program_.written;
    pointers_[array] = bound(writes ? "out" : "in", ir::memory_type(program_.arrays[array].type),
                             writes ? ir::Passing::write_pointer : ir::Passing::read_pointer,
                             buffers_[array].slot, buffers_[array].offset);
  }
  return pointers_[array];
}

int StencilWriter::vector_width(const Instruction& access, int limit) const {
  if (access.at.empty() || ir::parts_of(access.type) > 1) return 1;
  const Coordinate& c = access.at.back();
  const std::int64_t extent = program_.extents[last_axis];
  const bool is_run = c == Coordinate{.axis = last_axis, .offset = c.offset} &&
                      std::ranges::count(access.at, last_axis, &Coordinate::axis) == 1 &&
                      program_.arrays[access.slot].shape.back() == extent;
  const bool is_gathered =
      std::ranges::count(access.at, Coordinate::dynamic, &Coordinate::axis) > 0 &&
      has_axis(program_[access.operands.back()].varies, last_axis);
  if (!is_run || is_gathered) return 1;
  const int size = size_of(access.type);
  return lowest_bit(limit | extent | c.offset | schedule_.before[last_axis] |
                    schedule_.owned(last_axis) | vector_bytes / size |
                    buffers_[access.slot].offset / size);
}

std::vector<Number> StencilWriter::load_points(const Instruction& it, const Site& site,
                                               Value dynamic, int count) {
  const Value offset = offset_of(it, site, dynamic);
  std::vector<Value> parts;
  for (int part = 0; part < ir::parts_of(it.type); ++part)
    std::ranges::copy(load_vector(pointer(it.slot), offset + part, count),
                      std::back_inserter(parts));
  std::vector<Number> values(count);
  for (int i = 0; i < count; ++i) values[i] = ir::from_memory(it.type, std::span(parts).subspan(i));
  return values;
}

void StencilWriter::store_points(const Instruction& it, const Site& site, Value dynamic,
                                 const std::vector<Number>& values) {
  const Value offset = offset_of(it, site, dynamic);
  std::vector<Value> parts;
  for (const Number& value : values) ir::append_memory_parts(value, parts);
  for (std::size_t done = 0; done < parts.size(); done += values.size())
    store_vector(pointer(it.slot), offset + done, std::span(parts).subspan(done, values.size()));
}

// An integer is a constant, so that dividing by it is cheap. A new value of any other scalar
// compiles nothing.
Number StencilWriter::scalar(const Instruction& it) {
  const auto& given = std::get<node::Argument>(it.action);
  const Type type = ir::memory_type(it.type);
  std::vector<Value>& parts = scalars_[&it];
  while (std::ssize(parts) < ir::parts_of(it.type)) {
    const std::int64_t offset = std::ssize(parts) * size_of(type);
    std::int64_t word = 0;
    std::memcpy(&word, given.bits.data() + offset, size_of(type));
    if (given.literal)
      parts.push_back(
          bound("scalar", type, ir::Passing::value, {Slot::Role::literal, *given.literal}, offset));
    else if (kind_of(type) == Kind::floating) parts.push_back(number("scalar", word, type));
    else parts.push_back(constant_at(type, &word));
  }
  return ir::from_memory(it.type, parts);
}

Value StencilWriter::checked(const node::Check& check, Value given) {
  given = convert(given.type() == Type::u64 ? ir::minimum(given, INT64_MAX) : given, Type::i64);
  const Value extent = convert(size(check.extent), Type::i64);
  const Value position = check.wraps ? given + ir::select(given < 0, extent, 0) : given;
  const Value inside = convert(position, Type::u64) < convert(extent, Type::u64);
  if (!status_)
    status_ = bound("status", Type::u64, ir::Passing::write_pointer, {Slot::Role::status}, 0);
  const auto report = [&] {
    const Value label = convert(size(static_cast<std::int64_t>(check.label)), Type::u64);
    ir::store_first_fault(*status_, label << fault_label_shift |
                                        std::uint64_t{message_array_number} << fault_array_shift |
                                        ir::fault_index_bits(given));
  };
  when(!inside, [&] {
    if (!has_reported_) return report();
    when(!read(*has_reported_), report);
    assign(*has_reported_, constant(Type::b8, true));
  });
  return ir::select(inside, position, -1);
}

Number StencilWriter::evaluate(const Instruction& it, const std::vector<Number>& in,
                               const Site& site) {
  if (it.form == Form::load) return load_points(it, site, in.empty() ? Value{} : in[0].real, 1)[0];
  if (it.form == Form::index) return convert(coordinate(it.at[0], site), Type::i64);
  if (it.form == Form::choose)
    return in.size() == 1 ? in[0] : ir::choose(is_in(it.box, site), in[0], in[1]);
  const node::Action& action = it.action;
  if (const auto* call = std::get_if<node::Apply>(&action)) return ir::apply(call->op, in);
  if (std::holds_alternative<node::Convert>(action)) return ir::convert(in[0], it.type);
  if (const auto* part = std::get_if<node::Extract>(&action))
    return ir::extract(in[0], part->offset, it.type);
  if (const auto* part = std::get_if<node::Insert>(&action))
    return ir::insert(in[0], part->offset, in[1]);
  if (const auto* draw = std::get_if<node::Draw>(&action)) return ir::draw(draw->distribution, in);
  if (const auto* check = std::get_if<node::Check>(&action)) return checked(*check, in[0].real);
  return scalar(it);
}

void StencilWriter::add_launches(std::int64_t steps, Plan& plan) {
  const std::int64_t launches = divide_up(steps, schedule_.steps);
  std::vector<BufferRef> spare(buffers_.begin(),
                               buffers_.begin() + static_cast<std::ptrdiff_t>(program_.written));
  for (std::size_t array = 0; array < program_.written && launches > 1; ++array) {
    if (program_.arrays[array].initial)
      spare[array] = {plan.add_temporary(byte_count(buffers_[array].layout)), {}};
  }
  for (std::int64_t left = launches; left > 0; --left) {
    for (std::size_t array = 0; array < program_.written; ++array) {
      const std::optional<std::size_t> initial = program_.arrays[array].initial;
      const BufferRef& to = left % 2 == 1 ? buffers_[array] : spare[array];
      const BufferRef& from = left % 2 == 1 ? spare[array] : buffers_[array];
      rebind(pointer(array), to.slot, to.offset);
      if (initial && left < launches) rebind(pointer(*initial), from.slot, from.offset);
    }
    if (steps_) set(*steps_, steps / launches + (left <= steps % launches ? 1 : 0));
    add_launch(product_of(schedule_.tile_counts(program_.extents)));
  }
  plan.checks = plan.checks || status_.has_value();
  add_to(plan);
}

void emit(const Program& program, const Schedule& schedule, std::int64_t steps,
          const std::vector<BufferRef>& buffers, const Target& target, Plan& plan) {
  StencilWriter out(program, schedule, buffers, target);
  if (target.has_groups()) write_for_gpu(program, schedule, target, out);
  else write_for_cpu(program, schedule, out);
  const std::size_t first = plan.steps.size();
  out.add_launches(steps, plan);
  plan.steps[first].schedule = to_string(schedule, program, target.has_groups());
}

}  // namespace weft::detail::stencil
