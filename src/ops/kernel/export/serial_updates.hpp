// Many updates of a vector, as if they were made one after another.
#pragma once

#include "graph/function.hpp"

namespace weft::detail {

struct SerialUpdates {
  Formula array;
  Formula old;  ///< the element as each update found it
};

/// Update `i` replaces the element at `positions[i]` by `combine(element, values[i])`, which must
/// be associative. A position of -1 names none. With `only_first`, only the first update of an
/// element changes it.
SerialUpdates updated_serially(
    const Formula& array, const Formula& positions, const Formula& values,
    const std::function<Formula(const Formula&, const Formula&)>& combine, bool only_first);

}  // namespace weft::detail
