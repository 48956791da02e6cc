// The entries of a Matrix Market file, on the host.
#pragma once

#include <string>
#include <vector>

#include "weft/core/element_type.hpp"
#include "weft/core/shape.hpp"

namespace weft::detail {

/// Entries in the file's order. If the file has a symmetry, each is followed by its mirror image.
struct MarketEntries {
  Shape shape;
  std::vector<std::int64_t> rows, columns;  ///< from 0
  std::vector<std::byte> values;
};

/// Allocates for the entries that it finds, not for the count that the file declares.
MarketEntries read_market(const std::string& path, Type type);

}  // namespace weft::detail
