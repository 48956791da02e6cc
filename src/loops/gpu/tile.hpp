// The shape of the box of points that one group takes.
//
// A box has an edge along each loop. It is made so that every access finds long runs of memory in
// it, whatever the ranks, extents and orders, and its items may go through it in each access's
// order.
#pragma once

#include <functional>

#include "loops/nest.hpp"

namespace weft::detail {

/// The order in which an access lies in memory.
struct Route {
  Axes loops;  ///< the fastest first, and last those along which it does not move
  int moving;  ///< how many come before those
  int bytes;   ///< of an element; a route that counts more of them gets shorter runs

  /// The points of the box that follow each other in memory.
  std::int64_t run_in(const Shape& box, const Shape& extents) const;
  /// The distinct points of the box.
  std::int64_t points_in(const Shape& box) const;
};

/// Over the nest's first `loops` loops.
Route route_of(const Nest& nest, const Access& access, int loops);

/// Whether items that follow each other in the order of `lead` would scatter over `other`'s memory.
bool crosses(const Route& other, const Route& lead, const Shape& extents);

Shape unit_box(const Nest& nest);
/// At most `wanted`, and such that the last box along the loop is not nearly empty.
std::int64_t even_edge(std::int64_t extent, std::int64_t wanted);

/// Lengthens the shortest run, and then any edge, for as long as the box `fits`.
Shape grown(Shape box, const Shape& extents, std::span<const Route> routes,
            const std::function<bool(const Shape&)>& fits);

/// The routes' loops, in an order in which boxes that share lines of memory follow each other soon.
Axes box_order(const Shape& box, const Shape& extents, std::span<const Route> routes);

/// How a group's items lie in a box: side by side over `spans`, with the first of `order` fastest.
/// They cover the rest in steps.
struct Front {
  /// Fills the spans of `order` in turn, and leaves the other loops at 1.
  Front(const Shape& box, Axes loops, std::int64_t items);

  /// Along the loops `[first, end)` alone.
  Front part(int first, int end) const;
  std::int64_t step_count(const Shape& box) const;
  /// How far each step is from the first.
  std::vector<Shape> steps(const Shape& box) const;

  Axes order;
  Shape spans;
};

/// Where the points of a box lie in local memory.
struct TileLayout {
  /// In the order of `loops`, with such gaps as `capacity` allows so that the fronts meet few
  /// conflicts between banks. `unit` is the size of an element of the arrays.
  TileLayout(const Shape& box, const Axes& loops, std::span<const Front> fronts, int unit,
             std::int64_t capacity);

  Linear place;
  std::int64_t size = 0;
};

}  // namespace weft::detail
