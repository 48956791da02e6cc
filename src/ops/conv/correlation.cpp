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

Formula forward(Convolution how, const Formula& signal, const Formula& filter) {
  how.geometry = forward_geometry(how.geometry, signal->shape, filter->shape);
  return correlated(how, signal, filter);
}

/// The output, spread out by the stride, meets the filter turned round.
Formula signal_from(Convolution how, const Formula& filter, const Formula& output) {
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
Formula filter_from(Convolution how, const Formula& signal, const Formula& output) {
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

/// The array in the role `wanted`, from the node's result or its cotangent, and the third array.
Formula correlated_for(Convolution how, Correlation::Role wanted, const Formula& result,
                       const Formula& third) {
  const int given = std::exchange(how.geometry.result, wanted);
  return given < 3 - wanted - given ? correlated(how, result, third)
                                    : correlated(how, third, result);
}

/// The elements of the operand in a role that a region of the result reads. They are found by a
/// correlation of the mask with ones, in which the channels that need not be told apart are one.
Region correlation_reads(Convolution how, Correlation::Role role, const Region& live) {
  Correlation& it = how.geometry;
  const Shape whole = it.shapes[role];
  const std::int64_t groups = it.groups;
  // The extents of the batch, and of a group's input and output channels. Two arrays have each.
  const auto grouped = [&](int of, const std::array<std::int64_t, 3>& sizes) {
    Shape shape = of == Correlation::filter ? Shape{groups, sizes[2], sizes[1]}
                                            : Shape{sizes[0], groups, sizes[1 + of / 2]};
    shape.append(it.shapes[of].data() + 2, it.shapes[of].size() - 2);
    return shape;
  };
  const Shape& filter = it.shapes[Correlation::filter];
  const std::array sizes{it.shapes[Correlation::signal][0], filter[1], filter[0] / groups};
  const int third = 3 - role - it.result;
  const int shared = third == Correlation::filter ? 0 : third == Correlation::output ? 1 : 2;
  std::array<std::int64_t, 3> few{1, 1, 1};
  few[shared] = sizes[shared];
  const Region given = live.reshaped(grouped(it.result, sizes)).reduced_to(grouped(it.result, few));
  const Shape found = grouped(role, few), spread = grouped(role, sizes);
  it.shapes[Correlation::signal][0] = it.shapes[Correlation::output][0] = few[0];
  it.shapes[Correlation::signal][1] = groups * few[1];
  it.shapes[Correlation::filter][1] = few[1];
  it.shapes[Correlation::filter][0] = it.shapes[Correlation::output][1] = groups * few[2];
  how.preference = Preference::own;
  const Formula counts = correlated_for(
      how, role, reshape(convert(given.full_mask(), Type::f32), it.shapes[it.result]),
      broadcast(scalar(1, Type::f32, "grad"), it.shapes[third], "grad"));
  return (Region::all(spread) & Region::Condition{reshape(is_less(0, counts).formula, found)})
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

  Formula decompose(const Formula& node) const override {
    return has_hlo(*node) ? nullptr : as_forward(*this, node->operands[0], node->operands[1]);
  }
  bool has_hlo(const Node& /*node*/) const override {
    return geometry.result == Correlation::output;
  }
  hlo::Arrays to_hlo(const Node& node, const hlo::Arrays& in) const override {
    std::vector<std::string> pairs;
    for (const std::int64_t width : geometry.padding) pairs.push_back(text("[{0}, {0}]", width));
    const auto write = [&](const hlo::Value& signal, const hlo::Value& filter,
                           const auto& precision) {
      return signal.writer->op(
          "convolution", {signal, filter}, signal.type, node.shape,
          text("window_strides = {0}, rhs_dilation = {1}, padding = dense<[{2}]> : "
               "tensor<{3}x2xi64>, "
               "dimension_numbers = #stablehlo.conv<[b, f, {4}]x[o, i, {4}]->[b, f, {4}]>, "
               "feature_group_count = {5} : i64, batch_group_count = 1 : i64, {6}",
               hlo::array_attribute(geometry.stride), hlo::array_attribute(geometry.dilation),
               join(pairs, ", "), pairs.size(), listed(natural_order(geometry.stride.rank())),
               geometry.groups, precision));
    };
    return export_contraction(node, in, products.allows_tf32, write);
  }
};

}  // namespace

Formula correlated(const Convolution& how, const Formula& first, const Formula& second) {
  if (count_of(first->shape) == 0 || count_of(second->shape) == 0)
    return zeros_of(first->type, how.geometry.shapes[how.geometry.result]);
  return make_op<ConvolutionOp>(how, {first, second});
}

Correlation forward_geometry(Correlation it, const Shape& signal, const Shape& filter) {
  it.shapes = {signal, filter, Shape{signal[0], filter[0]}};
  for (int axis = 0; axis < it.stride.rank(); ++axis) {
    const std::int64_t room =
        signal[axis + 2] + 2 * it.padding[axis] - (filter[axis + 2] - 1) * it.dilation[axis];
    it.shapes[Correlation::output].push_back(divide_up(room, it.stride[axis]));
  }
  it.result = Correlation::output;
  return it;
}

Formula as_forward(const Convolution& how, const Formula& first, const Formula& second) {
  return (how.geometry.result == Correlation::signal ? signal_from : filter_from)(how, first,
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
