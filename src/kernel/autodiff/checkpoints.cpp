// Emits the copies, and the loops, of multi-level checkpointing.
#include "kernel/autodiff/checkpoints.hpp"

#include <algorithm>
#include <cmath>

#include "kernel/autodiff/shadows.hpp"
#include "support/integers.hpp"

namespace weft::detail::portable {
namespace {

/// A larger radix repeats fewer iterations, but its lowest level then falls out of a GPU's cache.
constexpr int digit_bits = 3;
/// A loop this short keeps every state, and is never repeated.
constexpr double max_single_level = 32;
/// So does a longer one whose states take no more bytes than this.
constexpr double max_single_level_bytes = 1024;
/// The levels cover this many bits of an unknown count, or for a large state the second number.
constexpr int small_state_bits = 24, large_state_bits = 15;
constexpr double small_state_bytes = 64;

/// What one item keeps of the array.
Shape kept_shape(const Builder& out, const Array& array) {
  if (array.space != Array::Space::local) return array.shape;
  return {divide_up(count_of(array.shape), count_of(out.grid().group))};
}

double bytes_kept(const Builder& out, const std::vector<ArrayId>& arrays) {
  std::int64_t bytes = 0;
  for (const ArrayId id : arrays)
    bytes += count_of(kept_shape(out, out.array(id))) * size_of(out.array(id).type);
  return static_cast<double>(std::max<std::int64_t>(bytes, 1));
}

void for_each_index(Builder& out, const Shape& shape, Formulas indices,
                    const std::function<void(const Formulas&)>& visit) {
  if (indices.size() == shape.size()) return visit(indices);
  out.loop(integer(shape[indices.size()]), [&](const Formula& index) {
    indices.push_back(index);
    for_each_index(out, shape, indices, visit);
  });
}

}  // namespace

Snapshots::Snapshots(Builder& out, const std::vector<ArrayId>& arrays, const Shape& slots,
                     std::size_t depth)
    : out_(&out) {
  for (const ArrayId id : arrays) {
    const Array array = out.array(id);
    copies_.push_back(
        out.declare(array.type, extended(slots, kept_shape(out, array)), nullptr, depth));
  }
}

void Snapshots::save(const std::vector<ArrayId>& arrays, const Formulas& slot) const {
  transfer(arrays, slot, true);
}

void Snapshots::restore(const std::vector<ArrayId>& arrays, const Formulas& slot) const {
  transfer(arrays, slot, false);
}

void Snapshots::transfer(const std::vector<ArrayId>& arrays, const Formulas& slot,
                         bool saves) const {
  Builder& out = *out_;
  const bool has_local = std::ranges::any_of(
      arrays, [&](ArrayId id) { return out.array(id).space == Array::Space::local; });
  if (has_local) out.barrier();
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    if (arrays[i] == copies_[i]) continue;
    const Array array = out.array(arrays[i]);
    const auto move = [&](const Formulas& kept_at, const Formulas& indices) {
      Access kept{copies_[i], slot};
      kept.indices.insert(kept.indices.end(), kept_at.begin(), kept_at.end());
      const Access own{arrays[i], indices};
      out.store(saves ? kept : own, out.load(saves ? own : kept, array.type));
    };
    if (array.space == Array::Space::local) {
      share_out(out, array.shape,
                [&](const Formula& number, const Formulas& indices) { move({number}, indices); });
    } else {
      for_each_index(out, array.shape, {},
                     [&](const Formulas& indices) { move(indices, indices); });
    }
  }
  if (has_local) out.barrier();
}

Checkpoints::Levels Checkpoints::levels_for(double state_bytes, double most, double bytes) {
  const double slots = bytes / state_bytes;
  const int assumed = state_bytes <= small_state_bytes ? small_state_bits : large_state_bits;
  const int needed =
      std::max(static_cast<int>(std::min<double>(std::ceil(std::log2(most)), assumed)), 1);
  const bool is_short = most <= max_single_level || most * state_bytes <= max_single_level_bytes;
  if (is_short && std::exp2(needed) <= slots) return {needed, 1, true};
  Levels best{1, 1, false};
  for (int bits = 1; bits <= digit_bits; ++bits) {
    const double count =
        std::min(std::floor(slots / std::exp2(bits)), std::ceil(1.0 * needed / bits));
    if (count * bits >= std::min(best.count * best.bits, needed))
      best = {bits, static_cast<int>(count), false};
  }
  return best;
}

