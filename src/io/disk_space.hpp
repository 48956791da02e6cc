// Claims disk space before HDF5 needs it. Once that library has failed to write a file's structure,
// the file is damaged, it cannot be closed, and the process crashes at exit.
#pragma once

#include <cstdint>

#include "support/for_parts.hpp"

namespace weft::detail {

/// A file of up to this size is changed in a copy, which is atomic and takes a few milliseconds.
inline constexpr std::int64_t always_copied_bytes = std::int64_t{4} << 20;

/// Makes room for the file to grow to `size` bytes. Gives 0, or the `errno` that says why it
/// cannot.
[[nodiscard]] WEFT_FOR_PARTS int claim_disk_space(int descriptor, std::int64_t size);
/// Gives back what was claimed beyond the file's end.
WEFT_FOR_PARTS void release_disk_space(int descriptor);

}  // namespace weft::detail
