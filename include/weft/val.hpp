// Val: a value in a kernel or in `map`, whose operations are recorded rather than done.
#pragma once

#include "weft/detail/operand.hpp"
#include "weft/detail/recording.hpp"

#pragma GCC visibility push(default)
namespace weft {

template <class T>
class Val;

namespace detail {

template <class Fields, class T>
inline constexpr bool all_fields_are = false;
template <class... Fields, class T>
inline constexpr bool all_fields_are<std::tuple<Fields&...>, T> = (std::is_same_v<Fields, T> &&
                                                                   ...);

template <class T>
struct Lift {
  using type = Val<T>;
};
template <template <class> class Struct, Numeric T>
requires Record<Struct<T>> && all_fields_are<FieldsOf<Struct<T>>, T> &&
    Reflectable<Struct<Val<T>>> && all_fields_are<FieldsOf<Struct<Val<T>>>, Val<T>>
struct Lift<Struct<T>> {
  using type = Struct<Val<T>>;
};

/// How recorded code sees a `T`: `S<Val<U>>` for an `S<U>` whose every field is a `U`, else
/// `Val<T>`.
template <class T>
using Lifted = typename Lift<T>::type;

// These also take classes that derive from a lifted type, as `x(i)` does.
template <class T>
T unlift(const Val<T>* value);
template <template <class> class Struct, class T>
requires std::is_same_v<Lifted<Struct<T>>, Struct<Val<T>>> Struct<T> unlift(
    const Struct<Val<T>>* value);

template <class V>
using Unlifted = decltype(unlift(static_cast<const std::remove_cvref_t<V>*>(nullptr)));

/// A Val, or a struct of them.
template <class V>
concept Traced = requires {
  typename Unlifted<V>;
};
template <class V>
concept TracedOrPlain = Traced<V> || Plain<std::remove_cvref_t<V>>;

template <class V>
struct ElementFor {
  using type =
      std::conditional_t<Scalar<V>, Native<nearest_type<std::conditional_t<Scalar<V>, V, bool>>()>,
                         V>;
};
template <Traced V>
struct ElementFor<V> {
  using type = Unlifted<V>;
};
/// The element type that a traced or plain value stands for.
template <class V>
using Underlying = typename ElementFor<std::remove_cvref_t<V>>::type;

/// `FitsWithoutCast`, for recorded code.
template <class V, class T>
concept BecomesWithoutCast = (Traced<V> && widens_to<Unlifted<V>, T>()) ||
                             (!ArrayLike<V> && FitsWithoutCast<V, T>);

template <class V>
concept TracedIndex = TracedOrPlain<V> && Integer<Underlying<V>>;

/// What a traced value holds now, or a plain one, as a `T`.
template <class T, TracedOrPlain V>
Formula current(const V& value) {
  if constexpr (!Traced<V>) {
    return formula_as<T>(value);
  } else if constexpr (std::is_base_of_v<Val<Unlifted<V>>, V>) {
    return convert(value_of(Internals::state(static_cast<const Val<Unlifted<V>>&>(value))),
                   type_of<T>);
  } else {
    Formula record = scalar(false, type_of<T>, "struct");
    const auto offsets = field_offsets<T>();
    std::size_t index = 0;
    for_each_field(static_cast<const Lifted<T>&>(value), [&]<class U>(const Val<U>& part) {
      record = insert(std::move(record), offsets[index++], current<U>(part));
    });
    return record;
  }
}

template <class T>
Val<T> make_val(const Formula& formula) {
  return Internals::make<Val<T>>(formula);
}

template <class T>
Lifted<T> lift(const Formula& formula) {
  if constexpr (std::is_same_v<Lifted<T>, Val<T>>) {
    return make_val<T>(formula);
  } else {
    using Part = std::remove_cvref_t<std::tuple_element_t<0, FieldsOf<T>>>;
    const auto offsets = field_offsets<T>();
    return [&]<std::size_t... Index>(std::index_sequence<Index...> /*fields*/) {
      return Lifted<T>{make_val<Part>(extract(formula, offsets[Index], type_of<Part>))...};
    }
    (std::make_index_sequence<std::tuple_size_v<FieldsOf<T>>>());
  }
}

/// A copy of the variable, as a user's function takes it.
template <class T>
Lifted<T> relifted(const Val<T>& value) {
  return lift<T>(current<T>(value));
}
template <class T, class Op>
Val<T> combined_by(Op& op, const Val<T>& a, const Val<T>& b) {
  return op(relifted(a), relifted(b));
}

/// A place that can be written: an array's element, or a field of one or of a variable. It reads as
/// the value that was there when it was made, and can be assigned to only while it has no name.
template <class T, bool Writable = true>
class Accessed : public Lifted<T> {
  static constexpr bool is_struct_of_vals = !std::is_same_v<Lifted<T>, Val<T>>;

