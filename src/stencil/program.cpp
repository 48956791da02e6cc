// Builds and hashes stencil programs.
#include "stencil/program.hpp"

#include <algorithm>

#include "graph/key_writer.hpp"

namespace weft::detail::stencil {
namespace {

Hash hash_of(const Instruction& it) {
  KeyWriter key;
  const Node model(it.action, it.type, {});
  key.add_node(model);
  key.add_value(model);
  key.add(it.form, it.slot, it.operands.size(), it.at.size());
  for (const Id operand : it.operands) key.add(operand);
  for (const Coordinate& c : it.at) key.add(c.axis, c.base, c.offset, c.step, c.scale);
  for (int axis = 0; axis < grid_rank; ++axis)
    key.add(it.by[axis], it.box[axis].begin, it.box[axis].length, it.box[axis].step);
  return key.hash();
}

}  // namespace

AxisBits axes_of(const Coordinates& at) {
  AxisBits bits = 0;
  for (const Coordinate& c : at) bits |= c.is_mapped() ? 1U << c.axis : 0;
  return bits;
}

Id Program::add(Instruction it) {
  for (Coordinate& c : it.at) {
    if (c.is_mapped()) c.offset = nearest(c.offset, c.axis);
  }
  it.varies = axes_of(it.form == Form::variable ? variables[it.slot].first.at : it.at);
  for (int axis = 0; axis < grid_rank && (it.form == Form::choose || it.form == Form::store);
       ++axis) {
    Span& span = it.box[axis];
    span.begin = span.covers(extents[axis]) ? 0 : wrapped(span.begin, extents[axis]);
    if (!span.covers(extents[axis])) it.varies |= 1U << axis;
  }
  if (it.form == Form::choose && (it.varies == 0 || it.operands[0] == it.operands[1]))
    return it.operands[0];
  it.changes = it.form == Form::variable || it.form == Form::store ||
               (it.form == Form::load && it.slot < written);
  for (const Id operand : it.operands) {
    it.varies |= code[operand].varies;
    it.changes = it.changes || code[operand].changes;
  }
  // Stores keep their order, so an equal one must not stand for a later one.
  const Id id =
      it.form == Form::store ? size() : known.try_emplace(hash_of(it), size()).first->second;
  if (id == size()) code.push_back(std::move(it));
  return id;
}

Id Program::shifted(Id value, Vector by) {
  for (int axis = 0; axis < grid_rank; ++axis)
    by[axis] = has_axis(code[value].varies, axis) ? nearest(by[axis], axis) : 0;
  if (by == Vector{}) return value;
  return add(
      {.form = Instruction::Form::shift, .type = code[value].type, .operands = {value}, .by = by});
}

Program Program::emptied() const { return {extents, arrays, written, variables, {}, {}}; }

bool Program::has(Instruction::Form form) const {
  return std::ranges::count(code, form, &Instruction::form) > 0;
}

AxisBits Program::axes() const {
  AxisBits bits = 0;
  for (int axis = 0; axis < grid_rank; ++axis) bits |= extents[axis] > 1 ? 1U << axis : 0;
  return bits;
}

Box Program::whole_grid() const { return {{{0, extents[0]}, {0, extents[1]}, {0, extents[2]}}}; }

std::int64_t Program::nearest(std::int64_t offset, int axis) const {
  const std::int64_t ahead = wrapped(offset, extents[axis]);
  return 2 * ahead > extents[axis] ? ahead - extents[axis] : ahead;
}

Hash Program::hash() const {
  KeyWriter key;
  key.add(extents[0], extents[1], extents[2], written, variables.size(), size());
  for (const Operand& array : arrays) {
    key.add(array.type, array.initial.value_or(SIZE_MAX));
    key.add_list(array.shape);
  }
  for (const Variable& variable : variables) {
    key.add_hash(hash_of(variable.first));
    key.add_hash(hash_of(variable.last));
    key.add(variable.next);
  }
  for (const Instruction& it : code) key.add_hash(hash_of(it));
  return key.hash();
}

}  // namespace weft::detail::stencil
