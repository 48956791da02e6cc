// A binary search in terms of gathers, for where a Search node cannot be used.
#pragma once

#include "graph/node.hpp"

namespace weft::detail {

/// As `search`, but `sorted` may have axes before its last, which are also the first of the values.
Formula search_by_gathers(const Formula& sorted, const Formula& values, bool with_equals);

}  // namespace weft::detail
