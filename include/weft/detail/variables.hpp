// Reads Vals and structs of Vals as formulas, and makes them from formulas.
#pragma once

#include "weft/detail/lifting.hpp"
#include "weft/detail/recording.hpp"

#pragma GCC visibility push(default)
namespace weft::detail {

/// Where a Val keeps its value: in a whole variable, or in a part of one, as `a[0]` does.
struct Location {
  Symbol symbol;
  int offset = 0;
  bool is_part = false;

  Location part_at(int bytes) const { return {symbol, offset + bytes, true}; }
  Formula load(Type type) const {
    return is_part ? extract(value_of(symbol), offset, type) : value_of(symbol);
  }
};

/// Calls `visit(location, offset, type)` for each Val in a traced value. The offset is that of the
/// corresponding field in the plain element.
template <class V, class Visit>
void for_each_val(const V& value, int offset, const Visit& visit) {
  using T = Unlifted<V>;
  if constexpr (IsVal<V>) {
    visit(Internals::state(static_cast<const val_bases::Variable<T>&>(value)), offset, type_of<T>);
  } else if constexpr (is_accessed<V>) {
    for_each_val(static_cast<const Lifted<T>&>(value), offset, visit);
  } else if constexpr (is_std_array<V>) {
    for (std::size_t i = 0; i < value.size(); ++i)
      for_each_val(value[i], offset + static_cast<int>(i * sizeof(T) / value.size()), visit);
  } else {
    const auto offsets = field_offsets<T>();
    std::size_t index = 0;
    for_each_field(
        value, [&](const auto& field) { for_each_val(field, offset + offsets[index++], visit); });
  }
}

/// The reverse: makes a Val, or a struct of them, with each at `locate(offset, type)`.
template <class V, class Locate>
V assemble_vals(int offset, const Locate& locate) {
  using T = Unlifted<V>;
  if constexpr (IsVal<V>) {
    return Internals::make<V>(locate(offset, type_of<T>));
  } else if constexpr (is_std_array<V>) {
    constexpr int size = sizeof(typename T::value_type);
    return [&]<int... Index>(std::integer_sequence<int, Index...> /*elements*/) {
      return V{assemble_vals<typename V::value_type>(offset + Index * size, locate)...};
    }
    (std::make_integer_sequence<int, std::tuple_size_v<V>>());
  } else {
    const auto offsets = field_offsets<T>();
    return [&]<std::size_t... Index>(std::index_sequence<Index...> /*fields*/) {
      return V{assemble_vals<std::remove_cvref_t<std::tuple_element_t<Index, FieldsOf<V>>>>(
          offset + offsets[Index], locate)...};
    }
    (std::make_index_sequence<std::tuple_size_v<FieldsOf<T>>>());
  }
}

/// What a traced value holds now, or a plain one, as a `T`.
template <class T, TracedOrPlain V>
Formula current(const V& value) {
  if constexpr (!Traced<V>) {
    return formula_as<T>(value);
  } else if constexpr (IsVal<V>) {
    const val_bases::Variable<Unlifted<V>>& variable = value;
    return convert(Internals::state(variable).load(type_of<Unlifted<V>>), type_of<T>);
  } else {
    Formula record = scalar(false, type_of<T>, "struct");
    for_each_val(value, 0, [&](const Location& location, int offset, Type type) {
      record = insert(std::move(record), offset, location.load(type));
    });
    return record;
  }
}

/// New variables that hold the formula, as the traced type `V`.
template <class V>
V declared_as(const Formula& formula) {
  return assemble_vals<V>(0, [&](int offset, Type type) {
    return Location{declare(IsVal<V> ? formula : extract(formula, offset, type))};
  });
}
/// Vals that declare nothing, and name the part at `offset` bytes into an existing variable.
template <class V>
V parts_of_variable(const Location& variable, int offset) {
  return assemble_vals<V>(offset,
                          [&](int start, Type /*type*/) { return variable.part_at(start); });
}
template <class T>
Val<T> make_val(const Formula& formula) {
  return Internals::make<Val<T>>(Location{declare(formula)});
}
template <class T>
Lifted<T> lift(const Formula& formula) {
  return declared_as<Lifted<T>>(formula);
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

}  // namespace weft::detail
#pragma GCC visibility pop
