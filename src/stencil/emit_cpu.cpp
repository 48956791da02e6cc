// Emits stencils for the CPU. A task keeps a tile of each variable and stage in buffers that fit
// its cache, and sweeps them row by row. A shift is then only another address in a buffer.
#include <algorithm>

#include "codegen/spelling.hpp"
#include "stencil/writer.hpp"
#include "support/integers.hpp"

namespace weft::detail::stencil {
namespace {

using ir::Number;
using ir::Value;
using Values = std::array<Value, grid_rank>;

class CpuEmitter {
 public:
  CpuEmitter(const Program& program, const Schedule& schedule, StencilWriter& out)
      : program_(program),
        schedule_(schedule),
        out_(out),
        stages_(program),
        origin_(out.tile_origin()),
        whole_(out.whole_region()),
        interior_(interior_of(program)) {
    for (int axis = 0; axis < grid_rank; ++axis) {
      const std::int64_t end = program.extents[axis] + schedule.after[axis];
      whole_[axis].end = end;
      lengths_[axis] = program.extents[axis] == 1 ? out.index(1)
                                                  : ir::minimum(out.size(schedule.tile[axis]),
                                                                out.size(end) - origin_[axis]);
    }
    for (const Instruction& it : program.code) {
      std::int64_t distance = 0;
      for (int axis = 0; axis < grid_rank; ++axis)
        distance += std::abs(it.by[axis]) * strides_of(program.axes())[axis];
      margin_ = std::max(margin_, round_up(distance, alignment));
    }
    for (const Variable& variable : program.variables)
      state_.push_back(make_buffer(variable.first.type, axes_of(variable.first.at), 2));
    for (Id id = 0; id < program.size(); ++id) {
      if (stages_.is_buffered[id])
        buffers_.try_emplace(id, make_buffer(program[id].type, program[id].varies, 1));
    }
  }

  void write() {
    half_ = out_.index(0);
    for (std::size_t i = 0; i < state_.size(); ++i) {
      sweep(state_[i].axes, {}, nullptr, [&](const Site& site) {
        state_[i].store(within_, half_, out_.evaluate(program_.variables[i].first, {}, site));
      });
    }
    const Value last_half = out_.variable("half", half_);
    out_.for_each_step([&](Value step) {
      half_ = out_.as_index(step & 1);
      for (depth_ = std::ranges::max(stages_.depths); depth_ > 0; --depth_) {
        for (AxisBits axes = 0; axes <= program_.axes(); ++axes) write_stage(axes);
      }
      write_stores();
      out_.assign(last_half, 1 - half_);
    });
    half_ = out_.read(last_half);
    for (std::size_t i = 0; i < state_.size(); ++i) {
      const Instruction& store = program_.variables[i].last;
      sweep(program_.axes(), {}, &store, [&](const Site& site) {
        out_.store_points(store, site, {}, {state_[i].load(within_, half_)});
      });
    }
  }

 private:
  /// In elements. Rows are padded by this much, so that they fall in different sets of the cache.
  static constexpr std::int64_t alignment = 16;

  /// A variable's buffer has two halves, which the steps read and write in turn.
  struct Buffer {
    Value offset_of(const Values& within, Value half) const {
      Value total = half * size + start;
      for (int axis = 0; axis < grid_rank; ++axis) total = total + within[axis] * strides[axis];
      return total;
    }
    Number load(const Values& within, Value half) const {
      return elements.load(offset_of(within, half));
    }
    void store(const Values& within, Value half, const Number& value) const {
      elements.store(offset_of(within, half), value);
    }

    ir::NumberStore elements;
    AxisBits axes;
    Vector strides;
    std::int64_t start;
    std::int64_t size;
  };

  /// The last element is the size of a buffer.
  std::array<std::int64_t, grid_rank + 1> strides_of(AxisBits axes) const {
    std::array<std::int64_t, grid_rank + 1> strides{0, 0, 0, 1};
    for (int axis = grid_rank; axis-- > 0;) {
      if (!has_axis(axes, axis)) continue;
      strides[axis] = strides.back();
      strides.back() *= schedule_.room[axis] + (axis == last_axis ? alignment : 0);
    }
    return strides;
  }

