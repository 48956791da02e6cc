// Emits reductions for the CPU. If the rows are split, a second launch of the same kernel merges
// the partial results.
#include "loops/emitters.hpp"
#include "loops/reducer.hpp"

namespace weft::detail {
namespace {

using ir::Value;

class CpuReductionEmitter {
 public:
  CpuReductionEmitter(const Nest& nest, const CpuReduction& schedule, const Target& target)
      : nest_(nest),
        schedule_(schedule),
        lanes_(schedule.lanes),
        unroll_(schedule.unroll),
        out_(nest, reduction_name(nest, schedule.by_columns), 1, target),
        reducer_(out_, nest.reductions) {}

  void emit(Plan& plan) {
    const std::int64_t results = nest_.row_count(), terms = nest_.row_length();
    const std::int64_t column = nest_.extents[nest_.kept - 1];
    const std::int64_t blocks = schedule_.by_columns ? results / column * divide_up(column, lanes_)
                                                     : divide_up(results, schedule_.rows_per_task);
    const std::int64_t length = divide_up(terms, schedule_.splits);
    const std::int64_t splits = divide_up(terms, length);

    const Value block_count = out_.number("blocks", blocks);
    const Value term_count = out_.number("terms", terms);
    const Value split_length = out_.number("piece", length);
    results_ = out_.number("results", results);
    splits_ = out_.number("splits", splits);
    merged_ = out_.number("merged", 0);
    partials_ = reducer_.partial_arrays(Reducer::add_partials(nest_, splits, plan), splits);
    totals_ = reducer_.arrays(lanes_);
    split_ = out_.named("split", out_.group_index() / block_count);
    begin_ = split_ * split_length;
    end_ = ir::minimum(begin_ + split_length, term_count);
    if (schedule_.by_columns) write_columns(out_.group_index() % block_count);
    else
      write_rows(out_.group_index() % block_count,
                 out_.number("per_block", schedule_.rows_per_task));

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
  /// Each lane i below `count` absorbs the terms that lie i steps along `loop` from the points, and
  /// writes the outputs there.
  void absorb_terms(const std::vector<Point>& points, int loop, Value count) {
    out_.lanes(count, lanes_, [&](Value lane) {
      State total = reducer_.load(totals_, lane);
      for (const Point& point : points) {
        Run run{point};
        run.first[loop] = point[loop] + lane;
        const NestWriter::Values values = out_.evaluate_outputs(run, {}, reducer_.terms());
        out_.write_outputs(run, values);
        total = reducer_.combine(
            total, reducer_.lift(std::span(values).last(nest_.reductions.size()), {run.first}));
      }
      reducer_.store(totals_, lane, total);
    });
  }

  /// Stores the first `count` lanes as consecutive results, or as partial results if the rows are
  /// split. The second launch absorbs the partial results here.
  void store_results(const Point& point, Value result, Value count) {
    out_.loop(0, merged_, 1, [&](Value part) {
      out_.lanes(count, lanes_, [&](Value lane) {
        reducer_.absorb(totals_, lane, reducer_.load(partials_, part * results_ + result + lane));
      });
    });
    const auto keep_partial = [&](Value lane) {
      reducer_.store(partials_, split_ * results_ + result + lane, reducer_.load(totals_, lane));
    };
    const auto finish = [&](Value lane) {
      Run run{point};
      run.first[nest_.kept - 1] = point[nest_.kept - 1] + lane;
      reducer_.write_results(std::array{reducer_.load(totals_, lane)}, run);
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
    reducer_.clear_lanes(totals_, count, lanes_);
    const auto sweep = [&](Value begin, Value end, int unroll) {
      out_.loop(begin, end, unroll, [&](Value term) {
        std::vector<Point> points(unroll, point);
        for (int i = 0; i < unroll; ++i)
          out_.unravel(term + i, nest_.kept, nest_.rank(), points[i]);
        absorb_terms(points, loop, count);
      });
    };
    const Value rest = unroll_ == 1 ? begin_ : end_ - (end_ - begin_) % unroll_;
    if (unroll_ > 1) sweep(begin_, rest, unroll_);
    sweep(rest, end_, 1);
    store_results(point, block / across * out_.extent(loop) + point[loop], count);
  }

  /// Unrolling takes a vector from each of several equal parts of the range, so that the hardware
  /// prefetcher follows several streams.
  void sweep_row(Point point, Value begin, Value end) {
    const int loop = nest_.rank() - 1;
    if (unroll_ > 1) {
      constexpr int min_terms = 2048;  // shorter streams end before prefetching pays
      const Value part =
          ir::select(end - begin < min_terms, 0, (end - begin) / (unroll_ * lanes_) * lanes_);
      out_.loop(begin, begin + part, lanes_, [&](Value start) {
        std::vector<Point> points(unroll_, point);
        for (int i = 0; i < unroll_; ++i) points[i][loop] = start + part * i;
        absorb_terms(points, loop, out_.index(lanes_));
      });
      begin = begin + part * unroll_;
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
    out_.loop(block * per_block, ir::minimum((block + 1) * per_block, results_), 1,
              [&](Value result) {
                Point point = out_.origin();
                out_.unravel(result, 0, nest_.kept, point);
                reducer_.clear_lanes(totals_, out_.index(lanes_), lanes_);
                out_.loop(first_row, (end_ + row - 1) / row, 1, [&](Value outer) {
                  out_.unravel(outer, nest_.kept, loop, point);
                  sweep_row(point, ir::maximum(begin_ - outer * row, 0),
                            ir::minimum(end_ - outer * row, row));
                });
                reducer_.fold_lanes(totals_, lanes_);
                store_results(point, result, out_.index(1));
              });
  }

  const Nest& nest_;
  const CpuReduction& schedule_;
  int lanes_;
  int unroll_;
  NestWriter out_;
  Reducer reducer_;
  State totals_;
  State partials_;
  Value results_;
  Value splits_;
  Value merged_;  ///< the partial results to absorb for each row: 0 in the first launch
  Value split_;
  Value begin_;
  Value end_;
};

}  // namespace

void emit_kernels(const Nest& nest, const CpuReduction& schedule, const Target& target,
                  Plan& plan) {
  CpuReductionEmitter(nest, schedule, target).emit(plan);
}

}  // namespace weft::detail
