// Chooses between Weft's own kernel and the device's library, and cuts a transform into the parts
// that the chosen one can take.
#include <algorithm>
#include <cmath>

#include "device/vendor/fft.hpp"
#include "ops/fft/kernels/schedule.hpp"
#include "ops/op.hpp"
#include "support/float_mode.hpp"

namespace weft::detail {
namespace {

constexpr int max_library_axes = 3;
/// Up to these bounds a transform takes microseconds on a GPU, and a library needs 60 ms to plan
/// it, so Weft's own kernel gets it. Samples count once for each transformed axis.
constexpr std::int64_t max_own_samples = 1 << 20;
constexpr std::int64_t longest_own_line = 1 << 14;

/// A transform along one axis, by Weft's own kernel.
class OwnFourierOp final : public OpDefWith<Transform> {
 public:
  using OpDefWith::OpDefWith;

  const char* name() const override { return "fft"; }
  Inferred infer(std::span<const Formula> in) const override {
    return transformed_like(*this, *in[0]);
  }
  Traits traits() const override { return {.runs_in_place = true}; }
  bool accepts(std::span<const BufferRef> buffers, const Target& /*target*/) const override {
    // The operand is tried against a dense result, which can always be had.
    const Layout& source = buffers[0].layout;
    return buffers.back().offset == 0 &&
           has_few_batch_axes(*this, source,
                              buffers.size() > 1 ? buffers[1].layout : dense_result(source));
  }
  void schedule(const std::vector<BufferRef>& buffers, const Target& target,
                Plan& plan) const override {
    schedule_fourier(*this, buffers[0], buffers[1], target, plan);
  }

 private:
  Layout dense_result(const Layout& source) const {
    const auto [type, shape] = transformed_like(*this, *make_parameter(source.type, source.shape));
    return dense_layout(type, shape);
  }
};

class LibraryFourierOp final : public OpDefWith<LibraryTransform> {
 public:
  using OpDefWith::OpDefWith;

  const char* name() const override { return "fft"; }
  Inferred infer(std::span<const Formula> in) const override {
    Shape shape = in[0]->shape;
    shape[first_axis + axes - 1] = kind == FourierKind::rfft ? bins_of(length) : length;
    return {type_after(kind, in[0]->type), shape};
  }
  Traits traits() const override {
    return {.clobbers_operands = kind == FourierKind::irfft || !preserves_source,
            .runs_in_place = true};
  }
  void schedule(const std::vector<BufferRef>& buffers, const Target& target,
                Plan& plan) const override {
    schedule_fourier(*this, buffers[0], buffers[1], target, plan);
  }
};

/// In samples, for each of the transform's axes.
Shape lengths_of(const Transform& transform, const Shape& operand) {
  Shape lengths;
  for (const std::int64_t axis : transform.axes) lengths.push_back(operand[axis]);
  lengths.back() = transform.rows->samples;
  return lengths;
}

Formula permuted(Formula formula, const Axes& order) {
  if (std::ranges::is_sorted(order)) return formula;
  IndexMap map = permute_map(formula->shape, order);
  return reindex(std::move(formula), std::move(map));
}

Formula times(Formula formula, double factor) {
  if (factor == 1) return formula;
  // A complex product would turn an infinite part into NaN.
  const auto part = [&](Op op) {
    return operate(Op::multiply, operate(op, formula), Literal(factor));
  };
  return operate(Op::make_complex, part(Op::real), part(Op::imag));
}

/// The transformed axes go last, and the library takes them from there a block at a time.
class LibraryCutter {
 public:
  LibraryCutter(Formula operand, const FftCapabilities& capabilities)
      : formula_(std::move(operand)),
        capabilities_(capabilities),
        order_(natural_order(formula_->shape.rank())) {}

  /// `length` is that of the last of the axes.
  void apply(FourierKind kind, const Axes& axes, std::int64_t length) {
    const auto is_chosen = [&](std::int64_t axis) { return std::ranges::count(axes, axis) > 0; };
    int last = order_.rank() - 1;
    if (capabilities_.takes_blocks && !is_real(kind) && leads(axes)) {
      last = position_of(axes.back());
    } else {
      Axes order;
      for (const std::int64_t axis : order_) {
        if (!is_chosen(axis)) order.push_back(axis);
      }
      order.append(axes.data(), axes.size());
      arrange(order);
    }
    formula_ = make_op<LibraryFourierOp>(
        {kind, last - axes.rank() + 1, axes.rank(), length, capabilities_.preserves_source},
        {std::move(formula_)});
  }

  void scale(double factor) { formula_ = times(std::move(formula_), factor); }

  Formula finish() {
    Axes order = order_;
    std::ranges::sort(order);
    arrange(order);
    return formula_;
  }

