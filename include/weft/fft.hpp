// Fourier transforms, with NumPy's names and scaling. None changes its argument. Integers are taken
// as double, and 16-bit floats as float.
#pragma once

#include "weft/array.hpp"
#include "weft/detail/fourier.hpp"
#include "weft/device.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

template <class A>
using FourierReal = Native<fourier_real(static_type_of<ValueOf<A>>)>;
template <class A>
using FourierComplex = std::complex<FourierReal<A>>;

template <FourierKind Kind, class A>
Formula fourier_operand(const A& x) {
  static_assert(Numeric<ValueOf<A>>, "weft: an FFT takes numbers; of structs, transform a field");
  static_assert(Kind != FourierKind::rfft || !is_complex(static_type_of<ValueOf<A>>),
                "weft: rfft takes real numbers; use fft, or rfft(real(x))");
  return formula_of(x);
}

/// A destination Array that has no place yet takes the place of the result.
template <Writable Destination>
void write_transform(Destination& destination, const Formula& transform) {
  if constexpr (!IsView<Destination>) {
    Owner& array = Internals::state(destination);
    if (!array.storage) return assign_array(array, transform);
  }
  write_exactly(Internals::state(destination), transform);
}

template <FourierKind Kind, class A>
auto fourier_array(const char* name, const A& x, std::optional<Axes> axes,
                   std::optional<Shape> lengths, fft::Norm norm) {
  return make_array<
      std::conditional_t<Kind == FourierKind::irfft, FourierReal<A>, FourierComplex<A>>>(
      transformed(fourier_operand<Kind>(x),
                  {name, Kind, std::move(axes), std::move(lengths), norm}));
}

template <FourierKind Kind, class A>
auto wave_array(const A& x, Wave wave, std::int64_t type, const char* name,
                std::optional<Axes> axes, std::optional<Shape> lengths, fft::Norm norm) {
  using T = std::conditional_t<is_complex_number<ValueOf<A>>, FourierComplex<A>, FourierReal<A>>;
  return make_array<T>(wave_transformed(fourier_operand<Kind>(x), wave, type,
                                        {name, Kind, std::move(axes), std::move(lengths), norm}));
}

template <class A>
Array<FourierComplex<A>> hermitian_half(const A& spectrum, std::int64_t axis,
                                        std::optional<Shape> length, fft::Norm norm) {
  static_assert(!is_complex_number<ValueOf<A>>, "weft: ihfft takes real numbers; use ifft");
  return make_array<FourierComplex<A>>(
      hermitian_transformed(fourier_operand<FourierKind::fft>(spectrum),
                            {"ihfft", FourierKind::rfft, axis, std::move(length), norm}));
}

}  // namespace detail

