// Emits GpuReduction. If the rows are split, a second launch of the same kernel merges the partial
// results. That needs no atomics, so the order of the operations is fixed.
#include <algorithm>
#include <bit>

#include "loops/emitters.hpp"
#include "loops/gpu/tile_writer.hpp"
#include "loops/reducer.hpp"

namespace weft::detail {
namespace {

using ir::Value;

int log2_of(int power) { return std::countr_zero(static_cast<unsigned>(power)); }

class GpuReductionEmitter {
 public:
  GpuReductionEmitter(const Nest& nest, const GpuReduction& schedule, const Target& target,
                      bool only_merges)
      : nest_(nest),
        schedule_(schedule),
        subgroup_width_(target.subgroup_width),
        only_merges_(only_merges),
        out_(nest, (only_merges ? "merge_" : "") + reduction_name(nest, by_columns_), group_items,
             target),
        reducer_(out_, nest.reductions) {}

  void emit(Plan& plan) {
    // Short rows gain more from further groups than from keeping all their loads in flight.
    constexpr std::int64_t many_terms = 64;
    if (schedule_.overlaps && nest_.row_length() >= many_terms * schedule_.threads_per_output)
      out_.set_resident_groups(resident_tiles);
    if (is_ragged_) out_.pad_loop(loop_, padded(loop_, loop_ + 1));
    const std::int64_t terms = padded(nest_.kept, nest_.rank());
    const std::int64_t sweep = schedule_.threads_per_output * term_width_ * schedule_.unroll;
    const std::int64_t length = divide_up(divide_up(terms, schedule_.splits), sweep) * sweep;
    const std::int64_t splits = divide_up(terms, length);
    write_kernel(reducer_.partial_arrays(Reducer::add_partials(nest_, splits, plan), splits));
    out_.set(split_length_, length);
    launch(schedule_.threads_per_output, terms, 0, splits);
    if (splits > 1) launch(schedule_.merge.threads_per_output, 0, splits, 1);
    out_.add_to(plan);
  }

  void emit_merge(Slot partials, std::int64_t splits, Plan& plan) {
    write_kernel(reducer_.partial_arrays(partials, splits));
    launch(schedule_.merge.threads_per_output, 0, splits, 1);
    out_.add_to(plan);
  }

 private:
  /// The iterations of the loops `[first, end)`, with those that overlapping vectors repeat.
  std::int64_t padded(int first, int end) const {
    const std::int64_t count = nest_.count(first, end), extent = nest_.extents[loop_];
    if (!is_ragged_ || loop_ < first || loop_ >= end) return count;
    return count / extent * round_up(extent, schedule_.vector_width);
  }

  /// Shifts a vector that would pass the end of its loop back, and returns how far.
  Value shift_back(Run& run) {
    const Value start = run.first[loop_];
    run.first[loop_] = ir::minimum(start, last_start_);
    run.starts_anywhere = true;
    return start - run.first[loop_];
  }

  std::int64_t blocks(int threads) const {
    return divide_up(padded(0, nest_.kept) / result_width_, group_items / threads);
  }

  /// Adds a launch that absorbs so many terms and `merged` partial results for each output.
  void launch(int threads, std::int64_t terms, std::int64_t merged, std::int64_t splits) {
    // Each level of the tree halves the gap between partners. They exchange totals through local
    // memory until they are in one subgroup, and by shuffles from then on.
    const int widest_gap = by_columns_ ? group_items / 2 : threads / 2;
    const int local_levels = log2_of(std::max(2 * widest_gap / subgroup_width_, 1));
    out_.set(thread_bits_, log2_of(threads));
    out_.set(widest_gap_, widest_gap);
    out_.set(local_levels_, std::min(local_levels, log2_of(threads)));
    out_.set(blocks_, blocks(threads));
    out_.set(terms_, terms);
    out_.set(merged_, merged);
    out_.set(splits_, splits);
    out_.add_launch(blocks(threads) * splits);
  }

