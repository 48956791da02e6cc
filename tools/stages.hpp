// The tests that `weft check` makes, on the default device.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "weft/core/place.hpp"

namespace weft::check {

/// The check continues after a failure only if no later stage relies on the failed one.
enum class OnFailure : std::uint8_t { stop, go_on };

struct Stage {
  const char* title;
  /// Throws if the device fails it.
  std::function<void()> run;
  OnFailure on_failure = OnFailure::stop;
};

/// Makes the named device the default, unless the name is empty.
Stage opening_stage(const std::string& name);
/// From allocation to the libraries, in the order in which to bring a driver up.
std::vector<Stage> main_stages();
/// These need graphs to be on (`WEFT_REPLAY`). They fail if Weft falls back on plain launches.
std::vector<Stage> graph_stages();
/// Each prints a bandwidth.
std::vector<Stage> bandwidth_stages();

void integer_atomics(Memory memory);
void floating_atomics(Memory memory);
/// Checks each inexact function against its bound in docs/formulas.md. `T` is float or double.
template <class T>
void math_accuracy();

}  // namespace weft::check
