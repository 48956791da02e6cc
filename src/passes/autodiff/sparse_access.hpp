// Arrays of which a body reads and writes only a few elements, such as a history or a forcing.
//
// The general rules give each read a cotangent as large as its array. In a loop that would take
// quadratic time, so the derivative of such an array is updated in place instead.
#pragma once

#include "passes/autodiff/backward.hpp"

namespace weft::detail {

/// A read or a write of some elements of `whole`, as a gather or a scatter of it reshaped.
struct SparseAccess {
  Formula whole;
  Shape shape;  ///< to which `whole` is reshaped
  int axis;
  Formula positions;         ///< they broadcast to `points`, and -1 names no element
  Shape points;              ///< `shape`, except along the axis
  Formula values = nullptr;  ///< for a write; they have as many elements as `points`
  node::Scatter::Mode mode = node::Scatter::Mode::add;
};

struct SparseAccesses {
  /// The parameters that the body accesses only sparsely, and their values after each write. Each
  /// maps to itself, and a reshape of one maps to that one.
  ByNode<Formula> versions;
  /// By the node that holds the elements that were read, or the version that was written.
  ByNode<SparseAccess> reads, writes;
};

/// The body's first `carried` results are the next values of its first parameters.
SparseAccesses sparse_accesses_in(const Function& body, std::size_t carried);

// The same accesses to a tangent or a cotangent of the whole, and to the masks of its liveness.

/// `shape` has as many elements as the access.
Cotangent read_at(const SparseAccess& access, const Cotangent& whole, const Shape& shape);
/// Either may be null. The result has the shape of `access.whole`.
Cotangent written_at(const SparseAccess& access, const Cotangent& whole, const Cotangent& values);

Cotangent reshaped(const Cotangent& cotangent, const Shape& shape);

}  // namespace weft::detail
