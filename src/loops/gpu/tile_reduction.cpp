// Reductions for GPUs, of any layout.
//
// Items lie in a box in the order of the memory that they read, along kept and reduced loops alike.
// Each has a few results, and goes on from box to box along the reduced loops. The totals then meet
// in local memory, and leave it in the order of the write. No order depends on timing.
#include <algorithm>
#include <bit>

#include "loops/gpu/local_tiles.hpp"
#include "loops/reducer.hpp"
#include "loops/schedules.hpp"

namespace weft::detail {
namespace {

using ir::Number;
using ir::Value;

/// That a subgroup has in flight. Each step takes scalar registers, of which a wide one has no
/// more.
constexpr int subgroup_loads = 512;
/// So many totals of a result are added in series, and any more as a tree.
constexpr std::int64_t max_in_series = 8;

/// The results that one item may add up. Their totals share local memory with any tiles.
std::int64_t max_totals(const Nest& nest, bool has_tiles) {
  return (has_tiles ? 32 : 64) / Reducer::state_bytes(nest);
}

/// The totals in local memory, with gaps that spread them over banks, if each item has so many.
std::int64_t total_capacity(std::int64_t totals) {
  return totals * group_items * 9 / 8 + group_items;
}

/// Items share a result to fill the device, or so that neighbours read neighbouring memory.
Front team_for(const Nest& nest, const Route& read, const Target& target) {
  constexpr std::int64_t line_bytes = 128, max_side_by_side = 64;
  const std::int64_t terms = nest.count(nest.kept, nest.rank());
  const std::int64_t to_fill = std::min(
      terms / 16, divide_up(2L * group_items * target.parallel_groups, nest.count(0, nest.kept)));
  const std::int64_t to_coalesce =
      std::max({to_fill, terms / 32,
                std::min<std::int64_t>({terms * std::max(read.bytes, 4) / 32, terms / 2, 16})});
  Front team(nest.extents, {}, 1);
  std::int64_t results = 1;  // that lie between neighbours along the loop
  for (const std::int64_t loop : read.loops) {
    const std::int64_t extent = nest.extents[loop], members = count_of(team.spans);
    if (loop < nest.kept) {
      results = results * extent <= 2 * max_side_by_side ? results * extent
                                                         : std::max(results, max_side_by_side);
      continue;
    }
    const bool fills_lines = results >= 8 && results * members * read.bytes >= line_bytes;
    const std::int64_t wanted = fills_lines ? to_fill : to_coalesce, most = group_items / results;
    // Above a third of the group, another team would hardly fit beside it.
    const std::int64_t room = std::max<std::int64_t>(
        (results > 1 && 3 * wanted > most ? most : std::min(wanted, most)) / members, 1);
    team.order.push_back(loop);
    team.spans[loop] =
        extent <= room
            ? extent
            : even_edge(extent, results * members > 1 ? room : power_below(room, group_items));
  }
  return team;
}

/// The box, and how the items share it.
struct Sharing {
  Sharing(const Nest& nest, const Crossings& crossings, const Target& target)
      : routes{route_of(nest, nest.main_read(), nest.kept), route_of(nest, nest.write, nest.kept)},
        steps(crossings.steps(steps_for(nest, 64, subgroup_loads / target.subgroup_width))),
        box(unit_box(nest)),
        front(box, crossings.routes()[0].loops, 1) {
    std::int64_t max_results = max_totals(nest, !crossings.empty());
    const auto holds = [&](const Shape& it, const Front& reading) {
      return std::max(reading.step_count(it), writing(it).step_count(it)) <= max_results;
    };
    if (!crossings.empty()) {
      box = crossings.box(steps, 1, [&](const Shape& it) {
        return holds(it, Front(it, front.order, group_items).part(0, nest.kept));
      });
      front = {box, front.order, group_items};
      return;
    }

    const Front team = team_for(nest, crossings.routes()[0], target);
    // Steps along which another read stays in place load it once.
    Axes stepped = team.order;
    std::ranges::stable_sort(stepped, {}, [&](std::int64_t loop) {
      return std::ranges::count_if(nest.reads, [&](const Access& read) {
        return nest.varies_along(read.offset, static_cast<int>(loop));
      });
    });
    for (std::int64_t left = steps; const std::int64_t loop : stepped) {
      const std::int64_t turns = even_edge(divide_up(nest.extents[loop], team.spans[loop]), left);
      box[loop] = std::min(turns * team.spans[loop], nest.extents[loop]);
      left /= turns;
    }
    max_results = std::min(max_results, steps / team.step_count(box));
    // The terms of a result lengthen its run in the read, and make the write matter less.
    for (const auto* loop = front.order.begin(); *loop >= nest.kept; ++loop)
      routes[0].bytes *= static_cast<int>(box[*loop]);
    routes[1].bytes *=
        static_cast<int>(std::min<std::int64_t>(nest.count(nest.kept, nest.rank()), 64));
    const auto reading = [&](const Shape& it) {
      return Front(it, routes[0].loops, group_items / count_of(team.spans));
    };
    box = grown(box, nest.extents, routes, [&](const Shape& it) { return holds(it, reading(it)); });
    front.spans = reading(box).spans;
    for (const std::int64_t loop : team.order) front.spans[loop] = team.spans[loop];
  }

