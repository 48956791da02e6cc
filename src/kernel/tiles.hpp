// Copies and products of tiles in a user's kernel, by the hardware's own instructions.
#pragma once

#include "core/layout.hpp"
#include "kernel/memory.hpp"

namespace weft::detail {

/// The `immediate` of a tape's entry on tiles.
struct TileGeometry {
  std::uint16_t rows;
  std::uint16_t columns;
  /// A product's inner extent, or the number of barriers by which a copy ends.
  std::uint16_t depth = 0;
  bool transposes_first = false;
  bool transposes_second = false;
};

/// How many adjacent elements an item copies at a time, from rows of this length.
inline int copy_width(Type type, int columns) {
  const int width = vector_bytes % size_of(type) == 0 ? vector_bytes / size_of(type) : 1;
  return columns % width == 0 ? width : 1;
}

/// An odd number, by which the indices of tiles are hashed to compare them across a subgroup.
inline constexpr int tile_hash_factor = 0x61c88647;

inline constexpr const char* bad_tile_message =
    "a tile has a negative index, or lies outside a local array or an argument's leading axes";
inline constexpr const char* differing_tiles_message =
    "the items of a subgroup give add_product different tiles";

/// Lowers the attempts of a tape. Each takes the first element of each tile, and gives true where
/// it has declined the work. Make it at the start of the kernel's body.
class TileLowering {
 public:
  TileLowering(KernelFrame& frame, KernelMemory& memory, bool has_products);

  ir::Value copy(const TileGeometry& geometry, const KernelElement& to, const KernelElement& from);
  ir::Value multiply(const TileGeometry& geometry, const KernelElement& left,
                     const KernelElement& right, const KernelArray& sums);
  ir::Value store(const TileGeometry& geometry, const KernelElement& to, const KernelArray& sums);
  /// Reports the products' bad tiles, at the end of the body. A branch after each product would
  /// leave the tensor cores idle for a tenth of the time.
  void finish();

 private:
  KernelFrame& frame_;
  KernelMemory& memory_;
  bool uses_tensor_cores_;
  ir::Value item_;       ///< its index in the group
  ir::Value are_valid_;  ///< a variable: whether all the factors so far were
  ir::Value hash_;       ///< a variable, of those factors' indices
};

}  // namespace weft::detail
