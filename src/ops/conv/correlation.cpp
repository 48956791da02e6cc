// The rules of a convolution. Its output, signal and filter are each a convolution of the other
// two, so its derivatives are convolutions too.
#include "ops/conv/correlation.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "ops/matmul/contraction.hpp"

namespace weft::detail {
namespace {

Formula with_axes_swapped(const Formula& x, int first, int second) {
  return reindex(x, swap_axes_map(x->shape, first, second));
}

Formula forward(Convolution conv, const Formula& signal, const Formula& filter) {
  conv.geometry = forward_geometry(conv.geometry, signal->shape, filter->shape);
  return correlated(conv, signal, filter);
}

/// A transposed convolution: correlates the output, dilated by the stride, with the flipped filter.
Formula signal_from(Convolution conv, const Formula& filter, const Formula& output) {
  Correlation& geometry = conv.geometry;
  const Shape& signal = geometry.shapes[Correlation::signal];
  Shape full = output->shape;
  IndexMap targets = identity_map(full);
  Axes space;
  for (int axis = 2; axis < full.rank(); ++axis) {
    const std::int64_t reach = (filter->shape[axis] - 1) * geometry.dilation[axis - 2];
    targets.sources[axis] = {reach, geometry.stride[axis - 2], axis};
    full[axis] = signal[axis] + 2 * geometry.padding[axis - 2] + reach;
    space.push_back(axis);
  }
  Formula dilated =
      plain_node(node::Update{targets}, output->type, full, {zeros_of(output->type, full), output});
  for (int axis = 2; axis < full.rank(); ++axis) {
    dilated = part_along(dilated, axis, geometry.padding[axis - 2],
                         full[axis] - geometry.padding[axis - 2]);
    geometry.padding[axis - 2] = 0;
    geometry.stride[axis - 2] = 1;
  }
  const Shape taps = space_of(filter->shape);
  const std::int64_t outputs = filter->shape[0] / geometry.groups;
  const Formula grouped = reshape(reindex(filter, flip_map(filter->shape, space)),
                                  extended({geometry.groups, outputs, filter->shape[1]}, taps));
  return forward(conv, dilated,
                 reshape(with_axes_swapped(grouped, 1, 2), extended({signal[1], outputs}, taps)));
}

/// The signal is correlated with the output. The batch and the channels swap roles, and so do the
/// stride and the dilation.
Formula filter_from(Convolution conv, const Formula& signal, const Formula& output) {
  Correlation& geometry = conv.geometry;
  const Shape filter = geometry.shapes[Correlation::filter], space = space_of(signal->shape);
  const Formula grouped =
      reshape(signal, extended({signal->shape[0], geometry.groups, filter[1]}, space));
  std::swap(geometry.stride, geometry.dilation);
  Formula all =
      forward(conv, reshape(with_axes_swapped(grouped, 0, 2), extended({filter[1], -1}, space)),
              with_axes_swapped(output, 0, 1));
  for (int axis = 2; axis < filter.rank(); ++axis) all = part_along(all, axis, 0, filter[axis]);
  return with_axes_swapped(all, 0, 1);
}

/// The array in the role `wanted`, from the node's result or its cotangent, and the third array.
Formula correlated_for(Convolution conv, Correlation::Role wanted, const Formula& result,
                       const Formula& third) {
  const int given = std::exchange(conv.geometry.result, wanted);
  return given < 3 - wanted - given ? correlated(conv, result, third)
                                    : correlated(conv, third, result);
}

/// The elements of the operand in `role` that a region of the result reads. They are found by
/// correlating the region's mask with ones. The axes that this need not tell apart get extent 1.
Region correlation_reads(Convolution conv, Correlation::Role role, const Region& live) {
  Correlation& geometry = conv.geometry;
  const Shape whole = geometry.shapes[role];
  const std::int64_t groups = geometry.groups;
  // `sizes` are those of the batch, and of a group's input and output channels. Each of the three
  // belongs to two of the arrays.
  const auto grouped = [&](int of, const std::array<std::int64_t, 3>& sizes) {
    Shape shape = of == Correlation::filter ? Shape{groups, sizes[2], sizes[1]}
                                            : Shape{sizes[0], groups, sizes[1 + of / 2]};
    shape.append(geometry.shapes[of].data() + 2, geometry.shapes[of].size() - 2);
    return shape;
  };
  const Shape& filter = geometry.shapes[Correlation::filter];
  const std::array sizes{geometry.shapes[Correlation::signal][0], filter[1], filter[0] / groups};
  const int third = 3 - role - geometry.result;
  const int shared = third == Correlation::filter ? 0 : third == Correlation::output ? 1 : 2;
  std::array<std::int64_t, 3> kept{1, 1, 1};
  kept[shared] = sizes[shared];
  const Region given =
      live.reshaped(grouped(geometry.result, sizes)).reduced_to(grouped(geometry.result, kept));
  const Shape found = grouped(role, kept), full = grouped(role, sizes);
  geometry.shapes[Correlation::signal][0] = geometry.shapes[Correlation::output][0] = kept[0];
  geometry.shapes[Correlation::signal][1] = groups * kept[1];
  geometry.shapes[Correlation::filter][1] = kept[1];
  geometry.shapes[Correlation::filter][0] = geometry.shapes[Correlation::output][1] =
      groups * kept[2];
  conv.preference = Preference::own;
  const Formula counts = correlated_for(
      conv, role, reshape(convert(given.full_mask(), Type::f32), geometry.shapes[geometry.result]),
      broadcast(scalar(1, Type::f32, "grad"), geometry.shapes[third], "grad"));
  return (Region::all(full) & Region::Condition{reshape(is_less(0, counts), found)})
      .reshaped(whole);
}

class ConvolutionOp final : public ContractionOp<Convolution> {
 public:
  using ContractionOp::ContractionOp;

