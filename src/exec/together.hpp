// Several formulas as one routine, outside any trace.
#pragma once

#include "graph/function.hpp"

namespace weft::detail {

/// Into new dense tensors. The formulas may hold any node that a traced function may, and they fuse
/// as one would. Their arrays are on the place's device.
std::vector<Tensor> execute_together(const Formulas& results, Place place);

}  // namespace weft::detail
