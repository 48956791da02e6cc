// Reductions for GPUs.
//
// A team of items shares each result. Neighbouring items lie along whichever loop is fastest in
// memory: within a team ("rows") or across teams ("columns"). A reduction with few results is cut
// into pieces, and a second launch of the same kernel merges those. No order depends on timing.
#include <algorithm>
#include <bit>

#include "loops/reducer.hpp"
#include "loops/schedules.hpp"

namespace weft::detail {
namespace {

using ir::Number;
using ir::Value;

int log2_of(int power) { return std::countr_zero(static_cast<unsigned>(power)); }

class GroupReduction {
 public:
  GroupReduction(const Nest& nest, const Target& target, bool only_merges)
      : nest_(nest),
        target_(target),
        results_(nest.count(0, nest.kept)),
        terms_(nest.count(nest.kept, nest.rank())),
        only_merges_(only_merges),
        by_columns_(!only_merges &&
                    nest.fastest_loop(nest.main_read()).value_or(nest.kept) < nest.kept),
        loop_(by_columns_ ? nest.kept - 1 : nest.rank() - 1),
        out_(nest, (only_merges ? "merge_" : "") + reduction_name(nest, by_columns_), group_items,
             target),
        reducer_(nest, out_) {
    const bool one_row = !by_columns_ && nest.rank() == nest.kept + 1;
    const int width = run_width(nest, nest.main_read(), loop_, one_row);
    (by_columns_ ? result_width_ : term_width_) = by_columns_ ? std::min(width, 4) : width;
    // More than 32 terms at once would not fit in an AMD GPU's registers.
    batch_ = power_below((nest.outputs.empty() ? 400 : 800) / (width * nest.cost()),
                         std::min(32 / width, 4));
  }

  void schedule(Plan& plan) {
    const int team = first_team();
    const std::int64_t sweep = std::int64_t{team} * term_width_ * batch_;
    // Long pieces would leave the device half empty while the last ones finish.
    const std::int64_t waves =
        std::clamp<std::int64_t>((results_ * terms_ >> 17) / target_.parallel_groups, 2, 32);
    const std::int64_t wanted =
        split_count(nest_, blocks(team), waves * target_.parallel_groups, 4 * sweep);
    const std::int64_t piece = divide_up(divide_up(terms_, wanted), sweep) * sweep;
    const std::int64_t splits = divide_up(terms_, piece);

    write_kernel(reducer_.partial_arrays(splits, plan));
    out_.set(piece_, piece);
    launch(team, terms_, 0, splits);
    if (splits > 1) launch(by_columns_ ? team : power_below(splits, group_items), 0, splits, 1);
    out_.add_to(plan);
  }

  void schedule_merge(Slot partials, std::int64_t splits, Plan& plan) {
    write_kernel(reducer_.partial_arrays(partials, splits));
    launch(power_below(splits / 8, group_items), 0, splits, 1);
    out_.add_to(plan);
  }

 private:
  int first_team() const {
    if (by_columns_) {
      // A subgroup's worth of teams side by side reads whole lines; more, if the columns are short.
      const int side_by_side =
          power_below(2 * (results_ / result_width_) - 1, target_.subgroup_width);
      return std::min(group_items / side_by_side, power_below(terms_ / batch_, group_items));
    }
    const std::int64_t runs = terms_ / (std::int64_t{term_width_} * batch_);
    const bool plenty = results_ >= 8 * std::int64_t{target_.parallel_groups};
    return std::max(power_below(runs, target_.subgroup_width),
                    power_below(plenty ? runs / 4 : runs, group_items));
  }

  std::int64_t blocks(int team) const {
    return divide_up(results_ / result_width_, group_items / team);
  }

  void launch(int team, std::int64_t terms, std::int64_t merged, std::int64_t splits) {
    // The tree halves the distance between partners, through local memory until they share a
    // subgroup.
    const int widest_gap = by_columns_ ? group_items / 2 : team / 2;
    const int far_levels = log2_of(std::max(2 * widest_gap / target_.subgroup_width, 1));
    out_.set(team_bits_, log2_of(team));
    out_.set(widest_gap_, widest_gap);
    out_.set(far_levels_, std::min(far_levels, log2_of(team)));
    out_.set(blocks_, blocks(team));
    out_.set(terms_count_, terms);
    out_.set(merged_, merged);
    out_.set(splits_, splits);
    out_.add_launch(blocks(team) * splits);
  }

  void write_kernel(const State& partials) {
    const Value item = out_.item_index();
    const Value teams_bits = log2_of(group_items) - team_bits_;
    const auto power = [&](Value bits) { return ir::call(Op::left_shift, {1, bits}); };
    const auto index = [&](Value value) { return out_.convert(value, out_.index_type()); };
    team_ = out_.named("team", index(power(team_bits_)));
    member_ = out_.named("member",
                         index(by_columns_ ? item >> teams_bits : item & (power(team_bits_) - 1)));
    const Value slot = index(by_columns_ ? item & (power(teams_bits) - 1) : item >> team_bits_);
    const Value group = out_.group_number(nest_.backward);
    const Value split = out_.named("split", group / blocks_);
    const Value results = out_.number("results", results_);
    const Value result = out_.named(
        "result", ((group - split * blocks_) * index(power(teams_bits)) + slot) * result_width_);

    for (int i = 0; i < result_width_; ++i) totals_.push_back(reducer_.variables());
    Run kept{out_.origin(), loop_, result_width_};
    out_.unravel(result, 0, nest_.kept, kept.first);
    out_.when(result < results, [&] {
      if (!only_merges_) accumulate(kept, split * piece_);
      merge(partials, result, results);
    });
    combine_team();
    out_.when((result < results) & ir::equal(member_, 0), [&] {
      std::vector<State> states;
      states.reserve(totals_.size());
      for (const State& total : totals_) states.push_back(reducer_.read(total));
      const auto keep_partial = [&] {
        for (int i = 0; i < result_width_; ++i)
          reducer_.store(partials, split * results + result + i, states[i]);
      };
      out_.when(splits_ > 1, keep_partial, [&] {
        std::vector<Number> values(result_width_);
        for (int i = 0; i < result_width_; ++i) values[i] = reducer_.result(states[i], kept.at(i));
        out_.write(kept, values);
      });
    });
  }