  Front writing(const Shape& it) const { return {it, routes[1].loops, group_items}; }

  std::array<Route, 2> routes;  ///< of the read and the write, along the kept loops
  int steps;
  Shape box;
  Front front;  ///< in which they read
};

class BoxReduction {
 public:
  BoxReduction(const Nest& nest, Crossings crossings, const Target& target)
      : nest_(nest),
        target_(target),
        crossings_(std::move(crossings)),
        sharing_(nest, crossings_, target),
        team_(sharing_.front.part(nest.kept, nest.rank())),
        result_steps_(sharing_.front.part(0, nest.kept).steps(sharing_.box)),
        out_(nest, reduction_name(nest, sharing_.front.order[0] < nest.kept), group_items, target),
        reducer_(nest, out_) {}

  void schedule(Plan& plan) {
    out_.set_resident_groups(resident_boxes);
    const Shape& box = sharing_.box;
    const Boxes blocks(out_, box, box_order(box, nest_.extents, sharing_.routes));
    const Boxes turns(out_, box, team_.order);
    const std::int64_t wanted =
        split_count(nest_, blocks.count(), 2 * std::int64_t{target_.parallel_groups},
                    64 * count_of(team_.spans));
    const std::int64_t piece = divide_up(turns.count(), wanted);
    const std::int64_t splits = divide_up(turns.count(), piece);
    const Slot partials = Reducer::add_partials(nest_, splits, plan);

    const Value group = out_.as_index(out_.group_index());
    const Divisor block_count = out_.divisor("blocks", blocks.count());
    const Value split = out_.named("split", block_count.divide(group));
    Corner corner(out_);
    blocks.locate(group - split * block_count.value, corner);
    const Value length = out_.number("piece", piece);
    accumulate(corner, turns, split * length,
               ir::minimum((split + 1) * length, out_.number("turns", turns.count())));

    const Value is_split = out_.number("splits", splits) > 1;
    const State kept = reducer_.partial_arrays(partials, splits);
    Linear number{0, std::vector<std::int64_t>(nest_.rank()), {}};
    for (int loop = 0; loop < nest_.kept; ++loop)
      number.loops[loop] = nest_.count(loop + 1, nest_.kept);
    const Value first = split * out_.number("results", nest_.count(0, nest_.kept));
    combine_team(corner, [&](const Point& point, const State& state) {
      out_.when(
          is_split, [&] { reducer_.store(kept, first + out_.offset_of(number, point), state); },
          [&] { out_.write({point}, std::array{reducer_.result(state, point)}); });
    });
    out_.add_launch(blocks.count() * splits);
    out_.add_to(plan);
    if (splits > 1) schedule_group_merge(nest_, partials, splits, target_, plan);
  }

 private:
  void accumulate(Corner corner, const Boxes& turns, Value begin, Value end) {
    const std::vector<Shape> term_steps = team_.steps(sharing_.box);
    std::vector<Shape> steps;
    for (const Shape& result : result_steps_) {
      totals_.push_back(reducer_.variables());
      for (Shape step : term_steps) {
        std::copy_n(result.begin(), nest_.kept, step.begin());
        steps.push_back(step);
      }
    }
    const Sweep sweep(out_, sharing_.box, sharing_.front, steps);
    out_.loop(begin, end, 1, [&](Value turn) {
      turns.locate(turn, corner);
      crossings_.fill(out_, sharing_.box, corner, sharing_.steps);
      sweep.visit(corner, [&](const std::vector<Visit>& visits) {
        for (auto visit = visits.begin(); const State& total : totals_) {
          std::vector<Number> terms;
          std::vector<Point> points;
          std::vector<Value> counted;
          for (; terms.size() < term_steps.size(); ++visit) {
            terms.push_back(out_.evaluate(nest_.term, {visit->point}, crossings_.at(*visit))[0]);
            points.push_back(visit->point);
            // An extreme does not mind a term twice.
            if (!needs_order(nest_.reduction.value())) counted.push_back(visit->counts);
          }
          reducer_.absorb(total, reducer_.lift(terms, points, counted));
        }
      });
      if (!crossings_.empty()) out_.barrier();
    });
  }

