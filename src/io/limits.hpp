// The limits on what a file may claim, which docs/limits.md states.
#pragma once

#include <cstdint>

namespace weft::detail {

/// Deflate cannot shrink anything further, so a file that claims more is damaged or hostile.
inline constexpr std::uint64_t max_compression_ratio = 1032;
inline constexpr std::size_t max_npy_header_bytes = std::size_t{1} << 20;
/// How deeply the structs of a structured dtype may nest.
inline constexpr int max_dtype_depth = 32;
inline constexpr std::int64_t max_text_characters = std::int64_t{1} << 26;

}  // namespace weft::detail
