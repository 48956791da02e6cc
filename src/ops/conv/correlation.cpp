// Convolutions as nodes, and in terms of other nodes.
#include "ops/conv/correlation.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "graph/indexing.hpp"

namespace weft::detail {
namespace {

/// Of the matrix of windows, at a time.
constexpr std::int64_t max_window_elements = 1 << 26;

Shape space_of(const Shape& shape) {
  Shape space;
  space.append(shape.data() + 2, shape.size() - 2);
  return space;
}

Formula with_axes_swapped(const Formula& x, int first, int second) {
  return reindex(x, swap_axes_map(x->shape, first, second));
}

Formula forward(node::Correlate how, const Formula& signal, const Formula& filter) {
  Correlation& it = how.geometry;
  it.shapes = {signal->shape, filter->shape, Shape{signal->shape[0], filter->shape[0]}};
  for (int axis = 0; axis < it.stride.rank(); ++axis) {
    const std::int64_t room = signal->shape[axis + 2] + 2 * it.padding[axis] -
                              (filter->shape[axis + 2] - 1) * it.dilation[axis];
    it.shapes[Correlation::output].push_back(divide_up(room, it.stride[axis]));
  }
  it.result = Correlation::output;
  return correlated(how, signal, filter);
}

/// The output, spread out by the stride, meets the filter turned round.
Formula signal_from(node::Correlate how, const Formula& filter, const Formula& output) {
  Correlation& it = how.geometry;
  const Shape& signal = it.shapes[Correlation::signal];
  Shape spread = output->shape;
  IndexMap places = identity_map(spread);
  Axes space;
  for (int axis = 2; axis < spread.rank(); ++axis) {
    const std::int64_t reach = (filter->shape[axis] - 1) * it.dilation[axis - 2];
    places.sources[axis] = {reach, it.stride[axis - 2], axis};
    spread[axis] = signal[axis] + 2 * it.padding[axis - 2] + reach;
    space.push_back(axis);
  }
  Formula wide = plain_node(node::Update{places}, output->type, spread,
                            {zeros_of(output->type, spread), output});
  for (int axis = 2; axis < spread.rank(); ++axis) {
    wide = part_along(wide, axis, it.padding[axis - 2], spread[axis] - it.padding[axis - 2]);
    it.padding[axis - 2] = 0;
    it.stride[axis - 2] = 1;
  }
  const Shape taps = space_of(filter->shape);
  const std::int64_t outputs = filter->shape[0] / it.groups;
  const Formula grouped = reshape(reindex(filter, flip_map(filter->shape, space)),
                                  extended({it.groups, outputs, filter->shape[1]}, taps));
  return forward(how, wide,
                 reshape(with_axes_swapped(grouped, 1, 2), extended({signal[1], outputs}, taps)));
}

/// The batch and the channels change places, and so do the stride and the dilation.
Formula filter_from(node::Correlate how, const Formula& signal, const Formula& output) {
  Correlation& it = how.geometry;
  const Shape filter = it.shapes[Correlation::filter], space = space_of(signal->shape);
  const Formula grouped =
      reshape(signal, extended({signal->shape[0], it.groups, filter[1]}, space));
  std::swap(it.stride, it.dilation);
  Formula all =
      forward(how, reshape(with_axes_swapped(grouped, 0, 2), extended({filter[1], -1}, space)),
              with_axes_swapped(output, 0, 1));
  for (int axis = 2; axis < filter.rank(); ++axis) all = part_along(all, axis, 0, filter[axis]);
  return with_axes_swapped(all, 0, 1);
}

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

Formula by_host_kernel(node::Correlate how, Formula signal, const Formula& filter) {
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
  return convert(forward(std::move(how), signal, convert(filter, type)), given);
}

/// How many samples' windows to hold at a time.
std::int64_t samples_at_once(const Correlation& it) {
  const Shape& filter = it.shapes[Correlation::filter];
  return max_window_elements / (count_of(space_of(it.shapes[Correlation::output])) * it.groups *
                                (count_of(filter) / filter[0]));
}

/// The signal is padded.
Formula by_products(node::Correlate how, const Formula& signal, const Formula& filter) {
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
  return reshape(
      matrix_product(reshape(filter, {it.groups, output[1] / it.groups, -1}), windows, how.method),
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
Formula signal_by_products(const node::Correlate& how, const Formula& filter,
                           const Formula& output) {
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
        weights, reshape(some, {some->shape[0], it.groups, weights->shape[2], -1}), how.method);
    windows = reshape(windows, extended(extended({some->shape[0], -1}, space_of(filter->shape)),
                                        space_of(output->shape)));
    windows = reindex(windows, permute_map(windows->shape, order));
    for (int space = 0; space < rank; ++space) windows = overlaid(it, windows, space);
    parts.push_back(convert(windows, filter->type));
  }
  return concatenate(std::move(parts), 0);
}

}  // namespace

Formula correlated(const node::Correlate& how, const Formula& first, const Formula& second) {
  const Shape& shape = how.geometry.shapes[how.geometry.result];
  if (count_of(first->shape) == 0 || count_of(second->shape) == 0)
    return zeros_of(first->type, shape);
  return plain_node(how, first->type, shape, {first, second});
}

Formula as_forward(const Formula& node) {
  const node::Correlate& how = *node->as<node::Correlate>();
  if (how.geometry.result == Correlation::output) return node;
  return (how.geometry.result == Correlation::signal ? signal_from : filter_from)(
      how, node->operands[0], node->operands[1]);
}

Formula without_library(const Formula& node) {
  const node::Correlate& how = *node->as<node::Correlate>();
  const Correlation& it = how.geometry;
  if (it.result == Correlation::signal && std::ranges::max(it.stride) > 1)
    return signal_by_products(how, node->operands[0], node->operands[1]);
  if (it.result != Correlation::output) {
    // Stand-ins keep the rewrite from walking all that the operands come from.
    const Formulas own{make_parameter(node->type, node->operands[0]->shape),
                       make_parameter(node->type, node->operands[1]->shape)};
    const Formulas plain = rewritten({as_forward(remade(node, own))}, [](const Formula& part) {
      return part->as<node::Correlate>() != nullptr ? without_library(part) : part;
    });
    return substituted(plain, own, node->operands)[0];
  }
  const Formula signal = padded_in_space(node->operands[0], it.padding, false);
  const Formula& filter = node->operands[1];
  const bool is_small =
      count_of(filter->shape) <= (filter->shape[0] == it.groups ? 256 : 32) * filter->shape[0] &&
      filter->shape[0] <= 4 * it.groups;
  if (is_small) return directly(it, signal, filter);
  // The host's kernel copies the filter, and a product the windows, unless there is one tap.
  const bool has_few_windows = count_of(node->shape) / node->shape[1] < node->shape[1] / it.groups;
  const bool is_product =
      how.method.has_library && (has_few_windows || count_of(space_of(filter->shape)) == 1);
  if (!how.method.has_groups && kind_of(node->type) == Kind::floating && !is_product)
    return by_host_kernel(how, node->operands[0], filter);
  return by_products(how, signal, filter);
}

Formula windows_along(const Formula& x, int axis, std::int64_t size, std::int64_t stride,
                      std::int64_t dilation) {
  const std::int64_t count = divide_up(x->shape[axis] - (size - 1) * dilation, stride);
  if (size == stride && dilation == 1)
    return reshape(part_along(x, axis, 0, count * size),
                   taken_shape(x->shape, {count, size}, axis));
  return gather(
      x,
      operate(Op::add, operate(Op::multiply, laid_along(iota(count), 0, 2), Literal(stride)),
              operate(Op::multiply, iota(size), Literal(dilation))),
      axis);
}

std::optional<std::int64_t> reach_of_windows(const Node& gather) {
  const auto skip_moves = [](const Node* node) {
    while (is_broadcast(*node) || keeps_order(*node)) node = node->operands[0].get();
    return node;
  };
  const auto is_apply = [](const Node& node, Op op) {
    return node.as<node::Apply>() != nullptr && node.as<node::Apply>()->op == op;
  };
  const Node& positions = *skip_moves(gather.operands[1].get());
  if (!is_apply(positions, Op::add)) return std::nullopt;
  std::array<std::int64_t, 2> counts{}, steps{};
  for (std::size_t i = 0; i < 2; ++i) {
    const Node& term = *positions.operands[i];
    if (!is_apply(term, Op::multiply)) return std::nullopt;
    const auto* step = term.operands[1]->as<node::Argument>();
    if (step == nullptr || skip_moves(term.operands[0].get())->as<node::Iota>() == nullptr)
      return std::nullopt;
    counts[i] = count_of(term.shape);
    std::memcpy(&steps[i], step->bits.data(), sizeof steps[i]);
  }
  if (positions.shape != Shape{counts[0], counts[1]} || steps[1] != 1 || steps[0] > counts[1])
    return std::nullopt;
  return (counts[0] - 1) * steps[0] + counts[1];
}

Formula padded_in_space(const Formula& x, const Shape& widths, Literal border) {
  Shape both{0, 0, 0, 0};
  for (const std::int64_t width : widths) both = extended(both, {width, width});
  return std::ranges::max(widths) == 0
             ? x
             : pad(x, both, PadMode::constant, scalar(border, x->type, "pad"));
}

}  // namespace weft::detail
