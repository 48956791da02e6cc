// Zeroes an object's padding, so that equal values have equal bytes.
#pragma once

#include <array>
#include <cstddef>
#include <type_traits>

#pragma GCC visibility push(default)
namespace weft::detail {

#if __has_builtin(__builtin_clear_padding)

template <class T>
void clear_padding(T& object) {
  __builtin_clear_padding(&object);
}

#else

/// Zeroes the bytes that a `T` made of `Filler` bytes does not keep, and says if there were any.
/// Clang lays such a constant out by its members. If it cannot make one, as with a pointer, a union
/// or a bit-field, it copies every byte.
template <unsigned char Filler, class T>
bool clear_dropped_bytes(T& object) {
  static constexpr auto filled = [] {
    std::array<unsigned char, sizeof(T)> all{};
    all.fill(Filler);
    return all;
  }();
  static const T probe = __builtin_bit_cast(T, filled);
  const auto* const kept = reinterpret_cast<const volatile unsigned char*>(&probe);
  bool found = false;
  for (std::size_t i = 0; i < sizeof(T); ++i) {
    if (kept[i] != 0) continue;
    reinterpret_cast<unsigned char*>(&object)[i] = 0;
    found = true;
  }
  return found;
}

template <class T>
void clear_padding(T& object) {
  if constexpr (!std::has_unique_object_representations_v<T> && !std::is_same_v<T, float> &&
                !std::is_same_v<T, double>) {
    // No constant has a bool of 0xff.
    if (!clear_dropped_bytes<0xff>(object)) clear_dropped_bytes<1>(object);
  }
}

#endif

}  // namespace weft::detail
#pragma GCC visibility pop
