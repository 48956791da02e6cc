// 128-bit content hashes, for cache keys and checksums.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "support/for_parts.hpp"

namespace weft::detail {

struct Hash {
  std::uint64_t low = 0;
  std::uint64_t high = 0;

  std::string hex() const;
  bool operator==(const Hash&) const = default;
};

WEFT_FOR_PARTS Hash hash_bytes(const void* bytes, std::size_t count);
inline Hash hash_text(std::string_view text) { return hash_bytes(text.data(), text.size()); }
/// Hashes a contiguous list of integers.
template <class List>
Hash hash_words(const List& words) {
  return hash_bytes(words.data(), words.size() * sizeof words[0]);
}

}  // namespace weft::detail

template <>
struct std::hash<weft::detail::Hash> {
  std::size_t operator()(const weft::detail::Hash& key) const noexcept { return key.low; }
};
