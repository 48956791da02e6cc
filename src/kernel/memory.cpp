// Arrays in a user's kernel.
#include "kernel/memory.hpp"

#include <bit>

#include "core/layout.hpp"
#include "graph/graph.hpp"
#include "weft/core/error.hpp"

namespace weft::detail {
namespace {

using ir::AtomicKind;
using ir::Number;
using ir::Value;

AtomicKind instruction_for(Atomic what) {
  switch (what) {
    case Atomic::add: return AtomicKind::add;
    case Atomic::exchange: return AtomicKind::exchange;
    case Atomic::bit_and: return AtomicKind::bit_and;
    case Atomic::bit_or: return AtomicKind::bit_or;
    case Atomic::bit_xor: return AtomicKind::bit_xor;
    default: return AtomicKind::compare_exchange;
  }
}

}  // namespace

KernelArray KernelMemory::argument(int number) {
  const ArgumentForm& form = frame_.form().arguments[number];
  const Value memory = frame_.supplied("array", {Supply::Of::address, number},
                                       ir::memory_type(form.type), ir::Passing::write_pointer);
  KernelArray array{form.type, number, memory, {}, {}, form.alignment};
  if (form.shape) return with_dense_shape(std::move(array), *form.shape);
  for (int axis = 0; axis < form.rank; ++axis) {
    array.extents.push_back(
        frame_.supplied("extent", {Supply::Of::extent, number, axis}, Type::i64));
    array.strides.push_back(
        form.unit_step && axis + 1 == form.rank
            ? frame_.constant(frame_.index_type(), ir::parts_of(form.type))
            : frame_.supplied("stride", {Supply::Of::stride, number, axis}, frame_.index_type()));
  }
  return array;
}

KernelArray KernelMemory::declare(Scope scope, Type type, const Shape& shape, bool is_zeroed) {
  if (scope == Scope::collective) {
    if (!for_collectives_.contains(type))
      for_collectives_.emplace(type, declare(Scope::group, type, shape, false));
    return for_collectives_.at(type);
  }
  const bool is_local = scope == Scope::group;
  const Layout layout = dense_layout(type, shape);
  const Type unit = ir::memory_type(type);
  const std::int64_t count = std::max<std::int64_t>(byte_count(layout) / size_of(unit), 1);
  const Value memory =
      is_local ? frame_.array("local", unit, count) : frame_.private_array(unit, count);
  if (!is_local && is_zeroed) {
    frame_.counted_loop(frame_.constant(Type::i32, 0), count, 1,
                        [&](Value i) { frame_.store(memory, i, frame_.constant(unit, false)); });
  }
  KernelArray array{type,   is_local ? KernelArray::local : KernelArray::private_to_item,
                    memory, {},
                    {},     lowest_bit(size_of(type) | vector_bytes)};
  return with_dense_shape(std::move(array), shape);
}

KernelArray KernelMemory::with_dense_shape(KernelArray array, const Shape& shape) {
  const Layout layout = dense_layout(array.type, shape);
  const int unit = size_of(ir::memory_type(array.type));
  for (int axis = 0; axis < shape.rank(); ++axis) {
    array.extents.push_back(frame_.constant(Type::i64, shape[axis]));
    array.strides.push_back(frame_.constant(frame_.index_type(), layout.strides[axis] / unit));
  }
  array.shape = shape;
  return array;
}

// The banks hold eight vectors. Rows that begin in the same bank get different masks.
Value KernelMemory::swizzled_column(const KernelElement& element) {
  constexpr int banks = swizzle_period, vector = 8;
  const KernelArray& array = element.array;
  const auto index = [&](int from_end) {
    return frame_.convert(element.indices.end()[-from_end], frame_.index_type());
  };
  if (!swizzles_ || array.argument != KernelArray::local || !is_half(array.whole_type) ||
      array.extents.size() < 2)
    return index(1);
  const std::int64_t columns = array.shape.value()[array.shape.value().rank() - 1];
  const int masks = lowest_bit(static_cast<int>(columns) | (banks * vector)) / vector;
  if (masks < 2) return index(1);
  const int shift = std::countr_zero(static_cast<unsigned>(banks / masks));
  return index(1) ^ (((index(2) >> shift) & (masks - 1)) * vector);
}

KernelMemory::Address KernelMemory::address_of(const KernelElement& element, int offset,
                                               Type type) {
  const KernelArray& array = element.array;
  offset += array.offset;
  Value index = frame_.constant(frame_.index_type(), 0);
  for (std::size_t axis = 0; axis < array.strides.size(); ++axis) {
    const Value along = axis + 1 == array.strides.size()
                            ? swizzled_column(element)
                            : frame_.convert(element.indices[axis], frame_.index_type());
    index = index + along * array.strides[axis];
  }
  const int unit = size_of(ir::memory_type(type));
  const bool uses_vectors =
      frame_.target().has_groups() && array.argument != KernelArray::private_to_item;
  return {frame_.alias(array.memory, ir::memory_type(type)),
          index * (size_of(array.memory.type()) / unit) + offset / unit,
          uses_vectors ? lowest_bit(array.alignment | offset | size_of(type)) / unit : 1};
}

void KernelMemory::guard(const KernelElement& element, bool reports, bool only_reads,
                         const ir::Builder::Body& access) {
  if (element.indices.empty() || element.is_inside || (reports && !frame_.form().checked))
    return access();
  const int argument = element.array.argument;
  const int hidden = argument >= 0 ? frame_.form().arguments[argument].replica_axes : 0;
  const std::span<const Value> indices = std::span(element.indices).subspan(hidden);
  std::vector<Value> inside;
  inside.reserve(indices.size());
  for (std::size_t axis = 0; axis < indices.size(); ++axis) {
    inside.push_back(frame_.convert(indices[axis], Type::u64) <
                     frame_.convert(element.array.extents[hidden + axis], Type::u64));
  }
  Value all_inside = inside[0];
  for (std::size_t axis = 1; axis < inside.size(); ++axis) all_inside = all_inside & inside[axis];
  const ir::Id branch = frame_.when(all_inside, access, [&] {
    if (!reports) return;
    Value first_axis = frame_.constant(Type::u64, inside.size() - 1);
    Value index = indices.back();
    for (std::size_t axis = inside.size() - 1; axis-- > 0;) {
      first_axis = ir::select(inside[axis], first_axis, axis);
      index = ir::select(inside[axis], index, indices[axis]);
    }
    const int number = argument >= 0                    ? frame_.fault_number(argument)
                       : argument == KernelArray::local ? local_array_number
                                                        : private_array_number;
    frame_.report_fault(number, first_axis, index);
  });
  if (only_reads) frame_.mark_as_guard(branch);
}

Number KernelMemory::load(const KernelElement& element, const std::optional<Number>& fallback) {
  const Type type = element.array.type;
  const auto fetch = [&] {
    const Address address = address_of(element, 0, type);
    std::vector<Value> parts;
    for (int done = 0; done < ir::parts_of(type); done += address.width) {
      for (const Value& part :
           frame_.load_vector(address.memory, address.index + done, address.width))
        parts.push_back(part);
    }
    return parts;
  };
  if (element.is_inside || (!fallback && !frame_.form().checked))
    return ir::from_memory(type, fetch());

  std::vector<Value> parts;
  if (fallback) ir::append_memory_parts(*fallback, parts);
  parts.resize(ir::parts_of(type), frame_.constant(ir::memory_type(type), false));
  for (Value& part : parts) part = frame_.variable("loaded", part);
  guard(element, !fallback, true, [&] {
    const std::vector<Value> fetched = fetch();
    for (std::size_t i = 0; i < parts.size(); ++i) frame_.assign(parts[i], fetched[i]);
  });
  for (Value& part : parts) part = frame_.read(part);
  return ir::from_memory(type, parts);
}

void KernelMemory::store(const KernelElement& element, int offset, const Number& value) {
  if (element.array.argument >= 0) frame_.note_write(element.array.argument);
  const std::vector<Value> parts = ir::memory_parts(value);
  guard(element, true, false, [&] {
    const Address address = address_of(element, offset, value.type());
    for (int done = 0; done < std::ssize(parts); done += address.width) {
      frame_.store_vector(address.memory, address.index + done,
                          std::span(parts).subspan(done, address.width));
    }
  });
}

// An atomic minimum or maximum. Most values do not improve on the old one, and then write nothing.
Value KernelMemory::extremum(Op op, const Address& address, Value value) {
  const Value old = frame_.variable("old", frame_.load(address.memory, address.index));
  const auto leave_if = [&](Value condition) {
    frame_.when(condition, [&] { frame_.jump(true); });
  };
  frame_.forever([&] {
    const Value seen = frame_.read(old);
    const Value wanted =
        frame_.bitcast(ir::call(op, {frame_.bitcast(seen, value.type()), value}), seen.type());
    leave_if(ir::equal(wanted, seen));
    const Value found =
        frame_.atomic(AtomicKind::compare_exchange, address.memory, address.index, {wanted, seen});
    frame_.assign(old, found);
    leave_if(ir::equal(found, seen));
  });
  return frame_.read(old);
}

Value KernelMemory::atomic(Atomic what, const KernelElement& element, int offset, Value value,
                           Value expected) {
  if (element.array.argument == KernelArray::private_to_item)
    throw TraceError("A private array is one item's own, and takes no atomics. Use = or +=.");
  if (element.array.argument >= 0) frame_.note_write(element.array.argument);
  const bool adds_floats = what == Atomic::add && kind_of(value.type()) == Kind::floating;
  const Type bits = adds_floats ? value.type() : integer_type(false, size_of(value.type()));
  const Value old = frame_.variable("old", frame_.constant(bits, 0));
  guard(element, true, false, [&] {
    const Address address = address_of(element, offset, bits);
    if (what == Atomic::min || what == Atomic::max) {
      return frame_.assign(
          old, extremum(what == Atomic::min ? Op::minimum : Op::maximum, address, value));
    }
    std::vector<Value> operands{frame_.bitcast(value, bits)};
    if (what == Atomic::compare_exchange) operands.push_back(frame_.bitcast(expected, bits));
    frame_.assign(old,
                  frame_.atomic(instruction_for(what), address.memory, address.index, operands));
  });
  return frame_.bitcast(frame_.read(old), value.type());
}

}  // namespace weft::detail
