// Works out how wide a tile's halo must be.
//
// Adding up the shifts would often give twice the truth: a boundary condition that copies a
// neighbour widens the dependence once, and not at each step. So each position is followed.
#include <algorithm>
#include <set>

#include "stencil/program.hpp"

namespace weft::detail::stencil {
namespace {

using Reaches = std::vector<Reach>;

/// Beyond this many updates of a position, the analysis would slow planning down noticeably.
constexpr std::int64_t max_work = 1 << 24;

Reach wider(const Reach& a, const Reach& b) {
  return {std::max(a.before, b.before), std::max(a.after, b.after)};
}

/// The positions within `margin` of an edge of a box. Those left out behave like their neighbours.
std::vector<std::int64_t> positions_near_edges(const Program& program, int axis,
                                               std::int64_t margin) {
  const std::int64_t extent = program.extents[axis];
  std::set<std::int64_t> edges{0, extent};
  const auto note = [&](const Span& span) {
    edges.insert({span.begin, (span.begin + span.length) % extent});
  };
  for (const Instruction& it : program.code) note(it.box[axis]);
  for (const Variable& variable : program.variables) note(variable.last.box[axis]);
  std::vector<std::int64_t> positions;
  for (const std::int64_t edge : edges) {
    std::int64_t next = std::max(positions.empty() ? 0 : positions.back() + 1, edge - margin);
    for (; next < std::min(edge + margin, extent); ++next) positions.push_back(next);
  }
  return positions;
}

class ReachAnalysis {
 public:
  /// With no positions, it assumes that any point may be inside or outside any box.
  ReachAnalysis(const Program& program, int axis, std::vector<std::int64_t> positions)
      : program_(program),
        axis_(axis),
        extent_(program.extents[axis]),
        positions_(std::move(positions)),
        count_(std::max<std::int64_t>(std::ssize(positions_), 1)),
        values_(program.size(), Reaches(count_)),
        state_(program.variables.size(), Reaches(count_)) {}

  AxisReach run(std::int64_t steps) {
    AxisReach result{{}, true};
    Reach widest;
    const auto note = [&](const Reaches& value, const Box& box) {
      for (std::int64_t i = 0; i < count_; ++i) {
        if (!may_be_inside(box, i)) continue;
        widest = wider(widest, value[i]);
        const std::int64_t low = positions_.empty() ? 0 : positions_[i];
        const std::int64_t high = positions_.empty() ? extent_ - 1 : low;
        if (result.by_steps.empty() && (value[i].before > low || high + value[i].after >= extent_))
          result.is_closed = false;
      }
    };
    for (std::int64_t step = 0; step < steps; ++step) {
      for (Id id = 0; id < program_.size(); ++id) {
        follow(program_[id], values_[id]);
        if (program_[id].form == Form::store) note(values_[id], program_[id].box);
      }
      for (std::size_t i = 0; i < state_.size(); ++i)
        note(state_[i] = values_[program_.variables[i].next], program_.variables[i].last.box);
      result.by_steps.push_back(widest);
    }
    return result;
  }

 private:
  bool may_be_inside(const Box& box, std::int64_t i) const {
    const Span& span = box[axis_];
    return positions_.empty() || Span{span.begin, span.length}.contains(positions_[i], extent_);
  }

  void follow(const Instruction& it, Reaches& own) const {
    if (!has_axis(it.varies, axis_)) return;
    if (it.form == Form::variable) {
      own = state_[it.slot];
    } else if (it.form == Form::shift) {
      const std::int64_t by = it.by[axis_];
      for (std::int64_t i = 0; i < count_; ++i) {
        const Reach& there = values_[it.operands[0]][wrapped(i + by, count_)];
        own[i] = wider({there.before - by, there.after + by}, {});
      }
    } else if (it.form == Form::choose) {
      bool is_decided = !positions_.empty() && it.box[axis_].step == 1;
      for (int other = 0; other < grid_rank; ++other)
        is_decided &= other == axis_ || it.box[other].covers(program_.extents[other]);
      const Reaches &inside = values_[it.operands[0]], &outside = values_[it.operands[1]];
      for (std::int64_t i = 0; i < count_; ++i) {
        own[i] = !may_be_inside(it.box, i) ? outside[i]
                 : is_decided              ? inside[i]
                                           : wider(inside[i], outside[i]);
      }
    } else {
      std::ranges::fill(own, Reach{});
      for (const Id operand : it.operands)
        std::ranges::transform(own, values_[operand], own.begin(), wider);
    }
  }

  const Program& program_;
  int axis_;
  std::int64_t extent_;
  std::vector<std::int64_t> positions_;
  std::int64_t count_;
  std::vector<Reaches> values_;
  std::vector<Reaches> state_;
};

/// No chain of shifts goes further than this in one step, in either direction.
std::int64_t longest_chain(const Program& program, int axis) {
  std::vector<std::int64_t> lengths(program.size());
  for (Id id = 0; id < program.size(); ++id) {
    for (const Id operand : program[id].operands)
      lengths[id] = std::max(lengths[id], lengths[operand] + std::abs(program[id].by[axis]));
  }
  return lengths.empty() ? 0 : std::ranges::max(lengths);
}

}  // namespace

AxisReach reach_along(const Program& program, int axis, std::int64_t max_steps) {
  const std::int64_t chain = longest_chain(program, axis);
  if (chain == 0) return {Reaches(max_steps), true, true};
  const std::int64_t margin = std::min(chain * max_steps + 1, program.extents[axis]);
  const std::int64_t max_positions = max_work / max_steps / std::ssize(program.code);
  std::vector<std::int64_t> positions;
  if (program.has(Form::choose) && margin <= max_positions)
    positions = positions_near_edges(program, axis, margin);
  if (std::ssize(positions) > max_positions) positions.clear();
  return ReachAnalysis(program, axis, std::move(positions)).run(max_steps);
}

}  // namespace weft::detail::stencil
