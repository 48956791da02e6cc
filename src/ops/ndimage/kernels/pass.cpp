// Divides a separable filter into passes and a box into lines, and writes what their kernels share.
#include "ops/ndimage/kernels/pass.hpp"

#include <algorithm>

#include "core/layout.hpp"
#include "ops/ndimage/box_correlation.hpp"
#include "ops/ndimage/separable.hpp"

namespace weft::detail {

FilterLineArguments::FilterLineArguments(StepWriter& out, const FilterLine& line, PadMode mode)
    : weights(out.bound("weights", line.weights.layout.type, ir::Passing::read_pointer,
                        line.weights.slot, line.weights.offset)),
      extent(out.number("extent", line.extent)),
      taps(out.number("taps", line.taps)),
      before(out.number("before", line.before)),
      first_weight(out.index(0)),
      weight_step(out.index(1)),
      skips_zeros(line.skips_zeros),
      mode_(mode) {
  if (mode == PadMode::constant || mode == PadMode::edge) return;
  const std::int64_t period = mode == PadMode::wrap        ? line.extent
                              : mode == PadMode::symmetric ? 2 * line.extent
                                                           : 2 * line.extent - 2;
  period_ = out.divisor("period", std::max<std::int64_t>(period, 1));
  bias_ = out.number("bias", round_up(line.before, std::max<std::int64_t>(period, 1)));
}

ir::Value FilterLineArguments::position(ir::Value index) const {
  if (!period_) return ir::minimum(ir::maximum(index, 0), extent - 1);
  const ir::Value period = period_->value, raised = index + bias_;
  const ir::Value phase = raised - period_->divide(raised) * period;
  if (mode_ == PadMode::wrap) return phase;
  return ir::minimum(phase, period - (mode_ == PadMode::symmetric ? 1 : 0) - phase);
}

FilterArrays::FilterArrays(StepWriter& out, const FilterPass& pass)
    : type_(pass.result.layout.type),
      source_(out, "in", pass.source),
      result_(out, "out", pass.result, ir::Passing::write_pointer) {
  if (pass.cval) cval_ = ElementMemory(out, "cval", *pass.cval).load(out.index(0)).real;
  else if (pass.mode == PadMode::constant) cval_ = out.constant(type_, 0);
}

ir::Value FilterArrays::load(ir::Value index) const {
  return ir::convert(source_.load(index), type_).real;
}

ir::Value FilterArrays::or_border(ir::Value value, ir::Value index, ir::Value position) const {
  return cval_ ? ir::select(ir::equal(index, position), value, *cval_) : value;
}

std::int64_t elements_after(const Shape& shape, std::int64_t axis) {
  std::int64_t count = 1;
  while (++axis < shape.rank()) count *= shape[axis];
  return count;
}

std::vector<ir::Value> filter_coordinates(StepWriter& out, ir::Value number, const Shape& shape) {
  std::vector<ir::Value> coordinates(shape.size());
  for (int axis = shape.rank() - 1; axis > 0; --axis) {
    const Divisor extent = out.divisor("extent", shape[axis]);
    const ir::Value rest = extent.divide(number);
    coordinates[axis] = number - rest * extent.value;
    number = rest;
  }
  if (!shape.empty()) coordinates[0] = number;
  return coordinates;
}

ir::Value FilterBox::input_offset(StepWriter& out, std::span<const ir::Value> coordinates) const {
  ir::Value offset = out.index(0);
  for (std::int64_t i = 0; i < std::ssize(coordinates); ++i)
    offset =
        offset + coordinates[i] * out.number("stride", elements_after(pass.source.layout.shape, i));
  return offset;
}

void FilterBox::for_each_line(
    StepWriter& out, FilterLineArguments line,
    const std::function<void(const FilterLineArguments&, ir::Value)>& body) const {
  const Shape& size = pass.down->weights.layout.shape;
  line.weight_step = out.number("weight_step", elements_after(size, axis));
  const std::function<void(int, ir::Value)> visit = [&](int other, ir::Value offset) {
    if (other == size.rank()) return body(line, offset);
    if (other == axis || size[other] == 1) return visit(other + 1, offset);
    const ir::Value stride = out.number("stride", elements_after(pass.source.layout.shape, other));
    const ir::Value step = out.number("step", elements_after(size, other)),
                    first = line.first_weight;
    out.loop(0, out.number("size", size[other]), 1, [&](ir::Value tap) {
      line.first_weight = first + tap * step;
      visit(other + 1, offset + tap * stride);
    });
  };
  visit(0, out.index(0));
}

void schedule_box_correlation(const std::vector<BufferRef>& buffers, bool skips_zeros,
                              const Target& target, Plan& plan) {
  const Shape &padded = buffers[0].layout.shape, &size = buffers[1].layout.shape;
  // A GPU's lines avoid the last axis, along which its items lie. The CPU's follow its vectors.
  int axis = size.rank() - 1;
  while (axis > 0 && size[axis] == 1) --axis;
  const auto* const longest = std::max_element(size.begin(), size.begin() + axis);
  if (target.has_groups() && *longest > 1) axis = static_cast<int>(longest - size.begin());
  const FilterLine line{buffers[1], padded[axis], size[axis], 0, skips_zeros};
  const std::int64_t inner = elements_after(buffers[2].layout.shape, axis);
  const FilterBox box{{buffers[0], buffers[2], {}, PadMode::edge, 1, line, {}, inner}, axis};
  if (target.has_groups()) schedule_gpu_filter(box, target, plan);
  else schedule_cpu_filter(box, target, plan);
}

void schedule_separable(const SeparableFilter& filter, const std::vector<BufferRef>& buffers,
                        const Target& target, Plan& plan) {
  const Layout& layout = buffers.back().layout;
  const std::size_t count = filter.axes.size();
  const auto line = [&](std::size_t i) {
    const std::int64_t axis = filter.axes[i];
    return FilterLine{buffers[i + 1], layout.shape[axis], filter.box.size[axis],
                      filter.box.before[axis], filter.skips_zeros};
  };
  const auto inner_of = [&](std::size_t i) { return elements_after(layout.shape, filter.axes[i]); };
  const std::optional<BufferRef> cval =
      buffers.size() > count + 2 ? std::optional(buffers[count + 1]) : std::nullopt;

  BufferRef source = buffers[0];
  for (std::size_t i = 0; i < count; ++i) {
    const std::int64_t outer = count_of(layout.shape) / inner_of(i) / line(i).extent;
    FilterPass pass{source, buffers.back(), cval, filter.box.mode, outer, {}, {}, 0};
    if (target.has_groups() && i + 1 < count && filter.axes[i + 1] == filter.axes[i] + 1 &&
        fuses_in_filter_tile(line(i + 1), inner_of(i + 1))) {
      pass.down = line(i);
      pass.across = line(++i);
    } else {
      const bool is_across = target.has_groups()
                                 ? fits_filter_tile(line(i), inner_of(i), layout.type, target)
                                 : inner_of(i) < min_filter_lanes;
      (is_across ? pass.across : pass.down) = line(i);
    }
    pass.inner = inner_of(i);
    if (i + 1 < count) pass.result = {plan.add_temporary(byte_count(layout)), layout};
    if (target.has_groups()) schedule_gpu_filter(pass, target, plan);
    else schedule_cpu_filter(pass, target, plan);
    source = pass.result;
  }
}

}  // namespace weft::detail
