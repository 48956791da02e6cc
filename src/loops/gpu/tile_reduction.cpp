// Emits GpuTiledReduction, which suits any layout.
//
// Items lie in a tile in the order of the main read, along kept and reduced loops alike. Each
// accumulates a few outputs as the group steps from tile to tile along the reduced loops. The
// totals are then combined in local memory, and leave it in the order of the write.
#include <algorithm>
#include <bit>

#include "loops/emitters.hpp"
#include "loops/gpu/local_tiles.hpp"
#include "loops/reducer.hpp"

namespace weft::detail {
namespace {

using ir::Number;
using ir::Value;

class TiledReductionEmitter {
 public:
  TiledReductionEmitter(const Nest& nest, const GpuTiledReduction& schedule, const Target& target)
      : nest_(nest),
        schedule_(schedule),
        tile_(schedule.tiling.tile),
        reading_(schedule.threads, AccessOrder(nest, nest.main_read()).loops, group_items),
        threads_(reading_.part(nest.kept, nest.rank())),
        output_offsets_(reading_.part(0, nest.kept).offsets(tile_)),
        out_(nest, reduction_name(nest, reading_.order[0] < nest.kept), group_items, target),
        reducer_(out_, nest.reductions) {}

  void emit(const Target& target, Plan& plan) {
    out_.set_resident_groups(resident_tiles);
    // The pointers to one array of bytes stay in scalar registers.
    if (size_of(nest_.main_read().type) > 1 || nest_.reads.size() > 1) out_.share_pointers();
    const TileGrid blocks(out_, tile_, schedule_.tiling.grid_order);
    const TileGrid iterations(out_, tile_, threads_.order);
    const std::int64_t tiles_per_split = divide_up(iterations.count(), schedule_.splits);
    const std::int64_t splits = divide_up(iterations.count(), tiles_per_split);
    const Slot partials = Reducer::add_partials(nest_, splits, plan);

    const Value group = out_.as_index(out_.group_index());
    const Divisor block_count = out_.divisor("blocks", blocks.count());
    const Value split = out_.named("split", block_count.divide(group));
    TileOrigin origin(out_);
    blocks.locate(group - split * block_count.value, origin);
    const Value length = out_.number("piece", tiles_per_split);
    accumulate(origin, iterations, split * length,
               ir::minimum((split + 1) * length, out_.number("turns", iterations.count())));

    const Value is_split = out_.number("splits", splits) > 1;
    const State kept = reducer_.partial_arrays(partials, splits);
    const Linear number = row_number(nest_);
    const Value first = split * out_.number("results", nest_.row_count());
    combine_threads(origin, [&](const Point& point, const State& state) {
      out_.when(
          is_split, [&] { reducer_.store(kept, first + out_.offset_of(number, point), state); },
          [&] {
            reducer_.write_results({&state, 1}, {point});
          });
    });
    out_.add_launch(blocks.count() * splits);
    out_.add_to(plan);
    if (splits > 1) emit_merge(nest_, schedule_.merge, partials, splits, target, plan);
  }

 private:
  void accumulate(TileOrigin origin, const TileGrid& iterations, Value begin, Value end) {
    const std::vector<Shape> term_offsets = threads_.offsets(tile_);
    std::vector<Shape> offsets;
    for (const Shape& result : output_offsets_) {
      totals_.push_back(reducer_.variables());
      for (Shape offset : term_offsets) {
        std::copy_n(result.begin(), nest_.kept, offset.begin());
        offsets.push_back(offset);
      }
    }
    const TileWalk sweep(out_, tile_, reading_, offsets);
    out_.loop(begin, end, 1, [&](Value iteration) {
      iterations.locate(iteration, origin);
      const TransposedLoads transposed(out_, schedule_.tiling, reading_.order, origin);
      sweep.visit(origin, [&](const TilePoints& points) {
        for (auto visit = points.begin(); const State& total : totals_) {
          std::vector<Number> terms;
          std::vector<Point> positions;
          std::vector<Value> counted;
          for (; terms.size() < term_offsets.size(); ++visit) {
            terms.push_back(
                out_.evaluate(nest_.reductions[0].term, {visit->point}, transposed.at(*visit))[0]);
            positions.push_back(visit->point);
            // A minimum or maximum is unchanged by a repeated term, so it needs no mask.
            if (!needs_order(nest_.reductions[0].kind)) counted.push_back(visit->is_owner);
          }
          reducer_.absorb(total, reducer_.lift({&terms, 1}, positions, counted));
        }
      });
      if (!schedule_.tiling.transposed.empty()) out_.barrier();
    });
  }

