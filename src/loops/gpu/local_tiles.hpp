// Boxes in local memory, through which items change from one order of the points to another.
#pragma once

#include "loops/gpu/tile_writer.hpp"

namespace weft::detail {

class Tile {
 public:
  /// As for a TileLayout; no box has more than `points`.
  Tile(NestWriter& out, Type type, const Shape& box, const Axes& loops,
       std::span<const Front> fronts, int points);

  /// The elements that a tile has for so many points, with the gaps that spread them over banks.
  static int capacity(int points) { return points + points / 4; }

  const ir::NumberStore& elements() const { return elements_; }
  ir::Value place(const Point& local) const { return out_.offset_of(layout_.place, local); }
  ir::Number load(const Visit& visit) const { return elements_.load(place(visit.local)); }
  void fill(std::size_t instruction, const std::vector<Visit>& visits) const;

 private:
  NestWriter& out_;
  TileLayout layout_;
  ir::NumberStore elements_;
};

/// The loads that cross the order in which a kernel computes. Each is read in its own, into a tile.
class Crossings {
 public:
  /// The tiles take at most `local_bytes` of local memory.
  Crossings(const Nest& nest, const Route& lead, std::int64_t local_bytes);

  bool empty() const { return loads_.empty(); }
  /// The lead, and then the others.
  const std::vector<Route>& routes() const { return routes_; }
  /// At most so many, and few enough for the tiles to fit.
  int steps(int most) const;
  /// A box that each route covers in that many steps, and that `fits`. The lead's runs get `favour`
  /// times the length of the others.
  Shape box(int steps, int favour, const std::function<bool(const Shape&)>& fits) const;

  /// Ends with a barrier, if there are any.
  void fill(NestWriter& out, const Shape& box, const Corner& corner, int steps);
  NestWriter::Given at(const Visit& visit) const;

 private:
  const Nest& nest_;
  std::vector<Route> routes_;
  std::map<std::size_t, std::size_t> loads_;  ///< the route of each instruction
  std::map<std::size_t, Tile> tiles_;
  std::int64_t tile_bytes_;  ///< of all tiles together, without their gaps
  int point_bytes_ = 0;
};

}  // namespace weft::detail