  const char* name() const override { return "conv"; }
  Inferred infer(std::span<const Formula> in) const override {
    return {in[0]->type, geometry.shapes[geometry.result]};
  }
  Formula select_implementation(const Formula& node, Device device) const override {
    return convolution_on(device, *this, node->operands[0], node->operands[1]);
  }

  Cotangents vjp(const BackwardStep& step, const Cotangents& g) const override {
    const LineLiveness live(step, g[0]);
    const auto reads = [&](int role) {
      return [this, role](const Region& region) {
        return correlation_reads(*this, static_cast<Correlation::Role>(role), region);
      };
    };
    Cotangents given;
    for (int role = 0; role < 3; ++role) {
      if (role == geometry.result) continue;
      const std::size_t i = given.size();
      const Formula other =
          operate(Op::conj, live.operand(1 - i, reads(3 - role - geometry.result)));
      given.push_back(live.cotangent(
          i, correlated_for(*this, static_cast<Correlation::Role>(role), g[0].value, other),
          reads(role)));
    }
    return given;
  }

  /// Replicas that share the filter make a larger batch. Otherwise each has groups of its own.
  Formulas batch(const BatchStep& step) const override {
    const std::size_t filter = geometry.result == Correlation::signal ? 0 : 1;
    const bool shares_filter = geometry.result != Correlation::filter && !step.is_batched[filter];
    const auto axis_of = [&](int role) {
      return shares_filter || role == Correlation::filter ? 0 : 1;
    };
    Convolution all = *this;
    if (!shares_filter) all.geometry.groups *= step.count;
    Formulas in;
    for (int role = 0; role < 3; ++role) {
      if (shares_filter && role == Correlation::filter) {
        in.push_back(step.operands[filter]);
        continue;
      }
      all.geometry.shapes[role][axis_of(role)] *= step.count;
      if (role != geometry.result)
        in.push_back(merged_into(step.batched(in.size()), axis_of(role)));
    }
    return {split_from(correlated(all, in[0], in[1]), axis_of(geometry.result), step.count)};
  }

  Formula decompose(const Formula& node) const override {
    return has_hlo(*node) ? nullptr : as_forward(*this, node->operands[0], node->operands[1]);
  }
  bool has_hlo(const Node& /*node*/) const override {
    return geometry.result == Correlation::output;
  }
  hlo::Arrays to_hlo(const Node& node, const hlo::Arrays& in) const override {
    std::vector<std::string> pairs;
    for (const std::int64_t width : geometry.padding) pairs.push_back(text("[{0}, {0}]", width));
    const auto write = [&](const auto& signal, const auto& filter, const auto& precision) {
      return signal.writer->op(
          "convolution", {signal, filter}, signal.type, node.shape,
          text("window_strides = {0}, rhs_dilation = {1}, padding = dense<[{2}]> : "
               "tensor<{3}x2xi64>, "
               "dimension_numbers = #stablehlo.conv<[b, f, {4}]x[o, i, {4}]->[b, f, {4}]>, "
               "feature_group_count = {5} : i64, batch_group_count = 1 : i64, {6}",
               hlo::array_attribute(geometry.stride), hlo::array_attribute(geometry.dilation),
               join(pairs, ", "), pairs.size(), hlo::listed(natural_order(geometry.stride.rank())),
               geometry.groups, precision));
    };
    return export_contraction(node, in, products.allows_tf32, write);
  }
};

}  // namespace

Formula correlated(const Convolution& conv, const Formula& first, const Formula& second) {
  if (count_of(first->shape) == 0 || count_of(second->shape) == 0)
    return zeros_of(first->type, conv.geometry.shapes[conv.geometry.result]);
  return make_op<ConvolutionOp>(conv, {first, second});
}

Correlation forward_geometry(Correlation geometry, const Shape& signal, const Shape& filter) {
  geometry.shapes = {signal, filter, Shape{signal[0], filter[0]}};
  for (int axis = 0; axis < geometry.stride.rank(); ++axis) {
    const std::int64_t positions = signal[axis + 2] + 2 * geometry.padding[axis] -
                                   (filter[axis + 2] - 1) * geometry.dilation[axis];
    geometry.shapes[Correlation::output].push_back(divide_up(positions, geometry.stride[axis]));
  }
  geometry.result = Correlation::output;
  return geometry;
}

Formula as_forward(const Convolution& conv, const Formula& first, const Formula& second) {
  return (conv.geometry.result == Correlation::signal ? signal_from : filter_from)(conv, first,
                                                                                   second);
}

Shape space_of(const Shape& shape) {
  Shape space;
  space.append(shape.data() + 2, shape.size() - 2);
  return space;
}

Formula padded_in_space(const Formula& x, const Shape& widths, Literal border) {
  Shape both{0, 0, 0, 0};
  for (const std::int64_t width : widths) both = extended(both, {width, width});
  return std::ranges::max(widths) == 0
             ? x
             : pad(x, both, PadMode::constant, scalar(border, x->type, "pad"));
}

}  // namespace weft::detail
