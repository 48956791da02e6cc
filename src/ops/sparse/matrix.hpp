// What the functions that take or make a whole sparse matrix share.
#pragma once

#include "ops/sparse/product.hpp"
#include "weft/sparse.hpp"

namespace weft::detail {

/// Refuses a matrix that is empty or was moved from.
SparseRows rows_of(const SparseFormulas& a);
/// `more` may be null.
Place place_of_all(const SparseFormulas& a, const Formula& more, const char* operation);
/// The position of each entry in row-major order, as i64. They ascend.
Formula keys_of(const SparseFormulas& a);

/// Element `i` is the sum of the values that `order` lists from `runs[i]` up to `runs[i + 1]`.
Formula sums_of_picks(const Formula& runs, const Formula& order, const Formula& values);

/// Refuse a number of entries, or a shape, that indices of this type cannot hold.
void check_fits(std::int64_t count, Type index);
void check_extents(const Shape& shape, Type index);

}  // namespace weft::detail
