// Treats each view as a box in a space of bytes, and measures the volume of their union.
#include "core/footprint.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <vector>

#include "core/layout.hpp"

namespace weft::detail {
namespace {

using Numbers = std::vector<std::int64_t>;

/// The strides ascend from 1, so axis 0 is a contiguous run of bytes.
struct Box {
  std::int64_t begin, end;
  Numbers strides, counts;
  Numbers corner = {};
};

/// Merges axes that are contiguous with each other, or that overlap as in sliding windows.
Box box_of(const Footprint& view) {
  const Layout& layout = view.layout;
  const Extent extent = extent_of(layout);
  Box box{view.address + extent.begin, view.address + extent.end, {1}, {size_of(layout.type)}};
  std::multimap<std::int64_t, std::int64_t> axes;
  for (int axis = 0; axis < layout.shape.rank(); ++axis) {
    if (layout.shape[axis] > 1) axes.emplace(std::abs(layout.strides[axis]), layout.shape[axis]);
  }
  for (const auto& [stride, count] : axes) {
    const std::int64_t last = box.strides.back();
    if (stride % last == 0 && stride / last <= box.counts.back()) {
      box.counts.back() += (count - 1) * (stride / last);
    } else {
      box.strides.push_back(stride);
      box.counts.push_back(count);
    }
  }
  return box;
}

/// The volume in the first `axes` axes, found by cutting the last of them at every box's edges.
std::int64_t union_volume(const std::vector<const Box*>& boxes, std::size_t axes) {
  if (boxes.empty() || axes == 0) return boxes.empty() ? 0 : 1;
  const std::size_t axis = axes - 1;
  Numbers cuts;
  for (const Box* box : boxes)
    cuts.insert(cuts.end(), {box->corner[axis], box->corner[axis] + box->counts[axis]});
  std::ranges::sort(cuts);
  std::int64_t volume = 0;
  for (std::size_t i = 1; i < cuts.size(); ++i) {
    if (cuts[i] == cuts[i - 1]) continue;
    std::vector<const Box*> within;
    for (const Box* box : boxes) {
      if (box->corner[axis] < cuts[i] && cuts[i] <= box->corner[axis] + box->counts[axis])
        within.push_back(box);
    }
    volume += (cuts[i] - cuts[i - 1]) * union_volume(within, axis);
  }
  return volume;
}

/// The boxes are sorted by address, so the first one with given strides is the origin for the rest.
std::int64_t cluster_volume(std::span<Box> boxes) {
  std::map<Numbers, std::vector<const Box*>> alike;
  for (Box& box : boxes) {
    std::vector<const Box*>& group = alike[box.strides];
    group.push_back(&box);
    std::int64_t rest = box.begin - group[0]->begin;
    box.corner.resize(box.strides.size());
    for (std::size_t axis = box.strides.size(); axis-- > 0;) {
      const std::int64_t stride = box.strides[axis];
      box.corner[axis] = (rest + (rest < 0 ? -stride : stride) / 2) / stride;
      rest -= box.corner[axis] * stride;
    }
  }
  std::int64_t volume = 0;
  for (const auto& [strides, group] : alike) volume += union_volume(group, strides.size());
  return volume;
}

}  // namespace

std::int64_t distinct_bytes(std::span<const Footprint> views) {
  std::vector<Box> boxes;
  for (const Footprint& view : views) {
    if (count_of(view.layout.shape) > 0) boxes.push_back(box_of(view));
  }
  std::ranges::sort(boxes, {}, &Box::begin);
  std::int64_t total = 0;
  for (auto first = boxes.begin(), last = first; first != boxes.end(); first = last) {
    std::int64_t end = first->end;
    for (; last != boxes.end() && last->begin < end; ++last) end = std::max(end, last->end);
    total += std::min(cluster_volume({first, last}), end - first->begin);
  }
  return total;
}

}  // namespace weft::detail
