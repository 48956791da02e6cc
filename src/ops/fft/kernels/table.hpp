// The table that drives Weft's own FFT kernel: what to do for each row, and the roots of unity.
//
// A table consists of 8-byte words: a record for each row, largest first, and then the data that
// the records point to.
#pragma once

#include <array>

#include "loops/steps.hpp"
#include "ops/fft/fourier.hpp"

namespace weft::detail {

struct FourierTable {
  std::shared_ptr<const FourierRows> rows;
  Type real;
  bool real_samples;

  ConstantTable constants() const;
};

/// The words of a row's record. Addresses count complex numbers, but `stages` counts words.
enum class RowField : std::uint8_t {
  first_sample,
  first_bin,
  length,
  /// The length of the complex transform. An even number of real samples is taken in pairs.
  points,
  /// The length that the passes work on. It exceeds `points` where Bluestein's algorithm pads.
  size,
  stages,
  stage_count,
  /// Root `k` of `size` is `coarse * (1 + fine)`. The coarse one is at `roots + (k >> shift)`, and
  /// the 2^shift fine ones come before those.
  roots,
  shift,
  half_roots,  ///< the same for `length`, as far as root `points`
  chirp,
  filter,
  scales,  ///< the factor for each `scale_power`, as a real part
};
inline constexpr int row_words = static_cast<int>(RowField::scales) + 1;

/// The words of a stage.
enum class StageField : std::uint8_t {
  code,     ///< a pass's radix, or one of the three that follow
  done,     ///< the product of the radices before it
  weights,  ///< for a radix with no butterfly: root `j * k`, by `k` from 0 and `j` from 1
};
inline constexpr int stage_words = static_cast<int>(StageField::weights) + 1;
inline constexpr int store_stage = -1;
inline constexpr int load_stage = 0;
inline constexpr int filter_stage = 1;

/// The radices that have butterflies of their own, in the order in which they are used.
inline constexpr std::array<int, 5> butterfly_radices{8, 4, 2, 3, 5};

/// Up to this size the table holds every root, and `shift` is 0. Beyond it, two short lists save
/// memory at the cost of a product for each root.
inline constexpr std::int64_t max_plain_size = 1 << 13;

struct RowOutline {
  std::size_t row;  ///< in `FourierRows::lengths`
  std::int64_t size;
  std::int64_t stage_count;
};
/// The rows in the order of their records. This costs far less than the table.
std::vector<RowOutline> outline(const FourierTable& table);

}  // namespace weft::detail
