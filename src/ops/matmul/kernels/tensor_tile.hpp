// One tile of a product of 16-bit floats, multiplied on tensor cores.
#pragma once

#include "ops/matmul/kernels/product_writer.hpp"

namespace weft::detail {

/// The tile ends up in local memory, from where the items can read it in any arrangement.
class TensorTile {
 public:
  static constexpr int side = 128, items = 256;

  static bool suits(const TiledProduct& product, const Target& target);

  TensorTile(ProductWriter& out, const TiledProduct& product);

  /// All items must reach this, and none may still be reading the previous tile.
  void multiply(ir::Value top, ir::Value left);
  /// A run of elements, by their i32 place within the tile.
  SideWriter::Numbers read(ir::Value row, ir::Value column, int width);

 private:
  ir::Value place_in_panel(const Factor& factor, ir::Value line, ir::Value k) const;
  void stage(const Factor& factor, ir::Value first_line, ir::Value start);
  std::vector<ir::Value> load_block(const Factor& factor, ir::Value line, ir::Value k);

  ProductWriter& out_;
  const TiledProduct& product_;
  ir::Value memory_;  ///< holds a panel of each factor, and afterwards the tile
  ir::Value depth_;
};

}  // namespace weft::detail
