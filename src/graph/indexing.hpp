// Builds gathers, scatters and scans. Each axis given here has been checked, and is not negative.
#pragma once

#include <string>

#include "graph/node.hpp"
#include "weft/detail/formula.hpp"

namespace weft::detail {

/// Converts indices to i64 positions below `extent`. A bad one gives -1, and is reported with the
/// message, in which `{}` stands for the index.
Formula checked(Formula indices, std::int64_t extent, bool wraps, const std::string& message);
/// The same with the usual message. Throws at once if no index can be inside.
Formula checked(Formula indices, const Shape& shape, int axis, bool wraps, const char* operation);

/// The shape of what `gather` gives.
Shape taken_shape(const Shape& whole, const Shape& positions, int axis);
/// NumPy's `take`: the axes of the positions stand for `axis`.
Formula gather(Formula source, Formula positions, int axis);
/// NumPy's `take_along_axis`: both have one rank, and broadcast but for `axis`.
Formula gather_along(Formula source, Formula positions, int axis);

/// Sliding windows. The axis becomes two: the index of a window, and the index within it.
Formula windows_along(const Formula& x, int axis, std::int64_t size, std::int64_t stride,
                      std::int64_t dilation);
/// If `windows_along` made the Gather and its windows skip nothing, how many elements they cover.
std::optional<std::int64_t> reach_of_windows(const Node& gather);

/// Returns the base with the values scattered to the positions along the axis. Positions and values
/// have the same shape. 16-bit floats are summed in single precision.
Formula scattered(Formula base, Formula positions, Formula values, int axis,
                  node::Scatter::Mode mode);

/// For each value, how many elements of the sorted vector go before it.
Formula search(const Formula& sorted, Formula values, bool with_equals);

/// `start` may be null unless the scan is exclusive.
Formula scan_along(Formula terms, int axis, Formula operation, Formula start, bool exclusive);
/// By a sum, product, minimum or maximum, in the type of the terms.
Formula scan_along(Formula terms, int axis, Reduction reduction, bool exclusive);

/// The running sum within each run of equal keys along the axis.
Formula sums_of_runs(const Formula& keys, const Formula& values, int axis);

/// A scan's operation, applied to two arrays of one shape.
Formula with_sides(const Formula& operation, const Formula& left, const Formula& right);

// Common rearrangements.
Formula flattened(Formula formula);
Formula broadcast(Formula formula, const Shape& shape, const char* operation);
Formula part_along(Formula formula, int axis, std::int64_t begin, std::int64_t end);
Formula flipped(const Formula& x, int axis);
/// A vector as an array of `rank` axes that varies along one.
Formula laid_along(Formula vector, int axis, int rank);
/// With no axis, flattens the formula and gives 0.
int axis_or_flatten(Formula& formula, std::optional<std::int64_t> axis, const char* operation);

}  // namespace weft::detail
