// Val: a value in a kernel or in `map`, whose operations are recorded rather than done.
#pragma once

#include <iosfwd>

#include "weft/detail/accessed.hpp"
#include "weft/detail/val_in_eigen.hpp"
#include "weft/detail/val_in_std.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// A variable of recorded code. Constructing or copying one declares it, in the current block;
/// assignment records a store. Every function of `weft/math.hpp` takes it.
///
/// A `Val<std::complex<T>>` is also a `std::complex<Val<T>>`, and a `Val<std::array<T, N>>` is also
/// a `std::array` of Vals, with the members of those.
template <class T>
class Val : public detail::val_bases::BaseFor<T>::type {
  using Base = typename detail::val_bases::BaseFor<T>::type;

 public:
  using value_type = T;

  /// Zero.
  Val() : Val(detail::scalar(false, detail::type_of<T>, "Val"), Declare()) {}
  Val(const Val& other) : Val(detail::current<T>(other), Declare()) {}
  template <detail::BecomesWithoutCast<T> V>
  requires(!std::is_base_of_v<Val, V>) Val(V value) : Val(detail::current<T>(value), Declare()) {}
  /// `T(x)` may narrow, as it does for plain numbers. It converts as `cast` does.
  template <detail::NarrowsTo<T> V>
  explicit Val(V value)
      : Val(detail::convert(detail::current<detail::Underlying<V>>(value), detail::type_of<T>),
            Declare()) {}
  /// A complex number from its real and imaginary parts, or a `std::array` from its elements.
  template <class... V>
  requires detail::ArePartsOf<T, V...> Val(const V&... parts)
      : Val(detail::joined<T>(parts...), Declare()) {}
  ~Val() = default;

  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): it records a store of the same value
  Val& operator=(const Val& other) & {
    this->record_store(other);
    return *this;
  }
  template <class V>
  requires(!std::is_base_of_v<Val, V> && (detail::TracedOrPlain<V> || detail::ArrayLike<V>)) Val&
  operator=(V value) & {
    this->record_store(value);
    return *this;
  }
  template <class V>
  void operator=(const V& /*value*/) && {  // NOLINT(misc-unconventional-assign-operator)
    static_assert(sizeof(V) == 0,
                  "weft: this would change a temporary copy. To write a member of an element, "
                  "write field(x(i), &S::m) = value");
  }

 private:
  friend struct detail::Internals;
  struct Declare {};

  Val(detail::Internals tag, const detail::Location& location) : Base(tag, location) {}
  Val(const detail::Formula& initial, Declare /*tag*/)
      : Base(detail::Internals(), detail::Location{detail::declare(initial)}) {}
};

template <class T>
std::ostream& operator<<(std::ostream& stream, const Val<T>& /*value*/) {
  static_assert(sizeof(T) == 0,
                "weft: a Val has no value to print yet. In a kernel, write print(\"{}\", value)");
  return stream;
}

}  // namespace weft
#pragma GCC visibility pop