  void write_kernel(const State& partials) {
    const Value item = out_.item_index();
    const Value output_bits = log2_of(group_items) - thread_bits_;
    const auto power = [&](Value bits) { return ir::call(Op::left_shift, {1, bits}); };
    const auto index = [&](Value value) { return out_.convert(value, out_.index_type()); };
    threads_ = out_.named("team", index(power(thread_bits_)));
    thread_ = out_.named(
        "member", index(by_columns_ ? item >> output_bits : item & (power(thread_bits_) - 1)));
    const Value slot = index(by_columns_ ? item & (power(output_bits) - 1) : item >> thread_bits_);
    const Value group = out_.group_number(nest_.backward);
    const Value split = out_.named("split", group / blocks_);
    const Value results = out_.number("results", nest_.row_count());
    const Value result = out_.named(
        "result", ((group - split * blocks_) * index(power(output_bits)) + slot) * result_width_);

    for (int i = 0; i < result_width_; ++i) totals_.push_back(reducer_.variables());
    Run kept{out_.origin(), loop_, result_width_};
    out_.unravel(result, 0, nest_.kept, kept.first);
    Value is_output = result < results, row = result, repeated;
    if (is_ragged_ && by_columns_) {
      is_output = result < out_.number("padded_results", padded(0, nest_.kept));
      repeated = shift_back(kept);
      row = out_.offset_of(row_number(nest_), kept.first);
    }
    out_.when(is_output, [&] {
      if (!only_merges_) accumulate(kept, split * split_length_);
      merge(partials, row, results);
    });
    combine_threads();
    out_.when(is_output & ir::equal(thread_, 0), [&] {
      std::vector<State> states;
      states.reserve(totals_.size());
      for (const State& total : totals_) states.push_back(reducer_.read(total));
      const auto keep_partial = [&] {
        for (int i = 0; i < result_width_; ++i)
          reducer_.store(partials, split * results + row + i, states[i]);
      };
      // Items that share an output have the same total. Only one may write it, as the write might
      // update the output in place.
      const auto write_own = [&] {
        if (!is_ragged_ || !by_columns_) return reducer_.write_results(states, kept);
        for (int i = 0; i < result_width_; ++i)
          out_.when(repeated <= i, [&] { reducer_.write_results({&states[i], 1}, {kept.at(i)}); });
      };
      out_.when(splits_ > 1, keep_partial, write_own);
    });
  }

  void accumulate(const Run& kept, Value begin) {
    const Value length = ir::minimum(split_length_, terms_ - begin);
    const Value spacing = threads_ * term_width_;
    const Value swept = begin + length - (length & (spacing * schedule_.unroll - 1));
    out_.loop(begin + thread_ * term_width_, swept, spacing * schedule_.unroll,
              [&](Value position) {
                absorb_terms(kept, position, spacing, schedule_.unroll, term_width_);
              });
    const int width = schedule_.overlaps ? term_width_ : 1;
    out_.loop(swept + thread_ * width, begin + length, threads_ * width,
              [&](Value position) { absorb_terms(kept, position, spacing, 1, width); });
  }

  void absorb_terms(const Run& kept, Value position, Value spacing, int runs, int width) {
    const std::size_t count = nest_.reductions.size();
    std::vector<NestWriter::Values> terms(result_width_, NestWriter::Values(count));
    std::vector<std::vector<Point>> points(result_width_);
    std::vector<std::pair<Run, NestWriter::Values>> outputs;
    std::vector<Value> counted;
    for (int i = 0; i < runs; ++i) {
      Run run{kept.first, loop_, result_width_ * width, kept.starts_anywhere};
      out_.unravel(position + spacing * i, nest_.kept, nest_.rank(), run.first);
      if (is_ragged_ && !by_columns_) {
        const Value repeated = shift_back(run);
        for (int lane = 0; needs_mask_ && lane < width; ++lane) counted.push_back(repeated <= lane);
      }
      const auto values =
          std::span(
              outputs.emplace_back(run, out_.evaluate_outputs(run, {}, reducer_.terms())).second)
              .last(count);
      for (int lane = 0; lane < run.width; ++lane) {
        for (std::size_t k = 0; k < count; ++k)
          terms[lane % result_width_][k].push_back(values[k][lane]);
        points[lane % result_width_].push_back(run.at(lane));
      }
    }
    // All loads come before any store, which might alias them.
    for (const auto& [run, values] : outputs) out_.write_outputs(run, values);
    for (int i = 0; i < result_width_; ++i)
      reducer_.absorb(totals_[i], reducer_.lift(terms[i], points[i], counted));
  }

