// Helpers for the operations that run as several statements.
#pragma once

#include "frontend/arrays/statements.hpp"
#include "graph/term.hpp"
#include "weft/detail/elements.hpp"
#include "weft/detail/tracing.hpp"

namespace weft::detail {

/// The place of an operation's results. Null operands are ignored.
Place result_place(std::vector<Formula> operands, const char* operation);

/// The formula, computed into device memory so that later statements read it and do not recompute
/// it. One that is already in memory is returned as it is.
Formula materialised(const Formula& formula, Place place);

/// The shape of a reduction over the axes. With `keep` they stay, with extent 1.
Shape reduced_shape(const Shape& shape, const AxisSet& axes, bool keep);

[[noreturn]] void refuse_size_from_data();

/// Reduces over all axes on the device of `place`, and waits for the result.
template <class T>
T reduce_to_host(Reduction reduction, const Formula& formula, Place place) {
  if (is_tracing()) refuse_size_from_data();
  T value{};
  const Formula total = convert(reduce(reduction, formula, std::nullopt, 0), type_of<T>);
  read_out(read(evaluate(total, Place(place.device))), &value);
  return value;
}

}  // namespace weft::detail
