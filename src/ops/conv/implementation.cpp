// Chooses the form of a convolution on a device, and builds the forms that need no library.
#include <algorithm>
#include <utility>

#include "graph/windows.hpp"
#include "loops/library_step.hpp"
#include "ops/conv/correlation.hpp"
#include "ops/conv/kernels/cpu_schedule.hpp"
#include "ops/op.hpp"

namespace weft::detail {
namespace {

/// Bounds the memory of the matrix of windows, which is built for so many elements at a time.
constexpr std::int64_t max_window_elements = 1 << 26;
/// The direct formula has a term for each tap, and reads the signal again for each output channel
/// of a group. Beyond these bounds a product or the CPU's kernel is faster.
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

/// A sum of shifted views, one for each tap. The signal is padded.
Formula directly(const Correlation& it, Formula signal, Formula filter) {
  const Type type = signal->type;
  const Shape& output = it.shapes[Correlation::output];
  const Shape taps = extended({filter->shape[1]}, space_of(filter->shape));
  const Shape shape = extended({output[0], it.groups, output[1] / it.groups}, space_of(output));
  signal = convert(signal, is_half(type) ? Type::f32 : type);
  filter = reshape(convert(filter, signal->type), {it.groups, shape[2], -1});
  Shape per_output{it.groups, shape[2]};
  per_output.resize(shape.size() - 1, 1);
  Formula total;
  for (std::int64_t tap = 0; tap < count_of(taps); ++tap) {
    IndexMap shifted{shape, {}};
    shifted.sources.resize(signal->shape.size(), {0, 1, 0});
    std::int64_t rest = tap;
    for (int axis = taps.rank() - 1; axis > 0; rest /= taps[axis--])
      shifted.sources[axis + 1] = {rest % taps[axis] * it.dilation[axis - 1], it.stride[axis - 1],
                                   axis + 2};
    shifted.sources[1] = {rest, taps[0], 1};
    const Formula weights = reshape(part_along(filter, 2, tap, tap + 1), per_output);
    const Formula term = operate(Op::multiply, reindex(signal, shifted), weights);
    total = total ? operate(Op::add, total, term) : term;
  }
  return reshape(convert(total, type), output);
}

Formula by_host_kernel(Convolution how, Formula signal, const Formula& filter) {
  Shape& padding = how.geometry.padding;
  const Type given = signal->type, type = promote(given, Type::f32);
  signal = convert(signal, type);
  if (std::ranges::max(padding) > 0) {
    // A fill and a copy run in vectors, which the clamped reads of `pad` do not.
    Shape shape = signal->shape;
    IndexMap inside = identity_map(shape);
    for (int axis = 2; axis < shape.rank(); ++axis) {
      inside.sources[axis] = {padding[axis - 2], 1, axis};
      shape[axis] += 2 * std::exchange(padding[axis - 2], 0);
    }
    check_shape(shape, "conv");
    signal = plain_node(node::Update{inside}, type, shape, {zeros_of(type, shape), signal});
  }
  const Correlation unpadded = forward_geometry(how.geometry, signal->shape, filter->shape);
  return convert(
      make_op<ConvolutionCallOp>({unpadded, false, false}, {signal, convert(filter, type)}), given);
}

/// How many samples' windows to hold at a time.
std::int64_t samples_at_once(const Correlation& it) {
  const Shape& filter = it.shapes[Correlation::filter];
  return max_window_elements / (count_of(space_of(it.shapes[Correlation::output])) * it.groups *
                                (count_of(filter) / filter[0]));
}

/// The signal is padded.
Formula by_products(Convolution how, const Formula& signal, const Formula& filter) {
  Correlation& it = how.geometry;
  const Shape output = it.shapes[Correlation::output];
  const std::int64_t each = samples_at_once(it);
  const int cut = output[0] > std::max<std::int64_t>(each, 1) ? 0
                  : each == 0 && output[2] > 1                ? 2
                                                              : -1;
  if (cut >= 0) {
    const std::int64_t step = cut == 0 ? 1 : it.stride[0],
                       reach = cut == 0 ? 1 : (filter->shape[2] - 1) * it.dilation[0] + 1;
    const std::int64_t size = cut == 0 ? std::max<std::int64_t>(each, 1) : divide_up(output[2], 2);
    Formulas parts;
    for (std::int64_t first = 0; first < output[cut]; first += size) {
      const std::int64_t count = it.shapes[Correlation::output][cut] =
          std::min(size, output[cut] - first);
      parts.push_back(by_products(
          how, part_along(signal, cut, first * step, (first + count - 1) * step + reach), filter));
    }
    return concatenate(std::move(parts), cut);
  }
  const int rank = it.stride.rank();
  Axes order{0, 1};
  for (int axis = 0; axis < 2 * rank; ++axis)
    order.push_back(axis < rank ? 3 + 2 * axis : 2 + 2 * (axis - rank));
  Formula windows = signal;
  for (int axis = rank - 1; axis >= 0; --axis)
    windows = windows_along(windows, axis + 2, filter->shape[axis + 2], it.stride[axis],
                            it.dilation[axis]);
  windows = reshape(reindex(windows, permute_map(windows->shape, order)),
                    {output[0], it.groups, -1, count_of(space_of(output))});
  return reshape(matrix_product(reshape(filter, {it.groups, output[1] / it.groups, -1}), windows,
                                how.products),
                 output);
}

/// The reverse of `windows_along`, for the axes (tap, window) of the given axis of space: each
/// place sums the taps that met it.
Formula overlaid(const Correlation& it, const Formula& windows, int space) {
  const int axis = space + 2;
  const std::int64_t taps = windows->shape[axis], count = windows->shape[axis + 1],
                     stride = it.stride[space];
  const Formula tap = laid_along(iota(taps), 0, 2);
  const Formula start = operate(
      Op::subtract,
      operate(Op::add, iota(it.shapes[Correlation::signal][axis]), Literal(it.padding[space])),
      operate(Op::multiply, tap, Literal(it.dilation[space])));
  const Formula window =
      operate(Op::maximum,
              operate(Op::minimum, operate(Op::divide, start, Literal(stride)), Literal(count - 1)),
              Literal(0));
  const Formula meets = operate(Op::equal, operate(Op::multiply, window, Literal(stride)), start);
  const Shape others = taken_shape(windows->shape, {}, axis);
  const Formula all =
      gather(reshape(windows, taken_shape(others, {taps * count}, axis)),
             operate(Op::add, operate(Op::multiply, tap, Literal(count)), window), axis);
  Shape aligned = meets->shape;
  aligned.resize(all->shape.size() - axis, 1);
  const Formula sums =
      reduce(Reduction::sum, operate(Op::where, reshape(meets, aligned), all, Literal(false)),
             Axes{axis}, 0);
  return reshape(convert(sums, windows->type), taken_shape(all->shape, {}, axis));
}

/// With a stride, `signal_from` would multiply mostly zeros.
Formula signal_by_products(const Convolution& how, const Formula& filter, const Formula& output) {
  const Correlation& it = how.geometry;
  const int rank = it.stride.rank();
  const Type type = is_half(filter->type) ? Type::f32 : filter->type;
  const Formula weights =
      swapped(reshape(convert(filter, type), {it.groups, filter->shape[0] / it.groups, -1}));
  Axes order{0, 1};
  for (int axis = 0; axis < 2 * rank; ++axis) order.push_back(2 + axis / 2 + axis % 2 * rank);
  const std::int64_t each = std::max<std::int64_t>(samples_at_once(it), 1);
  Formulas parts;
  for (std::int64_t first = 0; first < output->shape[0]; first += each) {
    const Formula some =
        convert(part_along(output, 0, first, std::min(first + each, output->shape[0])), type);
    Formula windows = matrix_product(
        weights, reshape(some, {some->shape[0], it.groups, weights->shape[2], -1}), how.products);
    windows = reshape(windows, extended(extended({some->shape[0], -1}, space_of(filter->shape)),
                                        space_of(output->shape)));
    windows = reindex(windows, permute_map(windows->shape, order));
    for (int space = 0; space < rank; ++space) windows = overlaid(it, windows, space);
    parts.push_back(convert(windows, filter->type));
  }
  return concatenate(std::move(parts), 0);
}

}  // namespace

Formula convolution_on(Device device, Convolution how, const Formula& first,
                       const Formula& second) {
  const Correlation& it = how.geometry;
  const bool is_real_float = kind_of(first->type) == Kind::floating;
  const auto is_countable = [](const Shape& shape) { return count_of(shape) <= INT32_MAX; };
  if (is_real_float && std::ranges::all_of(it.shapes, is_countable) &&
      chooses_library(how.preference, Setting::conv, Service::correlations, device))
    return make_op<ConvolutionCallOp>({it, true, how.products.allows_tf32}, {first, second});

  how.preference = Preference::own;
  if (it.result == Correlation::signal && std::ranges::max(it.stride) > 1)
    return signal_by_products(how, first, second);
  if (it.result != Correlation::output) return as_forward(how, first, second);
  const Formula signal = padded_in_space(first, it.padding, false);
  const Shape &filter = second->shape, &output = it.shapes[Correlation::output];
  const std::int64_t outputs = filter[0] / it.groups, taps = count_of(filter) / filter[0];
  if (outputs <= max_direct_outputs &&
      taps <= (outputs == 1 ? max_depthwise_taps : max_direct_taps))
    return directly(it, signal, second);
  // The CPU's kernel copies the filter. A product copies the windows, unless there is one tap.
  const bool suits_blas = count_of(output) / output[1] < outputs || count_of(space_of(filter)) == 1;
  if (device.is_cpu() && is_real_float &&
      !(suits_blas &&
        chooses_library(how.products.preference, Setting::matmul, Service::products, device)))
    return by_host_kernel(how, first, second);
  return by_products(how, signal, second);
}

}  // namespace weft::detail
