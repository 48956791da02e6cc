// Element types as run-time values, and their promotion rules. Both the templates and the compiled
// library use them.
#pragma once

#include <atomic>
#include <complex>
#include <cstdint>
#include <span>
#include <type_traits>

#include "weft/core/half.hpp"
#include "weft/core/reflect.hpp"
#include "weft/core/small_vector.hpp"

#pragma GCC visibility push(default)
namespace weft::detail {

/// Every value beyond the named ones is a struct, called a record here. Its low 16 bits encode the
/// size and alignment, so that reading those needs no table. Its high 16 bits number an interned
/// list of fields. That number depends on the order of first use, so it must never leave the
/// process: write `without_fields(type)` or the fields themselves.
// clang-format off
enum class Type : std::uint32_t { b8, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64, c64, c128 };
// clang-format on
inline constexpr int type_count = 15;

inline constexpr int max_record_bytes = 2048;
inline constexpr int field_list_shift = 16;

/// The struct whose fields are unsigned words as wide as its alignment, up to 8 bytes. Kernels load
/// and store every struct as such words.
constexpr Type record_type(int size, int alignment) {
  const int word_bits = (alignment > 1) + (alignment > 2) + (alignment > 4);
  return static_cast<Type>(16 + (size >> word_bits << 2) + word_bits);
}
constexpr bool is_record(Type type) { return type > Type::c128; }
/// For a struct, the struct of unsigned words with its size and alignment. A number is unchanged.
constexpr Type without_fields(Type type) {
  return static_cast<Type>(static_cast<std::uint32_t>(type) % (1U << field_list_shift));
}

/// A number in a struct. Nested structs and `std::array`s are flattened into their numbers.
struct RecordField {
  int offset;  ///< in bytes
  Type type;

