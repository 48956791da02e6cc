// The cotangent of dynamic slices: zeros, with those slices added.
#pragma once

#include "graph/function.hpp"

namespace weft::detail {

/// If `x` has that form, adds its slices to `total`, and otherwise gives null. That can run in
/// place, where a plain sum would make a loop pass over the whole array in each iteration.
Formula plus_slices(const Formula& total, const Formula& x);

/// If `part` has that form, gives the zeros of `whole` with it in the view `map`, in the same form.
Formula slices_in_view(const Formula& whole, const IndexMap& map, const Formula& part);

}  // namespace weft::detail