  void accumulate(const Run& kept, Value begin) {
    const Value length = ir::minimum(piece_, terms_count_ - begin);
    const Value spacing = team_ * term_width_;
    const Value swept = begin + length - (length & (spacing * batch_ - 1));
    out_.loop(begin + member_ * term_width_, swept, spacing * batch_,
              [&](Value position) { absorb_terms(kept, position, spacing, batch_, term_width_); });
    out_.loop(swept + member_, begin + length, team_,
              [&](Value position) { absorb_terms(kept, position, spacing, 1, 1); });
  }

  void absorb_terms(const Run& kept, Value position, Value spacing, int runs, int width) {
    std::vector<std::vector<Number>> terms(result_width_);
    std::vector<std::vector<Point>> points(result_width_);
    std::vector<std::pair<Run, NestWriter::Values>> outputs;
    for (int i = 0; i < runs; ++i) {
      Run run{kept.first, loop_, result_width_ * width};
      out_.unravel(position + spacing * i, nest_.kept, nest_.rank(), run.first);
      const std::vector<Number>& values =
          outputs.emplace_back(run, out_.evaluate_outputs(run, {}, nest_.term)).second.back();
      for (int lane = 0; lane < run.width; ++lane) {
        terms[lane % result_width_].push_back(values[lane]);
        points[lane % result_width_].push_back(run.at(lane));
      }
    }
    // All loads come before any store, which might alias them.
    for (const auto& [run, values] : outputs) out_.write_outputs(run, values);
    for (int i = 0; i < result_width_; ++i)
      reducer_.absorb(totals_[i], reducer_.lift(terms[i], points[i]));
  }

  // Little else runs beside this, so each item asks for several partial results before it waits.
  void merge(const State& partials, Value result, Value results) {
    const int batch = power_below(64 / (result_width_ * Reducer::state_bytes(nest_)), 8);
    out_.loop(member_, merged_, team_ * batch, [&](Value first) {
      for (int i = 0; i < result_width_; ++i) {
        for (int turn = 0; turn < batch; ++turn) {
          const Value part = first + team_ * turn;
          const State state =
              reducer_.load(partials, ir::minimum(part, merged_ - 1) * results + result + i);
          reducer_.absorb(totals_[i], reducer_.only_if(part < merged_, state));
        }
      }
    });
  }

  // Every item combines at every level; only the totals that reach member 0 mean anything.
  void combine_team() {
    const Value item = out_.item_index();
    std::vector<State> shared(result_width_);
    for (State& arrays : shared) arrays = reducer_.arrays(group_items);
    out_.loop(0, far_levels_, 1, [&](Value level) {
      for (int i = 0; i < result_width_; ++i)
        reducer_.store(shared[i], item, reducer_.read(totals_[i]));
      out_.barrier();
      const Value partner = (item + (widest_gap_ >> level)) % group_items;
      for (int i = 0; i < result_width_; ++i)
        reducer_.absorb(totals_[i], reducer_.load(shared[i], partner));
      out_.barrier();
    });
    out_.loop(far_levels_, team_bits_, 1, [&](Value level) {
      for (const State& total : totals_) {
        State other = reducer_.read(total);
        for (Value& value : other) value = out_.shuffle(value, item + (widest_gap_ >> level));
        reducer_.absorb(total, other);
      }
    });
  }

  const Nest& nest_;
  const Target& target_;
  std::int64_t results_;
  std::int64_t terms_;
  bool only_merges_;
  bool by_columns_;
  int loop_;              ///< along which an item takes several points at once
  int result_width_ = 1;  ///< how many, by columns
  int term_width_ = 1;    ///< how many, by rows
  int batch_ = 1;         ///< runs that an item loads before it adds them
  NestWriter out_;
  Reducer reducer_;

  // Arguments, which differ between the two launches.
  Value team_bits_ = out_.number("team_bits", 0, Type::i32);
  Value widest_gap_ = out_.number("widest_gap", 0, Type::i32);
  Value far_levels_ = out_.number("far_levels", 0, Type::i32);
  Value blocks_ = out_.number("blocks", 0);
  Value terms_count_ = out_.number("terms", 0);
  Value piece_ = out_.number("piece", 0);
  Value merged_ = out_.number("merged", 0);
  Value splits_ = out_.number("splits", 0);

  Value team_;
  Value member_;
  std::vector<State> totals_;
};

}  // namespace

void schedule_group_reduction(Nest& nest, const Target& target, Plan& plan) {
  if (schedule_box_reduction(nest, target, plan)) return;
  GroupReduction(nest, target, false).schedule(plan);
}

void schedule_group_merge(const Nest& nest, Slot partials, std::int64_t splits,
                          const Target& target, Plan& plan) {
  GroupReduction(nest, target, true).schedule_merge(partials, splits, plan);
}

}  // namespace weft::detail
