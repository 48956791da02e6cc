// Fourier transforms as nodes. An axis here counts from 0, and has been checked.
#pragma once

#include "core/fourier.hpp"
#include "graph/node.hpp"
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

/// A transform over distinct axes, of which a real one halves the last.
struct Transform {
  FourierKind kind;
  Axes axes;
  Shape lengths;  ///< in samples, for each of the axes
  fft::Norm norm;
};

/// How many times a transform is divided by the square root of its points: 0, 1 or 2.
int scale_power(FourierKind kind, fft::Norm norm);

/// The operand has the type and the extents that the transform takes. With no `library`, Weft's
/// own kernel does it.
Formula fourier(Formula operand, const Transform& transform,
                std::optional<FftCapabilities> library);

/// Each row along the axis by itself, in Weft's own kernel.
Formula fourier_of_rows(Formula operand, FourierKind kind, int axis,
                        std::shared_ptr<const FourierRows> rows, fft::Norm norm);

}  // namespace weft::detail
