// Running totals along an axis, by a reduction or by a user's operation.
#include "weft/scan.hpp"

#include "ops/evaluation.hpp"
#include "support/text.hpp"

namespace weft::detail {

Tensor accumulated(Reduction reduction, Formula terms, Bound axis, bool exclusive) {
  const std::string name = text("cum{}", name_of(reduction));
  if (needs_order(reduction) && is_complex(terms->type))
    throw Unsupported(text("{}: complex numbers have no order.", name));
  const int along = axis_or_flatten(terms, axis, name.c_str());
  return evaluate(scan_along(std::move(terms), along, reduction, exclusive));
}

Tensor scanned(Formula terms, Bound axis, Formula start, Formula operation, bool exclusive) {
  const int along = axis_or_flatten(terms, axis, "scan");
  return evaluate(
      scan_along(std::move(terms), along, std::move(operation), std::move(start), exclusive));
}

}  // namespace weft::detail
