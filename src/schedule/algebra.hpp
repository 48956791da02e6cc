// The steps of products, convolutions and factorings.
#pragma once

#include "schedule/lowering.hpp"

namespace weft::detail {

/// Whether BLAS can take the matrices as they lie.
bool suits_product(const Home& matrices);
/// The result is dense.
void schedule_product(const node::Product& product, const Home& a, const Home& b,
                      const Home& result, const Target& target, Plan& plan);
/// Weft's own kernel. On the CPU `b` must be row-major.
void schedule_tiled_product(const LibraryProduct& it, const std::array<Home, 3>& homes,
                            const Target& target, Plan& plan);

// For these all homes are dense, and a result follows the operands.
void schedule_sparse_product(const std::vector<Home>& homes, const Target& target, Plan& plan);
void schedule_correlation(const node::Correlate& how, const std::vector<Home>& homes, Plan& plan);
void schedule_factoring(const Factoring& routine, std::vector<Home> homes, const Target& target,
                        Plan& plan);

}  // namespace weft::detail
