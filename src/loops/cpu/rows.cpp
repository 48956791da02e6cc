// Reductions of rows, with the formulas before, between and after them, in one CPU kernel. Each
// stage sweeps the row again, while it is in the cache; costly terms are kept for later sweeps.
#include <algorithm>
#include <bit>

#include "codegen/spelling.hpp"
#include "loops/reducer.hpp"
#include "loops/schedules.hpp"

namespace weft::detail {
namespace {

using ir::Value;

constexpr int max_kept_bytes = 32 << 10;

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
          out_.write(output.access, {point_}, out_.evaluate(output.instruction, {point_}, known_));
        });
      }
      sweep([&](const Run& run, Value /*lane*/, Value place) {
        out_.write_outputs(run, out_.evaluate_outputs(run, known_at(place)));
      });
    });
    out_.add_launch(divide_up(rows, per_block));
    out_.add_to(plan);
  }

 private:
  /// Whether a stage's term is costly, has another use, and fits in the first cache.
  bool is_worth_keeping(std::size_t term) const {
    const Instruction& it = nest_.program[term];
    const auto uses = [&](const Instruction& user) {
      return user.form != Instruction::Form::reduced && std::ranges::count(user.operands, term) > 0;
    };
    return it.form == Instruction::Form::apply && ir::cost_of(it.op, it.type) > 8 &&
           nest_.count(nest_.kept, nest_.rank()) * size_of(it.type) <= max_kept_bytes &&
           !kept_.contains(term) && std::ranges::any_of(nest_.program, uses);
  }

  NestWriter::Given known_at(Value place) const {
    NestWriter::Given known = known_;
    for (const auto& [instruction, row] : kept_) known[instruction] = row.load(place);
    return known;
  }

  /// Visits each point of the row, with its lane and its place in the row.
  void sweep(const std::function<void(const Run&, Value, Value)>& visit) {
    const int inner = nest_.rank() - 1;
    out_.loop(0, pieces_, 1, [&](Value piece) {
      Run run{point_};
      out_.unravel(piece, nest_.kept, inner, run.first);
      out_.loop(0, out_.extent(inner), lanes_, [&](Value start) {
        out_.lanes(ir::minimum(out_.extent(inner) - start, lanes_), lanes_, [&](Value lane) {
          run.first[inner] = start + lane;
          visit(run, lane, piece * out_.extent(inner) + start + lane);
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
    const Type type = nest_.program[stage.term].type;
    std::optional<ir::NumberStore> row;
    if (is_worth_keeping(stage.term))
      row.emplace(out_, "terms", type, max_kept_bytes / size_of(type));
    sweep([&](const Run& run, Value lane, Value place) {
      const std::vector<ir::Number> term = out_.evaluate(stage.term, run, known_at(place));
      if (row) row->store(place, term[0]);
      absorb(lane, reducer.lift(term, {run.first}));
    });
    if (row) kept_.emplace(stage.term, *row);
    out_.loop(out_.index(1), std::bit_width(static_cast<unsigned>(lanes_)), 1, [&](Value level) {
      const Value half = out_.index(lanes_) >> level;
      out_.lanes(half, lanes_,
                 [&](Value lane) { absorb(lane, reducer.load(totals, lane + half)); });
    });
    known_[stage.instruction] = reducer.finish(reducer.load(totals, out_.index(0)));
    hoist_row_values();
  }

  /// Computes once for the row whatever follows from its totals and from scalars alone. The C
  /// compiler would leave library calls and choices in the sweeps.
  void hoist_row_values() {
    const auto is_known = [&](std::size_t operand) {
      return known_.contains(operand) || nest_.program[operand].form == Instruction::Form::argument;
    };
    for (std::size_t number = 0; number < nest_.program.size(); ++number) {
      const Instruction& it = nest_.program[number];
      const bool computes =
          it.form == Instruction::Form::apply || it.form == Instruction::Form::convert;
      if (computes && !known_.contains(number) && std::ranges::all_of(it.operands, is_known))
        known_[number] = out_.evaluate(number, {point_}, known_)[0];
    }
  }

  const Nest& nest_;
  int lanes_;
  NestWriter out_;
  Value pieces_;
  Point point_;
  NestWriter::Given known_;  ///< the results of the stages so far
  std::map<std::size_t, ir::NumberStore> kept_;
};

}  // namespace

void schedule_host_rows(Nest& nest, const Target& target, Plan& plan) {
  HostRows(nest, target).schedule(plan);
}

}  // namespace weft::detail
