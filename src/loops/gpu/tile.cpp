// The shapes of boxes, and of their tiles in local memory.
#include "loops/gpu/tile.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "core/shapes.hpp"

namespace weft::detail {
namespace {

constexpr int banks = 32;
constexpr int bank_bytes = 4;

const std::int64_t* first_cut(const Route& route, const Shape& box, const Shape& extents) {
  return std::ranges::find_if(route.loops, [&](auto loop) { return box[loop] < extents[loop]; });
}

/// How many turns the first items take to reach local memory.
int conflicts(const Front& front, const std::vector<std::int64_t>& strides, int unit) {
  const int slot = std::max(unit, bank_bytes);
  const int slots = banks * bank_bytes / slot;
  std::vector<std::int64_t> words(std::min<std::int64_t>(slots, count_of(front.spans)));
  for (std::int64_t item = 0; item < std::ssize(words); ++item) {
    for (std::int64_t rest = item; const std::int64_t loop : front.order) {
      words[item] += rest % front.spans[loop] * strides[loop];
      rest /= front.spans[loop];
    }
    words[item] = words[item] * unit / slot;
  }
  std::ranges::sort(words);
  words.erase(std::unique(words.begin(), words.end()), words.end());
  std::array<int, banks> counts{};
  for (const std::int64_t word : words) ++counts[word % slots];
  return std::ranges::max(counts);
}

}  // namespace

std::int64_t Route::run_in(const Shape& box, const Shape& extents) const {
  std::int64_t run = 1;
  for (int i = 0; i < moving; ++i) {
    run *= box[loops[i]];
    if (box[loops[i]] < extents[loops[i]]) break;
  }
  return run;
}

std::int64_t Route::points_in(const Shape& box) const {
  std::int64_t points = 1;
  for (int i = 0; i < moving; ++i) points *= box[loops[i]];
  return points;
}

Route route_of(const Nest& nest, const Access& access, int loops) {
  std::vector<std::pair<std::int64_t, int>> strides;
  for (int loop = loops; loop-- > 0;)
    strides.emplace_back(nest.stride_along(access, loop).value_or(INT64_MAX), loop);
  std::ranges::stable_sort(strides, {}, &std::pair<std::int64_t, int>::first);
  Route route{{}, 0, size_of(access.type)};
  for (const auto& [stride, loop] : strides) {
    route.loops.push_back(loop);
    if (stride != INT64_MAX) ++route.moving;
  }
  return route;
}

bool crosses(const Route& other, const Route& lead, const Shape& extents) {
  constexpr int max_pieces = 4;
  constexpr int shortest_run_bytes = 256;
  const Shape near = Front(extents, lead.loops, 32).spans;
  const Shape wide = Front(extents, lead.loops, 1024).spans;
  const std::int64_t run = other.run_in(wide, extents);
  return other.points_in(near) > max_pieces * other.run_in(near, extents) ||
         (run * other.bytes < shortest_run_bytes && other.points_in(wide) > run &&
          4 * other.points_in(wide) > count_of(wide));
}

Shape unit_box(const Nest& nest) { return filled_shape(nest.extents.size(), 1); }

std::int64_t even_edge(std::int64_t extent, std::int64_t wanted) {
  return extent >= 16 * wanted ? wanted : divide_up(extent, divide_up(extent, wanted));
}

Shape grown(Shape box, const Shape& extents, std::span<const Route> routes,
            const std::function<bool(const Shape&)>& fits) {
  const auto run_bytes = [&](const Route& route) {
    const std::int64_t run = route.run_in(box, extents);
    return run == route.points_in(extents) ? INT64_MAX : run * route.bytes;
  };
  const auto lengthen = [&](std::int64_t loop) {
    Shape larger = box;
    for (std::int64_t more = box[loop]; more > box[loop] / 8; more /= 2) {
      larger[loop] = even_edge(extents[loop], box[loop] + more);
      if (larger[loop] <= box[loop] || !fits(larger)) continue;
      box = larger;
      return true;
    }
    return false;
  };
  for (std::vector<Route> open(routes.begin(), routes.end()); !open.empty();) {
    const auto shortest = std::ranges::min_element(open, {}, run_bytes);
    const std::int64_t* loop = first_cut(*shortest, box, extents);
    if (loop == shortest->loops.end() || !lengthen(*loop)) open.erase(shortest);
  }
  for (const std::int64_t loop : routes[0].loops) {
    while (lengthen(loop)) {
    }
  }
  return box;
}

Axes box_order(const Shape& box, const Shape& extents, std::span<const Route> routes) {
  constexpr std::int64_t near_in_time = 256;  // boxes, whose memory a cache still holds
  std::vector<std::int64_t> order;
  const auto add = [&](std::int64_t loop) {
    if (std::ranges::count(order, loop) == 0) order.push_back(loop);
  };
  for (const Route& route : routes) {
    if (const auto* loop = first_cut(route, box, extents); loop != route.loops.end()) add(*loop);
  }
  std::ranges::stable_sort(order, {}, [&](std::int64_t loop) {
    return std::max(extents[loop] / box[loop], near_in_time);
  });
  for (const Route& route : routes.subspan(1))
    std::for_each(route.loops.begin() + route.moving, route.loops.end(), add);
  std::ranges::for_each(routes[0].loops, add);
  return order;
}

Front::Front(const Shape& box, Axes loops, std::int64_t items)
    : order(std::move(loops)), spans(filled_shape(box.size(), 1)) {
  for (const std::int64_t loop : order) {
    spans[loop] = std::min(box[loop], items);
    items /= spans[loop];
  }
}

Front Front::part(int first, int end) const {
  Front result(spans, {}, 1);
  for (const std::int64_t loop : order) {
    if (loop < first || loop >= end) continue;
    result.order.push_back(loop);
    result.spans[loop] = spans[loop];
  }
  return result;
}

std::int64_t Front::step_count(const Shape& box) const {
  std::int64_t count = 1;
  for (const std::int64_t loop : order) count *= divide_up(box[loop], spans[loop]);
  return count;
}

std::vector<Shape> Front::steps(const Shape& box) const {
  std::vector<Shape> all(step_count(box), std::vector<std::int64_t>(box.size()));
  for (std::int64_t number = 0; number < std::ssize(all); ++number) {
    for (std::int64_t rest = number; const std::int64_t loop : order) {
      const std::int64_t turns = divide_up(box[loop], spans[loop]);
      all[number][loop] = rest % turns * spans[loop];
      rest /= turns;
    }
  }
  return all;
}

TileLayout::TileLayout(const Shape& box, const Axes& loops, std::span<const Front> fronts, int unit,
                       std::int64_t capacity)
    : place{0, std::vector<std::int64_t>(box.size()), {}} {
  std::vector<std::int64_t> gaps(box.size());
  const auto lay_out = [&] {
    size = 1;
    for (const std::int64_t loop : loops) {
      place.loops[loop] = box[loop] > 1 ? size + gaps[loop] : 0;
      size = box[loop] > 1 ? place.loops[loop] * box[loop] : size;
    }
    int turns = 0;
    for (const Front& front : fronts) turns += conflicts(front, place.loops, unit);
    return size <= capacity ? turns : INT32_MAX;
  };
  int fewest = lay_out();
  for (const std::int64_t loop : loops) {
    for (std::int64_t gap = 1; place.loops[loop] > 1 && gap <= 8; gap *= 2) {
      const std::int64_t best = std::exchange(gaps[loop], gap);
      if (const int turns = lay_out(); turns < fewest) fewest = turns;
      else gaps[loop] = best;
    }
  }
  lay_out();
}

}  // namespace weft::detail
