// Division by the gaps between eigenvalues or singular values, some of which may be repeated.
#pragma once

#include "ops/linalg/derivatives/rules.hpp"

namespace weft::detail {

/// The weights by which values share their cotangents evenly, from a matrix that tells which tie.
Formula even_shares(const Formula& is_tie, Type type);
/// The cotangent of the values, averaged by such weights.
Formula averaged(const Formula& g, const Formula& weights);

/// The values of one call of `eigh` or `svd`, while its rule runs.
class Spectrum {
 public:
  /// `index` is that of the values among the results.
  Spectrum(const MatrixStep& step, std::size_t index, bool are_singular_values);

  /// What divides the element in row `i` and column `j`.
  enum class Gap : std::uint8_t {
    difference,  ///< `values[j] - values[i]`
    sum,         ///< `values[j] + values[i]`
    value,       ///< `values[j]`
  };
  struct Quotient {
    Formula numerator;
    Gap gap;
    Formula is_used;  ///< elsewhere the quotient is 0
  };

  /// The cotangent of the values, for a loss that reads no vectors. Equal values share theirs
  /// evenly, as ties of `max` do, and a singular value of 0 has none, as `abs` has none there.
  Formula shared() const;

  /// The quotients, and then the cotangent of the values, for a loss that reads vectors. `scale` is
  /// the size against which rounding errors in the numerators are judged.
  ///
  /// Where a gap vanishes, the loss has a derivative only if the numerator vanishes too, and the
  /// quotient is otherwise NaN. Its limit need not be 0: for `v f(values) vᴴ` it holds the slope of
  /// `f`. L'Hôpital's rule finds it, by differentiating the numerator with respect to the values.
  /// That is the whole limit only if nothing else moves the numerator from 0, so the quotient is
  /// NaN too if something does, such as the values of another call.
  Formulas divided(const std::vector<Quotient>& quotients, const Formula& scale) const;

 private:
  /// Whether each gap is at most so many times the largest value.
  Term is_within(const Formula& gaps, double tolerance) const;
  /// The weights by which `shared` averages.
  Formula sharing() const;
  /// As `divided`, with 0 where a gap vanishes.
  Formulas divided_without_limits(const std::vector<Quotient>& quotients) const;
  /// Whether the node is one of this call's results.
  bool is_own(const Node& node) const;
  /// The derivatives of the arrays as the values move at the rates, or none if they do not
  /// depend on the values. They are computed only if `is_needed` holds.
  Formulas slopes_of(const Formulas& arrays, const Formula& rates, const Formula& is_needed) const;
  /// The derivatives of the arrays as all else moves: the vectors of equal values turn, and each
  /// other input that varies changes by about its own size.
  Formulas drifts_of(const Formulas& arrays, const Formula& is_needed) const;
  /// The rate of change of vectors, as those of equal values turn within their span.
  Formula turning(const Formula& vectors) const;

  const MatrixStep& step_;
  std::size_t index_;
  bool are_singular_values_;
  Formula values_, largest_;
  double epsilon_;
};

}  // namespace weft::detail
