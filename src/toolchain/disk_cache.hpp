// Binaries on disk, a checksummed file each. A damaged, full or read-only cache costs only time.
#pragma once

#include <optional>
#include <string>

#include "support/hash.hpp"

namespace weft::detail {

struct CacheEntry {
  std::string compiler_version;  ///< one line
  std::string binary;
};

std::optional<CacheEntry> read_cached(const Hash& key);
void write_cached(const Hash& key, const CacheEntry& entry);

/// The cache's folder, made if need be. Throws IoError if there is none, or others could write to
/// it.
std::string cache_folder();

struct CacheSize {
  std::size_t entries = 0;
  std::uint64_t bytes = 0;
};
inline constexpr CacheSize cache_bounds{50000, std::uint64_t{1} << 30};

CacheSize cache_size(const std::string& folder);

/// Removes the entries that were used longest ago until the folder is within both bounds, and what
/// writers that were killed have left. Files that are not Weft's stay.
void trim_cache(const std::string& folder, CacheSize bounds);
/// Removes all of Weft's files. Throws IoError if one stays.
void clear_cache(const std::string& folder);

}  // namespace weft::detail
