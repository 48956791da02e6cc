// Chooses the place of a result, and materialises intermediate values.
#include "ops/evaluation.hpp"

#include "weft/core/error.hpp"
#include "weft/device.hpp"

namespace weft::detail {

Place result_place(std::vector<Formula> operands, const char* operation) {
  std::erase(operands, nullptr);
  const std::optional<Place> joint = joint_place(operands, operation);
  return joint ? *joint : default_device();
}

Shape reduced_shape(const Shape& shape, const AxisSet& axes, bool keep) {
  Shape reduced;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (keep || !axes[axis]) reduced.push_back(axes[axis] ? 1 : shape[axis]);
  }
  return reduced;
}

void refuse_size_from_data() {
  throw TraceError(
      "A size that depends on data cannot be traced, as in nonzero, extract, compress, unique, "
      "bincount, or repeat by counts. Keep the shape fixed: use where, putmask or segment_sum.");
}

Formula materialised(const Formula& formula, Place place) {
  return formula->as<node::Input>() != nullptr ? formula
                                               : read(evaluate(formula, Place(place.device)));
}

}  // namespace weft::detail