  // The margins keep a shift from the tile's edge inside the buffer.
  Buffer make_buffer(Type type, AxisBits axes, int halves) {
    const auto [first, second, third, size] = strides_of(axes);
    const std::int64_t margin = axes == 0 ? 0 : margin_;
    return {ir::NumberStore(out_, "tile", type, halves * size + 2 * margin),
            axes,
            {first, second, third},
            margin,
            size};
  }

  void write_stage(AxisBits axes) {
    std::vector<Id> roots;
    std::vector<std::pair<const Buffer*, bool>> places;
    for (const auto& [id, buffer] : buffers_) {
      if (stages_.depths[id] != depth_ || buffer.axes != axes) continue;
      roots.push_back(id);
      places.emplace_back(&buffer, false);
    }
    for (std::size_t i = 0; i < state_.size() && depth_ == 1; ++i) {
      if (state_[i].axes != axes) continue;
      roots.push_back(program_.variables[i].next);
      places.emplace_back(&state_[i], true);
    }
    if (roots.empty()) return;
    sweep(axes, roots, nullptr, [&](const Site& site) {
      for (const Id root : roots) value(root, site);
      for (std::size_t i = 0; i < roots.size(); ++i) {
        places[i].first->store(within_, places[i].second ? 1 - half_ : out_.index(0),
                               value(roots[i], site));
      }
    });
  }

  /// Consecutive stores at the same points and index share a sweep.
  void write_stores() {
    std::vector<const Instruction*> stores;
    const auto flush = [&] {
      std::vector<Id> roots;
      for (const Instruction* it : stores)
        std::ranges::copy(it->operands, std::back_inserter(roots));
      sweep(program_.axes(), roots, stores[0], [&](const Site& site) {
        for (const Id root : roots) value(root, site);
        for (const Instruction* it : stores) {
          const Value index = it->operands.size() > 1 ? value(it->operands[1], site).real : Value{};
          const auto store = [&] {
            out_.store_points(*it, site, index, {value(it->operands[0], site)});
          };
          if (it->operands.size() > 1 && !row_values_.contains(it->operands[1]))
            out_.when(index >= 0, store);
          else store();
        }
      });
      stores.clear();
    };
    const auto index_of = [](const Instruction& it) {
      return it.operands.size() > 1 ? it.operands[1] : SIZE_MAX;
    };
    for (const Instruction& it : program_.code) {
      if (it.form != Form::store) continue;
      if (!stores.empty() && (stores[0]->box != it.box || index_of(*stores[0]) != index_of(it)))
        flush();
      stores.push_back(&it);
    }
    if (!stores.empty()) flush();
  }

  bool is_ready(Id id) const {
    const Instruction& it = program_[id];
    return it.form == Form::variable || it.form == Form::shift ||
           (stages_.is_buffered[id] && stages_.depths[id] > depth_);
  }

  /// What a sweep computes.
  struct Work {
    /// These are the same along a row. Calls of the math library are not among them, as only those
    /// in the loop over the lanes become vector calls, and the scalar ones round differently.
    std::vector<Id> once_a_row;
    std::vector<const Instruction*> by_lanes;
    bool needs_position = false;  ///< whether any of those depends on where the point is
    int cost = 0;
  };

  Work work_of(const std::vector<Id>& roots) const {
    std::vector<bool> is_needed(program_.size()), is_uniform(program_.size());
    for (const Id root : roots) is_needed[root] = true;
    for (Id id = program_.size(); id-- > 0;) {
      if (!is_needed[id] || is_ready(id)) continue;
      for (const Id operand : program_[id].operands) is_needed[operand] = true;
    }
    Work work;
    for (Id id = 0; id < program_.size(); ++id) {
      if (!is_needed[id]) continue;
      const Instruction& it = program_[id];
      const auto* call = std::get_if<node::Apply>(&it.action);
      const Type type = call != nullptr ? program_[it.operands.back()].type : it.type;
      const int cost = call != nullptr ? ir::cost_of(call->op, type) : 1;
      is_uniform[id] =
          !has_axis(it.varies, last_axis) &&
          (is_ready(id) ||
           ((cost <= ir::division_cost || kind_of(type) < Kind::floating) && !is_complex(type) &&
            std::ranges::all_of(it.operands, [&](Id k) { return is_uniform[k]; })));
      if (is_uniform[id]) work.once_a_row.push_back(id);
      work.cost += cost;
      if (is_uniform[id] || is_ready(id)) continue;
      work.by_lanes.push_back(&it);
      work.needs_position = work.needs_position || it.form != Form::compute;
    }
    return work;
  }

