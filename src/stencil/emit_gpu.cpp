// Emits stencils for GPUs. Each item keeps a block of points in registers for all of the steps. A
// shift mostly renames a register, and only the edges of a block come from other items: by a
// shuffle within a subgroup, and otherwise through local memory.
#include <algorithm>

#include "stencil/writer.hpp"

namespace weft::detail::stencil {
namespace {

using ir::Number;
using ir::Value;
using Values = std::array<Value, grid_rank>;

/// Local memory with an element for each item. The code for the interior and for the edges share
/// it.
using EdgeArrays = std::map<Type, std::vector<ir::NumberStore>>;

/// Writes the code for a tile that lies in a region.
class TileWriter {
 public:
  TileWriter(const Program& program, const Schedule& schedule, const Target& target,
             StencilWriter& out, const Values& origin, const Region& region, EdgeArrays& arrays)
      : program_(program),
        schedule_(schedule),
        target_(target),
        out_(out),
        items_(schedule.items()),
        origin_(origin),
        region_(region),
        arrays_(arrays),
        live_(live_within(region, program)),
        rounds_(program.size()),
        changes_(program.size()) {
    Value rest = out.as_index(out.item_index());
    for (int axis = grid_rank; axis-- > 0; rest = rest / items_[axis]) {
      item_[axis] = items_[axis] == 1 ? out.index(0) : rest % items_[axis];
      first_[axis] = item_[axis] * schedule.block[axis];
    }
    for (Id id = 0; id < program.size(); ++id) {
      const Instruction& it = program[id];
      changes_[id] =
          it.changes || it.form == Form::shift || (schedule.streams && has_axis(it.varies, 0));
      for (const Id operand : operands_within(region, program, id)) {
        rounds_[id] = std::max(rounds_[id], rounds_[operand] + (uses_local_memory(it) ? 1 : 0));
        if (changes_[operand]) changes_[id] = true;
      }
      if (is_delay(it)) rounds_[id] = 0;
    }
  }

  void write() {
    for (std::size_t i = 0; i < program_.variables.size(); ++i) {
      const Instruction& first = program_.variables[i].first;
      for (const Vector& point : points_of(axes_of(first.at))) {
        if (!state_.contains({i, point}))
          load_run(first, point, {}, [&](const Vector& at, const Number& value) {
            state_.try_emplace({i, at}, "state", value);
          });
      }
    }
    for_live([&](Id id, const Vector& point) {
      if (is_delay(program_[id]))
        delays_.try_emplace({id, point}, "delayed", ir::zero_of(out_, program_[id].type));
    });
    if (schedule_.streams || !program_.variables.empty()) compute_invariants();
    if (schedule_.streams) {
      const Value planes =
          ir::minimum(out_.size(schedule_.tile[0]), out_.size(program_.extents[0]) - origin_[0]);
      out_.loop(0, planes, 1, [&](Value plane) {
        first_[0] = plane;
        write_step();
      });
    } else {
      out_.for_each_step([&](Value /*step*/) { write_step(); });
    }
    for (std::size_t i = 0; i < program_.variables.size(); ++i) {
      store(program_.variables[i].last, [&](const Vector& point) {
        return state_.at({i, point}).read();
      });
    }
  }

 private:
  using Key = std::pair<Id, Vector>;

  /// The element of a neighbour's block that a shift brings to a point.
  struct Source {
    Vector item;  ///< relative to this one
    Vector point;
  };

  bool is_delay(const Instruction& it) const {
    return schedule_.streams && it.form == Form::shift && it.by[0] != 0;
  }

  bool leaves_subgroup(const Vector& direction) const {
    for (int axis = 0; axis < grid_rank; ++axis) {
      if (direction[axis] != 0 && !schedule_.shuffles(axis, target_)) return true;
    }
    return false;
  }

  bool uses_local_memory(const Instruction& it) const {
    return it.form == Form::shift && leaves_subgroup(it.by);
  }

  std::vector<Vector> points_of(AxisBits varies) const {
    std::vector<Vector> points{{}};
    for (int axis = grid_rank; axis-- > 0;) {
      const std::size_t count = points.size();
      for (int i = 1; has_axis(varies, axis) && i < schedule_.block[axis]; ++i) {
        for (std::size_t k = 0; k < count; ++k) points.emplace_back(points[k])[axis] = i;
      }
    }
    return points;
  }

  template <class Visit>
  void for_live(const Visit& visit) const {
    for (Id id = 0; id < program_.size(); ++id) {
      if (!live_[id]) continue;
      for (const Vector& point : points_of(program_[id].varies)) visit(id, point);
    }
  }

