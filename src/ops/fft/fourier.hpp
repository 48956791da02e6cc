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
  /// The rows along the last of the axes. Only a single-axis transform can have several.
  std::shared_ptr<const FourierRows> rows;
  Preference preference;
};

constexpr Type type_after(FourierKind kind, Type type) {
  return kind == FourierKind::irfft ? real_type(type) : complex_type(real_type(type));
}
/// The norm under which the inverse transform is scaled as this one is under `norm`.
constexpr fft::Norm opposite_of(fft::Norm norm) {
  return static_cast<fft::Norm>(2 - static_cast<int>(norm));
}
/// How often the result is divided by the square root of the number of points: 0, 1 or 2.
int scale_power(FourierKind kind, fft::Norm norm);
/// The type and the shape of the result.
OpDef::Inferred transformed_like(const Transform& transform, const Node& operand);
Formula fourier(Formula operand, Transform transform);

/// The transform as single-axis transforms, in the order in which they must run.
std::vector<Transform> axis_by_axis(const Transform& transform, const Shape& operand);
/// The transform as calls of the device's library, or as launches of Weft's own kernel.
Formula fourier_on(Device device, const Transform& transform, Formula operand);

/// Whether `fourier_on` calls the library.
bool uses_library(const Transform& transform, Shape shape, Device device);

/// Null unless the node is one that `fourier` made.
const Transform* transform_of(const Node& node);
/// The transform with the formulas around it, and the transforms that follow them, in kernels that
/// are written for their lengths. It gives nothing unless that saves a pass over memory.
std::vector<Substitution> fused_fourier(const Formula& node, const Neighbours& around);

/// A single-axis transform by Weft's own kernel.
Formula own_fourier(Formula operand, Transform transform);

/// An unscaled transform over one to three neighbouring axes. If other axes follow them, it is
/// complex, and any axes that precede them have extent 1.
struct LibraryTransform {
  FourierKind kind;
  int first_axis;
  int axes;
  std::int64_t length;    ///< of the last of the axes, in samples
  bool preserves_source;  ///< see `FftCapabilities`
};
Formula library_fourier(Formula operand, const LibraryTransform& transform);

}  // namespace weft::detail
