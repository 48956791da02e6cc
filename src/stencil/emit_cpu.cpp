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
using Form = Instruction::Form;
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
        interior_(interior_of(program)[last_axis]) {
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
  /// In elements. Rows start at multiples of this, and are this much longer than a power of two, so
  /// that they fall in different sets of the cache.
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
      strides.back() *= schedule_.block[axis] + (axis == last_axis ? alignment : 0);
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
    bool needs_columns = false;  ///< whether anything depends on the position along the last axis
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
      work.needs_columns |=
          has_axis(it.varies, last_axis) && it.form != Form::compute && !is_ready(id);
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
    const Work work = work_of(roots);
    const auto along = [&](int axis, const std::function<void()>& inner) {
      const auto visit = [&](Value within) {
        site.at[axis] = origin_[axis] + (within_[axis] = within);
        inner();
      };
      if (has_axis(axes, axis)) out_.loop(begin[axis], end[axis], 1, visit);
      else visit(out_.index(0));
    };
    const bool splits =
        has_axis(axes, last_axis) && (work.needs_columns || roots.empty() == (store == nullptr));
    const auto write_row = [&] {
      sweep_row(begin[last_axis], end[last_axis], splits, work.cost, site, body);
    };
    along(0, [&] {
      along(1, [&] {
        values_.clear();
        site.at[last_axis] = origin_[last_axis] + (within_[last_axis] = out_.index(0));
        for (const Id id : work.once_a_row) value(id, site);
        row_values_ = values_;
        const bool has_index = store != nullptr && store->operands.size() > 1;
        const auto index = has_index ? row_values_.find(store->operands[1]) : row_values_.end();
        if (index == row_values_.end()) write_row();
        else out_.when(index->second.real >= 0, write_row);
      });
    });
  }

  /// With `splits`, the interior of the row gets a loop of its own, in which nothing wraps around.
  void sweep_row(Value begin, Value end, bool splits, int cost, Site site,
                 const std::function<void(const Site&)>& body) {
    // As in a loop nest, a costly body gets fewer lanes, since its values may be kept in arrays.
    const int lanes = cost <= 200 ? 512 : 64;
    const Interval all = site.region[last_axis];
    const auto run = [&](Value from, Value to, const Interval& known) {
      site.region[last_axis] = known;
      out_.loop(from, to, lanes, [&](Value column) {
        out_.lanes(ir::minimum(to - column, lanes), lanes, [&](Value lane) {
          values_ = row_values_;
          site.at[last_axis] = origin_[last_axis] + (within_[last_axis] = column + lane);
          body(site);
        });
      });
    };
    const Interval inner{std::max(all.begin, interior_.begin), std::min(all.end, interior_.end)};
    if (!splits || inner == all || inner.begin >= inner.end) return run(begin, end, all);
    const auto clamped = [&](std::int64_t position) {
      return ir::minimum(ir::maximum(out_.size(position) - origin_[last_axis], begin), end);
    };
    const Value left = clamped(inner.begin), right = clamped(inner.end);
    run(left, right, inner);
    out_.loop(out_.index(0), 2, 1, [&](Value side) {
      const Value is_left = ir::equal(side, 0);
      run(ir::select(is_left, begin, right), ir::select(is_left, left, end), all);
    });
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
    return values_[id] = out_.evaluate(it, operands, site);
  }

  const Program& program_;
  const Schedule& schedule_;
  StencilWriter& out_;
  Stages stages_;
  Values origin_;
  Values lengths_;
  Region whole_;
  Interval interior_;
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
