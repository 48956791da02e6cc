// Emits fused rows for the CPU: reductions, with the formulas before, between and after them. One
// that needs another's result sweeps the row again, while it is still in the cache.
#include <algorithm>

#include "loops/emitters.hpp"
#include "loops/reducer.hpp"

namespace weft::detail {
namespace {

using ir::Value;

class CpuRowsEmitter {
 public:
  CpuRowsEmitter(const Nest& nest, const CpuFusedRows& schedule, const Target& target)
      : nest_(nest),
        schedule_(schedule),
        lanes_(schedule.lanes),
        out_(nest, "fused_rows", 1, target) {}

  void emit(Plan& plan) {
    const std::int64_t rows = nest_.row_count(), per_block = schedule_.rows_per_task;
    const Value block = out_.number("per_block", per_block);
    const Value first = out_.group_index() * block;
    outer_count_ = out_.number("pieces", nest_.count(nest_.kept, nest_.rank() - 1));
    out_.loop(first, ir::minimum(first + block, out_.number("rows", rows)), 1, [&](Value row) {
      point_ = out_.origin();
      out_.unravel(row, 0, nest_.kept, point_);
      for (int loop = nest_.kept; loop < nest_.rank(); ++loop) point_[loop] = out_.index(0);
      for (const auto reductions : nest_.independent_reductions()) reduce(reductions);
      for (const Output& output : nest_.outputs) {
        if (!output.is_per_row) continue;
        out_.lanes(out_.index(1), lanes_, [&](Value /*lane*/) {
          out_.write(output.access, {point_}, out_.evaluate(output.value, {point_}, known_));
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
  NestWriter::Given known_at(Value place) const {
    NestWriter::Given known = known_;
    for (const auto& [instruction, row] : cached_) known[instruction] = row.load(place);
    return known;
  }

  /// Visits each point of the row, with its lane and its place in the row.
  void sweep(const std::function<void(const Run&, Value, Value)>& visit) {
    const int inner = nest_.rank() - 1;
    out_.loop(0, outer_count_, 1, [&](Value outer) {
      Run run{point_};
      out_.unravel(outer, nest_.kept, inner, run.first);
      out_.loop(0, out_.extent(inner), lanes_, [&](Value start) {
        out_.lanes(ir::minimum(out_.extent(inner) - start, lanes_), lanes_, [&](Value lane) {
          run.first[inner] = start + lane;
          visit(run, lane, outer * out_.extent(inner) + start + lane);
        });
      });
    });
  }

  void reduce(std::span<const NestReduction> reductions) {
    Reducer reducer(out_, reductions);
    const State totals = reducer.arrays(lanes_);
    reducer.clear_lanes(totals, out_.index(lanes_), lanes_);
    const std::vector<std::size_t> terms = reducer.terms();
    std::map<std::size_t, ir::NumberStore> rows;
    for (const std::size_t term : terms) {
      const Type type = nest_.program[term].type;
      if (std::ranges::count(schedule_.cached, term) > 0 && !cached_.contains(term))
        rows.try_emplace(term, out_, "terms", type, CpuFusedRows::max_cached_bytes / size_of(type));
    }
    sweep([&](const Run& run, Value lane, Value place) {
      const NestWriter::Values values = out_.evaluate_all(terms, run, known_at(place));
      for (std::size_t i = 0; i < terms.size(); ++i) {
        if (rows.contains(terms[i])) rows.at(terms[i]).store(place, values[i][0]);
      }
      reducer.absorb(totals, lane, reducer.lift(values, {run.first}));
    });
    cached_.merge(rows);
    reducer.fold_lanes(totals, lanes_);
    known_.merge(reducer.finish(reducer.load(totals, out_.index(0))));
    hoist_row_values();
  }

  /// Hoists out of the sweeps whatever depends only on the row's totals and on scalars. The C
  /// compiler would not hoist library calls or selections.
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
  const CpuFusedRows& schedule_;
  int lanes_;
  NestWriter out_;
  Value outer_count_;  ///< the iterations of the reduced loops other than the last
  Point point_;
  NestWriter::Given known_;  ///< the results of the reductions so far, and hoisted values
  std::map<std::size_t, ir::NumberStore> cached_;
};

}  // namespace

void emit_kernels(const Nest& nest, const CpuFusedRows& schedule, const Target& target,
                  Plan& plan) {
  CpuRowsEmitter(nest, schedule, target).emit(plan);
}

}  // namespace weft::detail
