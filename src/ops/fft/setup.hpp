// A user's request for a transform, checked and with its defaults filled in.
#pragma once

#include "ops/fft/fourier.hpp"
#include "weft/detail/fourier.hpp"

namespace weft::detail {

struct FourierSetup {
  /// For an operand of that shape and type. Throws ShapeError at bad axes or lengths.
  FourierSetup(const FourierRequest& request, const Shape& shape, Type type, Device where);

  Shape operand_shape() const { return transform.kind == FourierKind::irfft ? bins : samples; }
  /// Truncates each axis to `operand_shape()`, or pads its end with zeros.
  Formula fitted(Formula operand) const;
  /// The operand has `operand_shape()`, and any type.
  Formula operator()(Formula operand) const;

  Transform transform;
  Type real;
  Device device;
  Shape samples;
  Shape bins;
};

}  // namespace weft::detail
