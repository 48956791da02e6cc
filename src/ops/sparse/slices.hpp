// A second form of a square sparse matrix, which a GPU multiplies by without reading its column
// indices. Making it costs about two products, so it serves an iterative solver.
//
// On a grid, neighbouring rows have their entries at the same few offsets from the diagonal. A
// slice of rows keeps those offsets once, and its values as diagonals that are padded with zeros.
// The GPU finds them from the data. A tile with a slice that has too many is read as CSR instead.
#pragma once

#include "ops/sparse/product.hpp"
#include "support/integers.hpp"

namespace weft::detail {

/// The diagonals are an array of (tiles, capacity, tile_rows). Each slice has a record of i32: its
/// number of diagonals, or -1 throughout a tile that is not stored, and then their offsets.
struct SliceFormat {
  static constexpr int slice_rows = 32, tile_rows = 256;

  SliceFormat(std::int64_t height, std::int64_t entries)
      : tiles(divide_up(height, tile_rows)), usual(static_cast<int>(divide_up(entries, height))) {}

  std::int64_t slices() const { return tiles * (tile_rows / slice_rows); }
  /// A multiple of 4, for vector loads.
  int record_length() const { return capacity / 4 * 4 + 4; }

  std::int64_t tiles;
  int usual;  ///< the diagonals that every slice has, and that are read without a branch
  /// More takes memory but no time, and admits boundaries that are periodic or irregular.
  int capacity = usual + usual / 3 + 2;
};

/// The formula, in which large sparse matrices that do not depend on `x` multiply vectors in their
/// sliced form, if that suits the device. An infinity in such a vector may give further NaNs.
Formula with_sliced_matrices(const Formula& formula, const Formula& x, Device device);

/// If `y` is a sliced matrix times `x`, the real part of the sum of `conj(x) * y`, as a 0-d double
/// that takes no further pass over them. Otherwise null.
Formula energy_from_product(const Formula& x, const Formula& y);

// The schedules, for GPUs. Their buffers are dense.

/// (diagonals, offsets, starts, columns, values).
void schedule_slicing(const std::vector<BufferRef>& buffers, const Target& target, Plan& plan);
/// (result, each slice's energy, starts, columns, values, vector, diagonals, offsets). The vector
/// may have any shape.
void schedule_sliced_product(const std::vector<BufferRef>& buffers, const Target& target,
                             Plan& plan);

}  // namespace weft::detail
