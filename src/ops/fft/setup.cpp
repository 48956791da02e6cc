// Checks the axes and lengths of a request for a transform.
#include "ops/fft/setup.hpp"

#include "graph/indexing.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

Axes axes_of(const FourierRequest& request, int rank) {
  Axes axes = request.axes.value_or(Axes{});
  if (!request.axes) {
    for (int axis = request.lengths ? -request.lengths->rank() : -rank; axis < 0; ++axis)
      axes.push_back(axis);
  }
  axis_set(axes, rank, request.name);
  for (std::int64_t& axis : axes) axis = normal_axis(axis, rank, request.name);
  if (request.lengths && request.lengths->size() != axes.size()) {
    throw ShapeError(text("{}: the lengths {} do not match the axes {}.", request.name,
                          to_string(*request.lengths), to_string(axes)));
  }
  if (axes.empty() && is_real(request.kind))
    throw ShapeError(text("{}: it needs at least one axis.", request.name));
  return axes;
}

}  // namespace

FourierSetup::FourierSetup(const FourierRequest& request, const Shape& shape, Type type,
                           Device where)
    : transform{request.kind,
                request.norm,
                axes_of(request, shape.rank()),
                {},
                preference_of(Setting::fft)},
      real(fourier_real(type)),
      device(where),
      samples(shape) {
  for (int i = 0; const std::int64_t axis : transform.axes) {
    if (request.lengths) samples[axis] = (*request.lengths)[i++];
    if (samples[axis] < 1) {
      throw ShapeError(
          text("{}: a transform needs at least one point, and axis {} of {} would have {}.",
               request.name, axis, to_string(shape), samples[axis]));
    }
  }
  check_shape(samples, request.name);
  bins = samples;
  if (transform.axes.empty()) return;
  const std::int64_t last = transform.axes.back();
  transform.rows = std::make_shared<FourierRows>(std::vector{samples[last]});
  if (is_real(request.kind)) bins[last] = transform.rows->bins;
}

Formula FourierSetup::fitted(Formula operand) const {
  const Shape shape = operand_shape();
  if (operand->shape == shape) return operand;
  Shape widths;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (operand->shape[axis] > shape[axis]) operand = part_along(operand, axis, 0, shape[axis]);
    widths.push_back(0);
    widths.push_back(shape[axis] - operand->shape[axis]);
  }
  return pad(operand, widths, PadMode::constant, scalar(false, operand->type, "fft"));
}

Formula FourierSetup::operator()(Formula operand) const {
  const Type type = transform.kind == FourierKind::rfft ? real : complex_type(real);
  return fourier(convert(std::move(operand), type), transform);
}

}  // namespace weft::detail
