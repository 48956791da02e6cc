// Finds the elements of tridiagonal systems in arrays of any layout.
#include <cstdlib>

#include "ops/linalg/kernels/tridiagonal.hpp"

namespace weft::detail {

using ir::Number;
using ir::Value;

TridiagonalSystems::TridiagonalSystems(std::vector<BufferRef> all, int axis)
    : buffers(std::move(all)), rows() {
  const Shape& shape = buffers[solution].layout.shape;
  for (int at = shape.rank() - 1; at >= 0; --at) {
    Axis next{shape[at], {}};
    for (std::size_t part = 0; part < buffers.size(); ++part) {
      const Layout& layout = buffers[part].layout;
      if (!layout.shape.empty() && layout.shape[at] > 1)
        next.strides[part] = layout.strides[at] / size_of(layout.type);
    }
    if (at == axis) rows = next;
    if (at == axis || next.extent == 1) continue;
    next.strides[number] = count;
    count *= next.extent;
    const auto continues = [&](std::int64_t inner, std::int64_t outer) {
      return inner * batch[0].extent == outer;
    };
    if (!batch.empty() && std::ranges::equal(batch[0].strides, next.strides, continues))
      batch[0].extent *= next.extent;
    else batch.insert(batch.begin(), next);
  }
  if (batch.empty()) batch.push_back({1, {}});
}

bool TridiagonalSystems::has_adjacent_rows() const {
  return count == 1 || std::abs(rows.strides[solution]) < std::abs(batch.back().strides[solution]);
}

TridiagonalWriter::TridiagonalWriter(const std::string& name, int group_size,
                                     const TridiagonalSystems& systems, const Target& target)
    : StepWriter(name, group_size, has_narrow_offsets(systems.buffers), target),
      systems_(systems),
      parts_(ir::parts_of(systems.type())),
      rows_(number("rows", systems.rows.extent)),
      count_(number("systems", systems.count)),
      row_strides_(strides_of(systems.rows)) {
  constexpr const char* names[] = {"lower", "diagonal", "upper", "side", "solution"};
  const Type real = real_type(systems.type());
  for (std::size_t part = 0; const BufferRef& buffer : systems.buffers) {
    std::vector<Value>& values = arguments_.emplace_back();
    if (buffer.slot.role == Slot::Role::argument) {
      while (std::ssize(values) < parts_)
        values.push_back(bound(names[part], real, ir::Passing::value, buffer.slot,
                               std::ssize(values) * size_of(real)));
    } else {
      const auto passing =
          part == Part::solution ? ir::Passing::write_pointer : ir::Passing::read_pointer;
      values.push_back(bound(names[part], real, passing, buffer.slot, buffer.offset));
    }
    ++part;
  }
  for (const TridiagonalSystems::Axis& axis : systems.batch) {
    if (!batch_strides_.empty()) inner_extents_.push_back(divisor("extent", axis.extent));
    batch_strides_.push_back(strides_of(axis));
  }
}

TridiagonalWriter::Offsets TridiagonalWriter::strides_of(const TridiagonalSystems::Axis& axis) {
  Offsets strides;
  std::ranges::transform(axis.strides, strides.begin(), [&](std::int64_t stride) {
    return stride == 0 || stride == 1 ? index(stride) : number("stride", stride);
  });
  return strides;
}

Number TridiagonalWriter::element(double value) {
  return ir::convert(constant(real_type(systems_.type()), value), systems_.type());
}

TridiagonalWriter::Offsets TridiagonalWriter::offsets_of(Value system) const {
  Offsets offsets;
  offsets.fill(system * 0);
  for (std::size_t axis = batch_strides_.size(); axis-- > 0;) {
    Value coordinate = system;
    if (axis > 0) {
      system = inner_extents_[axis - 1].divide(system);
      coordinate = coordinate - system * inner_extents_[axis - 1].value;
    }
    for (std::size_t part = 0; part < offsets.size(); ++part)
      offsets[part] = offsets[part] + coordinate * batch_strides_[axis][part];
  }
  return offsets;
}

TridiagonalWriter::Offsets TridiagonalWriter::advanced(Offsets offsets, Value steps) const {
  for (std::size_t part = 0; part < offsets.size(); ++part)
    offsets[part] = offsets[part] + steps * batch_strides_.back()[part];
  return offsets;
}

Value TridiagonalWriter::scalar_offset(Part part, const Offsets& system, Value row) const {
  return (system[part] + row * row_strides_[part]) * parts_;
}

Number TridiagonalWriter::get(Part part, const Offsets& system, Value row) {
  if (systems_.buffers[part].slot.role == Slot::Role::argument)
    return {systems_.type(), arguments_[part]};
  std::vector<Value> values(parts_);
  for (int i = 0; i < parts_; ++i)
    values[i] = load(arguments_[part][0], scalar_offset(part, system, row) + i);
  return {systems_.type(), values};
}

void TridiagonalWriter::put(const Offsets& system, Value row, const Number& value) {
  for (int i = 0; const Value& part : value.parts())
    store(arguments_[Part::solution][0], scalar_offset(Part::solution, system, row) + i++, part);
}

// It is 0 if not even the parts of one element are an aligned vector.
int TridiagonalWriter::vector_length(Part part, int run) const {
  const BufferRef& buffer = systems_.buffers[part];
  if (buffer.slot.role == Slot::Role::argument) return 0;
  const int size = size_of(systems_.type());
  std::int64_t counts = run | systems_.rows.extent;
  for (const TridiagonalSystems::Axis& axis : systems_.batch) counts |= axis.strides[part];
  int length = systems_.rows.strides[part] == 1 ? vector_bytes / size : 1;
  while (length > 0 &&
         (counts % length != 0 || (buffer.misalignment + buffer.offset) % (length * size) != 0))
    length /= 2;
  return length;
}

TridiagonalWriter::Numbers TridiagonalWriter::get_run(Part part, const Offsets& system, Value first,
                                                      int length) {
  const int step = vector_length(part, length);
  const bool is_inside = systems_.rows.extent % length == 0;
  Numbers values;
  while (std::ssize(values) < length) {
    Value row = first + std::ssize(values);
    if (!is_inside) row = ir::minimum(row, rows_ - std::max(step, 1));
    if (step == 0) {
      values.push_back(get(part, system, row));
      continue;
    }
    const std::vector<Value> scalars =
        load_vector(arguments_[part][0], scalar_offset(part, system, row), step * parts_);
    for (auto next = scalars.begin(); next != scalars.end(); next += parts_)
      values.emplace_back(systems_.type(), std::vector(next, next + parts_));
  }
  return values;
}

void TridiagonalWriter::put_run(const Offsets& system, Value first, const Numbers& values) {
  const int length = static_cast<int>(values.size()), step = vector_length(Part::solution, length);
  for (int done = 0; done < length; done += std::max(step, 1)) {
    const Value row = first + done;
    const auto write = [&] {
      if (step == 0) return put(system, row, values[done]);
      std::vector<Value> scalars;
      for (int i = 0; i < step; ++i) ir::append_memory_parts(values[done + i], scalars);
      store_vector(arguments_[Part::solution][0], scalar_offset(Part::solution, system, row),
                   scalars);
    };
    if (systems_.rows.extent % length == 0) write();
    else when(row < rows_, write);
  }
}

}  // namespace weft::detail
