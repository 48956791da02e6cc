// Where the parts of an operation in several statements go.
#include "api/toolbox.hpp"

#include "weft/device.hpp"

namespace weft::detail {

Place result_place(std::vector<Formula> operands, const char* operation) {
  std::erase(operands, nullptr);
  const std::optional<Place> joint = joint_place(operands, operation);
  return joint ? *joint : default_device();
}

Formula stored(const Formula& formula, Place place) {
  return formula->as<node::Input>() != nullptr ? formula
                                               : read(evaluate(formula, Place(place.device)));
}

}  // namespace weft::detail
