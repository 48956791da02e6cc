// Sliding windows: overlapping strides for elements in memory, and a gather for a formula.
#include "core/layout.hpp"
#include "graph/dense_views.hpp"
#include "support/text.hpp"
#include "weft/core/error.hpp"
#include "weft/rearrange.hpp"

namespace weft::detail {
namespace {

constexpr const char* window_view_name = "sliding_window_view";

/// Checks the arguments, and counts the axes from 0. An axis may be named more than once.
Axes window_axes(const Shape& source, const Shape& window, const std::optional<Axes>& given) {
  Axes axes = given ? *given : natural_order(source.rank());
  if (axes.size() != window.size()) {
    throw ShapeError(text("{}: the window {} needs one extent for each of the axes {}.",
                          window_view_name, to_string(window), to_string(axes)));
  }
  Shape shape = source;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    axes[i] = normal_axis(axes[i], source.rank(), window_view_name);
    if (window[i] < 0 || window[i] > shape[axes[i]]) {
      throw ShapeError(text("{}: the window {} does not fit axis {} of the shape {}.",
                            window_view_name, to_string(window), axes[i], to_string(source)));
    }
    shape[axes[i]] -= window[i] - 1;
  }
  check_shape(extended(shape, window), window_view_name);
  return axes;
}

}  // namespace

Tensor sliding_windows(const Tensor& source, const Shape& window, const std::optional<Axes>& axes) {
  Tensor view = source;
  Layout& layout = view.layout;
  for (std::size_t i = 0; const std::int64_t axis : window_axes(layout.shape, window, axes)) {
    const std::int64_t stride = layout.strides[axis], extent = window[i++];
    layout.shape[axis] -= extent - 1;
    layout.shape.push_back(extent);
    layout.strides.push_back(stride);
  }
  return view;
}

Formula sliding_windows(const Formula& source, const Shape& window,
                        const std::optional<Axes>& axes) {
  if (const auto* input = source->as<node::Input>()) {
    return make_input(sliding_windows(input->tensor, window, axes), source->place, input->version,
                      input->reader);
  }
  // One gather for all the axes, since the inner of two would be stored.
  const Tensor dense{nullptr, nullptr, dense_layout(source->type, source->shape)};
  const Layout layout = sliding_windows(dense, window, axes).layout;
  if (count_of(layout.shape) == 0) return make_filled(*source, false, layout.type, layout.shape);
  return read_window(source, {0, layout});
}

}  // namespace weft::detail
