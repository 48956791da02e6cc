// What every kind of Val shares: its variable, and the rules for making and assigning one.
#pragma once

#include "weft/detail/variables.hpp"

#pragma GCC visibility push(default)
namespace weft::detail {

/// Whether a `V` may be assigned to a `T`. If not, it is a compile-time error that says why.
template <class V, class T>
constexpr bool check_assignment() {
  static_assert(!ArrayLike<V>,
                "weft: arrays and Vals do not mix. Pass the array to map, or to launch as a Ref");
  static_assert(ArrayLike<V> || BecomesWithoutCast<V, T>,
                "weft: storing this would narrow it, or change its type; write cast<T>(value)");
  return BecomesWithoutCast<V, T>;
}

/// A number that converts to `T` only with a possible loss. As in C++, no conversion drops an
/// imaginary part.
template <class V, class T>
concept NarrowsTo =
    Numeric<T> && TracedOrPlain<V> && Numeric<Underlying<V>> && !BecomesWithoutCast<V, T> &&
    (is_complex_number<T> || !is_complex_number<Underlying<V>>);

template <class T>
inline constexpr std::size_t part_count = is_complex_number<T> ? 2 : 0;
template <class T, std::size_t Count>
inline constexpr std::size_t part_count<std::array<T, Count>> = Count;

/// One value for each part of a complex number, or for each element of a `std::array`.
template <class T, class... V>
concept ArePartsOf = sizeof...(V) > 1 && sizeof...(V) == part_count<T> &&
                     (BecomesWithoutCast<V, typename T::value_type> && ...);

template <class T, class... V>
Formula joined(const V&... parts) {
  using Part = typename T::value_type;
  if constexpr (is_complex_number<T>) {
    return operate(Op::make_complex, current<Part>(parts)...);
  } else {
    Formula whole = scalar(false, type_of<T>, "Val");
    int index = 0;
    ((whole = insert(whole, index++ * size_of(type_of<Part>), current<Part>(parts))), ...);
    return whole;
  }
}

/// The types that a `Val<T>` converts to implicitly, only to be refused. A conversion to `T` itself
/// would make `flag ? val : 0.0` ambiguous, so these are just the ones that `std::sqrt(val)` and
/// `vector[val]` can use.
template <class U, class T>
concept ImplicitSlip = (Numeric<T> && std::is_same_v<U, long double>) ||
                       (Integer<T> && std::is_same_v<U, std::size_t> && !std::is_same_v<T, U>);
template <class U, class T>
concept ExplicitSlip = Numeric<T> && std::is_arithmetic_v<U> && !ImplicitSlip<U, T>;

/// A `Val<std::array>` is left out, because it already is such a struct.
template <class Struct, class T>
concept StructOfValsFor =
    Record<T> && !is_std_array<T> && StructOfVals<Struct> && std::is_same_v<Unlifted<Struct>, T>;

// Val's bases have a namespace of their own, because argument-dependent lookup searches it.
namespace val_bases {

template <class T>
class Variable {
 public:
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;

  template <StructOfValsFor<T> Struct>
  operator Struct() const {
    return declared_as<Struct>(current<T>(*this));
  }

  // The other conversions exist only to reject a mistake with one short message.
  explicit operator bool() const {
    static_assert(sizeof(T) == 0,
                  "weft: a Val has no value while it is recorded. Write when(condition, [&] {...}) "
                  "or where(...) for `if` and `?:`, and & and | for && and ||. Call min and max "
                  "without std::");
    return false;
  }
  template <ExplicitSlip<T> U>
  explicit operator U() const {
    static_assert(sizeof(U) == 0,
                  "weft: a Val cannot become a plain number. Write cast<T>(x), which gives a Val");
    return {};
  }
  template <ImplicitSlip<T> U>
  operator U() const {
    static_assert(std::is_integral_v<U>,
                  "weft: this function needs a plain number. Call Weft's own if it has one: "
                  "sqrt(x), not std::sqrt(x)");
    static_assert(!std::is_integral_v<U>,
                  "weft: a Val cannot be a plain index or size. It can index only a Ref, such as "
                  "an argument or it.private_array<T>(shape)");
    return {};
  }

 protected:
  Variable(Internals /*tag*/, const Location& location) : state_(location) {}
  explicit Variable(const Formula& initial) : state_{declare(initial)} {}
  ~Variable() = default;

  template <class V>
  void record_store(const V& value) {
    if constexpr (check_assignment<V, T>()) store(state_.symbol, state_.offset, current<T>(value));
  }

 private:
  friend struct detail::Internals;

  Location state_;
};

/// A `Val<std::array<T, N>>` is one variable, and also a `std::array` of Vals that name its parts.
/// So `a[0]` is a true reference, and copying a long array records nothing for each element.
template <class T, std::size_t Count>
class ArrayVariable : public Variable<std::array<T, Count>>, public std::array<Lifted<T>, Count> {
 protected:
  ArrayVariable(Internals tag, const Location& location)
      : ArrayVariable(tag, location, std::make_integer_sequence<int, Count>()) {}

 private:
  template <int... Index>
  ArrayVariable(Internals tag, const Location& location,
                std::integer_sequence<int, Index...> /*elements*/)
      : Variable<std::array<T, Count>>(tag, location),
        std::array<Lifted<T>, Count>{
            parts_of_variable<Lifted<T>>(location, Index * size_of(type_of<T>))...} {}
};

template <class T>
struct BaseFor {
  using type = Variable<T>;
};
template <class T>
struct BaseFor<std::complex<T>> {
  using type = std::complex<Val<T>>;
};
template <class T, std::size_t Count>
struct BaseFor<std::array<T, Count>> {
  using type = ArrayVariable<T, Count>;
};

}  // namespace val_bases
}  // namespace weft::detail
#pragma GCC visibility pop
