// Arithmetic on layouts.
#include "core/layout.hpp"

#include <algorithm>
#include <cstdlib>

namespace weft::detail {
namespace {

/// The axes longer than 1, from the largest stride to the smallest.
Axes axes_by_stride(const Layout& layout) {
  Axes order;
  for (int axis = 0; axis < layout.shape.rank(); ++axis) {
    if (layout.shape[axis] > 1) order.push_back(axis);
  }
  std::sort(order.begin(), order.end(), [&](std::int64_t a, std::int64_t b) {
    return std::pair(std::abs(layout.strides[a]), b) > std::pair(std::abs(layout.strides[b]), a);
  });
  return order;
}

/// The extent of the axes whose strides are not multiples of `period`, or of all axes if it is 0.
Extent extent_within(const Layout& layout, std::int64_t period) {
  Extent extent{0, size_of(layout.type)};
  for (int axis = 0; axis < layout.shape.rank(); ++axis) {
    if (period != 0 && layout.strides[axis] % period == 0) continue;
    const std::int64_t reach = (layout.shape[axis] - 1) * layout.strides[axis];
    (reach < 0 ? extent.begin : extent.end) += reach;
  }
  return extent;
}

std::int64_t distance(const Tensor& from, const Tensor& to) {
  return reinterpret_cast<std::intptr_t>(to.address) -
         reinterpret_cast<std::intptr_t>(from.address);
}

/// Whether the two occupy different parts of every `period` bytes, as two columns of a matrix do.
bool interleave(const Layout& a, const Layout& b, std::int64_t offset, std::int64_t period) {
  if (period == 0) return false;
  const Extent first = extent_within(a, period);
  const Extent second = extent_within(b, period);
  const std::int64_t gap = ((offset + second.begin - first.begin) % period + period) % period;
  return gap >= first.end - first.begin && gap + second.end - second.begin <= period;
}

}  // namespace

Layout dense_layout(Type type, const Shape& shape) {
  Layout layout{type, shape, shape};
  std::int64_t stride = size_of(type);
  for (int axis = shape.rank(); axis-- > 0;) {
    layout.strides[axis] = stride;
    stride *= std::max<std::int64_t>(shape[axis], 1);
  }
  return layout;
}

bool is_dense(const Layout& layout) {
  std::int64_t stride = size_of(layout.type);
  for (int axis = layout.shape.rank(); axis-- > 0;) {
    if (layout.shape[axis] != 1 && layout.strides[axis] != stride)
      return count_of(layout.shape) == 0;
    stride *= layout.shape[axis];
  }
  return true;
}

Extent extent_of(const Layout& layout) { return extent_within(layout, 0); }

Tensor reindexed(const Tensor& tensor, const IndexMap& map) {
  Tensor result{tensor.storage, tensor.address, {tensor.layout.type, map.shape, {}}};
  result.layout.strides.resize(map.shape.size(), 0);
  const bool has_elements = count_of(map.shape) > 0;
  for (std::size_t axis = 0; axis < map.sources.size(); ++axis) {
    const IndexMap::Source& source = map.sources[axis];
    const std::int64_t stride = tensor.layout.strides[axis];
    if (has_elements) result.address += source.start * stride;
    if (source.step != 0) result.layout.strides[source.axis] += source.step * stride;
  }
  return result;
}

std::optional<Layout> reshaped_layout(const Layout& layout, const Shape& shape) {
  Layout result = dense_layout(layout.type, shape);
  if (is_dense(layout)) return result;
  // Match axes from the last. `left` elements remain in the source's current evenly strided run.
  int source = layout.shape.rank();
  std::int64_t left = 1;
  std::int64_t stride = size_of(layout.type);
  for (int axis = shape.rank(); axis-- > 0;) {
    while (left % shape[axis] != 0) {
      if (layout.shape[--source] == 1) continue;
      if (left == 1) stride = layout.strides[source];
      if (layout.strides[source] != stride * left) return std::nullopt;
      left *= layout.shape[source];
    }
    result.strides[axis] = stride;
    stride *= shape[axis];
    left /= shape[axis];
  }
  return result;
}

bool may_overlap_itself(const Layout& layout) {
  if (is_dense(layout)) return false;
  const Axes order = axes_by_stride(layout);
  std::int64_t covered = size_of(layout.type);
  for (int i = order.rank(); i-- > 0;) {
    const std::int64_t stride = std::abs(layout.strides[order[i]]);
    if (stride < covered) return true;
    covered += (layout.shape[order[i]] - 1) * stride;
  }
  return false;
}

bool may_overlap(const Layout& a, const Layout& b, std::int64_t offset) {
  const Extent first = extent_of(a);
  const Extent second = extent_of(b);
  if (offset + second.begin >= first.end || offset + second.end <= first.begin) return false;
  if (count_of(a.shape) == 0 || count_of(b.shape) == 0) return false;
  const auto separates = [&](std::int64_t stride) {
    return interleave(a, b, offset, std::abs(stride));
  };
  return std::ranges::none_of(a.strides, separates) && std::ranges::none_of(b.strides, separates);
}

bool may_overlap(const Tensor& a, const Tensor& b) {
  return may_overlap(a.layout, b.layout, distance(a, b));
}

bool coincide(const Tensor& a, const Tensor& b) {
  return a.address == b.address && size_of(a.layout.type) == size_of(b.layout.type) &&
         a.layout.shape == b.layout.shape && a.layout.strides == b.layout.strides;
}

void collapse_together(Tensor& leader, Tensor& follower) {
  Layout lead{leader.layout.type, {}, {}};
  Shape follow;
  for (const std::int64_t axis : axes_by_stride(leader.layout)) {
    const std::int64_t extent = leader.layout.shape[axis];
    std::int64_t lead_stride = leader.layout.strides[axis];
    std::int64_t follow_stride = follower.layout.strides[axis];
    if (lead_stride < 0) {
      leader.address += (extent - 1) * lead_stride;
      follower.address += (extent - 1) * follow_stride;
      lead_stride = -lead_stride;
      follow_stride = -follow_stride;
    }
    if (!follow.empty() && lead.strides.back() == lead_stride * extent &&
        follow.back() == follow_stride * extent) {
      lead.shape.back() *= extent;
      lead.strides.back() = lead_stride;
      follow.back() = follow_stride;
    } else {
      lead.shape.push_back(extent);
      lead.strides.push_back(lead_stride);
      follow.push_back(follow_stride);
    }
  }
  if (follow.empty()) {
    lead = dense_layout(lead.type, {1});
    follow = lead.strides;
  }
  follower.layout = {lead.type, lead.shape, follow};
  leader.layout = std::move(lead);
}

void for_each_slab(const Shape& shape, std::int64_t max_elements,
                   const std::function<void(const IndexMap&)>& visit) {
  IndexMap slab = identity_map(shape);
  if (count_of(shape) == 0) return;
  if (count_of(shape) <= max_elements) return visit(slab);

  int cut = shape.rank() - 1;
  std::int64_t inner = 1;
  for (; inner * shape[cut] <= max_elements; --cut) inner *= shape[cut];
  const std::int64_t thickness = max_elements / inner;
  for (std::int64_t outer = 0; outer < count_of(shape) / (inner * shape[cut]); ++outer) {
    std::int64_t rest = outer;
    for (int axis = cut; axis-- > 0; rest /= shape[axis]) {
      slab.shape[axis] = 1;
      slab.sources[axis].start = rest % shape[axis];
    }
    for (std::int64_t start = 0; start < shape[cut]; start += thickness) {
      slab.shape[cut] = std::min(thickness, shape[cut] - start);
      slab.sources[cut].start = start;
      visit(slab);
    }
  }
}

}  // namespace weft::detail
