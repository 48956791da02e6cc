// Copies and products of tiles in a user's kernel, by the hardware's own instructions.
#pragma once

#include "core/layout.hpp"
#include "kernel/memory.hpp"

namespace weft::detail {

/// The `immediate` of a tape's entry on two tiles. A copy has no depth.
struct TileGeometry {
  std::uint16_t rows;
  std::uint16_t columns;
  std::uint16_t depth;
  bool transposes_first = false;
  bool transposes_second = false;
};

/// How many adjacent elements an item copies at a time, from rows of this length.
inline int copy_width(Type type, int columns) {
  const int width = vector_bytes % size_of(type) == 0 ? vector_bytes / size_of(type) : 1;
  return columns % width == 0 ? width : 1;
}

// Each takes the first element of each tile, and gives true where it has declined the work.

ir::Value attempt_copy(KernelFrame& frame, KernelMemory& memory, const TileGeometry& geometry,
                       const KernelElement& to, const KernelElement& from);
ir::Value attempt_product(KernelFrame& frame, KernelMemory& memory, const TileGeometry& geometry,
                          const KernelElement& left, const KernelElement& right,
                          const KernelArray& sums);

}  // namespace weft::detail
