// A base for classes that own a resource or a scope, and so must not be copied or moved.
#pragma once

namespace weft::detail {

struct NonCopyable {
  NonCopyable() = default;
  NonCopyable(const NonCopyable&) = delete;
  NonCopyable& operator=(const NonCopyable&) = delete;
};

}  // namespace weft::detail