  bool operator==(const RecordField&) const = default;
};
using RecordFields = SmallVector<RecordField, 8>;

/// The struct with the size and alignment of `words` and these fields, which are in order of
/// offset. Equal arguments give equal types.
Type record_type(Type words, std::span<const RecordField> fields);
/// The struct of these numbers, laid out as C++ would.
Type record_of(std::span<const Type> numbers);
/// The fields of a struct. A number is its own only field.
RecordFields fields_of(Type type);

/// In order of promotion: each kind of number can represent the kinds before it.
enum class Kind : std::uint8_t { boolean, integer, floating, complex, record };

constexpr Kind kind_of(Type type) {
  if (is_record(type)) return Kind::record;
  if (type == Type::b8) return Kind::boolean;
  if (type <= Type::u64) return Kind::integer;
  return type <= Type::f64 ? Kind::floating : Kind::complex;
}
constexpr bool is_signed(Type type) { return type >= Type::i8 && type <= Type::i64; }
constexpr bool is_unsigned(Type type) { return type >= Type::u8 && type <= Type::u64; }
constexpr bool is_half(Type type) { return type == Type::f16 || type == Type::bf16; }
constexpr bool is_complex(Type type) { return kind_of(type) == Kind::complex; }

inline constexpr int number_sizes[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16};

constexpr int size_of(Type type) {
  const int code = static_cast<int>(without_fields(type));
  return is_record(type) ? (code - 16) >> 2 << (code & 3) : number_sizes[code];
}

/// NumPy's name for the type, or "struct".
const char* name_of(Type type);

constexpr Type integer_type(bool with_sign, int size) {
  const int step = (size > 1) + (size > 2) + (size > 4);
  return static_cast<Type>(static_cast<int>(with_sign ? Type::i8 : Type::u8) + step);
}

/// The type of a complex number's real part. Any other type is unchanged.
constexpr Type real_type(Type type) {
  if (type == Type::c64) return Type::f32;
  return type == Type::c128 ? Type::f64 : type;
}
constexpr int align_of(Type type) {
  return is_record(type) ? 1 << (static_cast<int>(type) & 3) : size_of(real_type(type));
}
constexpr Type complex_type(Type real) { return real == Type::f64 ? Type::c128 : Type::c64; }

/// The type in which floating sums accumulate.
constexpr Type wide_type(Type type) { return is_complex(type) ? Type::c128 : Type::f64; }

/// The type in which NumPy computes a function such as `sin`.
constexpr Type floating_type(Type type) {
  if (kind_of(type) >= Kind::floating) return type;
  if (size_of(type) == 1) return Type::f16;
  return size_of(type) == 2 ? Type::f32 : Type::f64;
}

/// NumPy 2's promotion, except that an integer never widens a floating or complex type.
constexpr Type promote(Type a, Type b) {
  if (a == b) return a;
  if (kind_of(a) < kind_of(b)) return promote(b, a);
  if (is_complex(a) && kind_of(b) >= Kind::floating) {
    return complex_type(promote(real_type(a), real_type(b)));
  }
  if (kind_of(a) != kind_of(b)) return a;
  if (is_half(a) && is_half(b)) return Type::f32;
  if (is_signed(a) == is_signed(b)) return size_of(a) > size_of(b) ? a : b;
  if (is_signed(b)) return promote(b, a);
  if (size_of(a) > size_of(b)) return a;
  return b == Type::u64 ? Type::f64 : integer_type(true, 2 * size_of(b));
}

/// NumPy's "safe" casts, which are the ones that need no `cast`.
constexpr bool widens(Type from, Type to) {
  if (kind_of(from) == Kind::integer && kind_of(to) >= Kind::floating) {
    return size_of(real_type(to)) >= size_of(floating_type(from));
  }
  return kind_of(from) <= kind_of(to) && promote(from, to) == to;
}

template <class T>
inline constexpr bool is_complex_number = false;
template <class T>
inline constexpr bool is_complex_number<std::complex<T>> = true;

/// A C++ number that can be an operand beside arrays.
template <class T>
concept Scalar = (std::is_arithmetic_v<T> && (sizeof(T) <= 8 || std::is_floating_point_v<T>)) ||
                 is_complex_number<T> || std::is_same_v<T, float16> || std::is_same_v<T, bfloat16>;

template <Scalar T>
constexpr Type nearest_type() {
  if constexpr (std::is_same_v<T, bool>) return Type::b8;
  else if constexpr (std::is_integral_v<T>) return integer_type(std::is_signed_v<T>, sizeof(T));
  else if constexpr (std::is_same_v<T, float16>) return Type::f16;
  else if constexpr (std::is_same_v<T, bfloat16>) return Type::bf16;
  else if constexpr (is_complex_number<T>)
    return complex_type(nearest_type<typename T::value_type>());
  else return std::is_same_v<T, float> ? Type::f32 : Type::f64;
}

template <class T>
concept Numeric = Scalar<T> &&(size_of(nearest_type<T>()) == sizeof(T));

template <class T>
constexpr bool is_element();

template <class T, class... Fields>
constexpr bool are_elements(const std::tuple<Fields&...>* /*fields*/) {
  return ((is_element<Fields>() && alignof(Fields) <= alignof(T)) && ...);
}

template <class T>
constexpr bool is_element() {
  if constexpr (Numeric<T>) {
    return true;
  } else if constexpr (is_std_array<T>) {
    return std::tuple_size_v<T> > 0 && is_element<typename T::value_type>() &&
           sizeof(T) <= max_record_bytes;
  } else if constexpr (Reflectable<T>) {
    return are_elements<T>(static_cast<const FieldsOf<T>*>(nullptr)) &&
           sizeof(T) <= max_record_bytes;
  } else {
    return false;
  }
}

template <class T>
concept Element = is_element<T>();
template <class T>
concept Record = !Scalar<T> && Element<T>;
/// A host value that can be an operand beside arrays or Vals.
template <class T>
concept Plain = Scalar<T> || Record<T>;

/// The `Type` of `T` for use in constant expressions. A struct's lacks its fields.
template <class T>
constexpr Type static_type() {
  static_assert(Element<T>,
                "weft: an element is a bool, an integer, float16, bfloat16, float, double or "
                "std::complex; or a std::array or plain struct of those, with up to 32 fields and "
                "2,048 bytes, and no base, C array or packing");
  if constexpr (Numeric<T>) return nearest_type<T>();
  else return record_type(sizeof(T), alignof(T));
}
template <class T>
inline constexpr Type static_type_of = static_type<std::remove_cv_t<T>>();

template <class Part, class Whole>
void append_fields(const Part& part, const Whole& whole, RecordFields& fields) {
  if constexpr (Numeric<Part>) fields.push_back({offset_in(whole, part), static_type_of<Part>});
  else for_each_field(part, [&](const auto& inner) { append_fields(inner, whole, fields); });
}

/// Converts to the `Type` of the struct `T`, and interns its fields on first use.
template <class T>
struct LazyRecordType {
  // Hidden, so that shared libraries with their own copies of Weft do not share the cached value.
  [[gnu::visibility("hidden")]] operator Type() const {
    // A guarded static could be inherited locked by a forked child. Racing threads store one value.
    static constinit std::atomic<Type> cached = Type::b8;
    if (cached.load(std::memory_order_acquire) == Type::b8) [[unlikely]] {
      // Only addresses are needed, and constructing a `T` would run its member initialisers.
      alignas(T) const std::byte bytes[sizeof(T)] = {};
      const T& object = *reinterpret_cast<const T*>(bytes);
      RecordFields fields;
      append_fields(object, object, fields);
      cached.store(record_type(static_type_of<T>, fields), std::memory_order_release);
    }
    return cached.load(std::memory_order_relaxed);
  }
};

/// The `Type` of `T`. It is a constant for a number, and known only at run time for a struct.
template <class T>
inline constexpr auto type_of = static_type_of<T>;
template <class T>
requires Record<std::remove_cv_t<T>>
inline constexpr auto type_of<T> = LazyRecordType<std::remove_cv_t<T>>();

template <int Index, class First, class... Rest>
struct Nth : Nth<Index - 1, Rest...> {};
template <class First, class... Rest>
struct Nth<0, First, Rest...> {
  using type = First;
};

/// The C++ type of a `Type`.
template <Type Of>
using Native =
    typename Nth<static_cast<int>(Of), bool, std::int8_t, std::int16_t, std::int32_t, std::int64_t,
                 std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t, float16, bfloat16,
                 float, double, std::complex<float>, std::complex<double>>::type;

/// Calls `function` with a zero of the C++ type of `type`.
template <int Index = 0, class Function>
auto with_native(Type type, const Function& function) {
  if constexpr (Index + 1 < type_count) {
    if (static_cast<int>(type) != Index) return with_native<Index + 1>(type, function);
  }
  return function(Native<static_cast<Type>(Index)>{});
}

}  // namespace weft::detail
#pragma GCC visibility pop