 public:
  Accessed(Symbol target, int offset, const Formula& value)
      : Lifted<T>(lift<T>(value)), target_(target), offset_(offset) {}
  Accessed(const Accessed&) = default;
  /// A struct's own member functions change only this copy; the recording says so if that is lost.
  ~Accessed() {
    if constexpr (is_struct_of_vals) {
      const auto retire_all = [](const auto&... fields) {
        const Symbol symbols[] = {Internals::state(fields)...};
        retire_copy(symbols);
      };
      std::apply(retire_all, tie_fields(static_cast<const Lifted<T>&>(*this)));
    }
  }

  // NOLINTBEGIN(misc-unconventional-assign-operator)
  template <class V = Lifted<T>>
  void operator=(V value) && {  // NOLINT(performance-unnecessary-value-param)
    static_assert(
        Writable,
        "weft: this is a Ref<const T>'s element, or a field of a copy, and cannot be written");
    static_assert(BecomesWithoutCast<V, T>,
                  "weft: storing this would narrow it, or change its type; write cast<T>(value)");
    if constexpr (BecomesWithoutCast<V, T>) store(target_, offset_, current<T>(value));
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

  Symbol access_target() const { return target_; }
  int access_offset() const { return offset_; }

 private:
  Symbol target_;
  int offset_;
};

}  // namespace detail

/// A variable of recorded code. Constructing or copying one declares it, in the current block;
/// assignment records a store. Every function of `weft/math.hpp` takes it.
template <class T>
class Val {
 public:
  using value_type = T;

  /// Zero.
  Val() : state_(detail::declare(detail::scalar(false, detail::type_of<T>, "Val"))) {}
  Val(const Val& other) : state_(detail::declare(detail::value_of(other.state_))) {}
  template <detail::BecomesWithoutCast<T> V>
  requires(!std::is_base_of_v<Val, V>) Val(V value)
      : state_(detail::declare(detail::current<T>(value))) {}
  ~Val() = default;

  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): it records a store of the same value
  Val& operator=(const Val& other) & {
    detail::store(state_, 0, detail::value_of(other.state_));
    return *this;
  }
  template <detail::BecomesWithoutCast<T> V>
  requires(!std::is_base_of_v<Val, V>) Val& operator=(V value) & {
    detail::store(state_, 0, detail::current<T>(value));
    return *this;
  }

  /// As the struct of Vals, where there is one.
  template <class Struct>
  requires(
      detail::Record<T>&& std::is_aggregate_v<Struct>&& std::is_same_v<Struct, detail::Lifted<T>>)
  operator Struct() const {
    return detail::lift<T>(detail::value_of(state_));
  }

  explicit operator bool() const {
    static_assert(sizeof(T) == 0,
                  "weft: a Val has no value while it is recorded. Write when(condition, [&] {...}) "
                  "or where(...) for `if` and `?:`, and & and | for && and ||");
    return false;
  }

 private:
  friend struct detail::Internals;
  Val(detail::Internals /*tag*/, const detail::Formula& formula)
      : state_(detail::declare(formula)) {}

  detail::Symbol state_;
};

}  // namespace weft
#pragma GCC visibility pop
