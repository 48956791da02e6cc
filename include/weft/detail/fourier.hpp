// The untyped functions behind `weft::fft`.
#pragma once

#include "weft/core/fourier_kind.hpp"
#include "weft/core/opaque.hpp"
#include "weft/detail/elements.hpp"

#pragma GCC visibility push(default)
namespace weft::detail {

/// A parameter that takes an axis, a list of them, or `none` for all.
struct SomeAxes : std::optional<Axes> {
  SomeAxes(None /*all*/) {}
  template <class... Numbers>
  requires std::is_constructible_v<Axes, Numbers...> SomeAxes(const Numbers&... axes)
      : optional(std::in_place, axes...) {}
};

struct FourierRequest {
  const char* name;
  FourierKind kind;
  /// By default, the last axes, one for each length; or all axes if there are no lengths.
  std::optional<Axes> axes;
  /// Counted in samples. The operand is truncated or padded to these lengths.
  std::optional<Shape> lengths;
  fft::Norm norm;
};

/// The precision in which elements are transformed.
constexpr Type fourier_real(Type type) {
  if (kind_of(type) <= Kind::integer) return Type::f64;
  return real_type(type) == Type::f64 ? Type::f64 : Type::f32;
}

Tensor transformed(Formula source, const FourierRequest& request);
/// The forward transform between a signal with Hermitian symmetry and its real spectrum, if the
/// request is for `irfft`, and its inverse if it is for `rfft`.
Tensor hermitian_transformed(Formula source, FourierRequest request);

enum class Wave : std::uint8_t { cosine, sine };
/// A DCT or DST of that type. The request's kind is `fft`, or `ifft` for the inverse.
Tensor wave_transformed(Formula source, Wave wave, std::int64_t type,
                        const FourierRequest& request);

Tensor frequencies(Type type, std::int64_t length, double spacing, bool real_samples, Place place);
/// Moves the first element along each axis to the middle, or back.
Tensor centred(Formula source, const std::optional<Axes>& axes, bool back);

using PlanHandle = std::shared_ptr<const PlanState>;
PlanHandle plan_transform(const Formula& model, const FourierRequest& request);
PlanHandle inverse_plan(const PlanHandle& plan);
const Shape& plan_shape(const PlanHandle& plan, bool of_result);
Formula by_plan(const PlanHandle& plan, Formula source);
/// Refuses a destination of any other shape.
void write_exactly(const Tensor& destination, const Formula& transform);

using RaggedHandle = std::shared_ptr<RaggedState>;
RaggedHandle ragged_rows(const std::vector<std::int64_t>& lengths);
/// Where each row begins among the samples or the bins, and then where the last ends.
const std::vector<std::int64_t>& ragged_offsets(const RaggedHandle& rows, bool of_bins);
Formula by_rows(const RaggedHandle& rows, Formula source, FourierKind kind, fft::Norm norm);

}  // namespace weft::detail
#pragma GCC visibility pop
