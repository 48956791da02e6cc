// Access orders, thread layouts, and the padding of tiles in local memory.
#include "loops/gpu/tile.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "core/shapes.hpp"

namespace weft::detail {
namespace {

constexpr int banks = 32;
constexpr int bank_bytes = 4;

/// The worst bank conflict among the first items: the most distinct words that share a bank.
int conflicts(const ThreadLayout& layout, const std::vector<std::int64_t>& strides, int unit) {
  const int slot = std::max(unit, bank_bytes);
  const int slots = banks * bank_bytes / slot;
  std::vector<std::int64_t> words(std::min<std::int64_t>(slots, count_of(layout.spans)));
  for (std::int64_t item = 0; item < std::ssize(words); ++item) {
    for (std::int64_t rest = item; const std::int64_t loop : layout.order) {
      words[item] += rest % layout.spans[loop] * strides[loop];
      rest /= layout.spans[loop];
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

AccessOrder::AccessOrder(const Nest& nest, const Access& access, int loop_count)
    : bytes(size_of(access.type)) {
  std::vector<std::pair<std::int64_t, int>> strides;
  for (int loop = loop_count; loop-- > 0;)
    strides.emplace_back(nest.stride_along(access, loop).value_or(INT64_MAX), loop);
  std::ranges::stable_sort(strides, {}, &std::pair<std::int64_t, int>::first);
  for (const auto& [stride, loop] : strides) {
    loops.push_back(loop);
    if (stride != INT64_MAX) ++varying;
  }
}

std::int64_t AccessOrder::run_in(const Shape& tile, const Shape& extents) const {
  std::int64_t run = 1;
  for (int i = 0; i < varying; ++i) {
    run *= tile[loops[i]];
    if (tile[loops[i]] < extents[loops[i]]) break;
  }
  return run;
}

std::int64_t AccessOrder::points_in(const Shape& tile) const {
  std::int64_t points = 1;
  for (int i = 0; i < varying; ++i) points *= tile[loops[i]];
  return points;
}

ThreadLayout::ThreadLayout(const Shape& tile, Axes loops, std::int64_t items)
    : order(std::move(loops)), spans(filled_shape(tile.size(), 1)) {
  for (const std::int64_t loop : order) {
    spans[loop] = std::min(tile[loop], items);
    items /= spans[loop];
  }
}

ThreadLayout ThreadLayout::part(int first, int end) const {
  ThreadLayout result(spans, {}, 1);
  for (const std::int64_t loop : order) {
    if (loop < first || loop >= end) continue;
    result.order.push_back(loop);
    result.spans[loop] = spans[loop];
  }
  return result;
}

std::int64_t ThreadLayout::points_per_item(const Shape& tile) const {
  std::int64_t count = 1;
  for (const std::int64_t loop : order) count *= divide_up(tile[loop], spans[loop]);
  return count;
}

std::vector<Shape> ThreadLayout::offsets(const Shape& tile) const {
  std::vector<Shape> all(points_per_item(tile), std::vector<std::int64_t>(tile.size()));
  for (std::int64_t number = 0; number < std::ssize(all); ++number) {
    for (std::int64_t rest = number; const std::int64_t loop : order) {
      const std::int64_t count = divide_up(tile[loop], spans[loop]);
      all[number][loop] = rest % count * spans[loop];
      rest /= count;
    }
  }
  return all;
}

LocalLayout::LocalLayout(const Shape& tile, const Axes& loops, std::span<const ThreadLayout> users,
                         int unit, std::int64_t capacity)
    : place{0, std::vector<std::int64_t>(tile.size()), {}} {
  std::vector<std::int64_t> gaps(tile.size());
  const auto lay_out = [&] {
    size = 1;
    for (const std::int64_t loop : loops) {
      place.loops[loop] = tile[loop] > 1 ? size + gaps[loop] : 0;
      size = tile[loop] > 1 ? place.loops[loop] * tile[loop] : size;
    }
    int cycles = 0;
    for (const ThreadLayout& layout : users) cycles += conflicts(layout, place.loops, unit);
    return size <= capacity ? cycles : INT32_MAX;
  };
  // A greedy search: each loop in turn takes the padding, of up to 8 elements, that helps most.
  int fewest = lay_out();
  for (const std::int64_t loop : loops) {
    for (std::int64_t gap = 1; place.loops[loop] > 1 && gap <= 8; gap *= 2) {
      const std::int64_t best = std::exchange(gaps[loop], gap);
      if (const int cycles = lay_out(); cycles < fewest) fewest = cycles;
      else gaps[loop] = best;
    }
  }
  lay_out();
}

int elements_per_bank(Type type) { return std::max(bank_bytes / align_of(type), 1); }

Shape tile_counts(const Shape& tile, Shape extents) {
  for (std::size_t loop = 0; loop < tile.size(); ++loop)
    extents[loop] = divide_up(extents[loop], tile[loop]);
  return extents;
}

}  // namespace weft::detail
