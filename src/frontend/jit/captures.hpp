// The arrays and Generators that a traced function captures.
#pragma once

#include "frontend/jit/recorded.hpp"

namespace weft::detail {

/// Keeps the captures alive during one call.
struct Captured {
  std::vector<Tensor> arrays;
  std::vector<GeneratorHandle> generators;
};
/// Moves the captures out of the recording, so that caching it keeps none of them alive.
Captured take_captures(Recorded& recorded);

/// Finds the captures of a frozen function again, without running it or keeping them alive.
class WeakCaptures {
 public:
  WeakCaptures() = default;
  explicit WeakCaptures(const Captured& captured);

  /// Returns nothing if a capture was destroyed, or its Array has other memory or another shape.
  std::optional<Captured> lock(const Recorded& recorded) const;

 private:
  std::vector<std::weak_ptr<Storage>> storages_;
  std::vector<std::pair<std::weak_ptr<GeneratorState>, Place>> generators_;
};

/// Why this call cannot be run as it was recorded, or null if it can.
const char* obstacle_to(const Recorded& recorded, const Leaves& arguments,
                        const Captured& captured);

}  // namespace weft::detail
