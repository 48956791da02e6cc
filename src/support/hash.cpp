// 128-bit content hashes.
#include "support/hash.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "support/text.hpp"

namespace weft::detail {

std::string Hash::hex() const { return text("{:016x}{:016x}", high, low); }

Hash hash_bytes(const void* bytes, std::size_t count) {
  const XXH128_hash_t hash = XXH3_128bits(bytes, count);
  return {hash.low64, hash.high64};
}

}  // namespace weft::detail
