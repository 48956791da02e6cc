// Divides a separable filter into passes, and writes what their kernels share.
#include "ops/ndimage/kernels/pass.hpp"

#include "core/layout.hpp"
#include "ops/ndimage/separable.hpp"

namespace weft::detail {

FilterLineArguments::FilterLineArguments(StepWriter& out, const FilterLine& line, PadMode mode)
    : weights(out.bound("weights", line.weights.layout.type, ir::Passing::read_pointer,
                        line.weights.slot, line.weights.offset)),
      extent(out.number("extent", line.extent)),
      taps(out.number("taps", line.taps)),
      before(out.number("before", line.before)),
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

void schedule_separable(const SeparableFilter& filter, const std::vector<BufferRef>& buffers,
                        const Target& target, Plan& plan) {
  const Layout& layout = buffers.back().layout;
  const std::size_t count = filter.axes.size();
  const auto line = [&](std::size_t i) {
    const std::int64_t axis = filter.axes[i];
    return FilterLine{buffers[i + 1], layout.shape[axis], filter.box.size[axis],
                      filter.box.before[axis]};
  };
  const auto inner_of = [&](std::size_t i) {
    std::int64_t inner = 1;
    for (std::int64_t axis = filter.axes[i] + 1; axis < layout.shape.rank(); ++axis)
      inner *= layout.shape[axis];
    return inner;
  };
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
    (target.has_groups() ? schedule_gpu_filter : schedule_cpu_filter)(pass, target, plan);
    source = pass.result;
  }
}

}  // namespace weft::detail
