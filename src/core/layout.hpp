// Arithmetic on layouts: dense forms, views, overlap, and the joint order of a copy.
#pragma once

#include <functional>
#include <optional>

#include "core/shapes.hpp"
#include "support/for_parts.hpp"
#include "weft/core/tensor.hpp"

namespace weft::detail {

WEFT_FOR_PARTS Layout dense_layout(Type type, const Shape& shape);
inline std::int64_t byte_count(const Layout& layout) {
  return count_of(layout.shape) * size_of(layout.type);
}

/// The bytes that a layout with at least one element spans, relative to its first element.
struct Extent {
  std::int64_t begin;
  std::int64_t end;
};
Extent extent_of(const Layout& layout);

/// The same elements in row-major order under another shape, if strides can say it.
std::optional<Layout> reshaped_layout(const Layout& layout, const Shape& shape);

/// False only where no two elements can share a byte.
bool may_overlap_itself(const Layout& layout);
/// False only where the two can share no byte.
bool may_overlap(const Tensor& a, const Tensor& b);
/// Whether each element of `a` occupies exactly the bytes of the same element of `b`.
bool coincide(const Tensor& a, const Tensor& b);

/// Rewrites two tensors of one shape and type, keeping which elements correspond, so that `leader`
/// is walked by ascending address and both have as few axes as possible, and at least one.
void collapse_together(Tensor& leader, Tensor& follower);

/// Cuts `shape` into boxes of at most `most` elements, each a run in row-major order.
WEFT_FOR_PARTS void for_each_slab(const Shape& shape, std::int64_t most,
                                  const std::function<void(const IndexMap&)>& visit);

}  // namespace weft::detail
