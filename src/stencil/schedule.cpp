// The analyses that the choosers and the emitters share.
#include "stencil/schedule.hpp"

#include <algorithm>

#include "support/integers.hpp"

namespace weft::detail::stencil {

Vector Schedule::tile_counts(const Vector& extents) const {
  return {divide_up(extents[0], owned(0)), divide_up(extents[1], owned(1)),
          divide_up(extents[2], owned(2))};
}

std::int64_t Schedule::tiles_within(const Interval& positions, int axis) const {
  const std::int64_t first = divide_up(positions.begin + before[axis], owned(axis));
  return std::max<std::int64_t>((positions.end - after[axis]) / owned(axis) - first, 0);
}

Vector Schedule::items() const {
  return {streams ? 1 : tile[0] / block[0], tile[1] / block[1], tile[2] / block[2]};
}

bool Schedule::shuffles(int axis, const Target& target) const {
  const Vector counts = items();
  std::int64_t span = 1;
  for (int inner = axis; inner < grid_rank; ++inner) span *= counts[inner];
  return counts[axis] == 1 ||
         (target.subgroup_width % span == 0 && product_of(counts) % target.subgroup_width == 0);
}

// An edge in the middle half of an axis, such as a point source's, is left inside.
Region interior_of(const Program& program) {
  Region region;
  for (int axis = 0; axis < grid_rank; ++axis) {
    const std::int64_t extent = program.extents[axis];
    Interval& inside = region[axis] = {0, extent};
    const auto note_edge = [&](std::int64_t position) {
      position = wrapped(position, extent);
      if (4 * position <= extent) inside.begin = std::max(inside.begin, position);
      else if (4 * position >= 3 * extent) inside.end = std::min(inside.end, position);
    };
    const auto note = [&](const Instruction& it) {
      if (it.form == Form::choose || it.form == Form::store) {
        note_edge(it.box[axis].begin);
        note_edge(it.box[axis].begin + it.box[axis].length);
      }
      for (std::size_t own = 0; own < it.at.size(); ++own) {
        if (it.at[own].axis != axis) continue;
        note_edge(-it.at[own].offset);
        if (it.form == Form::load)
          note_edge(program.arrays[it.slot].shape[own] / it.at[own].scale - it.at[own].offset);
      }
    };
    std::ranges::for_each(program.code, note);
    std::ranges::for_each(program.variables, note, &Variable::last);
  }
  return region;
}

std::optional<bool> is_inside(const Interval& positions, const Span& span, std::int64_t extent) {
  if (span.covers(extent)) return true;
  const std::int64_t first = wrapped(positions.begin - span.begin, extent);
  const std::int64_t end = first + positions.end - positions.begin;
  if (end <= span.length && span.step == 1) return true;
  return first >= span.length && end <= extent ? std::optional(false) : std::nullopt;
}

std::optional<bool> is_inside(const Region& region, const Box& box, const Vector& extents) {
  std::optional<bool> all = true;
  for (int axis = 0; axis < grid_rank; ++axis) {
    const std::optional<bool> along = is_inside(region[axis], box[axis], extents[axis]);
    if (along == false) return false;
    if (!along) all.reset();
  }
  return all;
}

std::vector<Id> operands_within(const Region& region, const Program& program, Id id) {
  const Instruction& it = program[id];
  const std::optional<bool> inside =
      it.form == Form::choose ? is_inside(region, it.box, program.extents) : std::nullopt;
  return inside ? std::vector{it.operands[*inside ? 0 : 1]} : it.operands;
}

std::vector<bool> live_within(const Region& region, const Program& program) {
  std::vector<bool> live(program.size());
  for (const Variable& variable : program.variables) live[variable.next] = true;
  for (Id id = program.size(); id-- > 0;) {
    if (program[id].form == Form::store) live[id] = true;
    if (!live[id]) continue;
    for (const Id operand : operands_within(region, program, id)) live[operand] = true;
  }
  return live;
}

// Each value is computed in the last sweep that is early enough.
Stages::Stages(const Program& program) : depths(program.size()), is_buffered(program.size()) {
  std::vector<int> last_use(program.size(), INT_MAX);
  for (const Variable& variable : program.variables)
    depths[variable.next] = last_use[variable.next] = 1;
  for (Id id = program.size(); id-- > 0;) {
    const Instruction& it = program[id];
    // Reading a history in a sweep of its own keeps that before every store.
    const bool reads_history = it.form == Form::load && it.slot < program.written;
    if (reads_history) depths[id] = std::max(depths[id], 1);
    // Any other value that is cheap, or the same along an axis, is computed again in each sweep.
    const bool is_worth_keeping =
        reads_history || (it.changes && it.varies == program.axes() && it.form != Form::shift) ||
        (program.variables.empty() && it.varies == program.axes() && it.form == Form::compute);
    if (is_worth_keeping && last_use[id] < depths[id]) is_buffered[id] = true;
    if (it.form == Form::variable) is_buffered[id] = false;
    for (const Id operand : it.operands) {
      const bool is_shifted = it.form == Form::shift;
      depths[operand] = std::max(depths[operand], depths[id] + (is_shifted ? 1 : 0));
      last_use[operand] = std::min(
          last_use[operand], is_buffered[id] ? depths[id] : std::min(last_use[id], depths[id]));
      if (is_shifted) is_buffered[operand] = true;
    }
  }
}

}  // namespace weft::detail::stencil
