// The disk cache of binaries, with one checksummed file for each. A damaged, full or read-only
// cache causes only recompilation.
#pragma once

#include <optional>
#include <string>

#include "support/hash.hpp"

namespace weft::detail {

struct CacheEntry {
  /// Kernels that were compiled together share a binary, which is a file of its own.
  struct InBundle {
    std::string bundle;
    std::string symbol;
  };

  std::string compiler_version;  ///< one line
  std::string binary;            ///< empty if it is in a bundle
  std::optional<InBundle> in_bundle = {};
};

std::optional<CacheEntry> read_cached(const Hash& key);
void write_cached(const Hash& key, const CacheEntry& entry);

/// Returns the bundle's name, which is a hash of its bytes.
std::string write_bundle(const std::string& binary);
std::optional<std::string> read_bundle(const std::string& name);

/// Creates the folder if need be. Throws IoError if that fails, or if others can write to it.
std::string cache_folder();

struct CacheSize {
  std::size_t entries = 0;
  std::uint64_t bytes = 0;
};
inline constexpr CacheSize cache_bounds{50000, std::uint64_t{1} << 30};

CacheSize cache_size(const std::string& folder);

/// Removes the least recently used entries until the folder is within both bounds, and temporary
/// files that killed writers have left. Files that are not Weft's are kept.
void trim_cache(const std::string& folder, CacheSize bounds);
/// Removes all of Weft's files. Throws IoError if one cannot be removed.
void clear_cache(const std::string& folder);

}  // namespace weft::detail
