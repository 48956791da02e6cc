// Reductions for the CPU.
//
// Each vector lane keeps a total of its own: of one result ("columns"), or of every 64th term of
// one result ("rows"). A reduction with few results is cut into pieces by its shape alone, and a
// second launch of the same kernel merges those.
#include <algorithm>
#include <bit>

#include "loops/reducer.hpp"
#include "loops/schedules.hpp"

namespace weft::detail {
namespace {

using ir::Number;
using ir::Value;

constexpr int row_lanes = 64;

bool prefers_columns(const Nest& nest) {
  const std::int64_t row = nest.extents.back();
  const std::int64_t column = nest.extents[nest.kept - 1];
  const bool kept_is_fastest = nest.fastest_loop(nest.main_read()).value_or(nest.kept) < nest.kept;
  if (kept_is_fastest) return column >= 8 || column > row;
  return row < row_lanes / 2 && column > row;
}

class HostReduction {
 public:
  HostReduction(const Nest& nest, const Target& target)
      : nest_(nest),
        target_(target),
        by_columns_(prefers_columns(nest)),
        lanes_(by_columns_ ? host_lanes(nest) : row_lanes),
        out_(nest, reduction_name(nest, by_columns_), 1, target),
        reducer_(nest, out_) {}

  void schedule(Plan& plan) {
    const std::int64_t results = nest_.count(0, nest_.kept);
    const std::int64_t terms = nest_.count(nest_.kept, nest_.rank());
    const std::int64_t column = nest_.extents[nest_.kept - 1];
    const std::int64_t task = host_task_points(nest_);
    const std::int64_t per_block =
        by_columns_ ? std::min<std::int64_t>(column, lanes_) : divide_up(task, terms);
    const std::int64_t blocks =
        by_columns_ ? results / column * divide_up(column, lanes_) : divide_up(results, per_block);
    const std::int64_t piece =
        divide_up(terms, split_count(nest_, blocks, target_.parallel_groups, task / per_block));
    const std::int64_t splits = divide_up(terms, piece);
    batch_ = batch_for(piece);

    const Value block_count = out_.number("blocks", blocks);
    const Value term_count = out_.number("terms", terms);
    const Value piece_length = out_.number("piece", piece);
    results_ = out_.number("results", results);
    splits_ = out_.number("splits", splits);
    merged_ = out_.number("merged", 0);
    partials_ = reducer_.partial_arrays(splits, plan);
    totals_ = reducer_.arrays(lanes_);
    split_ = out_.named("split", out_.group_index() / block_count);
    begin_ = split_ * piece_length;
    end_ = ir::minimum(begin_ + piece_length, term_count);
    if (by_columns_) write_columns(out_.group_index() % block_count);
    else write_rows(out_.group_index() % block_count, out_.number("per_block", per_block));

    out_.add_launch(blocks * splits);
    if (splits > 1) {
      out_.set(term_count, 0);
      out_.set(merged_, splits);
      out_.set(splits_, 1);
      out_.add_launch(blocks);
    }
    out_.add_to(plan);
  }

 private:
  void clear(Value count) {
    out_.lanes(count, lanes_,
               [&](Value lane) { reducer_.store(totals_, lane, reducer_.identity()); });
  }

  void absorb(Value lane, const State& more) {
    reducer_.store(totals_, lane, reducer_.combine(reducer_.load(totals_, lane), more));
  }

  /// Adds to each of `count` lanes the terms that lie so many steps along `loop` from the points.
  void absorb_terms(const std::vector<Point>& points, int loop, Value count) {
    out_.lanes(count, lanes_, [&](Value lane) {
      State total = reducer_.load(totals_, lane);
      for (const Point& point : points) {
        Run run{point};
        run.first[loop] = point[loop] + lane;
        total = reducer_.combine(total, reducer_.lift(out_.evaluate(nest_.term, run), {run.first}));
      }
      reducer_.store(totals_, lane, total);
    });
  }

  /// How many terms a lane takes at once. Each is a stream for the processor to fetch ahead, and
  /// the total stays in a register between them.
  int batch_for(std::int64_t terms) const {
    // Compilers turn a chain of comparisons into branches, which leave the vectors.
    if (nest_.cost() > 16 || nest_.reduction != Reduction::sum) return 1;
    if (by_columns_) return terms <= 8 ? static_cast<int>(std::max<std::int64_t>(terms, 1)) : 8;
    return 4;
  }

