// Chooses the form of a convolution on a device, and builds the forms that need no library.
#include <algorithm>
#include <utility>

#include "loops/library_step.hpp"
#include "ops/conv/correlation.hpp"
#include "ops/op.hpp"

namespace weft::detail {
namespace {

/// Bounds the memory of the im2col matrix: a larger one is built and multiplied in parts.
constexpr std::int64_t max_window_elements = 1 << 26;
/// The direct formula has a term for each tap, and reads the signal again for each output channel
/// of a group. Beyond these bounds a matrix product or the CPU's kernel is faster.
constexpr std::int64_t max_direct_outputs = 4, max_direct_taps = 32, max_depthwise_taps = 256;

struct ConvolutionCall {
  Correlation geometry;
  bool by_library;  ///< or else by the CPU's own kernel
  bool allows_tf32;
};

class ConvolutionCallOp final : public OpDefWith<ConvolutionCall> {
 public:
  using OpDefWith::OpDefWith;

  const char* name() const override { return "conv"; }
  Inferred infer(std::span<const Formula> in) const override {
    return {in[0]->type, geometry.shapes[geometry.result]};
  }
  void schedule(const std::vector<BufferRef>& buffers, const Target& target,
                Plan& plan) const override {
    if (!by_library) return schedule_host_correlation(geometry, buffers, target, plan);
    add_library_step(LibraryCorrelation{geometry, buffers[0].layout.type, allows_tf32}, buffers,
                     plan);
  }
};

/// A sum of shifted views, one for each tap. The signal is already padded.
Formula direct_convolution(const Correlation& geometry, Formula signal, Formula filter) {
  const Type type = signal->type;
  const Shape& output = geometry.shapes[Correlation::output];
  const Shape taps = extended({filter->shape[1]}, space_of(filter->shape));
  const Shape shape =
      extended({output[0], geometry.groups, output[1] / geometry.groups}, space_of(output));
  signal = convert(signal, is_half(type) ? Type::f32 : type);
  filter = reshape(convert(filter, signal->type), {geometry.groups, shape[2], -1});
  Shape per_output{geometry.groups, shape[2]};
  per_output.resize(shape.size() - 1, 1);
  Formula total;
  for (std::int64_t tap = 0; tap < count_of(taps); ++tap) {
    IndexMap shifted{shape, {}};
    shifted.sources.resize(signal->shape.size(), {0, 1, 0});
    std::int64_t rest = tap;
    for (int axis = taps.rank() - 1; axis > 0; rest /= taps[axis--])
      shifted.sources[axis + 1] = {rest % taps[axis] * geometry.dilation[axis - 1],
                                   geometry.stride[axis - 1], axis + 2};
    shifted.sources[1] = {rest, taps[0], 1};
    const Formula weights = reshape(part_along(filter, 2, tap, tap + 1), per_output);
    const Formula term = reindex(signal, shifted) * weights;
    total = total ? operate(Op::add, total, term) : term;
  }
  return reshape(convert(total, type), output);
}

Formula by_host_kernel(Convolution conv, Formula signal, const Formula& filter) {
  Shape& padding = conv.geometry.padding;
  const Type given = signal->type, type = promote(given, Type::f32);
  signal = convert(signal, type);
  if (std::ranges::max(padding) > 0) {
    // A fill and a copy vectorise, while the clamped reads of `pad` do not.
    Shape shape = signal->shape;
    IndexMap inside = identity_map(shape);
    for (int axis = 2; axis < shape.rank(); ++axis) {
      inside.sources[axis] = {padding[axis - 2], 1, axis};
      shape[axis] += 2 * std::exchange(padding[axis - 2], 0);
    }
    check_shape(shape, "conv");
    signal = plain_node(node::Update{inside}, type, shape, {zeros_of(type, shape), signal});
  }
  const Correlation unpadded = forward_geometry(conv.geometry, signal->shape, filter->shape);
  return convert(
      make_op<ConvolutionCallOp>({unpadded, false, false}, {signal, convert(filter, type)}), given);
}

/// How many samples' windows fit in the im2col matrix; 0 if not even one sample's do.
std::int64_t samples_at_once(const Correlation& geometry) {
  const Shape& filter = geometry.shapes[Correlation::filter];
  return max_window_elements / (count_of(space_of(geometry.shapes[Correlation::output])) *
                                geometry.groups * (count_of(filter) / filter[0]));
}

/// im2col: multiplies the filter by a matrix of the signal's windows. The signal is already padded.
/// If the matrix would be too large, the batch is split, or else the first spatial axis.
Formula by_products(Convolution conv, const Formula& signal, const Formula& filter) {
  Correlation& geometry = conv.geometry;
  const Shape output = geometry.shapes[Correlation::output];
  const auto in_parts = [&](int axis, std::int64_t size, std::int64_t stride, std::int64_t reach) {
    Formulas parts;
    for (std::int64_t first = 0; first < output[axis]; first += size) {
      const std::int64_t end = std::min(first + size, output[axis]);
      geometry.shapes[Correlation::output][axis] = end - first;
      const Formula part = part_along(signal, axis, first * stride, (end - 1) * stride + reach);
      parts.push_back(by_products(conv, part, filter));
    }
    return concatenate(std::move(parts), axis);
  };
  const std::int64_t fit = samples_at_once(geometry), samples = std::max<std::int64_t>(fit, 1);
  if (output[0] > samples) return in_parts(0, samples, 1, 1);
  if (fit == 0 && output[2] > 1)
    return in_parts(2, divide_up(output[2], 2), geometry.stride[0],
                    (filter->shape[2] - 1) * geometry.dilation[0] + 1);

  const int rank = geometry.stride.rank();
  Axes order{0, 1};
  for (int axis = 0; axis < 2 * rank; ++axis)
    order.push_back(axis < rank ? 3 + 2 * axis : 2 + 2 * (axis - rank));
  Formula windows = signal;
  for (int axis = rank - 1; axis >= 0; --axis)
    windows = windows_along(windows, axis + 2, filter->shape[axis + 2], geometry.stride[axis],
                            geometry.dilation[axis]);
  windows = reshape(permuted(windows, order),
                    {output[0], geometry.groups, -1, count_of(space_of(output))});
  return reshape(matrix_product(reshape(filter, {geometry.groups, output[1] / geometry.groups, -1}),
                                windows, conv.products),
                 output);
}

/// col2im along one spatial axis, which is the adjoint of `windows_along`. The axes (tap, window)
/// become one, on which each position sums the taps that covered it.
Formula fold_windows(const Correlation& geometry, const Formula& windows, int space) {
  const int axis = space + 2;
  const std::int64_t taps = windows->shape[axis], count = windows->shape[axis + 1],
                     stride = geometry.stride[space];
  const Formula tap = laid_along(iota(taps), 0, 2);
  const Term start = iota(geometry.shapes[Correlation::signal][axis]) + geometry.padding[space] -
                     tap * geometry.dilation[space];
  const Term window = call(Op::maximum, call(Op::minimum, start / stride, count - 1), 0);
  const Formula is_covered = is_equal(window * stride, start);
  const Shape others = taken_shape(windows->shape, {}, axis);
  const Formula all = gather(reshape(windows, taken_shape(others, {taps * count}, axis)),
                             tap * count + window, axis);
  Shape aligned = is_covered->shape;
  aligned.resize(all->shape.size() - axis, 1);
  const Formula sums = reduce(
      Reduction::sum, choose(reshape(is_covered, aligned), all, scalar(false, all->type, "conv")),
      Axes{axis}, 0);
  return reshape(convert(sums, windows->type), taken_shape(all->shape, {}, axis));
}

/// The signal of a strided convolution, for which `signal_from` would multiply mostly zeros.
Formula signal_by_products(const Convolution& conv, const Formula& filter, const Formula& output) {
  const Correlation& geometry = conv.geometry;
  const int rank = geometry.stride.rank();
  const Type type = is_half(filter->type) ? Type::f32 : filter->type;
  const Formula weights = swapped(
      reshape(convert(filter, type), {geometry.groups, filter->shape[0] / geometry.groups, -1}));
  Axes order{0, 1};
  for (int axis = 0; axis < 2 * rank; ++axis) order.push_back(2 + axis / 2 + axis % 2 * rank);
  const std::int64_t per_part = std::max<std::int64_t>(samples_at_once(geometry), 1);
  Formulas parts;
  for (std::int64_t first = 0; first < output->shape[0]; first += per_part) {
    const Formula samples =
        convert(part_along(output, 0, first, std::min(first + per_part, output->shape[0])), type);
    Formula windows = matrix_product(
        weights, reshape(samples, {samples->shape[0], geometry.groups, weights->shape[2], -1}),
        conv.products);
    const Shape space = extended(space_of(filter->shape), space_of(output->shape));
    windows = permuted(reshape(windows, extended({samples->shape[0], -1}, space)), order);
    for (int axis = 0; axis < rank; ++axis) windows = fold_windows(geometry, windows, axis);
    parts.push_back(convert(windows, filter->type));
  }
  return concatenate(std::move(parts), 0);
}

/// Whether it only mixes the channels at each point. That is one wide product for each sample,
/// which BLAS starts in a fraction of the host time that a convolution library takes.
bool is_pointwise(const Correlation& geometry) {
  constexpr std::int64_t min_points = 256;
  const Shape space = space_of(geometry.shapes[Correlation::output]);
  return geometry.result == Correlation::output && geometry.groups == 1 &&
         count_of(space_of(geometry.shapes[Correlation::filter])) == 1 &&
         std::ranges::max(geometry.stride) == 1 && std::ranges::max(geometry.padding) == 0 &&
         count_of(space) >= min_points;
}

}  // namespace

Formula convolution_on(Device device, Convolution conv, const Formula& first,
                       const Formula& second) {
  const Correlation& geometry = conv.geometry;
  const bool is_real_float = kind_of(first->type) == Kind::floating;
  const auto is_countable = [](const Shape& shape) { return count_of(shape) <= INT32_MAX; };
  const bool is_product = conv.preference == Preference::automatic && is_pointwise(geometry);
  if (is_real_float && !is_product && std::ranges::all_of(geometry.shapes, is_countable) &&
      chooses_library(conv.preference, Setting::conv, Service::correlations, device))
    return make_op<ConvolutionCallOp>({geometry, true, conv.products.allows_tf32}, {first, second});

  conv.preference = Preference::own;
  if (geometry.result == Correlation::signal && std::ranges::max(geometry.stride) > 1)
    return signal_by_products(conv, first, second);
  if (geometry.result != Correlation::output) return as_forward(conv, first, second);
  const Formula signal = padded_in_space(first, geometry.padding, false);
  const Shape &filter = second->shape, &output = geometry.shapes[Correlation::output];
  const std::int64_t outputs = filter[0] / geometry.groups, taps = count_of(filter) / filter[0];
  if (outputs <= max_direct_outputs &&
      taps <= (outputs == 1 ? max_depthwise_taps : max_direct_taps))
    return direct_convolution(geometry, signal, second);
  // The CPU's kernel copies the filter. A product copies the windows, unless there is one tap.
  const bool suits_blas = count_of(output) / output[1] < outputs || count_of(space_of(filter)) == 1;
  if (device.is_cpu() && is_real_float &&
      !(suits_blas &&
        chooses_library(conv.products.preference, Setting::matmul, Service::products, device)))
    return by_host_kernel(conv, first, second);
  return by_products(conv, signal, second);
}

}  // namespace weft::detail