  /// Calls `finish` once for each result of the box.
  void combine_team(const Corner& corner,
                    const std::function<void(const Point&, const State&)>& finish) {
    const std::int64_t members = count_of(team_.spans);
    Shape held = sharing_.box, results = sharing_.box;
    for (const std::int64_t loop : team_.order)
      std::tie(held[loop], results[loop]) = std::pair(team_.spans[loop], 1);
    const std::array fronts{sharing_.front.part(0, nest_.kept), sharing_.writing(results)};
    const std::int64_t capacity = total_capacity(std::ssize(totals_));
    const TileLayout layout(results, fronts[1].order, fronts, 8,
                            (capacity - group_items) / members);
    const State shared = reducer_.arrays(capacity);
    const Value pitch = out_.number("pitch", layout.size | 1);
    Linear member{0, std::vector<std::int64_t>(nest_.rank()), {}};
    for (std::int64_t stride = 1; const std::int64_t loop : team_.order)
      member.loops[loop] = std::exchange(stride, stride * team_.spans[loop]);

    const Sweep holding(out_, held, sharing_.front, result_steps_);
    using Use = std::function<void(const State&, Value)>;
    const auto for_members_below = [&](Value end, const Use& use) {
      holding.visit(Corner(out_), [&](const std::vector<Visit>& visits) {
        const Value own = out_.offset_of(member, visits[0].local);
        for (std::size_t i = 0; i < visits.size(); ++i) {
          out_.when(visits[i].counts & (own < end), [&] {
            const Value place = out_.offset_of(layout.place, visits[i].local) + own * pitch;
            if (use) use(totals_[i], place);
            reducer_.store(shared, place, reducer_.read(totals_[i]));
          });
        }
      });
      out_.barrier();
    };
    const Value last = out_.number("last_member", members - 1);
    const Value levels = out_.number(
        "levels", std::bit_width(static_cast<std::uint64_t>((members - 1) / max_in_series)));
    for_members_below(last + 1, {});
    out_.loop(0, levels, 1, [&](Value level) {
      const Value half = (last >> (level + 1)) + 1;
      for_members_below((last >> level) + 1 - half, [&](const State& total, Value place) {
        reducer_.absorb(total, reducer_.load(shared, place + half * pitch));
      });
    });

    Sweep(out_, results, fronts[1]).visit(corner, [&](const std::vector<Visit>& visits) {
      std::vector<State> states;
      std::vector<Value> places;
      for (const Visit& visit : visits) {
        places.push_back(out_.offset_of(layout.place, visit.local));
        states.push_back(reducer_.variables(reducer_.load(shared, places.back())));
      }
      out_.loop(1, (last >> levels) + 1, 1, [&](Value other) {
        for (std::size_t i = 0; i < visits.size(); ++i)
          reducer_.absorb(states[i], reducer_.load(shared, places[i] + other * pitch));
      });
      for (std::size_t i = 0; i < visits.size(); ++i)
        out_.when(visits[i].counts, [&] { finish(visits[i].point, reducer_.read(states[i])); });
    });
  }

  const Nest& nest_;
  const Target& target_;
  Crossings crossings_;
  Sharing sharing_;
  Front team_;  ///< the items that share a result
  std::vector<Shape> result_steps_;
  NestWriter out_;
  Reducer reducer_;
  std::vector<State> totals_;  ///< of an item's results
};

}  // namespace

bool schedule_box_reduction(const Nest& nest, const Target& target, Plan& plan) {
  if (!fills_device(nest, target) || !nest.outputs.empty()) return false;
  const std::int64_t total_bytes =
      total_capacity(max_totals(nest, true)) * Reducer::state_bytes(nest);
  Crossings crossings(nest, route_of(nest, nest.main_read(), nest.rank()),
                      target.group_local_bytes() - total_bytes);
  // The plain schedule finds each pack from its number, which costs too much for a few bytes.
  const Access& read = nest.main_read();
  const int loop = nest.fastest_loop(read).value_or(0);
  const std::int64_t bytes =
      run_width(nest, read, loop, loop == nest.kept && loop + 1 == nest.rank()) *
      nest.stride_along(read, loop).value_or(1) * align_of(read.type);
  if (crossings.empty() && bytes > 2) return false;
  BoxReduction(nest, std::move(crossings), target).schedule(plan);
  return true;
}

}  // namespace weft::detail
