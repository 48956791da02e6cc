// Notes on each step the memory that it reads and writes, for profiles.
#pragma once

#include "schedule/lowering.hpp"

namespace weft::detail {

/// The steps from `first` on compute the nest. The first of them is said to read, and the last to
/// write. Nothing is noted where the addresses depend on data.
void note_traffic(const Nest& nest, std::size_t first, Plan& plan);

/// The steps from `first` on make the last of the homes from the others, whole. That is noted if a
/// library or a single launch does it.
void note_traffic(const std::vector<Home>& homes, std::size_t first, Plan& plan);

/// Gives a layout to each touch that wanders, once all homes are known.
void finish_traffic(const std::vector<std::optional<Home>>& homes, Plan& plan);

}  // namespace weft::detail
