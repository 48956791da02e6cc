// Reductions of rows, with the formulas before, between and after them, in one CPU kernel. Each
// stage sweeps the row again, while it is in the cache.
#include <bit>

#include "schedule/reducer.hpp"
#include "schedule/schedules.hpp"

namespace weft::detail {
namespace {

using ir::Value;

class HostRows {
 public:
  HostRows(const Nest& nest, const Target& target)
      : nest_(nest),
        lanes_(nest.extents.back() >= 1024 ? 256 : 32),
        out_(nest, "fused_rows", 1, target) {}

  void schedule(Plan& plan) {
    const std::int64_t rows = nest_.count(0, nest_.kept);
    const std::int64_t per_block =
        divide_up(host_task_points(nest_), nest_.count(nest_.kept, nest_.rank()));
    const Value block = out_.number("per_block", per_block);
    const Value first = out_.group_index() * block;
    pieces_ = out_.number("pieces", nest_.count(nest_.kept, nest_.rank() - 1));
    out_.loop(first, ir::minimum(first + block, out_.number("rows", rows)), 1, [&](Value row) {
      point_ = out_.origin();
      out_.unravel(row, 0, nest_.kept, point_);
      for (int loop = nest_.kept; loop < nest_.rank(); ++loop) point_[loop] = out_.index(0);
      for (const Stage& stage : nest_.stages) reduce(stage);
      for (const Output& output : nest_.outputs) {
        if (!output.is_per_row) continue;
        out_.lanes(out_.index(1), lanes_, [&](Value /*lane*/) {
          out_.write(output.access, {point_}, out_.evaluate(output.statement, {point_}, known_));
        });
      }
      sweep([&](const Run& run, Value /*lane*/) {
        out_.write_outputs(run, out_.evaluate_outputs(run, known_));
      });
    });
    out_.add_launch(divide_up(rows, per_block));
    out_.add_to(plan);
  }

 private:
  void sweep(const std::function<void(const Run&, Value)>& visit) {
    const int inner = nest_.rank() - 1;
    out_.loop(0, pieces_, 1, [&](Value piece) {
      Run run{point_};
      out_.unravel(piece, nest_.kept, inner, run.first);
      out_.loop(0, out_.extent(inner), lanes_, [&](Value start) {
        out_.lanes(ir::minimum(out_.extent(inner) - start, lanes_), lanes_, [&](Value lane) {
          run.first[inner] = start + lane;
          visit(run, lane);
        });
      });
    });
  }

  void reduce(const Stage& stage) {
    Reducer reducer(nest_, out_, stage);
    const State totals = reducer.arrays(lanes_);
    const auto absorb = [&](Value lane, const State& more) {
      reducer.store(totals, lane, reducer.combine(reducer.load(totals, lane), more));
    };
    out_.lanes(out_.index(lanes_), lanes_,
               [&](Value lane) { reducer.store(totals, lane, reducer.identity()); });
    sweep([&](const Run& run, Value lane) {
      absorb(lane, reducer.lift(out_.evaluate(stage.term, run, known_), {run.first}));
    });
    out_.loop(out_.index(1), std::bit_width(static_cast<unsigned>(lanes_)), 1, [&](Value level) {
      const Value half = out_.index(lanes_) >> level;
      out_.lanes(half, lanes_,
                 [&](Value lane) { absorb(lane, reducer.load(totals, lane + half)); });
    });
    known_[stage.statement] = reducer.finish(reducer.load(totals, out_.index(0)));
  }

  const Nest& nest_;
  int lanes_;
  NestWriter out_;
  Value pieces_;
  Point point_;
  NestWriter::Given known_;  ///< the results of the stages so far
};

}  // namespace

void schedule_host_rows(Nest& nest, const Target& target, Plan& plan) {
  HostRows(nest, target).schedule(plan);
}

}  // namespace weft::detail
