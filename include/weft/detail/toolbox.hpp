// The untyped functions behind scans, sorts, indexing and statistics. One that gives a Tensor runs
// at once. A `Bound` is an axis, or none for all elements in row-major order.
#pragma once

#include "weft/detail/elements.hpp"

#pragma GCC visibility push(default)
namespace weft::detail {

// Scans.
Tensor accumulated(Reduction reduction, Formula terms, Bound axis, bool exclusive);
/// The left (0) or right operand of the operation of `scanned`.
Formula scan_side(int side, Type type);
Tensor scanned(Formula terms, Bound axis, Formula start, Formula operation, bool exclusive);

// Sorts.
Tensor sorted(Formula keys, Bound axis, bool descending, bool gives_positions);
std::array<Tensor, 2> sorted_by_key(const Formula& keys, const Formula& values, std::int64_t axis,
                                    bool descending);
std::array<Tensor, 2> extremes(const Formula& keys, std::int64_t count, std::int64_t axis,
                               bool descending);
Tensor searched(const Formula& sorted, const Formula& values, bool with_equals);

struct UniqueParts {
  Tensor values;
  Tensor indices;
  Tensor inverse;
  Tensor counts;
};
/// `with_positions` asks for the indices and the inverse.
UniqueParts unique_parts(const Formula& keys, bool with_positions, bool with_counts);

// Indexing.
Formula take(Formula source, Formula indices, Bound axis);
Formula take_along_axis(Formula source, Formula indices, Bound axis);

enum class Scattering : std::uint8_t { put, add, put_along, add_along };
void scatter(Scattering kind, const Tensor& destination, Formula indices, Formula values,
             Bound axis);
void put_where(const Tensor& destination, const Formula& mask, const Formula& values);
void put_in_turn(const Tensor& destination, const Formula& mask, const Formula& values);

Tensor extracted(const Formula& mask, const Formula& source);
Tensor compressed(const Formula& mask, Formula source, Bound axis);
Tensor flat_positions(const Formula& mask);
std::vector<Tensor> coordinates(const Formula& mask);
Tensor coordinate_rows(const Formula& mask);

// Sums into bins. `weights` may be null.
Tensor segment_sums(const Formula& values, const Formula& segments, std::int64_t count);
Tensor bin_counts(const Formula& bins, const Formula& weights, std::int64_t least_length);

struct Interval {
  double low;
  double high;
};
// These give the counts and the edges.
std::array<Tensor, 2> even_histogram(const Formula& values, std::int64_t bins,
                                     const std::optional<Interval>& range, const Formula& weights);
std::array<Tensor, 2> histogram_between(const Formula& values, const Formula& edges,
                                        const Formula& weights);

// Quantiles.
struct QuantileOptions {
  const char* name;
  std::vector<double> fractions;
  bool is_list;  ///< the result then has a leading axis
  std::optional<Axes> axes;
  bool keep;
  bool skips_nan;
  double whole = 1;  ///< what the fractions are of
};
Tensor quantiles(const Formula& values, const QuantileOptions& options);

// Arrays from arrays.
Tensor tiled(Formula source, Shape repeats);
Tensor repeated(Formula source, std::int64_t count, Bound axis);
Tensor repeated_by(Formula source, const Formula& counts, Bound axis);
std::vector<Tensor> grids(const std::vector<Formula>& vectors, bool swaps_first_axes);
Tensor triangle(const Formula& source, std::int64_t diagonal, bool upper);
Tensor differences(Formula source, std::int64_t order, std::int64_t axis);
Tensor appended(Formula first, Formula second, Bound axis);

// Whole arrays to one number.
Tensor inner_product(Formula a, const Formula& b, bool conjugates);

Tensor are_equal(const Formula& a, const Formula& b, bool equal_nan);

}  // namespace weft::detail
#pragma GCC visibility pop
