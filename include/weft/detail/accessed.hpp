// What `x(i)` and `field(s, &S::m)` give: a loaded value that remembers where to store.
#pragma once

#include "weft/detail/val_base.hpp"

#pragma GCC visibility push(default)
namespace weft::detail {

/// An array's element or a variable that overlaps an accessed value. `offset` counts bytes from the
/// start of that value, so it is negative where the value is a later field of this one.
struct Overlap {
  Location location;
  int offset;
  Type type;
};
/// A field of a struct of Vals may span several variables.
template <class T>
using Overlaps = SmallVector<Later<Overlap, T>, 1>;

/// Whether a field of type `inner` can lie within a value of type `outer`.
constexpr bool can_hold(Type outer, Type inner) {
  return outer == inner || (is_record(outer) && size_of(outer) >= size_of(inner) &&
                            align_of(outer) >= align_of(inner));
}

/// Stores into each target the part of the value that overlaps it.
template <class T>
void store_into(const Overlaps<T>& targets, const Formula& value) {
  const Type type = type_of<T>;
  for (const auto& [location, offset, target_type] : targets) {
    if (offset >= size_of(type) || offset + size_of(target_type) <= 0) continue;
    if (can_hold(target_type, type)) store(location.symbol, location.offset - offset, value);
    else store(location.symbol, location.offset, extract(value, offset, target_type));
  }
}

void check_field_index(std::int64_t index, std::size_t count);

template <class Array>
int offset_of_element(std::int64_t index) {
  check_field_index(index, std::tuple_size_v<Array>);
  return static_cast<int>(index * static_cast<std::int64_t>(sizeof(typename Array::value_type)));
}

/// The field at `offset` bytes into a traced value. `V` is as a forwarding reference deduces it:
/// the field can be written if the whole is an unnamed `x(i)`, or a variable that is not const.
template <class V, class Member>
auto part_of(const std::remove_reference_t<V>& whole, int offset) {
  using Whole = Unlifted<V>;
  constexpr bool is_element = std::is_same_v<V, Accessed<Whole>>;
  constexpr bool is_variable =
      std::is_same_v<V, std::remove_cvref_t<V>&> && !is_accessed<std::remove_cvref_t<V>>;
  Overlaps<Member> targets;
  const auto add = [&](const Location& location, int start, Type type) {
    targets.push_back({location, start - offset, type});
  };
  if constexpr (is_element) {
    for (const Overlap& target : Internals::state(whole))
      add(target.location, target.offset, target.type);
  } else if constexpr (is_variable) {
    for_each_val(whole, 0, add);
  }
  return Accessed<Member, (is_element || is_variable)>(
      std::move(targets), extract(current<Whole>(whole), offset, type_of<Member>));
}

/// A writable reference to an array's element, or to a field of an element or a variable. Reading
/// it gives the value from when it was made. It can be assigned to only as a temporary.
template <class T, bool Writable>
class Accessed : public Lifted<T> {
 public:
  Accessed(Overlaps<T> targets, const Formula& value)
      : Lifted<T>(lift<T>(value)), state_(std::move(targets)) {}
  Accessed(const Accessed&) = default;
  /// A struct's member functions change only this copy. The recording throws if that change is
  /// lost.
  ~Accessed() {
    if constexpr (!IsVal<Lifted<T>> || is_std_array<T>) {
      SmallVector<Later<Symbol, T>, 8> symbols;
      for_each_val(*this, 0, [&](const Location& location, int /*offset*/, Type /*type*/) {
        symbols.push_back(location.symbol);
      });
      retire_copy(symbols);
    }
  }

  // NOLINTBEGIN(misc-unconventional-assign-operator)
  template <class V = Lifted<T>>
  void operator=(V value) && {  // NOLINT(performance-unnecessary-value-param)
    static_assert(
        Writable,
        "weft: this is a Ref<const T>'s element, or a field of a copy, and cannot be written");
    if constexpr (check_assignment<V, T>()) store_into<T>(state_, current<T>(value));
  }
  void operator=(const Accessed& value) && {
    std::move(*this) = static_cast<const Lifted<T>&>(value);
  }
  template <class V>
  void operator=(const V& /*value*/) const& {
    static_assert(sizeof(V) == 0,
                  "weft: `auto v = x(i)` is a copy that cannot change. Assign to x(i) itself, or "
                  "declare a Val<T>");
  }
  // NOLINTEND(misc-unconventional-assign-operator)

  /// `x(i)[k]` of a `std::array` is writable too. Otherwise `[]` applies to the copy.
  template <class Index>
  decltype(auto) operator[](const Index& index) && {
    if constexpr (is_std_array<T>) {
      const int offset = offset_of_element<T>(static_cast<std::int64_t>(index));
      return part_of<Accessed, typename T::value_type>(*this, offset);
    } else {
      return (*this)[index];
    }
  }
  template <class Index>
  decltype(auto) operator[](const Index& index) & {
    return static_cast<Lifted<T>&>(*this)[index];
  }
  template <class Index>
  decltype(auto) operator[](const Index& index) const& {
    return static_cast<const Lifted<T>&>(*this)[index];
  }

 private:
  friend struct Internals;

  Overlaps<T> state_;
};

}  // namespace weft::detail
#pragma GCC visibility pop
