// Lists of numbers from the host.
#include "weft/detail/numbers.hpp"

#include "core/shapes.hpp"
#include "support/text.hpp"
#include "weft/core/error.hpp"
#include "weft/creation.hpp"

namespace weft::detail {

NumberList::NumberList(std::initializer_list<NumberList> parts) : shape(parts.size()) {
  for (const NumberList& part : parts) {
    if (part.shape != parts.begin()->shape) {
      throw ShapeError(text("The rows of a braced list must have one shape, and have {} and {}.",
                            to_string(parts.begin()->shape), to_string(part.shape)));
    }
    values.insert(values.end(), part.values.begin(), part.values.end());
  }
  if (parts.size() > 0) shape = extended(shape, parts.begin()->shape);
}

Formula NumberList::on(Device device) const {
  if (shape.empty()) return scalar(values[0], Type::f64, "array");
  return read(copied(values.data(), values.size(), Type::f64, Type::f64, shape, device));
}

}  // namespace weft::detail
