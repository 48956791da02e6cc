// Tiles in local memory, through which a group changes from one thread layout to another.
#pragma once

#include "loops/gpu/tile_writer.hpp"
#include "loops/schedules.hpp"

namespace weft::detail {

class LocalTile {
 public:
  /// The last two are as for a LocalLayout.
  LocalTile(NestWriter& out, Type type, const Tiling& tiling, const Axes& loops,
            std::span<const ThreadLayout> users);

  const ir::NumberStore& elements() const { return elements_; }
  ir::Value place(const Point& local) const { return out_.offset_of(layout_.place, local); }
  ir::Number load(const TilePoint& at) const { return elements_.load(place(at.local)); }
  /// Evaluates the instruction at each point, and stores its value there.
  void fill(std::size_t instruction, const TilePoints& points) const;

 private:
  NestWriter& out_;
  LocalLayout layout_;
  ir::NumberStore elements_;
};

/// A tile's transposed loads. Each is read in its own access order, so that it is coalesced.
class TransposedLoads {
 public:
  /// Reads them into local memory, for a kernel that computes in the order `lead`. If there are
  /// any, this ends with a barrier.
  TransposedLoads(NestWriter& out, const Tiling& tiling, const Axes& lead,
                  const TileOrigin& origin);

  NestWriter::Given at(const TilePoint& point) const;

 private:
  std::map<std::size_t, LocalTile> tiles_;  ///< by instruction
};

/// The totals that a tiled reduction has room for in local memory, with padding against bank
/// conflicts, if each item accumulates so many outputs.
inline std::int64_t local_total_count(std::int64_t outputs_per_item) {
  return outputs_per_item * group_items * 9 / 8 + group_items;
}

}  // namespace weft::detail
