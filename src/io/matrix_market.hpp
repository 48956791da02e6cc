// The entries of a Matrix Market file, on the host.
#pragma once

#include <string>
#include <vector>

#include "weft/core/element_type.hpp"
#include "weft/core/shape.hpp"

namespace weft::detail {

/// In the file's order, each followed by its mirror image if there is a symmetry.
struct MarketEntries {
  Shape shape;
  std::vector<std::int64_t> rows, columns;  ///< from 0
  std::vector<std::byte> values;
};

/// Its memory grows with the entries that it finds, whatever the file declares.
MarketEntries read_market(const std::string& path, Type type);

}  // namespace weft::detail
