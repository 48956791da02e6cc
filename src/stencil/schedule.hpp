// How a stencil program's grid is cut into tiles, and how many steps each launch makes.
//
// A tile makes its steps without waiting for any other. Wrong values creep in from its edges as it
// does, so tiles overlap, and each stores only the points that are inside its halo.
#pragma once

#include "loops/lowering.hpp"
#include "stencil/program.hpp"

namespace weft::detail::stencil {

/// The positions `[begin, end)` along an axis, before they wrap around.
struct Interval {
  std::int64_t begin;
  std::int64_t end;

  bool operator==(const Interval&) const = default;
};
using Region = std::array<Interval, grid_rank>;

struct Schedule {
  Vector tile = {1, 1, 1};  ///< the points along each axis, with the halo
  /// The halo. An axis needs none if the tile is exactly as long as the grid and a GPU wraps around
  /// within it, or if the tile covers the grid and the axis is closed.
  Vector before = {};
  Vector after = {};
  Vector block = {1, 1,
                  1};  ///< the points that a GPU's item keeps in registers; it divides the tile
  Vector room = {1, 1, 1};  ///< the largest tile that the CPU's buffers hold
  std::int64_t steps = 1;   ///< the most that one launch makes
  /// Whether the program is `streamed`. A group then holds one plane of its tile at a time.
  bool streams = false;
  /// Whether a GPU's tiles in the interior get code of their own, without the boundary conditions.
  bool specialises = false;
  int resident_groups = 0;  ///< as in `ir::Kernel`

  std::int64_t owned(int axis) const { return tile[axis] - before[axis] - after[axis]; }
  Vector tile_counts(const Vector& extents) const;
  /// How many tiles along the axis lie within the positions, halos included.
  std::int64_t tiles_within(const Interval& positions, int axis) const;
  /// How many of a group's items lie along each axis.
  Vector items() const;
  /// Whether neighbouring items along the axis are in one subgroup, and so can shuffle.
  bool shuffles(int axis, const Target& target) const;
};

/// The part of the grid that no boundary condition near its edges affects.
Region interior_of(const Program& program);
/// Whether the region's points are inside the span or box, if that is the same for all of them.
std::optional<bool> is_inside(const Interval& positions, const Span& span, std::int64_t extent);
std::optional<bool> is_inside(const Region& region, const Box& box, const Vector& extents);
/// The operands that the instruction needs within the region.
std::vector<Id> operands_within(const Region& region, const Program& program, Id id);
/// Which instructions the stores and the variables need within the region.
std::vector<bool> live_within(const Region& region, const Program& program);

/// Where the CPU keeps a program's values. Each sweep of a tile computes those of one depth, from
/// the greatest to 0, at which the stores are.
struct Stages {
  explicit Stages(const Program& program);

  std::vector<int> depths;
  std::vector<bool> is_buffered;  ///< whether a later sweep reads it
};

/// Adds the launches that make `steps` steps, on a buffer for each of the program's arrays.
void emit(const Program& program, const Schedule& schedule, std::int64_t steps,
          const std::vector<BufferRef>& buffers, const Target& target, Plan& plan);

}  // namespace weft::detail::stencil
