// The separable filter: a correlation along each of several axes in turn.
#pragma once

#include "ops/ndimage/neighbourhood.hpp"

namespace weft::detail {

struct BufferRef;
struct Plan;
struct Target;

struct SeparableFilter {
  Neighbourhood box;
  Axes axes;  ///< in the order in which they are filtered
  /// Each axis has a centred window whose weights read the same in both directions.
  bool is_symmetric;
  bool skips_zeros = false;  ///< as in `box_correlated`
};

/// `x` has elements. There is a vector of weights for each of the filter's axes, all float or all
/// double, and the result has their precision. Each pass extends its own input, as in SciPy.
Formula separably_filtered(const SeparableFilter& filter, const Formula& x, const Formulas& weights,
                           double cval);

/// The type of the weights for a result of this type.
constexpr Type weight_type(Type result) { return real_type(promote(result, Type::f32)); }
/// Evaluates the filter with weights from the host. With no axes, it only converts the input.
Tensor filtered_by_tables(const SeparableFilter& filter, const Formula& x,
                          const std::vector<std::vector<double>>& tables, double cval);

/// The buffers are dense: the input, the weights, `cval` unless that is 0, and the result.
void schedule_separable(const SeparableFilter& filter, const std::vector<BufferRef>& buffers,
                        const Target& target, Plan& plan);

}  // namespace weft::detail
