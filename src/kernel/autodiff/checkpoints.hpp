// Saves the state of a kernel's loop, and visits its iterations from the last to the first.
#pragma once

#include "kernel/program_builder.hpp"

namespace weft::detail::portable {

/// Private memory for copies of some arrays. Each item keeps its share of a local array, so all the
/// items of a group must save and restore one together.
class Snapshots {
 public:
  /// Declares it in the open block at `depth`. `slots` is empty for a single copy, or else `{n}`.
  Snapshots(Builder& out, const std::vector<ArrayId>& arrays, const Shape& slots,
            std::size_t depth);

  /// The arrays are like those that it was declared for.
  void save(const std::vector<ArrayId>& arrays, const Formulas& slot) const;
  void restore(const std::vector<ArrayId>& arrays, const Formulas& slot) const;
  /// A single copy of a private array can be used in its place.
  ArrayId copy_of(std::size_t number) const { return copies_[number]; }

 private:
  void transfer(const std::vector<ArrayId>& arrays, const Formulas& slot, bool saves) const;

  Builder* out_;
  std::vector<ArrayId> copies_;
};

/// Multi-level checkpointing, for a count that is known only at run time. Write the iteration's
/// number in base `radix`: level `l` has a slot for each value of digit `l`, which holds the state
/// where the lower digits are 0. Going backward, the lower levels are refilled from a higher one
/// whenever they run out, so a loop of `n` iterations runs about `log(n) / log(radix)` times. One
/// that outgrows all the levels starts again from its first state.
class Checkpoints {
 public:
  /// `most` bounds the count, and may be infinite. `bytes` is the room that one item has.
  Checkpoints(Builder& out, const std::vector<ArrayId>& state, double most, double bytes,
              std::size_t depth);

  /// Call it at the start of each iteration of the first run.
  void save(const std::vector<ArrayId>& state, const Formula& counter) const;

  using Iteration = std::function<void(const Formula& counter)>;
  /// Calls `reverse` for each iteration, with the state as it began. `advance` runs one.
  void run_backward(const std::vector<ArrayId>& state, const Formula& count,
                    const Iteration& advance, const Iteration& reverse) const;

 private:
  struct Levels {
    int bits;  ///< of a digit
    int count;
    bool hold_all;  ///< one level holds every iteration

    std::int64_t radix() const { return std::int64_t{1} << bits; }
  };

  static Levels levels_for(double state_bytes, double most, double bytes);
  /// Runs up to the counter, and saves the states on the way.
  void refill(const std::vector<ArrayId>& state, const Formula& counter,
              const Iteration& advance) const;
  Formula digit(const Formula& counter, const Formula& level) const;

  Builder* out_;
  Levels levels_;
  Snapshots slots_;
};

}  // namespace weft::detail::portable