namespace fft {

// `fft`, `ifft` and `rfft` transform one axis, by default the last; `n` first truncates or
// zero-pads it. `fftn` and its relatives transform several axes, by default all, and `fft2` and its
// relatives the last two. `rfftn` halves the last of its axes.
#define WEFT_TRANSFORM(name)                                                                       \
  template <detail::ArrayLike A>                                                                   \
  [[nodiscard]] auto name(const A& x, detail::Int axis = -1, Norm norm = Norm::backward) {         \
    return detail::fourier_array<detail::FourierKind::name>(#name, x, axis.value, {}, norm);       \
  }                                                                                                \
  template <detail::ArrayLike A>                                                                   \
  [[nodiscard]] auto name(const A& x, detail::Int n, detail::Int axis,                             \
                          Norm norm = Norm::backward) {                                            \
    return detail::fourier_array<detail::FourierKind::name>(#name, x, axis.value, n.value, norm);  \
  }                                                                                                \
  template <detail::ArrayLike A>                                                                   \
  [[nodiscard]] auto name(const A& x, Norm norm) {                                                 \
    return name(x, -1, norm);                                                                      \
  }                                                                                                \
  template <detail::ArrayLike A>                                                                   \
  [[nodiscard]] auto name##n(const A& x, const detail::SomeAxes& axes = none,                      \
                             Norm norm = Norm::backward) {                                         \
    return detail::fourier_array<detail::FourierKind::name>(#name "n", x, axes, {}, norm);         \
  }                                                                                                \
  template <detail::ArrayLike A>                                                                   \
  [[nodiscard]] auto name##n(const A& x, const Shape& lengths, const detail::SomeAxes& axes,       \
                             Norm norm = Norm::backward) {                                         \
    return detail::fourier_array<detail::FourierKind::name>(#name "n", x, axes, lengths, norm);    \
  }                                                                                                \
  template <detail::ArrayLike A, std::same_as<Norm> Scaling>                                       \
  [[nodiscard]] auto name##n(const A& x, Scaling norm) {                                           \
    return name##n(x, none, norm);                                                                 \
  }                                                                                                \
  template <detail::ArrayLike A>                                                                   \
  [[nodiscard]] auto name##2(const A& x, Norm norm = Norm::backward) {                             \
    return detail::fourier_array<detail::FourierKind::name>(#name "2", x, Axes{-2, -1}, {}, norm); \
  }
WEFT_TRANSFORM(fft)
WEFT_TRANSFORM(ifft)
WEFT_TRANSFORM(rfft)
#undef WEFT_TRANSFORM

/// `n` real samples from `n / 2 + 1` bins. `n` is required, as two lengths give that many bins.
template <detail::ArrayLike A>
[[nodiscard]] auto irfft(const A& bins, detail::Int n, detail::Int axis = -1,
                         Norm norm = Norm::backward) {
  return detail::fourier_array<detail::FourierKind::irfft>("irfft", bins, axis.value, n.value,
                                                           norm);
}
template <detail::ArrayLike A>
[[nodiscard]] auto irfft(const A& bins, detail::Int n, Norm norm) {
  return irfft(bins, n, -1, norm);
}
/// By default it transforms the trailing axes, one for each length.
template <detail::ArrayLike A>
[[nodiscard]] auto irfftn(const A& bins, const Shape& lengths, const detail::SomeAxes& axes = none,
                          Norm norm = Norm::backward) {
  return detail::fourier_array<detail::FourierKind::irfft>("irfftn", bins, axes, lengths, norm);
}
template <detail::ArrayLike A, std::same_as<Norm> Scaling>
[[nodiscard]] auto irfftn(const A& bins, const Shape& lengths, Scaling norm) {
  return irfftn(bins, lengths, none, norm);
}
/// Over the last two axes; `lengths` are those of the result.
template <detail::ArrayLike A>
[[nodiscard]] auto irfft2(const A& bins, const Shape& lengths, Norm norm = Norm::backward) {
  return detail::fourier_array<detail::FourierKind::irfft>("irfft2", bins, Axes{-2, -1}, lengths,
                                                           norm);
}

// Here only to refuse a call without `n`.
template <detail::ArrayLike A>
void irfft(const A& /*bins*/) {
  static_assert(!detail::ArrayLike<A>,
                "weft: irfft needs the number of samples, as in irfft(bins, n)");
}

/// The `n` real bins of a signal with Hermitian symmetry, from its first `n / 2 + 1` samples.
template <detail::ArrayLike A>
[[nodiscard]] auto hfft(const A& x, detail::Int n, detail::Int axis = -1,
                        Norm norm = Norm::backward) {
  constexpr auto kind = detail::FourierKind::irfft;
  return detail::make_array<detail::FourierReal<A>>(detail::hermitian_transformed(
      detail::fourier_operand<kind>(x), {"hfft", kind, axis.value, n.value, norm}));
}
template <detail::ArrayLike A>
[[nodiscard]] auto hfft(const A& x, detail::Int n, Norm norm) {
  return hfft(x, n, -1, norm);
}
template <detail::ArrayLike A>
void hfft(const A& /*x*/) {
  static_assert(!detail::ArrayLike<A>, "weft: hfft needs the number of bins, as in hfft(x, n)");
}

/// The inverse of `hfft`. It takes the arguments of `rfft`.
template <detail::ArrayLike A>
[[nodiscard]] auto ihfft(const A& bins, detail::Int axis = -1, Norm norm = Norm::backward) {
  return detail::hermitian_half(bins, axis, {}, norm);
}
template <detail::ArrayLike A>
[[nodiscard]] auto ihfft(const A& bins, detail::Int n, detail::Int axis,
                         Norm norm = Norm::backward) {
  return detail::hermitian_half(bins, axis, n.value, norm);
}
template <detail::ArrayLike A>
[[nodiscard]] auto ihfft(const A& bins, Norm norm) {
  return ihfft(bins, -1, norm);
}

// Cosine and sine transforms of the types 1 to 4, with SciPy's scaling. `idct` inverts the `dct` of
// the same type. After the type come the arguments of `fft`, or of `fftn` for `dctn`.
#define WEFT_TRANSFORM(name, wave, kind)                                                        \
  template <detail::ArrayLike A>                                                                \
  [[nodiscard]] auto name(const A& x, detail::Int type = 2, detail::Int axis = -1,              \
                          Norm norm = Norm::backward) {                                         \
    return detail::wave_array<kind>(x, wave, type, #name, axis.value, {}, norm);                \
  }                                                                                             \
  template <detail::ArrayLike A>                                                                \
  [[nodiscard]] auto name(const A& x, detail::Int type, detail::Int n, detail::Int axis,        \
                          Norm norm = Norm::backward) {                                         \
    return detail::wave_array<kind>(x, wave, type, #name, axis.value, n.value, norm);           \
  }                                                                                             \
  template <detail::ArrayLike A>                                                                \
  [[nodiscard]] auto name(const A& x, detail::Int type, Norm norm) {                            \
    return name(x, type, -1, norm);                                                             \
  }                                                                                             \
  template <detail::ArrayLike A>                                                                \
  [[nodiscard]] auto name(const A& x, Norm norm) {                                              \
    return name(x, 2, -1, norm);                                                                \
  }                                                                                             \
  template <detail::ArrayLike A>                                                                \
  [[nodiscard]] auto name##n(const A& x, detail::Int type = 2,                                  \
                             const detail::SomeAxes& axes = none, Norm norm = Norm::backward) { \
    return detail::wave_array<kind>(x, wave, type, #name "n", axes, {}, norm);                  \
  }                                                                                             \
  template <detail::ArrayLike A>                                                                \
  [[nodiscard]] auto name##n(const A& x, detail::Int type, const Shape& lengths,                \
                             const detail::SomeAxes& axes, Norm norm = Norm::backward) {        \
    return detail::wave_array<kind>(x, wave, type, #name "n", axes, lengths, norm);             \
  }                                                                                             \
  template <detail::ArrayLike A, std::same_as<Norm> Scaling>                                    \
  [[nodiscard]] auto name##n(const A& x, detail::Int type, Scaling norm) {                      \
    return name##n(x, type, none, norm);                                                        \
  }                                                                                             \
  template <detail::ArrayLike A>                                                                \
  [[nodiscard]] auto name##n(const A& x, Norm norm) {                                           \
    return name##n(x, 2, none, norm);                                                           \
  }
WEFT_TRANSFORM(dct, detail::Wave::cosine, detail::FourierKind::fft)
WEFT_TRANSFORM(idct, detail::Wave::cosine, detail::FourierKind::ifft)
WEFT_TRANSFORM(dst, detail::Wave::sine, detail::FourierKind::fft)
WEFT_TRANSFORM(idst, detail::Wave::sine, detail::FourierKind::ifft)
#undef WEFT_TRANSFORM

/// The frequency of each bin of `fft`, or of `rfft`, for `n` samples that are `spacing` apart.
template <std::floating_point T = double>
[[nodiscard]] Array<T> fftfreq(detail::Int n, double spacing = 1, Place place = default_device()) {
  return detail::make_array<T>(detail::frequencies(detail::type_of<T>, n, spacing, false, place));
}
template <std::floating_point T = double>
[[nodiscard]] Array<T> rfftfreq(detail::Int n, double spacing = 1, Place place = default_device()) {
  return detail::make_array<T>(detail::frequencies(detail::type_of<T>, n, spacing, true, place));
}

template <std::floating_point T = double>
[[nodiscard]] Array<T> fftfreq(detail::Int n, Place place) {
  return fftfreq<T>(n, 1, place);
}
template <std::floating_point T = double>
[[nodiscard]] Array<T> rfftfreq(detail::Int n, Place place) {
  return rfftfreq<T>(n, 1, place);
}

/// Moves frequency zero to the middle of the axes, by default all; `ifftshift` moves it back.
template <detail::ArrayLike A>
[[nodiscard]] auto fftshift(const A& x, const detail::SomeAxes& axes = none) {
  return detail::make_array<detail::ValueOf<A>>(
      detail::centred(detail::formula_of(x), axes, false));
}
template <detail::ArrayLike A>
[[nodiscard]] auto ifftshift(const A& x, const detail::SomeAxes& axes = none) {
  return detail::make_array<detail::ValueOf<A>>(detail::centred(detail::formula_of(x), axes, true));
}

/// A transform for one shape on one device, in any layout. It is never planned again while it or a
/// copy exists. Threads and streams may share it, and a traced function's argument may hold it.
template <class In, class Out>
class Plan : detail::HandleTag {
 public:
  /// It cannot run until another is assigned to it.
  Plan() = default;

  template <detail::ArrayLike A>
  requires detail::FitsWithoutCast<A, In>
  [[nodiscard]] Array<Out> operator()(const A& x) const {
    return detail::make_array<Out>(
        detail::evaluate(detail::by_plan(state_, detail::formula_of(x))));
  }
  /// Writes into a destination of the result's shape, which may be `x` itself.
  template <detail::ArrayLike A, detail::Writable Destination>
  requires detail::FitsWithoutCast<A, In> && std::is_same_v<detail::ValueOf<Destination>, Out>
  void operator()(const A& x, Destination&& result) const {
    detail::write_transform(result, detail::by_plan(state_, detail::formula_of(x)));
  }

  /// The plan that undoes this one.
  [[nodiscard]] Plan<Out, In> inverse() const {
    return detail::Internals::make<Plan<Out, In>>(detail::inverse_plan(state_));
  }

  const Shape& input_shape() const { return detail::plan_shape(state_, false); }
  const Shape& output_shape() const { return detail::plan_shape(state_, true); }

 private:
  friend struct detail::Internals;
  Plan(detail::Internals /*tag*/, detail::PlanHandle state) : state_(std::move(state)) {}

  detail::PlanHandle state_;
};

/// Plans a transform for the shape and device of `x`, which is not read. By default over all axes.
template <detail::ArrayLike A>
[[nodiscard]] auto plan_fft(const A& x, const detail::SomeAxes& axes = none,
                            Norm norm = Norm::backward) {
  constexpr auto kind = detail::FourierKind::fft;
  return detail::Internals::make<Plan<detail::FourierComplex<A>, detail::FourierComplex<A>>>(
      detail::plan_transform(detail::fourier_operand<kind>(x), {"plan_fft", kind, axes, {}, norm}));
}
/// The same from real samples; its `inverse()` is the `irfft` for their length.
template <detail::ArrayLike A>
[[nodiscard]] auto plan_rfft(const A& x, const detail::SomeAxes& axes = none,
                             Norm norm = Norm::backward) {
  constexpr auto kind = detail::FourierKind::rfft;
  return detail::Internals::make<Plan<detail::FourierReal<A>, detail::FourierComplex<A>>>(
      detail::plan_transform(detail::fourier_operand<kind>(x),
                             {"plan_rfft", kind, axes, {}, norm}));
}

template <detail::ArrayLike A, std::same_as<Norm> Scaling>
[[nodiscard]] auto plan_fft(const A& x, Scaling norm) {
  return plan_fft(x, none, norm);
}
template <detail::ArrayLike A, std::same_as<Norm> Scaling>
[[nodiscard]] auto plan_rfft(const A& x, Scaling norm) {
  return plan_rfft(x, none, norm);
}

/// Rows of different lengths, end to end along the last axis; the other axes are a batch. All are
/// transformed together, each by its own length. It works on any device, and keeps tables there.
template <class T>
class Ragged : detail::HandleTag {
  static_assert(std::is_same_v<T, float> || std::is_same_v<T, double>,
                "weft: write Ragged<float> or Ragged<double>, for complex rows too");
  using Complex = std::complex<T>;
  using Kind = detail::FourierKind;

 public:
  explicit Ragged(std::initializer_list<detail::Int> lengths)
      : state_(detail::ragged_rows({lengths.begin(), lengths.end()})) {}
  /// From any range of integers.
  template <class Lengths>
  requires requires(Lengths& lengths) { detail::to_index(*std::begin(lengths)); }
  explicit Ragged(Lengths&& lengths) {  // NOLINT(bugprone-forwarding-reference-overload)
    std::vector<std::int64_t> all;
    // NOLINTNEXTLINE(performance-inefficient-vector-operation): a range need not know its size
    for (const auto length : lengths) all.push_back(detail::to_index(length));
    state_ = detail::ragged_rows(all);
  }
  // A move is a copy, so that there is no empty moved-from state.
  Ragged(const Ragged&) = default;
  Ragged& operator=(const Ragged&) = default;

  std::int64_t rows() const { return std::ssize(sample_offsets()) - 1; }
  /// The extent of the last axis of the samples, and of their real transform.
  std::int64_t samples() const { return sample_offsets().back(); }
  std::int64_t bins() const { return bin_offsets().back(); }
  /// Row `i` runs from offset `i` up to offset `i + 1`.
  const std::vector<std::int64_t>& sample_offsets() const {
    return detail::ragged_offsets(state_, false);
  }
  const std::vector<std::int64_t>& bin_offsets() const {
    return detail::ragged_offsets(state_, true);
  }

// Each gives a new Array, or writes into elements of that shape.
#define WEFT_TRANSFORM(name, In, Out)                                                              \
  template <detail::ArrayLike A>                                                                   \
  requires detail::FitsWithoutCast<A, In>                                                          \
  [[nodiscard]] Array<Out> name(const A& x, Norm norm = Norm::backward) const {                    \
    return detail::make_array<Out>(                                                                \
        detail::evaluate(detail::by_rows(state_, detail::formula_as<In>(x), Kind::name, norm)));   \
  }                                                                                                \
  template <detail::ArrayLike A, detail::Writable Destination>                                     \
  requires detail::FitsWithoutCast<A, In> && std::is_same_v<detail::ValueOf<Destination>, Out>     \
  void name(const A& x, Destination&& result, Norm norm = Norm::backward) const {                  \
    detail::write_transform(result,                                                                \
                            detail::by_rows(state_, detail::formula_as<In>(x), Kind::name, norm)); \
  }
  WEFT_TRANSFORM(rfft, T, Complex)
  WEFT_TRANSFORM(irfft, Complex, T)
  WEFT_TRANSFORM(fft, Complex, Complex)
  WEFT_TRANSFORM(ifft, Complex, Complex)
#undef WEFT_TRANSFORM

 private:
  friend struct detail::Internals;

  detail::RaggedHandle state_;
};

/// Statistics of a device's plan cache. Hits, misses and evictions count from the process's start.
struct CacheInfo {
  std::size_t plans;
  std::size_t bytes;
  std::size_t hits;
  std::size_t misses;
  std::size_t evictions;
  std::size_t plan_limit;
  std::size_t byte_limit;
};
CacheInfo cache_info(Device device = default_device());

/// Immediately evicts the least recently used plans until both limits are met.
void set_cache_limit(Device device, std::size_t plans, std::size_t bytes);

}  // namespace fft
}  // namespace weft
#pragma GCC visibility pop