// The slot after the last level holds the first state.
Checkpoints::Checkpoints(Builder& out, const std::vector<ArrayId>& state, double most, double bytes,
                         std::size_t depth)
    : out_(&out),
      levels_(levels_for(bytes_kept(out, state), most, bytes)),
      slots_(out, state, {levels_.count * levels_.radix() + (levels_.hold_all ? 0 : 1)}, depth) {}

Formula Checkpoints::digit(const Formula& counter, const Formula& level) const {
  return call(Op::bitwise_and, call(Op::right_shift, counter, level * Term(levels_.bits)),
              levels_.radix() - 1);
}

void Checkpoints::save(const std::vector<ArrayId>& state, const Formula& counter) const {
  Builder& out = *out_;
  const Formula lowest = call(Op::bitwise_and, counter, levels_.radix() - 1);
  slots_.save(state, {lowest});
  if (levels_.hold_all) return;
  out.when(is_equal(lowest, 0), [&] {
    out.loop_until(integer(levels_.count), [&](const Formula& below) {
      const Term level = below + Term(1);
      const Term is_first = is_equal(level, levels_.count), own = digit(counter, level);
      out.when(call(Op::logical_not, is_first) | is_equal(counter, 0),
               [&] { slots_.save(state, {level * levels_.radix() + own}); });
      return call(Op::not_equal, own, 0).formula;
    });
  });
}

void Checkpoints::run_backward(const std::vector<ArrayId>& state, const Formula& count,
                               const Iteration& advance, const Iteration& reverse) const {
  Builder& out = *out_;
  const std::int64_t last_digit = levels_.radix() - 1;
  // A GPU's lanes refill together only if their counters have the same lower digits. Each therefore
  // starts from its count rounded up at its highest digit, and idles until it reaches the count.
  Term unit = integer(1);
  for (int level = 1; level < levels_.count; ++level) {
    const std::int64_t size = std::int64_t{1} << (level * levels_.bits);
    unit = choose(is_less(size, count), size, unit);
  }
  const Term end = call(Op::bitwise_and, count + unit - 1, -unit);
  out.loop(end, [&](const Formula& done) {
    const Formula counter = out.place(end - 1 - done);
    const Formula lowest = call(Op::bitwise_and, counter, last_digit);
    const Term has_run_out = is_equal(lowest, last_digit) & is_less(counter + Term(1), count);
    out.when(levels_.hold_all ? truth(false) : has_run_out.formula,
             [&] { refill(state, counter, advance); });
    out.when(levels_.count == 1 ? truth(true) : is_less(counter, count).formula, [&] {
      slots_.restore(state, {lowest});
      reverse(counter);
    });
  });
}

// It starts from the first level whose digit has not just wrapped round.
void Checkpoints::refill(const std::vector<ArrayId>& state, const Formula& counter,
                         const Iteration& advance) const {
  Builder& out = *out_;
  const std::int64_t last_digit = levels_.radix() - 1;
  const ArrayId found = out.variable(integer(levels_.count));
  out.loop_until(integer(levels_.count - 1), [&](const Formula& below) {
    const Formula level = below + Term(1);
    const Formula holds = call(Op::not_equal, digit(counter, level), last_digit);
    out.when(holds, [&] { out.assign(found, level); });
    return holds;
  });
  const Term level = out.read(found), shift = level * levels_.bits;
  const Term restarts = is_equal(level, levels_.count);
  const Term start =
      choose(restarts, 0, call(Op::left_shift, call(Op::right_shift, counter, shift), shift));
  slots_.restore(state, {level * levels_.radix() + choose(restarts, 0, digit(counter, level))});
  out.loop(counter - start, [&](const Formula& step) {
    const Formula position = out.place(start + step);
    save(state, position);
    advance(position);
  });
  slots_.save(state, {integer(last_digit)});
}

}  // namespace weft::detail::portable
