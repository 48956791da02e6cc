// Chooses between Weft's own kernel and the device's library, and cuts a transform into the parts
// that the chosen one can take.
#include <algorithm>
#include <cmath>

#include "device/vendor/fft.hpp"
#include "graph/term.hpp"
#include "ops/fft/fourier.hpp"
#include "support/float_mode.hpp"

namespace weft::detail {
namespace {

constexpr int max_library_axes = 3;
/// Up to these bounds a transform takes microseconds on a GPU, and a library needs 60 ms to plan
/// it, so Weft's own kernel gets it. Samples count once for each transformed axis.
constexpr std::int64_t max_own_samples = 1 << 20;
constexpr std::int64_t max_own_length = 1 << 14;

/// The length in samples of each of the transform's axes.
Shape lengths_of(const Transform& transform, const Shape& operand) {
  Shape lengths;
  for (const std::int64_t axis : transform.axes) lengths.push_back(operand[axis]);
  lengths.back() = transform.rows->samples;
  return lengths;
}

struct AxisBlock {
  FourierKind kind;
  Axes axes;
  std::int64_t length;  ///< of the last of the axes
};

/// Splits the axes into blocks of at most `max_axes`, in the order in which they run. The real
/// block is the first of a forward transform, and the last of an inverse one.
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

/// Moves each block of axes to the end, where the library can take it, and restores their order
/// afterwards. The library does not scale.
Formula by_library(Formula x, const Transform& transform, const FftCapabilities& capabilities) {
  const DefaultFloatMode float_mode;
  const Shape shape = x->shape;
  const double factor = std::pow(count_of(lengths_of(transform, shape)),
                                 -0.5 * scale_power(transform.kind, transform.norm));
  const auto scale = [&] {
    if (factor != 1) x = by_parts(x, [&](const Term& part) { return part * factor; });
  };
  Axes order = natural_order(shape.rank());  // the operand's axis at each position of `x`
  const auto position_of = [&](std::int64_t axis) {
    return static_cast<int>(std::ranges::find(order, axis) - order.begin());
  };
  const auto arrange = [&](const Axes& wanted) {
    Axes moves;
    for (const std::int64_t axis : wanted) moves.push_back(position_of(axis));
    x = permuted(x, moves);
    order = wanted;
  };
  for (const auto& [kind, axes, length] :
       blocks_of(transform, shape, capabilities.takes_blocks ? max_library_axes : 1)) {
    // An inverse real transform destroys its operand, so the scaling fuses with that copy.
    if (kind == FourierKind::irfft) scale();
    // Neighbouring axes with no batch before them can stay, as one stride describes them.
    const int first = position_of(axes[0]);
    const bool leads = first + axes.rank() <= order.rank() &&
                       std::equal(axes.begin(), axes.end(), order.begin() + first) &&
                       std::count(x->shape.begin(), x->shape.begin() + first, 1) == first;
    if (!capabilities.takes_blocks || is_real(kind) || !leads) {
      Axes batch;
      for (const std::int64_t axis : order) {
        if (std::ranges::count(axes, axis) == 0) batch.push_back(axis);
      }
      arrange(extended(batch, axes));
    }
    x = library_fourier(
        x, {kind, position_of(axes[0]), axes.rank(), length, capabilities.preserves_source});
  }
  if (transform.kind != FourierKind::irfft) scale();
  arrange(natural_order(shape.rank()));
  return x;
}

}  // namespace

bool uses_library(const Transform& transform, Shape shape, Device device) {
  const Shape lengths = lengths_of(transform, shape);
  // No library expects a real transform with one sample along its halved axis.
  if (is_real(transform.kind) && lengths.back() == 1) return false;
  shape[transform.axes.back()] = lengths.back();
  const bool is_small = count_of(shape) * lengths.rank() <= max_own_samples &&
                        std::ranges::max(lengths) <= max_own_length;
  if (transform.preference == Preference::automatic && is_small && !device.is_cpu()) return false;
  return chooses_library(transform.preference, Setting::fft, Service::transforms, device);
}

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
    operand = own_fourier(operand, std::move(step));
  return operand;
}

}  // namespace weft::detail