  /// Combines the totals of each output's threads, and calls `finish` once for each output.
  void combine_threads(const TileOrigin& origin,
                       const std::function<void(const Point&, const State&)>& finish) {
    // Each level of the tree costs a barrier, so the last few totals are added in series.
    constexpr std::int64_t max_in_series = 8;
    const std::int64_t thread_count = count_of(threads_.spans);
    Shape held = tile_, results = tile_;
    for (const std::int64_t loop : threads_.order)
      std::tie(held[loop], results[loop]) = std::pair(threads_.spans[loop], 1);
    const std::array layouts{
        reading_.part(0, nest_.kept),
        ThreadLayout(results, AccessOrder(nest_, nest_.main_write(), nest_.kept).loops,
                     group_items)};
    const std::int64_t capacity = local_total_count(std::ssize(totals_));
    const LocalLayout layout(results, layouts[1].order, layouts, 8,
                             (capacity - group_items) / thread_count);
    const State shared = reducer_.arrays(capacity);
    const Value pitch = out_.number("pitch", layout.size | 1);
    Linear thread{0, std::vector<std::int64_t>(nest_.rank()), {}};
    for (std::int64_t stride = 1; const std::int64_t loop : threads_.order)
      thread.loops[loop] = std::exchange(stride, stride * threads_.spans[loop]);

    const TileWalk holding(out_, held, reading_, output_offsets_);
    using Use = std::function<void(const State&, Value)>;
    const auto for_threads_below = [&](Value end, const Use& use) {
      holding.visit(TileOrigin(out_), [&](const TilePoints& points) {
        const Value own = out_.offset_of(thread, points[0].local);
        for (std::size_t i = 0; i < points.size(); ++i) {
          out_.when(points[i].is_owner & (own < end), [&] {
            const Value place = out_.offset_of(layout.place, points[i].local) + own * pitch;
            if (use) use(totals_[i], place);
            reducer_.store(shared, place, reducer_.read(totals_[i]));
          });
        }
      });
      out_.barrier();
    };
    const Value last = out_.number("last_member", thread_count - 1);
    const Value levels = out_.number(
        "levels", std::bit_width(static_cast<std::uint64_t>((thread_count - 1) / max_in_series)));
    for_threads_below(last + 1, {});
    out_.loop(0, levels, 1, [&](Value level) {
      const Value half = (last >> (level + 1)) + 1;
      for_threads_below((last >> level) + 1 - half, [&](const State& total, Value place) {
        reducer_.absorb(total, reducer_.load(shared, place + half * pitch));
      });
    });

    TileWalk(out_, results, layouts[1]).visit(origin, [&](const TilePoints& points) {
      std::vector<State> states;
      std::vector<Value> places;
      for (const TilePoint& visit : points) {
        places.push_back(out_.offset_of(layout.place, visit.local));
        states.push_back(reducer_.variables(reducer_.load(shared, places.back())));
      }
      out_.loop(1, (last >> levels) + 1, 1, [&](Value other) {
        for (std::size_t i = 0; i < points.size(); ++i)
          reducer_.absorb(states[i], reducer_.load(shared, places[i] + other * pitch));
      });
      for (std::size_t i = 0; i < points.size(); ++i)
        out_.when(points[i].is_owner, [&] { finish(points[i].point, reducer_.read(states[i])); });
    });
  }

  const Nest& nest_;
  const GpuTiledReduction& schedule_;
  const Shape& tile_;
  ThreadLayout reading_;
  ThreadLayout threads_;  ///< the part of `reading_` that shares an output
  std::vector<Shape> output_offsets_;
  NestWriter out_;
  Reducer reducer_;
  std::vector<State> totals_;  ///< one for each of an item's outputs
};

}  // namespace

void emit_kernels(const Nest& nest, const GpuTiledReduction& schedule, const Target& target,
                  Plan& plan) {
  TiledReductionEmitter(nest, schedule, target).emit(target, plan);
}

}  // namespace weft::detail
