// Slices each active loop, and logs arrays until all the state that is left can be restored.
#include "kernel/autodiff/replay_plan.hpp"

#include <algorithm>
#include <cmath>

namespace weft::detail::portable {
namespace {

/// Copying a private array at each iteration costs more than logging its loads, above this size.
constexpr std::int64_t max_copied_elements = 16;
/// A log for loops of unknown length is mostly unused, so it gets only this part of the budget.
constexpr double unknown_length_share = 1.0 / 16;
/// No item is expected to make more iterations than this of such a loop, in an argument's memory.
constexpr double max_unknown_length = 1 << 20;

class ReplayPlanner {
 public:
  ReplayPlanner(const Program& program, const Analysis& analysis, const Activity& activity,
                std::int64_t memory)
      : program_(program),
        analysis_(analysis),
        activity_(activity),
        item_bytes_(static_cast<double>(memory) /
                    static_cast<double>(count_of(program.grid.items()))),
        goals_{.values_at = [&](const Statement& it) { return activity.values_read_by(it); }},
        plan_{slice_of(program, program.body, goals_)} {}

  ReplayPlan run() && {
    for (std::size_t logged = SIZE_MAX; logged != goals_.replaced.size();) {
      logged = goals_.replaced.size();
      std::set<ArrayId> later;
      plan_loops(program_.body, later);
    }
    plan_logs();
    return std::move(plan_);
  }

 private:
  using Code = Statement::Code;

  std::set<ArrayId> written_by(const Statement& statement, const Slice& slice) const {
    std::set<ArrayId> found;
    any_within(statement, [&](const Statement& it) {
      if (it.writes() && slice.keeps(it)) found.insert(it.access.array);
      return false;
    });
    return found;
  }

  /// `later` has the arrays that are written after the block, in the same iteration.
  void plan_loops(const Block& block, std::set<ArrayId>& later) {
    for (auto it = block.rbegin(); it != block.rend(); ++it) {
      if (it->code == Code::loop && activity_.is_active(*it)) {
        plan_loop(*it, later);
        std::set<ArrayId> inner;
        plan_loops(it->body, inner);
      } else if (it->code == Code::branch) {
        std::set<ArrayId> other = later;
        plan_loops(it->otherwise, other);
        plan_loops(it->body, later);
      }
      later.merge(written_by(*it, plan_.first_run));
    }
  }

  void plan_loop(const Statement& loop, const std::set<ArrayId>& later) {
    LoopPlan made{LoopPlan::Order::checkpointed, slice_of(program_, {&loop, 1}, goals_)};
    const std::set<ArrayId> changed = written_by(loop, made.slice);
    for (const ArrayId array : made.slice.inputs) {
      if (!changed.contains(array) && !later.contains(array)) continue;
      (changed.contains(array) ? made.carried : made.preserved).push_back(array);
      if (!can_restore(array, loop, changed.contains(array))) goals_.replaced.insert(array);
    }
    const auto is_local = [&](ArrayId array) {
      return program_.arrays[array].space == Array::Space::local;
    };
    if (only_accumulates(loop) && std::ranges::none_of(made.carried, is_local))
      made.order = LoopPlan::Order::any;
    else if (made.carried.empty()) made.order = LoopPlan::Order::backward;
    plan_.loops.insert_or_assign(&loop, std::move(made));
  }

  bool can_restore(ArrayId id, const Statement& loop, bool is_carried) const {
    const Array& array = program_.arrays[id];
    if (array.space == Array::Space::operand) return false;
    if (array.space == Array::Space::local) return holds_barrier(loop);
    if (!is_carried || count_of(array.shape) <= max_copied_elements) return true;
    double entries = 0;
    for (const Statement* it : analysis_.accesses_of(id)) entries += it->reads() ? runs_of(*it) : 0;
    return entries * size_of(array.type) > item_bytes_ * unknown_length_share;
  }

  /// How often one item may run the statement.
  double runs_of(const Statement& statement) const {
    double runs = 1;
    for (const Statement* loop : analysis_.loops_around(statement))
      runs *= analysis_.iterations_of(*loop).most;
    return runs;
  }

  /// Whether no derivative passes from one iteration to another.
  bool only_accumulates(const Statement& loop) const {
    std::set<ArrayId> own, loaded, added;
    const bool stores = any_within(loop, [&](const Statement& it) {
      const ArrayId array = it.access.array;
      if (it.code == Code::declare) own.insert(array);
      if (!it.has_access() || !activity_.is_active(it) || own.contains(array)) return false;
      (it.code == Code::load ? loaded : added).insert(array);
      return it.code == Code::store;
    });
    return !stores && std::ranges::none_of(added, [&](ArrayId it) { return loaded.contains(it); });
  }

  void plan_logs() {
    std::vector<const Statement*> loads;
    for (const ArrayId array : goals_.replaced) {
      for (const Statement* it : analysis_.accesses_of(array)) {
        const auto is_kept_by = [&](const Statement* loop) {
          return plan_.loops.contains(loop) && plan_.loops.at(loop).slice.keeps(*it);
        };
        if (it->reads() && std::ranges::any_of(analysis_.loops_around(*it), is_kept_by))
          loads.push_back(it);
      }
    }
    for (const Statement* load : loads) {
      const auto shares = static_cast<double>(loads.size() * size_of(load->value->type));
      plan_.logs[load] = log_for(*load, item_bytes_ / shares);
    }
  }

  /// The shorter loops get all their iterations, and the longer ones share what `room` leaves.
  LogPlan log_for(const Statement& load, double room) const {
    std::vector<std::pair<double, std::size_t>> lengths;
    LogPlan made{{}, false};
    for (const Statement* loop : analysis_.loops_around(load)) {
      const Analysis::Iterations iterations = analysis_.iterations_of(*loop);
      lengths.emplace_back(iterations.most, lengths.size());
      made.shape.push_back(1);
      made.may_overflow = made.may_overflow || !iterations.is_certain;
    }
    if (runs_of(load) > room) room *= unknown_length_share;
    std::ranges::sort(lengths);
    for (auto left = std::ssize(lengths); const auto& [most, axis] : lengths) {
      double rest = 1;
      for (auto other = lengths.end() - left; other != lengths.end(); ++other) rest *= other->first;
      const double share =
          std::min(std::pow(room, 1.0 / static_cast<double>(left--)), max_unknown_length);
      const double extent = std::max(rest <= room ? most : std::min(most, std::floor(share)), 1.0);
      made.shape[axis] = static_cast<std::int64_t>(extent);
      made.may_overflow = made.may_overflow || extent < most;
      room /= extent;
    }
    return made;
  }

  const Program& program_;
  const Analysis& analysis_;
  const Activity& activity_;
  const double item_bytes_;
  SliceGoals goals_;
  ReplayPlan plan_;
};

}  // namespace

ReplayPlan plan_replay(const Program& program, const Analysis& analysis, const Activity& activity,
                       std::int64_t memory) {
  return ReplayPlanner(program, analysis, activity, memory).run();
}

}  // namespace weft::detail::portable
