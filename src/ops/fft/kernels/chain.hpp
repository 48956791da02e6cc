// Transforms along one axis with the formulas before, between and after them, as one kernel that is
// written for their length. A line is read once, stays in registers and local memory, or in a CPU's
// cache, and is written once.
#pragma once

#include "core/fourier.hpp"
#include "graph/side_formula.hpp"
#include "loops/lowering.hpp"

namespace weft::detail {

/// Either all transforms are complex, or `rfft` and `irfft` alternate.
struct FourierChain {
  struct Link {
    FourierKind kind;
    double scale;
    Side consumer;  ///< only the last one may rearrange the elements
  };

  int axis;
  std::int64_t length;  ///< in samples
  Side producer;
  std::vector<Link> links = {};
  /// Set if some formula is known to run across the lines in memory.
  bool is_across = false;

  Type real() const { return real_type(producer->root->type); }
  std::int64_t lines() const {
    return count_of(producer->root->shape) / producer->root->shape[axis];
  }
  /// The producer, and then the consumers.
  std::vector<Side> formulas() const;
};

/// How the items of a group share their lines. On the CPU only the first three fields are used.
struct ChainSchedule {
  /// The length of the complex transform. An even number of real samples is taken in pairs.
  std::int64_t points;
  /// The product of the radices. It exceeds `points` where Bluestein's algorithm pads.
  std::int64_t size = 0;
  /// One for each pass. Every other transform takes them in reverse, so that it starts with the
  /// points that the one before left in registers.
  std::vector<int> radices = {};

  int line_items = 1;
  int group_lines = 1;
  /// Whether neighbouring items take neighbouring lines, rather than neighbouring points.
  bool is_across = false;
  /// Whether real and imaginary parts pass through local memory in turn, to need half as much.
  bool splits_parts = false;
  /// How many elements of local memory the banks serve at once, and how many a line takes.
  int banks = 1;
  std::int64_t line_pitch = 0;
  int item_points = 1;  ///< the most that an item holds at once

  /// How many groups should fit a compute unit, which caps the registers of an item.
  int resident_groups(Type real) const;

  /// The gap that avoids bank conflicts, after each block that a pass writes. `done` is the product
  /// of the radices before it.
  std::int64_t gap_after(int radix, std::int64_t done) const;
};

/// None if the lines are too long or too short for the kernel to pay. With `is_across`,
/// neighbours in memory belong to different lines.
std::optional<ChainSchedule> choose_chain_schedule(const FourierChain& chain, bool is_across,
                                                   const Target& target);

/// Whether a chain over a dense array has a schedule that is about as fast as a library. The
/// library is slower along an axis that `is_alone` than as part of a transform over several.
bool suits_dense_lines(const FourierChain& chain, bool is_alone, const Target& target);

/// The operands are those that the formulas refer to. The chain must have a schedule.
Formula chained_fourier(FourierChain chain, Formulas operands);

void write_chain(const FourierChain& chain, const ChainSchedule& schedule,
                 const std::vector<BufferRef>& buffers, const Target& target, Plan& plan);

}  // namespace weft::detail
