// The steps of products, convolutions and factorings.
#pragma once

#include "loops/lowering.hpp"

namespace weft::detail {

/// Whether BLAS can take the matrices as they lie.
bool suits_product(const BufferRef& matrices);
/// The result is dense.
void schedule_product(const node::Product& product, const BufferRef& a, const BufferRef& b,
                      const BufferRef& result, const Target& target, Plan& plan);
/// Weft's own kernel. On the CPU `b` must be row-major.
void schedule_tiled_product(const LibraryProduct& it, const std::array<BufferRef, 3>& buffers,
                            const Target& target, Plan& plan);

// For these all buffers are dense, and a result follows the operands.
void schedule_sparse_product(const std::vector<BufferRef>& buffers, const Target& target,
                             Plan& plan);
void schedule_correlation(const node::Correlate& how, const std::vector<BufferRef>& buffers,
                          Plan& plan);
void schedule_factoring(const Factoring& routine, std::vector<BufferRef> buffers,
                        const Target& target, Plan& plan);

}  // namespace weft::detail
