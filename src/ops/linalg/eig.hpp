// How the routine `eig` runs: in Weft's own kernel, or in the host's LAPACK.
#pragma once

#include "graph/function.hpp"

namespace weft::detail {

/// The routine's node as a launch of Weft's kernel. Only one without groups can be exported.
Formula eig_by_kernel(const Formula& node, bool with_vectors, bool has_groups);
/// What replaces the routine's node on the device, or null if LAPACK is to compute it.
Formula eig_for(Device device, const Formula& node, bool with_vectors);

}  // namespace weft::detail