  /// Runs `body` at the tile's points along these axes, or with a `store`, at those that it stores.
  void sweep(AxisBits axes, const std::vector<Id>& roots, const Instruction* store,
             const std::function<void(const Site&)>& body) {
    Site site{{}, whole_};
    Values begin, end;
    for (int axis = 0; axis < grid_rank; ++axis) {
      begin[axis] = out_.index(0);
      end[axis] = has_axis(axes, axis) ? lengths_[axis] : out_.index(1);
      if (store == nullptr || !has_axis(axes, axis)) continue;
      const Interval stored = site.region[axis] = {
          store->box[axis].begin, store->box[axis].begin + store->box[axis].length};
      begin[axis] =
          ir::maximum(out_.size(schedule_.before[axis]), out_.size(stored.begin) - origin_[axis]);
      end[axis] = ir::minimum(out_.size(schedule_.tile[axis] - schedule_.after[axis]),
                              out_.size(stored.end) - origin_[axis]);
    }
    Work work = work_of(roots);
    if (store != nullptr) work.by_lanes.push_back(store);
    const auto along = [&](int axis, const std::function<void()>& inner) {
      const auto visit = [&](Value within) {
        site.at[axis] = origin_[axis] + (within_[axis] = within);
        inner();
      };
      if (has_axis(axes, axis)) out_.loop(begin[axis], end[axis], 1, visit);
      else visit(out_.index(0));
    };
    // A variable's first load may wrap around, and so may any store but a variable's last.
    const bool may_wrap = store == nullptr ? roots.empty() : !roots.empty();
    const bool splits = has_axis(axes, last_axis) && (work.needs_position || may_wrap);
    const auto write_row = [&] {
      sweep_row(begin[last_axis], end[last_axis], splits, work.cost, site, body);
    };
    along(0, [&] {
      along(1, [&] {
        values_.clear();
        row_values_.clear();
        site.at[last_axis] = origin_[last_axis] + (within_[last_axis] = out_.index(0));
        for (const Id id : work.once_a_row) value(id, site);
        row_values_ = values_;
        for (const Instruction* it : work.by_lanes) prepare_row(*it, site);
        const bool has_index = store != nullptr && store->operands.size() > 1;
        const auto index = has_index ? row_values_.find(store->operands[1]) : row_values_.end();
        if (index == row_values_.end()) write_row();
        else out_.when(index->second.real >= 0, write_row);
      });
    });
  }

  /// With `splits`, the part of the row that is in the interior gets a loop of its own, in which
  /// nothing wraps around and no boundary condition is tested.
  void sweep_row(Value begin, Value end, bool splits, int cost, Site site,
                 const std::function<void(const Site&)>& body) {
    // As in a loop nest, a costly body gets fewer lanes, since its values may be kept in arrays.
    const int lanes = cost <= 200 ? 512 : 64;
    const Region all = site.region;
    const auto run = [&](Value from, Value to, const Region& known) {
      site.region = known;
      out_.loop(from, to, lanes, [&](Value column) {
        out_.lanes(ir::minimum(to - column, lanes), lanes, [&](Value lane) {
          values_ = row_values_;
          site.at[last_axis] = origin_[last_axis] + (within_[last_axis] = column + lane);
          body(site);
        });
      });
    };
    Region inner = all;
    for (int axis = 0; axis < grid_rank && splits; ++axis) {
      const Interval both{std::max(all[axis].begin, interior_[axis].begin),
                          std::min(all[axis].end, interior_[axis].end)};
      if (both.begin < both.end) inner[axis] = both;
    }
    if (inner == all) return run(begin, end, all);
    Value is_inner_row = out_.constant(Type::b8, true);
    for (int axis = 0; axis < last_axis; ++axis) {
      is_inner_row = is_inner_row & (site.at[axis] >= out_.size(inner[axis].begin)) &
                     (site.at[axis] < out_.size(inner[axis].end));
    }
    const auto clamped = [&](std::int64_t position) {
      const Value within = ir::maximum(out_.size(position) - origin_[last_axis], begin);
      return ir::select(is_inner_row, ir::minimum(within, end), end);
    };
    const Value left = clamped(inner[last_axis].begin), right = clamped(inner[last_axis].end);
    run(left, right, inner);
    out_.loop(out_.index(0), 2, 1, [&](Value side) {
      const Value is_left = ir::equal(side, 0);
      run(ir::select(is_left, begin, right), ir::select(is_left, left, end), all);
    });
  }

