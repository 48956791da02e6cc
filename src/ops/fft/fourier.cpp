// Cuts a transform over any axes into nodes that Weft's own kernel or a library can take.
#include "ops/fft/fourier.hpp"

#include <algorithm>
#include <cmath>

#include "support/float_mode.hpp"
#include "weft/detail/formula.hpp"

namespace weft::detail {
namespace {

constexpr int max_library_axes = 3;

Type type_after(FourierKind kind, Type type) {
  return kind == FourierKind::irfft ? real_type(type) : complex_type(real_type(type));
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

/// Over `count` axes that end at `last`, which has `length` samples.
Formula library_node(Formula operand, FourierKind kind, int last, int count, std::int64_t length,
                     const FftCapabilities& capabilities) {
  Shape shape = operand->shape;
  shape[last] = kind == FourierKind::rfft ? bins_of(length) : length;
  const Type type = type_after(kind, operand->type);

  return make_node(
      node::LibraryFourier{kind, last - count + 1, count, capabilities.preserves_source}, type,
      shape, {std::move(operand)}, "fft");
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
    formula_ = library_node(std::move(formula_), kind, last, axes.rank(), length, capabilities_);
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
std::vector<AxisBlock> blocks_of(const Transform& transform, int max_axes) {
  std::vector<std::pair<std::int64_t, std::int64_t>> axes;
  for (int i = 0; i < transform.axes.rank(); ++i) {
    const bool halves = is_real(transform.kind) && i == transform.axes.rank() - 1;
    if (transform.lengths[i] > 1 || halves)
      axes.emplace_back(transform.axes[i], transform.lengths[i]);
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
  const double factor =
      std::pow(count_of(transform.lengths), -0.5 * scale_power(transform.kind, transform.norm));
  LibraryCutter cutter(std::move(operand), capabilities);
  for (const AxisBlock& block :
       blocks_of(transform, capabilities.takes_blocks ? max_library_axes : 1)) {
    // Its operand has to be copied anyway.
    if (block.kind == FourierKind::irfft) cutter.scale(factor);
    cutter.apply(block.kind, block.axes, block.length);
  }
  if (transform.kind != FourierKind::irfft) cutter.scale(factor);
  return cutter.finish();
}

}  // namespace

FourierRows::FourierRows(std::vector<std::int64_t> row_lengths)
    : lengths(std::move(row_lengths)), hash(hash_words(lengths)) {
  for (const std::int64_t length : lengths) {
    samples += length;
    bins += bins_of(length);
  }
}

int scale_power(FourierKind kind, fft::Norm norm) {
  if (norm == fft::Norm::ortho) return 1;
  return is_inverse(kind) == (norm == fft::Norm::backward) ? 2 : 0;
}

Formula fourier(Formula operand, const Transform& transform,
                std::optional<FftCapabilities> library) {
  if (library) return by_library(std::move(operand), transform, *library);
  for (const AxisBlock& block : blocks_of(transform, 1)) {
    operand =
        fourier_of_rows(std::move(operand), block.kind, static_cast<int>(block.axes[0]),
                        std::make_shared<FourierRows>(std::vector{block.length}), transform.norm);
  }
  return operand;
}

Formula fourier_of_rows(Formula operand, FourierKind kind, int axis,
                        std::shared_ptr<const FourierRows> rows, fft::Norm norm) {
  Shape shape = operand->shape;
  shape[axis] = kind == FourierKind::rfft ? rows->bins : rows->samples;
  const Type type = type_after(kind, operand->type);
  return make_node(node::Fourier{kind, norm, axis, std::move(rows)}, type, shape,
                   {std::move(operand)}, "fft");
}

}  // namespace weft::detail
