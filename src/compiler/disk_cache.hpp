// Binaries on disk, a checksummed file each. A damaged, full or read-only cache costs only time.
#pragma once

#include <optional>
#include <string>

#include "base/hash.hpp"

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

/// Removes the entries that were used longest ago until the folder is within both bounds.
void trim_cache(const std::string& folder, std::size_t most_entries, std::uint64_t most_bytes);

}  // namespace weft::detail
