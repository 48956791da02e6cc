// The untyped forms of a view and of a formula, which all layers of the library use.
#pragma once

#include <memory>

#include "weft/core/element_type.hpp"
#include "weft/core/index.hpp"
#include "weft/core/opaque.hpp"

#pragma GCC visibility push(default)
namespace weft::detail {

/// The type of the elements, and their positions relative to the first.
struct Layout {
  Type type = Type::u8;
  Shape shape;
  Shape strides;  ///< in bytes

  bool operator==(const Layout&) const = default;
};

/// A view of elements in memory. `storage` is null only for a default-constructed or moved-from
/// array, which is empty.
struct Tensor {
  std::shared_ptr<Storage> storage;
  std::byte* address = nullptr;
  Layout layout;
};

/// Whether the elements lie in row-major order with no gaps.
bool is_dense(const Layout& layout);
Tensor reindexed(const Tensor& tensor, const IndexMap& map);

/// The root of an immutable graph of operations.
using Formula = std::shared_ptr<const Node>;

}  // namespace weft::detail
#pragma GCC visibility pop