 private:
  int position_of(std::int64_t axis) const {
    return static_cast<int>(std::ranges::find(order_, axis) - order_.begin());
  }

  /// Whether the axes are neighbours with no batch before them, so that one stride describes them.
  bool leads(const Axes& axes) const {
    const int first = position_of(axes[0]);
    return first + axes.rank() <= order_.rank() &&
           std::equal(axes.begin(), axes.end(), order_.begin() + first) &&
           std::count(formula_->shape.begin(), formula_->shape.begin() + first, 1) == first;
  }

  void arrange(const Axes& order) {
    Axes moves;
    for (const std::int64_t axis : order) moves.push_back(position_of(axis));
    formula_ = permuted(std::move(formula_), moves);
    order_ = order;
  }

  Formula formula_;
  FftCapabilities capabilities_;
  Axes order_;  ///< the operand's axis that each of the formula's is
};

struct AxisBlock {
  FourierKind kind;
  Axes axes;
  std::int64_t length;  ///< of the last of the axes
};

/// In the order in which they run: a real one is the first of a forward transform, and the last of
/// an inverse one.
std::vector<AxisBlock> blocks_of(const Transform& transform, const Shape& operand, int max_axes) {
  const Shape lengths = lengths_of(transform, operand);
  std::vector<std::pair<std::int64_t, std::int64_t>> axes;
  for (int i = 0; i < transform.axes.rank(); ++i) {
    const bool halves = is_real(transform.kind) && i == transform.axes.rank() - 1;
    if (lengths[i] > 1 || halves) axes.emplace_back(transform.axes[i], lengths[i]);
  }
  std::sort(axes.begin(), axes.end() - (is_real(transform.kind) ? 1 : 0));
  const FourierKind plain = is_inverse(transform.kind) ? FourierKind::ifft : FourierKind::fft;
  std::vector<AxisBlock> blocks;
  for (auto end = std::ssize(axes); end > 0; end -= max_axes) {
    AxisBlock block{blocks.empty() ? transform.kind : plain, {}, axes[end - 1].second};
    for (auto i = std::max<std::ptrdiff_t>(end - max_axes, 0); i < end; ++i)
      block.axes.push_back(axes[i].first);
    blocks.push_back(std::move(block));
  }
  if (transform.kind == FourierKind::irfft) std::ranges::reverse(blocks);
  return blocks;
}

Formula by_library(Formula operand, const Transform& transform,
                   const FftCapabilities& capabilities) {
  const DefaultFloatMode float_mode;
  const Shape shape = operand->shape;
  const double factor = std::pow(count_of(lengths_of(transform, shape)),
                                 -0.5 * scale_power(transform.kind, transform.norm));
  LibraryCutter cutter(std::move(operand), capabilities);
  for (const AxisBlock& block :
       blocks_of(transform, shape, capabilities.takes_blocks ? max_library_axes : 1)) {
    // An inverse real transform destroys its operand, so the scaling can ride on that copy.
    if (block.kind == FourierKind::irfft) cutter.scale(factor);
    cutter.apply(block.kind, block.axes, block.length);
  }
  if (transform.kind != FourierKind::irfft) cutter.scale(factor);
  return cutter.finish();
}

bool uses_library(const Transform& transform, Shape shape, Device device) {
  const Shape lengths = lengths_of(transform, shape);
  // No library expects a real transform with one sample along its halved axis.
  if (is_real(transform.kind) && lengths.back() == 1) return false;
  shape[transform.axes.back()] = lengths.back();
  const bool is_small = count_of(shape) * lengths.rank() <= max_own_samples &&
                        std::ranges::max(lengths) <= longest_own_line;
  if (transform.preference == Preference::automatic && is_small && !device.is_cpu()) return false;
  return chooses_library(transform.preference, Setting::fft, Service::transforms, device);
}

}  // namespace

std::vector<Transform> axis_by_axis(const Transform& transform, const Shape& operand) {
  if (transform.axes.size() == 1) return {transform};
  std::vector<Transform> steps;
  for (const AxisBlock& block : blocks_of(transform, operand, 1)) {
    steps.push_back({block.kind, transform.norm, block.axes,
                     std::make_shared<FourierRows>(std::vector{block.length}),
                     transform.preference});
  }
  return steps;
}

Formula fourier_on(Device device, const Transform& transform, Formula operand) {
  if (uses_library(transform, operand->shape, device))
    return by_library(std::move(operand), transform, fft_capabilities(device.backend()));
  for (Transform& step : axis_by_axis(transform, operand->shape))
    operand = make_op<OwnFourierOp>(std::move(step), {operand});
  return operand;
}

}  // namespace weft::detail
