// Lays a program's state and results on a grid, and lowers each of their components.
#include <algorithm>
#include <set>

#include "stencil/lowering.hpp"

namespace weft::detail::stencil {
namespace {

/// Each takes a register at every point.
constexpr std::size_t max_variables = 96;

Shape long_extents(const Shape& shape, std::int64_t short_extent) {
  Shape extents;
  for (const std::int64_t extent : shape) {
    if (extent > short_extent) extents.push_back(extent);
  }
  return extents;
}

bool reads_history(const Program& program, const Instruction& it) {
  return it.form == Form::load && it.slot < program.written;
}

/// Whether one point may read or write an element of a history that another point writes. Nothing
/// orders those.
bool has_race(const Program& program) {
  const auto is_moved = [](const Coordinate& c) { return c.offset != 0; };
  std::map<std::pair<std::size_t, Coordinates>, Box> writers;
  return std::ranges::any_of(program.code, [&](const Instruction& it) {
    if (reads_history(program, it))
      return program.has(Form::shift) || std::ranges::any_of(it.at, is_moved);
    return it.form == Form::store &&
           writers.try_emplace({it.slot, it.at}, it.box).first->second != it.box;
  });
}

/// Whether an index that differs between points is checked at a point where it has no meaning.
bool may_report_falsely(const Program& program) {
  const auto checks_points = [](const Instruction& it) { return it.is_check() && it.varies != 0; };
  const auto has_idle_points = [&](const Instruction& it) {
    return it.form == Form::shift || it.form == Form::choose || reads_history(program, it) ||
           (it.form == Form::store && it.box != program.whole_grid());
  };
  const auto is_smaller = [&](const Variable& variable) {
    return std::ranges::any_of(variable.last.at, [&](const Coordinate& c) {
      return c.is_mapped() && !variable.last.box[c.axis].covers(program.extents[c.axis]);
    });
  };
  return std::ranges::any_of(program.code, checks_points) &&
         (std::ranges::any_of(program.code, has_idle_points) ||
          std::ranges::any_of(program.variables, is_smaller));
}

/// The smallest grid that holds the arrays with the most long axes.
std::optional<Vector> grid_for(const std::vector<Shape>& shapes, std::int64_t short_extent) {
  int rank = 0;
  for (const Shape& shape : shapes) rank = std::max(rank, long_extents(shape, short_extent).rank());
  if (rank > grid_rank) return std::nullopt;
  Vector grid{1, 1, 1};
  for (const Shape& shape : shapes) {
    const Shape extents = long_extents(shape, short_extent);
    for (int i = 0; i < rank && extents.rank() == rank; ++i)
      grid[grid_rank - rank + i] = std::max(grid[grid_rank - rank + i], extents[i]);
  }
  return grid;
}

}  // namespace

Lowering::Lowering(const Vector& extents, std::int64_t short_extent, const RoleOf& role_of)
    : short_extent_(short_extent), role_of_(role_of) {
  program_.extents = extents;
}

std::vector<Lowered> Lowering::attempts(const std::vector<Shape>& shapes, const RoleOf& role_of,
                                        const std::function<void(Lowering&)>& build) {
  // A grid grows to hold pads and the ghost cells of inputs. Anything larger is no stencil.
  constexpr int max_growths = 8;
  constexpr std::int64_t max_margin = 64;
  std::set<std::int64_t> short_extents{1};
  for (const Shape& shape : shapes) {
    if (count_of(shape) == 0) return {};
    for (const std::int64_t extent : shape)
      short_extents.insert(extent <= max_components ? extent : 1);
  }
  std::vector<Lowered> found;
  for (const std::int64_t short_extent : short_extents) {
    const std::optional<Vector> smallest = grid_for(shapes, short_extent);
    Vector grid = smallest.value_or(Vector{});
    for (int growths = 0; smallest && growths <= max_growths; ++growths) {
      try {
        Lowering lowering(grid, short_extent, role_of);
        build(lowering);
        Program& program = lowering.program_;
        program = aligned(program, program.variables.empty());
        if (!has_race(program) && !may_report_falsely(program))
          found.push_back(std::move(lowering.made_));
      } catch (const NeedsGrid& need) {
        grid[need.axis] = need.extent;
        if (need.extent <= (*smallest)[need.axis] + max_margin) continue;
      } catch (const NoStencil&) {
      } catch (const NeedsPin&) {
      }
      break;
    }
  }
  return found;
}

// An array with fewer long axes than the grid takes the last axes that have its extents.
std::optional<Coordinates> Lowering::pattern_of(const Shape& shape) const {
  const bool is_full = long_extents(shape, short_extent_).rank() == std::popcount(program_.axes());
  Coordinates at(shape.size());
  int axis = grid_rank;
  for (int own = shape.rank(); own-- > 0;) {
    if (shape[own] <= short_extent_) continue;
    for (--axis; axis >= 0 && !is_full && program_.extents[axis] != shape[own];) --axis;
    if (axis < 0) return std::nullopt;
    at[own].axis = axis;
  }
  return at;
}

std::vector<Coordinates> Lowering::components_of(const Shape& shape) const {
  const std::optional<Coordinates> pattern = pattern_of(shape);
  if (!pattern) throw NoStencil{};
  std::vector<Coordinates> all{*pattern};
  for (int axis = shape.rank(); axis-- > 0;) {
    const std::size_t count = all.size();
    for (std::int64_t index = 1; !(*pattern)[axis].is_mapped() && index < shape[axis]; ++index) {
      for (std::size_t i = 0; i < count; ++i) all.emplace_back(all[i])[axis].base = index;
      if (all.size() > max_variables) throw NoStencil{};
    }
  }
  return all;
}

// Along an axis that the array lacks, one point stores for all.
Instruction Lowering::store_of(std::size_t array, const Coordinates& at, const Pins& pins) const {
  const Operand& whole = program_.arrays[array];
  Box box;
  for (int axis = 0; axis < grid_rank; ++axis) box[axis].begin = pins[axis].value_or(0);
  for (std::size_t own = 0; own < at.size(); ++own) {
    if (at[own].is_mapped()) box[at[own].axis] = {0, whole.shape[own]};
  }
  return {
      .form = Instruction::Form::store, .type = whole.type, .slot = array, .at = at, .box = box};
}

std::size_t Lowering::add_result(const Formula& base) {
  program_.arrays.push_back({base->type, base->shape});
  made_.operands.push_back(base);
  return program_.written++;
}

void Lowering::carry(const Formula& parameter, std::size_t result) {
  const std::size_t initial = array_for(parameter);
  program_.arrays[result].initial = initial;
  const std::vector<Coordinates> components = components_of(parameter->shape);
  states_[parameter.get()] = {program_.variables.size(), components[0]};
  for (const Coordinates& at : components) {
    program_.variables.push_back(
        {{.form = Instruction::Form::load, .type = parameter->type, .slot = initial, .at = at},
         store_of(result, at, {})});
  }
  if (program_.variables.size() > max_variables) throw NoStencil{};
}

void Lowering::keep_history(const Formula& parameter, std::size_t result, int axis) {
  histories_[parameter.get()] = {result, axis};
}

void Lowering::set_next(const Formula& parameter, const Formula& next) {
  std::size_t number = states_.at(parameter.get()).first_variable;
  for (const Coordinates& at : components_of(parameter->shape))
    program_.variables[number++].next = value(next, at, {});
}

void Lowering::store_slices(const Formula& scatter) {
  if (scatter->as<node::Scatter>() == nullptr) return;
  const Formulas& in = scatter->operands;
  store_slices(in[2]);
  const History& history = *history_of(*scatter);
  const std::optional<Op> op = scatter->as<node::Scatter>()->combiner();
  for (Coordinates at : components_of(in[0]->shape)) {
    // A value that is read at a fixed point, as a probe's is, is stored by that point.
    Pins pins;
    std::vector<Id> operands;
    while (operands.empty()) {
      try {
        operands = std::vector{value(in[0], at, pins), value(in[1], at, pins)};
      } catch (const NeedsPin& need) {
        if (pins[need.axis] || std::ranges::count(at, need.axis, &Coordinate::axis) > 0) throw;
        pins[need.axis] = need.position;
      }
    }
    if (op) operands[0] = apply(*op, {history_element(in[2], at, operands[1]), operands[0]});
    at[history.axis].axis = Coordinate::dynamic;
    Instruction store = store_of(history.array, at, pins);
    store.operands = operands;
    program_.add(std::move(store));
  }
}

void Lowering::store_whole(const Formula& node, std::size_t result) {
  for (const Coordinates& at : components_of(node->shape)) {
    Instruction store = store_of(result, at, {});
    store.operands = {value(node, at, {})};
    program_.add(std::move(store));
  }
}

}  // namespace weft::detail::stencil
