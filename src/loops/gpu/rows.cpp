// Reductions of rows, with the formulas before, between and after them, in one GPU kernel.
//
// A team of items takes a row. Where the row fits in their registers it is read once, and what
// one stage computed the next still has. Every item of the team ends a stage with its result.
#include <algorithm>
#include <bit>

#include "loops/reducer.hpp"
#include "loops/schedules.hpp"

namespace weft::detail {
namespace {

using ir::Value;

constexpr int max_points = 16;  ///< that an item keeps
constexpr int largest_team = 1024;

int power_above(std::int64_t count) {
  return static_cast<int>(
      std::bit_ceil(static_cast<std::uint64_t>(std::min<std::int64_t>(count, largest_team))));
}

class GroupRows {
 public:
  GroupRows(const Nest& nest, const Target& target)
      : nest_(nest),
        lanes_(target.subgroup_width),
        rows_(nest.count(0, nest.kept)),
        width_(run_width(nest, nest.main_read(), nest.rank() - 1, false)),
        packs_(nest.count(nest.kept, nest.rank()) / width_),
        team_(rows_ < target.parallel_groups / 8
                  ? power_above(packs_)
                  : std::max(power_above(divide_up(packs_ * width_, max_points)),
                             std::min(power_above(packs_), lanes_))),
        turns_(divide_up(packs_, team_)),
        is_unrolled_(turns_ * width_ <= max_points && turns_ * width_ * nest.cost() <= 4000),
        items_(std::max(team_, group_items)),
        out_(nest, "fused_rows", items_, target) {}

  void schedule(Plan& plan) {
    const Value rows = out_.number("rows", rows_);
    const Value item = out_.as_index(out_.item_index());
    const Value row =
        out_.named("row", out_.as_index(out_.group_index()) * (items_ / team_) + item / team_);
    member_ = out_.named("member", item % team_);
    packs_value_ = out_.number("packs", packs_);
    point_ = out_.origin();
    out_.unravel(ir::minimum(row, rows - 1), 0, nest_.kept, point_);
    for (int loop = nest_.kept; loop < nest_.rank(); ++loop) point_[loop] = out_.index(0);
    out_.keep_loads(is_unrolled_);
    for (const Stage& stage : nest_.stages) reduce(stage);

    // All loads come before any store, which might alias them.
    std::vector<std::function<void()>> stores;
    for (const Output& output : nest_.outputs) {
      if (!output.is_per_row) continue;
      stores.emplace_back([&, values = out_.evaluate(output.instruction, {point_}, known_)] {
        out_.when((row < rows) & ir::equal(member_, 0),
                  [&] { out_.write(output.access, {point_}, values); });
      });
    }
    sweep([&](const Run& run, Value is_inside) {
      const auto store = [=, this, values = out_.evaluate_outputs(run, known_)] {
        out_.when((row < rows) & is_inside, [&] { out_.write_outputs(run, values); });
      };
      if (is_unrolled_) stores.emplace_back(store);
      else store();
    });
    for (const auto& store : stores) store();
    out_.add_launch(divide_up(rows_, items_ / team_));
    out_.add_to(plan);
  }

 private:
  /// Visits this item's runs. One beyond the end of the row repeats the last.
  void sweep(const std::function<void(const Run&, Value)>& visit) {
    const auto take = [&](Value pack, bool is_sure) {
      Run run{point_, nest_.rank() - 1, width_};
      out_.unravel((is_sure ? pack : ir::minimum(pack, packs_value_ - 1)) * width_, nest_.kept,
                   nest_.rank(), run.first);
      visit(run, is_sure ? out_.constant(Type::b8, true) : pack < packs_value_);
    };
    if (!is_unrolled_)
      return out_.counted_loop(member_, packs_value_, team_, [&](Value pack) { take(pack, true); });
    for (std::int64_t turn = 0; turn < turns_; ++turn)
      take(member_ + turn * team_, (turn + 1) * team_ <= packs_);
  }

  void reduce(const Stage& stage) {
    Reducer reducer(nest_, out_, stage);
    const State total = reducer.variables();
    sweep([&](const Run& run, Value is_inside) {
      std::vector<Point> points(width_);
      for (int lane = 0; lane < width_; ++lane) points[lane] = run.at(lane);
      const State state = reducer.lift(out_.evaluate(stage.term, run, known_), points);
      reducer.absorb(total, reducer.only_if(is_inside, state));
    });
    State state = across_lanes(reducer, reducer.read(total), std::min(team_, lanes_));
    if (team_ > lanes_) {
      const int subgroups = team_ / lanes_;
      const State shared = reducer.arrays(items_ / lanes_);
      const Value item = out_.item_index();
      out_.when(ir::equal(item % lanes_, 0), [&] { reducer.store(shared, item / lanes_, state); });
      out_.barrier();
      state = across_lanes(
          reducer, reducer.load(shared, item / team_ * subgroups + item % subgroups), subgroups);
    }
    known_[stage.instruction] = reducer.finish(state);
  }

  /// Combines each `count` neighbouring items, and gives all of them the first one's bits.
  State across_lanes(Reducer& reducer, State state, int count) {
    const Value item = out_.item_index();
    const auto from = [&](Value source) {
      State other = state;
      for (Value& value : other) value = out_.shuffle(value, source);
      return other;
    };
    for (int gap = 1; gap < count; gap *= 2) state = reducer.combine(state, from(item ^ gap));
    return count == 1 ? state : from(item - item % count);
  }

  const Nest& nest_;
  int lanes_;
  std::int64_t rows_;
  int width_;
  std::int64_t packs_;
  int team_;
  std::int64_t turns_;
  bool is_unrolled_;
  int items_;
  NestWriter out_;
  Value member_;
  Value packs_value_;
  Point point_;
  NestWriter::Given known_;  ///< the results of the stages so far
};

}  // namespace

void schedule_group_rows(Nest& nest, const Target& target, Plan& plan) {
  GroupRows(nest, target).schedule(plan);
}

}  // namespace weft::detail
