// The one bounded cache of compiled code: statements, functions' plans and users' kernels.
#pragma once

#include "support/fork.hpp"
#include "support/hash.hpp"
#include "support/lru_cache.hpp"

namespace weft::detail {

/// The entries keep their kernels loaded, so the bounds trade planning again against host memory.
inline LruCache<Hash, const void>& code_cache() {
  constexpr std::size_t max_entries = 2048, max_bytes = std::size_t{256} << 20;
  return immortal([] { return new LruCache<Hash, const void>(max_entries, max_bytes); });
}

/// The entries of one type. `Code` has a member `bytes()`.
template <class Code>
class CodeCache {
 public:
  static std::shared_ptr<const Code> find(const Hash& key) {
    return std::static_pointer_cast<const Code>(code_cache().find(typed(key)));
  }

  template <class... Parts>
  static std::shared_ptr<const Code> emplace(const Hash& key, Parts&&... parts) {
    auto code = std::make_shared<const Code>(std::forward<Parts>(parts)...);
    code_cache().insert(typed(key), code, code->bytes());
    return code;
  }

 private:
  /// Each instantiation has its own `tag`, so an entry is never found as another type.
  static Hash typed(const Hash& key) {
    static char tag = 0;
    return {key.low, key.high ^ reinterpret_cast<std::uintptr_t>(&tag)};
  }
};

}  // namespace weft::detail
