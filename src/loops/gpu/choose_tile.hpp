// The heuristics that the GPU's maps, reductions and scans share: vector widths and tile shapes.
#pragma once

#include <functional>

#include "loops/choose.hpp"
#include "loops/gpu/tile.hpp"

namespace weft::detail {

/// A cache line. A warp's loads are coalesced best where they cover whole lines.
inline constexpr int line_bytes = 128;
/// The most `Nest::cost` of an unrolled body. More would lengthen compiles, and gain little, as a
/// costly body hides its own loads.
inline constexpr int max_unrolled_cost = 400;

/// Whether it is an AMD GPU, or the simulator with subgroups of 64, which stands in for one.
inline bool takes_amd_schedules(const Target& target) {
  return target.dialect == Dialect::hip || target.subgroup_width == 64;
}

/// Whether there is a point for every item that the device can run. A smaller nest is bound by the
/// launch, and not by its order of access.
inline bool fills_device(const Nest& nest, const Target& target) {
  return nest.point_count() >= std::int64_t{group_items} * target.parallel_groups;
}

/// The most consecutive points along `loop` that an item can take with aligned vector accesses to
/// `lead`. Unless the emitter `handles_tail`, it divides the loop's extent.
int widest_vector(const Nest& nest, const Access& lead, int loop, bool handles_tail);

/// The most consecutive points along `loop` that make up one vector of any access, aligned or not.
int fullest_vector(const Nest& nest, const Access& lead, int loop);

/// The points for each item, up to `limit`, that keep about `bytes` of its loads in flight.
int points_in_flight(const Nest& nest, int bytes, int limit);

/// Whether items that are consecutive in the order of `lead` would access `other` uncoalesced.
bool is_uncoalesced(const AccessOrder& other, const AccessOrder& lead, const Shape& extents);

/// A tile extent of at most `wanted`, such that the last tile along the loop is not nearly empty.
std::int64_t balanced_extent(std::int64_t extent, std::int64_t wanted);

using TileTest = std::function<bool(const Shape&)>;

/// Repeatedly lengthens the shortest run of any access, and then any extent, while the tile `fits`.
Shape grow_tile(Shape tile, const Shape& extents, std::span<const AccessOrder> orders,
                const TileTest& fits);

/// An order of the accesses' loops in which tiles that share cache lines run close in time.
Axes choose_grid_order(const Shape& tile, const Shape& extents,
                       std::span<const AccessOrder> orders);

/// Chooses the loads to transpose through local memory, and a tile that suits them all.
class TransposeChoice {
 public:
  /// The kernel computes in the order of `lead`, and can spare `local_bytes` of local memory.
  TransposeChoice(const Nest& nest, const Access& lead, std::int64_t local_bytes);

  const std::vector<std::size_t>& loads() const { return loads_; }
  /// The order of the lead, and then those of the transposed loads.
  const std::vector<AccessOrder>& orders() const { return orders_; }
  /// Halves the points for each item until the loads fit in local memory.
  int fit(int points_per_item) const;
  /// A tile that `fits`, and that every order covers with so many points for each item. The lead's
  /// runs are made `lead_weight` times as long as the others'.
  Shape tile(int points_per_item, int lead_weight, const TileTest& fits) const;

 private:
  const Nest& nest_;
  std::vector<AccessOrder> orders_;
  std::vector<std::size_t> loads_;
  std::int64_t max_bytes_;  ///< for all transposed loads together, before padding
  int point_bytes_ = 0;
};

}  // namespace weft::detail
