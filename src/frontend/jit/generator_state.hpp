// A Generator's state, on the host or in a trace.
#pragma once

#include "support/fork.hpp"
#include "weft/detail/tracing.hpp"
#include "weft/random.hpp"

namespace weft::detail {

/// The seed, the stream and the position, as u64.
using Words = std::array<Formula, 3>;

struct GeneratorState {
  GeneratorState() = default;
  GeneratorState(const random::State& start, Place where) : numbers(start), place(where) {}
  GeneratorState(const GeneratorState& other)
      : place(other.place), level(other.level), cell(other.cell) {
    const std::lock_guard lock(other.mutex);
    numbers = other.numbers;
  }

  /// Guards `numbers`. A draw holds it from reading the position until it has advanced it, so
  /// threads get ranges of their own, and a draw that throws takes none.
  mutable ForkSafe<std::recursive_mutex> mutex;
  random::State numbers;
  Place place;
  /// If a trace made the Generator, these are its level and the first of its three cells.
  std::uint64_t level = 0;
  std::size_t cell = 0;
};

/// Locks the Generators of a traced call, in the order of their addresses to avoid deadlock.
class WEFT_FOR_PARTS GeneratorLocks {
 public:
  GeneratorLocks(const Leaves& arguments, std::vector<GeneratorHandle> captured);
  GeneratorLocks(const GeneratorLocks&) = delete;
  GeneratorLocks& operator=(const GeneratorLocks&) = delete;
  ~GeneratorLocks();

 private:
  std::vector<GeneratorHandle> states_;
};

inline std::array<std::uint64_t*, 3> numbers_of(random::State& state) {
  return {&state.seed, &state.stream, &state.position};
}

// A draw must hold the state's mutex from before `words_of` until after `skip_blocks`.
Words words_of(const GeneratorHandle& state);
void skip_blocks(const GeneratorHandle& state, std::uint64_t blocks);

}  // namespace weft::detail
