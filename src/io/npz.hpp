// NumPy's .npz format: a zip archive of .npy files.
#pragma once

#include "io/npy.hpp"

namespace weft::detail {

/// The archive's comment is these words and the version of the checkpoint's layout.
inline constexpr std::string_view format_comment = "weft format ";
inline constexpr int format_version = 1;

inline constexpr std::string_view member_suffix = ".npy";

/// There must be an entry, as libzip writes no empty archive. Even an empty tree has one.
void save_npz(const std::string& path, const std::vector<Entry>& entries);
std::unique_ptr<EntryReader> open_npz(const File& file, const std::string& path);

}  // namespace weft::detail
