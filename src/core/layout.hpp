// Arithmetic on layouts: dense layouts, reshaping, overlap, and the order of axes in a copy.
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

/// The range of bytes that a non-empty layout spans, relative to its first element.
struct Extent {
  std::int64_t begin;
  std::int64_t end;
};
Extent extent_of(const Layout& layout);

/// The same elements, in row-major order, under another shape. Nothing if that needs a copy.
std::optional<Layout> reshaped_layout(const Layout& layout, const Shape& shape);

/// Conservative: false only if no two elements share a byte.
bool may_overlap_itself(const Layout& layout);
/// Conservative: false only if the two tensors share no byte.
bool may_overlap(const Tensor& a, const Tensor& b);
/// The same, where the first element of `b` lies `offset` bytes after that of `a`.
bool may_overlap(const Layout& a, const Layout& b, std::int64_t offset);
/// Whether each element of `a` occupies exactly the bytes of the same element of `b`.
bool coincide(const Tensor& a, const Tensor& b);

/// Reorders, flips and merges the axes of two tensors of one shape and type in the same way, so
/// that `leader` is traversed by ascending address in as few axes as possible, and at least one.
void collapse_together(Tensor& leader, Tensor& follower);

/// Cuts `shape` into slabs of at most `max_elements`, each contiguous in row-major order.
WEFT_FOR_PARTS void for_each_slab(const Shape& shape, std::int64_t max_elements,
                                  const std::function<void(const IndexMap&)>& visit);

}  // namespace weft::detail
