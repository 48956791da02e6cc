// Scatters and stream compaction, for the operations that are built on them.
#pragma once

#include "graph/indexing.hpp"

namespace weft::detail {

/// Positions along an axis, sorted so that equal ones are neighbours.
struct PositionRuns {
  Formula order;   ///< the original index of each
  Formula sorted;  ///< as unsigned numbers
  Formula ends;    ///< the position, at the last element of each run; elsewhere -1
};
PositionRuns runs_of(const Formula& positions, std::int64_t extent, int axis);

/// As `scattered`, but where positions repeat, the last value stays.
Formula scattered_in_order(Formula base, Formula positions, Formula values, int axis);

/// Runs a scatter. Values and positions broadcast to the destination's shape, except along `axis`.
void scatter_along(const Tensor& destination, Formula positions, Formula values, int axis,
                   node::Scatter::Mode mode);

/// The mask as bool, with that shape. One of a lower rank is refused, because NumPy's indexing
/// would align it with the first axes, and broadcasting with the last.
Formula mask_for(const Shape& shape, const Formula& mask, const char* operation);

/// Picks the elements at which a mask is set. The constructor waits for their count.
class Selection {
 public:
  Selection(const Formula& mask, Place place);

  std::int64_t count() const { return count_; }
  /// `source` has as many elements as the mask.
  Tensor pick(const Formula& source, Place place) const;
  Tensor positions(Place place) const { return pick(iota(mask_->shape[0]), place); }
  /// For each element of the flat mask, how many are set before it.
  const Formula& ranks() const { return ranks_; }

 private:
  Formula mask_;
  Formula ranks_;
  std::int64_t count_;
};

}  // namespace weft::detail