  Site site_of(const Vector& point) {
    Site site{{}, region_};
    for (int axis = 0; axis < grid_rank; ++axis)
      site.at[axis] = origin_[axis] + first_[axis] + point[axis];
    return site;
  }

  void compute_invariants() {
    for_live([&](Id id, const Vector& point) {
      for (const Id operand : operands_within(region_, program_, id)) {
        if (changes_[id] && !changes_[operand]) value(operand, point);
      }
    });
  }

  void write_step() {
    // Compilers move no load across a barrier or a check, so the loads are written first.
    for (const bool checks : {true, false}) {
      for_live([&](Id id, const Vector& point) {
        const Instruction& it = program_[id];
        if (rounds_[id] == 0 && (checks ? it.is_check() : it.form == Form::load)) value(id, point);
      });
    }
    const int last_round = rounds_.empty() ? 0 : std::ranges::max(rounds_);
    for (int round = 1; round <= last_round; ++round) {
      const std::size_t before = published_.size();
      for_live([&](Id id, const Vector& point) {
        if (rounds_[id] == round && uses_local_memory(program_[id])) publish(program_[id], point);
      });
      if (published_.size() > before) out_.barrier();
    }
    std::vector<std::pair<const ir::NumberStore*, Number>> next;
    next.reserve(state_.size() + delays_.size());
    for (const auto& [key, state] : state_)
      next.emplace_back(&state, value(program_.variables[key.first].next, key.second));
    for (const auto& [key, delayed] : delays_)
      next.emplace_back(&delayed, value(program_[key.first].operands[0], key.second));
    for (Id id = 0; id < program_.size(); ++id) {
      const Instruction& it = program_[id];
      if (it.form == Form::store)
        store(it, [&](const Vector& point) { return value(it.operands[0], point); });
    }
    for (const auto& [variable, number] : next) variable->assign(number);
    // The next step overwrites the edges.
    if (!published_.empty() && (schedule_.streams || !state_.empty())) out_.barrier();
  }

  Source source_of(const Instruction& shift, const Vector& point) const {
    Source source;
    for (int axis = 0; axis < grid_rank; ++axis) {
      const std::int64_t block = schedule_.block[axis], at = point[axis] + shift.by[axis];
      source.point[axis] = wrapped(at, block);
      source.item[axis] = wrapped((at - source.point[axis]) / block, items_[axis]);
    }
    return source;
  }

  void publish(const Instruction& shift, const Vector& point) {
    const Source source = source_of(shift, point);
    const Key key{shift.operands[0], source.point};
    if (!leaves_subgroup(source.item) || published_.contains(key)) return;
    std::vector<ir::NumberStore>& arrays = arrays_[shift.type];
    const std::size_t number = published_[key] = arrays_used_[shift.type]++;
    if (number == arrays.size()) arrays.emplace_back(out_, "edge", shift.type, product_of(items_));
    const Number own = value(key.first, key.second);
    arrays[number].store(out_.item_index(), own);
  }

  // The items wrap around within the tile. Unless it is the whole grid, that only affects the halo.
  Number shifted(const Instruction& shift, const Vector& point) {
    const Source source = source_of(shift, point);
    const Key key{shift.operands[0], source.point};
    if (source.item == Vector{}) return value(key.first, key.second);
    const auto known = received_.find({key, source.item});
    if (known != received_.end()) return known->second;
    Value item = out_.index(0);
    for (int axis = 0; axis < grid_rank; ++axis) {
      item =
          item * items_[axis] +
          (source.item[axis] == 0 ? item_[axis] : (item_[axis] + source.item[axis]) % items_[axis]);
    }
    item = out_.convert(item, Type::i32);
    if (leaves_subgroup(source.item))
      return received_[{key, source.item}] = arrays_[shift.type][published_.at(key)].load(item);
    std::vector<Value> parts = value(key.first, key.second).parts();
    for (Value& part : parts) part = out_.shuffle(part, item);
    return received_[{key, source.item}] = Number(shift.type, std::move(parts));
  }

  /// Loads the vector that holds the point, and gives each of its points to `take`.
  template <class Take>
  void load_run(const Instruction& load, Vector point, Value index, const Take& take) {
    const int width = out_.vector_width(load, static_cast<int>(schedule_.block[last_axis]));
    point[last_axis] -= point[last_axis] % width;
    for (const Number& element : out_.load_points(load, site_of(point), index, width)) {
      take(point, element);
      ++point[last_axis];
    }
  }

