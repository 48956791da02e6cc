// A GPU reduces a large array itself. Any other array goes through plain loops on the host, slab by
// slab, so that drawing it waits for no compiler.
#include "io/picture/shades.hpp"

#include <algorithm>
#include <bit>

#include "graph/node.hpp"
#include "io/transfer.hpp"
#include "weft/detail/elements.hpp"

namespace weft::detail {
namespace {

template <class Visit>
void for_each_host_slab(const Formula& values, const Visit& visit) {
  const std::int64_t size = size_of(values->type);
  SlabSource source(values);
  for (auto bytes = source.next(); !bytes.empty(); bytes = source.next())
    visit(HostNumbers{values->type, bytes.data(), std::ssize(bytes) / size, size});
}

/// The numbers as `for_each_number` gives them.
Formula widest_real(const Formula& values) {
  if (values->type == Type::u64) return values;
  if (kind_of(values->type) <= Kind::integer) return convert(values, Type::i64);
  Formula wide = convert(values, wide_type(values->type));
  if (!is_complex(values->type)) return wide;
  return operate(Op::where, operate(Op::isnan, values), Literal(NAN), operate(Op::abs, wide));
}

ValueRange range_on_device(const Formula& values) {
  const Formula x = widest_real(values);
  const auto extreme = [&](Reduction reduction) -> long double {
    const Literal ignored = extreme_value(x->type, reduction == Reduction::min);
    const Formula finite = operate(Op::where, operate(Op::isfinite, x), x, ignored);
    std::uint64_t bits = 0;
    read_out(read(evaluate(reduce(reduction, finite, std::nullopt, 0), place_of(x).device)), &bits);
    if (x->type == Type::f64) return std::bit_cast<double>(bits);
    if (x->type == Type::i64) return static_cast<std::int64_t>(bits);
    return bits;
  };
  return {extreme(Reduction::min), extreme(Reduction::max)};
}

}  // namespace

/// A shade is `(x * factor - low * factor) / span + bias`, clipped.
struct ShadeSource::Scale {
  explicit Scale(const ValueRange& limits)
      : low(limits.low),
        factor(limits.high - low > std::numeric_limits<double>::max() ? 0.5 : 1),
        span(std::max(static_cast<double>((limits.high - low) * factor),
                      std::numeric_limits<double>::denorm_min())),
        bias(limits.high == low ? 0.5 : 0) {}

  long double low;
  double factor;  ///< keeps the difference of two huge limits finite
  double span;
  double bias;  ///< puts equal limits in the middle, with any other value at an end
};

ShadeSource::ShadeSource(Formula values, Blocking rows, Blocking columns)
    : values_(std::move(values)),
      rows_(rows),
      columns_(columns),
      on_device_(rows.block * columns.block > 1 && !place_of(values_).device.is_cpu()) {
  NumberSummary summary;
  if (on_device_) summary.finite = range_on_device(values_);
  else for_each_host_slab(values_, [&](const HostNumbers& slab) { summary.add(slab); });
  range_ = summary.finite;
}

std::vector<double> ShadeSource::mean_shades(const ValueRange& limits) const {
  const Scale scale(limits);
  std::vector<double> shades = on_device_ ? sums_on_device(scale) : sums_on_host(scale);
  double* shade = shades.data();
  for (std::int64_t i = 0; i < rows_.extent; i += rows_.block) {
    for (std::int64_t j = 0; j < columns_.extent; j += columns_.block) {
      const std::int64_t count =
          std::min(rows_.block, rows_.extent - i) * std::min(columns_.block, columns_.extent - j);
      for (int channel = 0; channel < values_->shape[2]; ++channel)
        *shade++ /= static_cast<double>(count);
    }
  }
  return shades;
}

std::vector<double> ShadeSource::sums_on_host(const Scale& scale) const {
  const std::int64_t channels = values_->shape[2], row_length = columns_.cells() * channels;
  std::vector<double> sums(rows_.cells() * row_length);
  const auto shift = static_cast<double>(scale.low * scale.factor);
  std::int64_t row = 0, column = 0, channel = 0, cell = 0, cell_end = columns_.block;
  const auto add = [&]<class T>(T x) {
    const double distance = std::is_integral_v<T>
                                ? static_cast<double>(x - scale.low) * scale.factor
                                : x * scale.factor - shift;
    sums[cell + channel] += std::clamp(distance / scale.span + scale.bias, 0.0, 1.0);
    if (++channel < channels) return;
    channel = 0;
    if (++column == columns_.extent) {
      column = 0;
      cell = ++row / rows_.block * row_length;
      cell_end = columns_.block;
    } else if (column == cell_end) {
      cell += channels;
      cell_end += columns_.block;
    }
  };
  for_each_host_slab(values_, [&](const HostNumbers& slab) { for_each_number(slab, add); });
  return sums;
}

std::vector<double> ShadeSource::sums_on_device(const Scale& scale) const {
  Formula x = widest_real(values_);
  long double base = 0;
  if (x->type != Type::f64) {
    // A double would round a large integer, so first subtract one that is just below the limits.
    base = std::clamp(std::floor(scale.low) - 1, range_.low, range_.high);
    const Formula start = base < 0
                              ? scalar(static_cast<std::int64_t>(base), x->type, "save_picture")
                              : scalar(static_cast<std::uint64_t>(base), x->type, "save_picture");
    x = operate(Op::subtract, convert(operate(Op::maximum, x, start), Type::u64),
                convert(start, Type::u64));
  }
  x = operate(Op::multiply, convert(x, Type::f64), Literal(scale.factor));
  x = operate(Op::subtract, x, Literal(static_cast<double>((scale.low - base) * scale.factor)));
  x = operate(Op::add, operate(Op::divide, x, Literal(scale.span)), Literal(scale.bias));
  x = operate(Op::minimum, operate(Op::maximum, x, Literal(0.0)), Literal(1.0));

  const auto missing = [](const Blocking& axis) { return axis.cells() * axis.block - axis.extent; };
  x = pad(x, {0, missing(rows_), 0, missing(columns_), 0, 0}, PadMode::constant,
          scalar(0.0, Type::f64, "save_picture"));
  x = reshape(x, {rows_.cells(), rows_.block, columns_.cells(), columns_.block, x->shape[2]});
  x = reduce(Reduction::sum, x, Axes{1, 3}, 0);
  std::vector<double> sums(count_of(x->shape));
  read_out(read(evaluate(x, place_of(values_).device)), sums.data());
  return sums;
}

}  // namespace weft::detail
