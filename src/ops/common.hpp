// What the sources of scans, sorts, indexing and statistics share.
#pragma once

#include "frontend/arrays/statements.hpp"
#include "graph/indexing.hpp"
#include "weft/detail/elements.hpp"
#include "weft/detail/tracing.hpp"

namespace weft::detail {

/// Where an operation's results go. Null operands do not count.
Place result_place(std::vector<Formula> operands, const char* operation);

/// The formula, computed once into the device's own memory; one that is in memory, itself.
Formula stored(const Formula& formula, Place place);

[[noreturn]] void refuse_size_from_data();

/// Reduces all of it on the device of `place`, and waits for the result.
template <class T>
T reduce_to_host(Reduction reduction, const Formula& formula, Place place) {
  if (is_tracing()) refuse_size_from_data();
  T value{};
  const Formula total = convert(reduce(reduction, formula, std::nullopt, 0), type_of<T>);
  read_out(read(evaluate(total, Place(place.device))), &value);
  return value;
}

/// Values and positions broadcast together, to the destination's shape but for `axis`.
void scatter_along(const Tensor& destination, Formula positions, Formula values, int axis,
                   node::Scatter::Mode mode);

/// As bool, and of the shape. A lower rank is refused: NumPy's brackets would align it with the
/// first axes, and broadcasting with the last.
Formula mask_for(const Shape& shape, const Formula& mask, const char* operation);

/// Picks the elements at which a mask is set. Making one waits for their count.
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