  Number value(Id id, Vector point) {
    const Instruction& it = program_[id];
    for (int axis = 0; axis < grid_rank; ++axis) point[axis] *= has_axis(it.varies, axis) ? 1 : 0;
    if (const auto known = values_.find({id, point}); known != values_.end()) return known->second;
    if (it.form == Form::variable) return values_[{id, point}] = state_.at({it.slot, point}).read();
    if (is_delay(it)) return values_[{id, point}] = delays_.at({id, point}).read();
    if (it.form == Form::shift) return shifted(it, point);
    std::vector<Number> operands;
    for (const Id operand : operands_within(region_, program_, id))
      operands.push_back(value(operand, point));
    if (it.form != Form::load)
      return values_[{id, point}] = out_.evaluate(it, operands, site_of(point));
    load_run(it, point, operands.empty() ? Value{} : operands[0].real,
             [&](const Vector& at, const Number& element) {
               values_[{id, at}] = element;
             });
    return values_.at({id, point});
  }

  Value is_owned(const Vector& point) {
    Value all = out_.constant(Type::b8, true);
    for (int axis = 0; axis < grid_rank; ++axis) {
      const Value within = first_[axis] + point[axis];
      if (schedule_.before[axis] > 0) all = all & (within >= out_.size(schedule_.before[axis]));
      if (schedule_.after[axis] > 0)
        all = all & (within < out_.size(schedule_.tile[axis] - schedule_.after[axis]));
      if (region_[axis].end > program_.extents[axis])
        all = all & (origin_[axis] + within < out_.size(program_.extents[axis]));
    }
    return all;
  }

  void store(const Instruction& it, const std::function<Number(const Vector&)>& value_at) {
    const int width = out_.vector_width(it, static_cast<int>(schedule_.block[last_axis]));
    for (const Vector& point : points_of(program_.axes())) {
      if (point[last_axis] % width != 0) continue;
      std::vector<Number> run;
      for (Vector at = point; std::ssize(run) < width; ++at[last_axis]) {
        Vector own = at;
        for (int axis = 0; axis < grid_rank && it.operands.empty(); ++axis)
          own[axis] *= has_axis(axes_of(it.at), axis) ? 1 : 0;
        run.push_back(value_at(own));
      }
      const Value index = it.operands.size() > 1 ? value(it.operands[1], point).real : Value{};
      // An owned point is on the grid, so it does not wrap around.
      Site site = site_of(point);
      for (int axis = 0; axis < grid_rank; ++axis) {
        Interval& known = site.region[axis];
        known = {std::max<std::int64_t>(known.begin, 0),
                 std::min(known.end, program_.extents[axis])};
      }
      Value is_wanted = is_owned(point) & out_.is_in(it.box, site);
      if (it.operands.size() > 1) is_wanted = is_wanted & (index >= 0);
      out_.when(is_wanted, [&] { out_.store_points(it, site, index, run); });
    }
  }

  const Program& program_;
  const Schedule& schedule_;
  const Target& target_;
  StencilWriter& out_;
  Vector items_;
  Values origin_;
  Values item_;   ///< this item's place among the items
  Values first_;  ///< the place of its first point in the tile
  Region region_;
  EdgeArrays& arrays_;
  std::vector<bool> live_;
  std::vector<int> rounds_;  ///< how many exchanges through local memory must come before a value
  std::vector<bool> changes_;
  std::map<Key, Number> values_;
  std::map<Key, ir::NumberStore> state_;  ///< by the variable's number
  std::map<Key, ir::NumberStore> delays_;
  std::map<Key, std::size_t> published_;
  std::map<std::pair<Key, Vector>, Number> received_;
  std::map<Type, std::size_t> arrays_used_;
};

}  // namespace

void write_for_gpu(const Program& program, const Schedule& schedule, const Target& target,
                   StencilWriter& out) {
  out.set_resident_groups(schedule.resident_groups);
  const Values origin = out.tile_origin();
  EdgeArrays arrays;
  const auto write = [&](const Region& region) {
    TileWriter(program, schedule, target, out, origin, region, arrays).write();
  };
  const Region whole = out.whole_region();
  if (!schedule.specialises) return write(whole);
  Region interior = interior_of(program);
  Value is_interior = out.constant(Type::b8, true);
  for (int axis = 0; axis < grid_rank; ++axis) {
    if (schedule.tiles_within(interior[axis], axis) == 0) {
      interior[axis] = whole[axis];
      continue;
    }
    is_interior = is_interior & (origin[axis] >= out.size(interior[axis].begin)) &
                  (origin[axis] <= out.size(interior[axis].end - schedule.tile[axis]));
  }
  out.when(
      is_interior, [&] { write(interior); }, [&] { write(whole); });
}

}  // namespace weft::detail::stencil
