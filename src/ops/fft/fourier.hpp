// The FFT operation. An axis here counts from 0, and has been checked.
#pragma once

#include "core/fourier.hpp"
#include "graph/op_def.hpp"
#include "ops/libraries.hpp"
#include "support/hash.hpp"

namespace weft::detail {

/// The lengths of the rows that lie end to end along an axis. A plain transform has one row.
struct FourierRows {
  explicit FourierRows(std::vector<std::int64_t> row_lengths);

  std::vector<std::int64_t> lengths;
  Hash hash;
  std::int64_t samples = 0;  ///< of all rows
  std::int64_t bins = 0;     ///< of all rows, if the samples are real
};

/// A transform over distinct axes. A real one halves the last of them.
struct Transform {
  FourierKind kind;
  fft::Norm norm;
  Axes axes;
  /// Along the last of the axes. There are several only if that is the one axis.
  std::shared_ptr<const FourierRows> rows;
  Preference preference;
};

constexpr Type type_after(FourierKind kind, Type type) {
  return kind == FourierKind::irfft ? real_type(type) : complex_type(real_type(type));
}
/// How many times a transform is divided by the square root of its points: 0, 1 or 2.
int scale_power(FourierKind kind, fft::Norm norm);
/// The type and the shape of the result, for an operand that has those which the transform takes.
OpDef::Inferred transformed_like(const Transform& transform, const Node& operand);
Formula fourier(Formula operand, Transform transform);

/// The transform as single-axis transforms, in the order in which they must run.
std::vector<Transform> axis_by_axis(const Transform& transform, const Shape& operand);
/// The transform as calls of the device's library, or as launches of Weft's own kernel.
Formula fourier_on(Device device, const Transform& transform, Formula operand);

}  // namespace weft::detail
