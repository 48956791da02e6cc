// The product of two sparse matrices. Its pattern is found first, and its values are an operation.
#pragma once

#include "ops/sparse/product.hpp"

namespace weft::detail {

/// The positions of a product's entries, in arrays that a trace can capture.
struct ProductPattern {
  Tensor starts, columns;
  std::int64_t width;
  std::int64_t terms;  ///< in all its sums
  std::int64_t longest_left_row;
};

/// The product, whose values are of the type of both factors'. Each adds its terms in order.
SparseRows product_with_pattern(const SparseRows& a, const SparseRows& b,
                                const ProductPattern& pattern);

/// The longest row of a product whose columns a GPU can collect in local memory.
inline constexpr int max_hashed_row = 3072;

/// For a GPU, and columns below 2^31. The buffers are dense: the starts and columns of each factor,
/// and then either the lengths of the product's rows, or its starts and its columns. No row is
/// longer than `longest`; but one beyond `max_hashed_row` gets just some length beyond that.
void schedule_product_rows(const std::vector<BufferRef>& buffers, std::int64_t longest,
                           const Target& target, Plan& plan);

/// The buffers are dense: the starts, columns and values of each factor, the starts and columns of
/// the product, and its values, in the type in which they accumulate.
void schedule_product_values(const std::vector<BufferRef>& buffers, std::int64_t terms,
                             const Target& target, Plan& plan);

}  // namespace weft::detail
