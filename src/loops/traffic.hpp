// Notes on each step the memory that it reads and writes, for profiles.
#pragma once

#include "loops/lowering.hpp"

namespace weft::detail {

/// The steps from `first` on compute the nest. The first of them is said to read, and the last to
/// write. Nothing is noted where the addresses depend on data.
void note_traffic(const Nest& nest, std::size_t first, Plan& plan);

/// The steps from `first` on make the last of the buffers from the others, whole. That is noted if
/// a library or a single launch does it.
void note_traffic(const std::vector<BufferRef>& buffers, std::size_t first, Plan& plan);

/// Gives a layout to each touch that wanders, once all buffers are known.
void finish_traffic(const std::vector<std::optional<BufferRef>>& buffers, Plan& plan);

}  // namespace weft::detail
