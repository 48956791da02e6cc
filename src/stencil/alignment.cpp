// Chooses the offset from the point at which each value is computed, and so where the shifts go.
#include <algorithm>
#include <map>
#include <set>

#include "stencil/program.hpp"

namespace weft::detail::stencil {
namespace {

using Form = Instruction::Form;

/// The offset that is nearest to all the others.
Vector median_of(const std::set<Vector>& offsets) {
  const auto distance = [&](const Vector& from) {
    std::pair<std::int64_t, std::int64_t> total;
    for (int axis = 0; axis < grid_rank; ++axis) {
      for (const Vector& to : offsets) total.first += std::abs(to[axis] - from[axis]);
      total.second += std::abs(from[axis]);
    }
    return total;
  };
  return std::ranges::min(offsets, {}, distance);
}

class Aligner {
 public:
  Aligner(const Program& program, bool shares_loads, bool streams)
      : old_(program),
        made_(program.emptied()),
        streams_(streams),
        is_shared_(program.size()),
        wanted_(program.size()),
        computed_(program.size()) {
    for (Id id = 0; id < old_.size(); ++id) {
      const Instruction& it = old_[id];
      is_shared_[id] = it.form == Form::variable ||
                       (it.form == Form::load && shares_loads && it.varies == old_.axes()) ||
                       std::ranges::any_of(it.operands, [&](Id k) { return is_shared_[k]; });
      if (it.form == Form::store) want(id, offset_for(it));
    }
    for (const Variable& variable : old_.variables) want(variable.next, {});
  }

  Program run() {
    for (Id id = old_.size(); id-- > 0;) place(id);
    for (Id id = 0; id < old_.size(); ++id) {
      for (auto& [offset, image] : computed_[id]) image = copy_at(id, offset);
    }
    for (Variable& variable : made_.variables) variable.next = value_at(variable.next, {});
    return std::move(made_);
  }

 private:
  /// Looks through shifts, and drops the parts of the offset that make no difference.
  std::pair<Id, Vector> resolved(Id id, Vector offset) const {
    for (; old_[id].form == Form::shift; id = old_[id].operands[0]) {
      for (int axis = 0; axis < grid_rank; ++axis) offset[axis] += old_[id].by[axis];
    }
    for (int axis = 0; axis < grid_rank; ++axis) {
      if (!has_axis(old_[id].varies, axis)) offset[axis] = 0;
    }
    return {id, offset};
  }

  /// A value that is only shifted and then stored is stored at the other point instead, as the
  /// streaming step of a lattice Boltzmann method is. That needs no exchange and no halo.
  Vector offset_for(const Instruction& store) const {
    Vector offset = resolved(store.operands[0], {}).second;
    for (int axis = 0; axis < grid_rank; ++axis) {
      const bool may_move = store.operands.size() == 1 && has_axis(axes_of(store.at), axis) &&
                            store.box[axis].covers(old_.extents[axis]);
      offset[axis] *= may_move ? -1 : 0;
    }
    return offset;
  }

  void want(Id id, const Vector& offset) {
    const auto [source, total] = resolved(id, offset);
    wanted_[source].insert(total);
  }

  void place(Id id) {
    const Instruction& it = old_[id];
    std::set<Vector> offsets = wanted_[id];
    if (is_shared_[id] && !offsets.empty()) {
      Vector own = it.form == Form::variable ? Vector{} : median_of(offsets);
      // A stream can only look back. A load runs one plane further ahead, which hides its latency.
      if (streams_ && has_axis(it.varies, 0))
        own[0] = (*offsets.rbegin())[0] + (it.form == Form::load ? 1 : 0);
      offsets = {own};
    }
    for (const Vector& offset : offsets) {
      computed_[id][offset] = 0;
      for (const Id operand : it.operands) want(operand, offset);
    }
  }

  Id copy_at(Id id, const Vector& offset) {
    Instruction it = old_[id];
    for (Id& operand : it.operands) operand = value_at(operand, offset);
    for (Coordinate& c : it.at) c.offset += c.is_mapped() ? offset[c.axis] : 0;
    for (int axis = 0; axis < grid_rank && it.form == Form::choose; ++axis)
      it.box[axis].begin -= offset[axis];
    return made_.add(std::move(it));
  }

  Id value_at(Id id, const Vector& offset) {
    auto [source, by] = resolved(id, offset);
    if (!is_shared_[source]) return computed_[source].at(by);
    auto [own, image] = std::pair<Vector, Id>(*computed_[source].begin());
    for (int axis = 0; axis < grid_rank; ++axis) by[axis] -= own[axis];
    for (; streams_ && by[0] < 0; ++by[0]) {
      image = made_.add(
          {.form = Form::shift, .type = made_[image].type, .operands = {image}, .by = {-1, 0, 0}});
    }
    return made_.shifted(image, by);
  }

  const Program& old_;
  Program made_;
  bool streams_;
  /// Whether the value is computed at one offset, and shifted to the others.
  std::vector<bool> is_shared_;
  std::vector<std::set<Vector>> wanted_;
  std::vector<std::map<Vector, Id>> computed_;
};

/// The steps one after another, between the variables' loads and their stores.
Program unrolled(const Program& program, std::int64_t steps) {
  Program made = program.emptied();
  made.variables.clear();
  std::vector<Id> state, images(program.size());
  state.reserve(program.variables.size());
  for (const Variable& variable : program.variables) state.push_back(made.add(variable.first));
  for (std::int64_t step = 0; step < steps; ++step) {
    for (Id id = 0; id < program.size(); ++id) {
      Instruction it = program[id];
      for (Id& operand : it.operands) operand = images[operand];
      images[id] = it.form == Form::variable ? state[it.slot] : made.add(std::move(it));
    }
    for (std::size_t i = 0; i < state.size(); ++i) state[i] = images[program.variables[i].next];
  }
  for (std::size_t i = 0; i < state.size(); ++i) {
    Instruction store = program.variables[i].last;
    store.operands = {state[i]};
    made.add(std::move(store));
  }
  return made;
}

}  // namespace

Program aligned(const Program& program, bool shares_loads) {
  return Aligner(program, shares_loads, false).run();
}

Program single_step(const Program& program) { return aligned(unrolled(program, 1), true); }

Program streamed(const Program& program, std::int64_t steps) {
  return Aligner(unrolled(program, steps), true, true).run();
}

}  // namespace weft::detail::stencil
