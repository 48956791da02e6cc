// Chooses the offset from the point at which each value is computed, and so where the shifts go.
#include <algorithm>
#include <map>
#include <set>

#include "stencil/program.hpp"

namespace weft::detail::stencil {
namespace {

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

enum class Placement : std::uint8_t {
  early,  ///< a value is computed where its users need it, so only those with several are shifted
  late,   ///< a value is computed where its operands are, so only those that meet are shifted
  streamed,  ///< the shifts stay, but those along axis 0 become delays
};

class Aligner {
 public:
  Aligner(const Program& program, bool shares_loads, Placement placement)
      : old_(program),
        made_(program.emptied()),
        placement_(placement),
        is_shared_(program.size()),
        homes_(program.size()),
        wanted_(program.size()),
        computed_(program.size()) {
    for (Id id = 0; id < old_.size(); ++id) {
      const Instruction& it = old_[id];
      is_shared_[id] = it.form == Form::variable ||
                       (it.form == Form::load && shares_loads && it.varies == old_.axes()) ||
                       std::ranges::any_of(it.operands, [&](Id k) { return is_shared_[k]; });
      if (placement == Placement::late && it.form != Form::shift) homes_[id] = home_of(it);
      if (it.form == Form::store) want(id, homes_[id]);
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

  /// The offset at which the instruction needs no shift, if there is one. Even a store may move, as
  /// in the streaming step of a lattice Boltzmann method, which then needs no exchange and no halo.
  Vector home_of(const Instruction& it) const {
    std::optional<Vector> home;
    for (const Id operand : it.operands) {
      auto [source, wanted] = resolved(operand, {});
      if (!is_shared_[source] || old_[source].varies == 0) continue;
      for (int axis = 0; axis < grid_rank; ++axis)
        wanted[axis] = homes_[source][axis] - wanted[axis];
      if (wanted != home.value_or(wanted)) return {};
      home = wanted;
    }
    for (int axis = 0; axis < grid_rank && home && it.form == Form::store; ++axis) {
      if (it.operands.size() > 1 || !has_axis(axes_of(it.at), axis) ||
          !it.box[axis].covers(old_.extents[axis]))
        (*home)[axis] = 0;
    }
    return home.value_or(Vector{});
  }

  void want(Id id, const Vector& offset) {
    const auto [source, total] = resolved(id, offset);
    wanted_[source].insert(total);
  }

  void place(Id id) {
    const Instruction& it = old_[id];
    std::set<Vector> offsets = wanted_[id];
    if (is_shared_[id] && !offsets.empty()) {
      Vector own = placement_ == Placement::early && it.form != Form::variable ? median_of(offsets)
                                                                               : homes_[id];
      // A stream can only look back. A load runs one plane further ahead, which hides its latency.
      if (placement_ == Placement::streamed && has_axis(it.varies, 0))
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
    for (; placement_ == Placement::streamed && by[0] < 0; ++by[0]) {
      image = made_.add(
          {.form = Form::shift, .type = made_[image].type, .operands = {image}, .by = {-1, 0, 0}});
    }
    return made_.shifted(image, by);
  }

  const Program& old_;
  Program made_;
  Placement placement_;
  /// Whether the value is computed at one offset, and shifted to the others.
  std::vector<bool> is_shared_;
  std::vector<Vector> homes_;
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
  Program early = Aligner(program, shares_loads, Placement::early).run();
  Program late = Aligner(early, shares_loads, Placement::late).run();
  const auto shifts_in = [](const Program& it) {
    return std::ranges::count(it.code, Form::shift, &Instruction::form);
  };
  return shifts_in(late) < shifts_in(early) ? std::move(late) : std::move(early);
}

Program single_step(const Program& program) { return aligned(unrolled(program, 1), true); }

Program streamed(const Program& program, std::int64_t steps) {
  return Aligner(aligned(unrolled(program, steps), true), true, Placement::streamed).run();
}

}  // namespace weft::detail::stencil
