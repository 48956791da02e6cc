// Makes a while loop from formulas that freely use the values around them.
#pragma once

#include "graph/function.hpp"

namespace weft::detail {

struct OpenLoop {
  /// Its parameters and results are the state. Its effects include every loop within it.
  Function step;
  Formula test;  ///< a 0-d bool, of the same parameters
};

/// What does not depend on the state is computed before the loop, and passed in.
Controlled closed_loop(const OpenLoop& loop, Formulas start);

}  // namespace weft::detail
