// Checks a request for a transform, and chooses between Weft's own kernel and the device's library.
#include "ops/fft/setup.hpp"

#include <algorithm>

#include "device/vendor/fft.hpp"
#include "support/settings.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

/// On a GPU, up to these bounds a transform takes microseconds, and planning it in a library 60 ms.
constexpr std::int64_t max_own_samples = 1 << 20;  ///< counted once for each transformed axis
constexpr std::int64_t longest_own_line = 1 << 14;

bool uses_library(const Transform& transform, const Shape& samples, Backend backend) {
  const std::optional<std::string> choice = setting(Setting::fft);
  // With one sample along its halved axis, a real transform is nothing that a library expects.
  if (choice == "own" || (is_real(transform.kind) && transform.lengths.back() == 1)) return false;
  if (choice == "vendor") {
    try {
      fft_library(backend);
    } catch (const Unsupported& error) {
      throw Unsupported(
          text("WEFT_FFT is vendor, and the FFT library is absent: {}.", error.what()));
    }
    return true;
  }
  const auto is_short = [](std::int64_t length) { return length <= longest_own_line; };
  const bool is_small = count_of(samples) * transform.axes.rank() <= max_own_samples &&
                        std::ranges::all_of(transform.lengths, is_short);
  return (backend == Backend::cpu || !is_small) && has_library(Service::transforms, backend);
}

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
    : transform{request.kind, axes_of(request, shape.rank()), {}, request.norm},
      real(fourier_real(type)),
      device(where),
      samples(shape) {
  for (const std::int64_t axis : transform.axes) {
    if (request.lengths) samples[axis] = (*request.lengths)[transform.lengths.size()];
    if (samples[axis] < 1) {
      throw ShapeError(
          text("{}: a transform needs at least one point, and axis {} of {} would have {}.",
               request.name, axis, to_string(shape), samples[axis]));
    }
    transform.lengths.push_back(samples[axis]);
  }
  check_shape(samples, request.name);
  bins = samples;
  if (is_real(request.kind)) bins[transform.axes.back()] = bins_of(transform.lengths.back());
  if (uses_library(transform, samples, device.backend()))
    library = fft_capabilities(device.backend());
}

Formula FourierSetup::operator()(Formula operand) const {
  const Type type = transform.kind == FourierKind::rfft ? real : complex_type(real);
  return fourier(convert(std::move(operand), type), transform, library);
}

}  // namespace weft::detail
