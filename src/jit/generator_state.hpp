// A Generator's state, on the host or in a trace.
#pragma once

#include "weft/random.hpp"

namespace weft::detail {

/// The seed, the stream and the position, as u64.
using Words = std::array<Formula, 3>;

struct GeneratorState {
  random::State numbers;
  Place place;
  /// If a trace made it: the level that did, and the first of its three cells.
  std::uint64_t level = 0;
  std::size_t cell = 0;
};

inline std::array<std::uint64_t*, 3> numbers_of(random::State& state) {
  return {&state.seed, &state.stream, &state.position};
}

Words words_of(const GeneratorHandle& state);
void move_on(const GeneratorHandle& state, std::uint64_t blocks);

}  // namespace weft::detail