  /// Delivers `count` neighbouring results from the first lanes, with any partial results merged.
  void deliver(const Point& point, Value result, Value count) {
    out_.loop(0, merged_, 1, [&](Value part) {
      out_.lanes(count, lanes_, [&](Value lane) {
        absorb(lane, reducer_.load(partials_, part * results_ + result + lane));
      });
    });
    const auto keep_partial = [&](Value lane) {
      reducer_.store(partials_, split_ * results_ + result + lane, reducer_.load(totals_, lane));
    };
    const auto finish = [&](Value lane) {
      Run run{point};
      run.first[nest_.kept - 1] = point[nest_.kept - 1] + lane;
      const Number value = reducer_.result(reducer_.load(totals_, lane), run.first);
      out_.write(run, {&value, 1});
    };
    out_.when(
        splits_ > 1, [&] { out_.lanes(count, lanes_, keep_partial); },
        [&] { out_.lanes(count, lanes_, finish); });
  }

  void write_columns(Value block) {
    const int loop = nest_.kept - 1;
    const Value across = (out_.extent(loop) + (lanes_ - 1)) / lanes_;
    Point point = out_.origin();
    out_.unravel(block / across, 0, loop, point);
    point[loop] = block % across * lanes_;
    const Value count = ir::minimum(out_.extent(loop) - point[loop], lanes_);
    clear(count);
    const auto sweep = [&](Value begin, Value end, int batch) {
      out_.loop(begin, end, batch, [&](Value term) {
        std::vector<Point> points(batch, point);
        for (int i = 0; i < batch; ++i) out_.unravel(term + i, nest_.kept, nest_.rank(), points[i]);
        absorb_terms(points, loop, count);
      });
    };
    const Value rest = batch_ == 1 ? begin_ : end_ - (end_ - begin_) % batch_;
    if (batch_ > 1) sweep(begin_, rest, batch_);
    sweep(rest, end_, 1);
    deliver(point, block / across * out_.extent(loop) + point[loop], count);
  }

  /// A batch has a run of lanes from each of several equal parts of the range.
  void sweep_row(Point point, Value begin, Value end) {
    const int loop = nest_.rank() - 1;
    if (batch_ > 1) {
      constexpr int shortest = 2048;
      const Value part =
          ir::select(end - begin < shortest, 0, (end - begin) / (batch_ * lanes_) * lanes_);
      out_.loop(begin, begin + part, lanes_, [&](Value start) {
        std::vector<Point> points(batch_, point);
        for (int i = 0; i < batch_; ++i) points[i][loop] = start + part * i;
        absorb_terms(points, loop, out_.index(lanes_));
      });
      begin = begin + part * batch_;
    }
    out_.loop(begin, end, lanes_, [&](Value start) {
      point[loop] = start;
      absorb_terms({point}, loop, ir::minimum(end - start, lanes_));
    });
  }

  void write_rows(Value block, Value per_block) {
    const int loop = nest_.rank() - 1;
    const Value row = out_.extent(loop);
    const Value first_row = begin_ / row;
    out_.loop(
        block * per_block, ir::minimum((block + 1) * per_block, results_), 1, [&](Value result) {
          Point point = out_.origin();
          out_.unravel(result, 0, nest_.kept, point);
          clear(out_.index(lanes_));
          out_.loop(first_row, (end_ + row - 1) / row, 1, [&](Value outer) {
            out_.unravel(outer, nest_.kept, loop, point);
            sweep_row(point, ir::maximum(begin_ - outer * row, 0),
                      ir::minimum(end_ - outer * row, row));
          });
          out_.loop(out_.index(1), std::bit_width(unsigned{row_lanes}), 1, [&](Value level) {
            const Value half = out_.index(lanes_) >> level;
            out_.lanes(half, lanes_,
                       [&](Value lane) { absorb(lane, reducer_.load(totals_, lane + half)); });
          });
          deliver(point, result, out_.index(1));
        });
  }

  const Nest& nest_;
  const Target& target_;
  bool by_columns_;
  int lanes_;
  int batch_ = 1;
  NestWriter out_;
  Reducer reducer_;
  State totals_;
  State partials_;
  Value results_;
  Value splits_;
  Value merged_;
  Value split_;
  Value begin_;
  Value end_;
};

}  // namespace

void schedule_host_reduction(Nest& nest, const Target& target, Plan& plan) {
  HostReduction(nest, target).schedule(plan);
}

}  // namespace weft::detail
