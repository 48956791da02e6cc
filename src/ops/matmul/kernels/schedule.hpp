// The steps of a matrix product.
#pragma once

#include "loops/lowering.hpp"

namespace weft::detail {

struct ProductCall {
  bool by_library;
  bool allows_tf32;
};

/// Whether BLAS can take the matrices as they lie.
bool suits_product(const BufferRef& matrices);
/// The result is dense.
void schedule_product(const ProductCall& product, const BufferRef& a, const BufferRef& b,
                      const BufferRef& result, const Target& target, Plan& plan);
/// Weft's own kernel. On the CPU `b` must be row-major.
void schedule_tiled_product(const LibraryProduct& it, const std::array<BufferRef, 3>& buffers,
                            const Target& target, Plan& plan);

}  // namespace weft::detail