  void merge(const State& partials, Value result, Value results) {
    const int unroll = schedule_.merge.unroll;
    out_.loop(thread_, merged_, threads_ * unroll, [&](Value first) {
      for (int i = 0; i < result_width_; ++i) {
        for (int k = 0; k < unroll; ++k) {
          const Value part = first + threads_ * k;
          const State state =
              reducer_.load(partials, ir::minimum(part, merged_ - 1) * results + result + i);
          reducer_.absorb(totals_[i], reducer_.only_if(part < merged_, state));
        }
      }
    });
  }

  // Every item combines at every level; only the totals that reach an output's thread 0 are used.
  void combine_threads() {
    const Value item = out_.item_index();
    std::vector<State> shared(result_width_);
    for (State& arrays : shared) arrays = reducer_.arrays(group_items);
    out_.loop(0, local_levels_, 1, [&](Value level) {
      for (int i = 0; i < result_width_; ++i)
        reducer_.store(shared[i], item, reducer_.read(totals_[i]));
      out_.barrier();
      const Value partner = (item + (widest_gap_ >> level)) % group_items;
      for (int i = 0; i < result_width_; ++i)
        reducer_.absorb(totals_[i], reducer_.load(shared[i], partner));
      out_.barrier();
    });
    out_.loop(local_levels_, thread_bits_, 1, [&](Value level) {
      for (const State& total : totals_) {
        const State own = reducer_.read(total);
        reducer_.absorb(total, reducer_.shuffle(own, item + (widest_gap_ >> level)));
      }
    });
  }

  const Nest& nest_;
  const GpuReduction& schedule_;
  int subgroup_width_;
  bool only_merges_;
  bool by_columns_ = schedule_.by_columns;
  // A vector lies along `loop_`, and holds either several outputs or several terms of one.
  int loop_ = by_columns_ ? nest_.kept - 1 : nest_.rank() - 1;
  int result_width_ = by_columns_ ? schedule_.vector_width : 1;
  int term_width_ = by_columns_ ? 1 : schedule_.vector_width;
  bool is_ragged_ = schedule_.overlaps && nest_.extents[loop_] % schedule_.vector_width != 0;
  /// A minimum or maximum is unchanged by a repeated term.
  bool needs_mask_ = !std::ranges::all_of(nest_.reductions, needs_order, &NestReduction::kind);
  NestWriter out_;
  Reducer reducer_;
  Value last_start_ = is_ragged_
                          ? out_.number("last_start", nest_.extents[loop_] - schedule_.vector_width)
                          : Value();

  // Arguments, which differ between the two launches.
  Value thread_bits_ = out_.number("team_bits", 0, Type::i32);
  Value widest_gap_ = out_.number("widest_gap", 0, Type::i32);
  Value local_levels_ = out_.number("far_levels", 0, Type::i32);
  Value blocks_ = out_.number("blocks", 0);
  Value terms_ = out_.number("terms", 0);
  Value split_length_ = out_.number("piece", 0);
  Value merged_ = out_.number("merged", 0);
  Value splits_ = out_.number("splits", 0);

  Value threads_;  ///< for each output
  Value thread_;   ///< this item's number among them
  std::vector<State> totals_;
};

}  // namespace

void emit_kernels(const Nest& nest, const GpuReduction& schedule, const Target& target,
                  Plan& plan) {
  GpuReductionEmitter(nest, schedule, target, false).emit(plan);
}

void emit_merge(const Nest& nest, const GpuMerge& merge, Slot partials, std::int64_t splits,
                const Target& target, Plan& plan) {
  const GpuReduction schedule{.merge = merge};
  GpuReductionEmitter(nest, schedule, target, true).emit_merge(partials, splits, plan);
}

}  // namespace weft::detail
