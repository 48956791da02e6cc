// Where the parts of an operation in several statements go.
#include "ops/common.hpp"

#include "weft/core/error.hpp"
#include "weft/device.hpp"

namespace weft::detail {

Place result_place(std::vector<Formula> operands, const char* operation) {
  std::erase(operands, nullptr);
  const std::optional<Place> joint = joint_place(operands, operation);
  return joint ? *joint : default_device();
}

void refuse_size_from_data() {
  throw TraceError(
      "A size or a range that depends on data cannot be traced, as in nonzero, extract, compress, "
      "unique, bincount, repeat by counts, or histogram with no range. Keep the shape fixed: use "
      "where, putmask, segment_sum, or a given range.");
}

Formula stored(const Formula& formula, Place place) {
  return formula->as<node::Input>() != nullptr ? formula
                                               : read(evaluate(formula, Place(place.device)));
}

}  // namespace weft::detail