  // A compiler does not vectorise a loop that branches on something that is the same in all lanes.
  // So such tests are made before the loop, and their results applied as masks of bits.

  /// All ones if the row passes the box's tests along the other axes.
  Value row_mask(Box box, const Site& site) {
    box[last_axis] = program_.whole_grid()[last_axis];
    return mask_of(out_.is_in(box, site));
  }

  Value mask_of(Value condition) { return -out_.convert(condition, Type::i32); }

  Number blended(Value mask, const Number& if_set, const Number& otherwise) {
    std::vector<Value> parts = ir::memory_parts(if_set);
    const std::vector<Value> others = ir::memory_parts(otherwise);
    for (std::size_t i = 0; i < parts.size(); ++i) {
      const Type bits = integer_type(true, size_of(parts[i].type()));
      const Value a = out_.bitcast(parts[i], bits), b = out_.bitcast(others[i], bits);
      parts[i] = out_.bitcast(((a ^ b) & out_.convert(mask, bits)) ^ b, parts[i].type());
    }
    return ir::from_memory(if_set.type(), parts);
  }

  bool selects_by_row(const Instruction& it) const {
    const auto* call = std::get_if<node::Apply>(&it.action);
    return call != nullptr && call->op == Op::where && row_values_.contains(it.operands[0]);
  }

  /// The builder finds these values again when the loop asks for them.
  void prepare_row(const Instruction& it, const Site& site) {
    for (const Coordinate& c : it.at) {
      if (c.is_mapped() && c.axis != last_axis) out_.coordinate(c, site);
    }
    if (it.form == Form::choose) row_mask(it.box, site);
    if (selects_by_row(it)) mask_of(row_values_.at(it.operands[0]).real);
  }

  Number buffered(Id id, const Values& within) {
    const Instruction& it = program_[id];
    return it.form == Form::variable ? state_[it.slot].load(within, half_)
                                     : buffers_.at(id).load(within, out_.index(0));
  }

  Number value(Id id, const Site& site) {
    if (const auto known = values_.find(id); known != values_.end()) return known->second;
    const Instruction& it = program_[id];
    if (it.form == Form::shift) {
      Values there = within_;
      for (int axis = 0; axis < grid_rank; ++axis) there[axis] = there[axis] + it.by[axis];
      return values_[id] = buffered(it.operands[0], there);
    }
    if (is_ready(id)) return values_[id] = buffered(id, within_);
    std::vector<Number> operands;
    for (const Id operand : operands_within(site.region, program_, id))
      operands.push_back(value(operand, site));
    if (selects_by_row(it))
      return values_[id] = blended(mask_of(operands[0].real), operands[1], operands[2]);
    if (it.form != Form::choose || operands.size() == 1)
      return values_[id] = out_.evaluate(it, operands, site);
    Box columns = program_.whole_grid();
    columns[last_axis] = it.box[last_axis];
    const Value mask = row_mask(it.box, site) & mask_of(out_.is_in(columns, site));
    return values_[id] = blended(mask, operands[0], operands[1]);
  }

  const Program& program_;
  const Schedule& schedule_;
  StencilWriter& out_;
  Stages stages_;
  Values origin_;
  Values lengths_;
  Region whole_;
  Region interior_;
  std::int64_t margin_ = 0;
  std::vector<Buffer> state_;
  std::map<Id, Buffer> buffers_;

  // Where the writing is.
  Value half_;
  int depth_ = 0;
  Values within_;
  std::map<Id, Number> row_values_;
  std::map<Id, Number> values_;
};

}  // namespace

void write_for_cpu(const Program& program, const Schedule& schedule, StencilWriter& out) {
  CpuEmitter(program, schedule, out).write();
}

}  // namespace weft::detail::stencil
