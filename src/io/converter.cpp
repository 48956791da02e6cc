// Matches a file's fields with a struct's, and converts their numbers a block at a time.
//
// Each number passes through the widest type of its kind, so that there are loops from 15 types and
// from those 4, instead of one for each pair.
#include "io/converter.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "io/transfer.hpp"
#include "support/float_mode.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

/// So that a block of numbers stays in the first cache between its passes.
constexpr std::int64_t block_elements = 512;

/// Numbers of one type at a fixed distance, which need not be aligned.
struct Strided {
  std::byte* first;
  std::int64_t stride;
  std::int64_t count;

  template <class T>
  T get(std::int64_t i) const {
    T value;
    std::memcpy(static_cast<void*>(&value), first + i * stride, sizeof(T));
    return value;
  }
  template <class T>
  void set(std::int64_t i, const T& value) const {
    std::memcpy(first + i * stride, &value, sizeof(T));
  }
};

void swap_bytes(Strided numbers, Type type) {
  const int size = size_of(real_type(type));
  for (int part = 0; part < size_of(type); part += size, numbers.first += size) {
    const auto swap_each = [&]<class Word>(Word /*zero*/) {
      for (std::int64_t i = 0; i < numbers.count; ++i) {
        const std::uint64_t swapped = __builtin_bswap64(numbers.get<Word>(i));
        numbers.set(i, static_cast<Word>(swapped >> (64 - 8 * sizeof(Word))));
      }
    };
    if (size == 2) swap_each(std::uint16_t{});
    if (size == 4) swap_each(std::uint32_t{});
    if (size == 8) swap_each(std::uint64_t{});
  }
}

/// A C++ bool whose byte is neither 0 nor 1 is undefined behaviour.
void clean_bools(Strided bools) {
  auto* const bytes = reinterpret_cast<std::uint8_t*>(bools.first);
  if (bools.stride == 1) {
#pragma omp simd
    for (std::int64_t i = 0; i < bools.count; ++i) bytes[i] = bytes[i] != 0 ? 1 : 0;
  } else {
    for (std::int64_t i = 0; i < bools.count; ++i) bools.set(i, bytes[i * bools.stride] != 0);
  }
}

template <class T>
auto widest(T value) {
  if constexpr (is_complex_number<T>) return std::complex<double>(value);
  else if constexpr (std::is_same_v<T, std::uint64_t>) return value;
  else if constexpr (std::is_integral_v<T>) return std::int64_t{value};
  else return static_cast<double>(value);
}

/// As `cast` converts.
template <class To, class From>
To cast_number(From value) {
  if constexpr (std::is_same_v<To, bool>) {
    return value != From{};
  } else if constexpr (is_complex_number<To>) {
    using Part = typename To::value_type;
    if constexpr (is_complex_number<From>) return To(value);
    else return To(static_cast<Part>(value));
  } else if constexpr (is_complex_number<From>) {
    return cast_number<To>(value.real());
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<To>;
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    return std::isnan(value) ? To{} : static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

/// Compares two of the widest types exactly. NaN is the same as NaN.
template <class A, class B>
bool is_same_number(A a, B b) {
  if constexpr (is_complex_number<A> && is_complex_number<B>) {
    return is_same_number(a.real(), b.real()) && is_same_number(a.imag(), b.imag());
  } else if constexpr (is_complex_number<A>) {
    return a.imag() == 0 && is_same_number(a.real(), b);
  } else if constexpr (std::is_integral_v<A> && std::is_integral_v<B>) {
    return std::cmp_equal(a, b);
  } else if constexpr (std::is_same_v<A, double> && std::is_same_v<B, double>) {
    return a == b || (std::isnan(a) && std::isnan(b));
  } else if constexpr (std::is_integral_v<A> && std::is_same_v<B, double>) {
    // The largest integer rounds up to a power of two, which its type does not have.
    return static_cast<double>(a) == b && b < static_cast<double>(std::numeric_limits<A>::max()) &&
           static_cast<A>(b) == a;
  } else {
    return is_same_number(b, a);
  }
}

template <class Wide>
std::string widest_text(Wide value) {
  if constexpr (is_complex_number<Wide>) return text("{}{:+}j", value.real(), value.imag());
  else return text("{}", value);
}

/// Returns the first value that changed, if they are checked.
template <class Wide>
std::optional<std::string> store_as(const Wide* values, Type type, Strided to, bool is_checked) {
  const std::int64_t changed = with_native(type, [values, to, is_checked]<class To>(To /*zero*/) {
    for (std::int64_t i = 0; i < to.count; ++i) to.set(i, cast_number<To>(values[i]));
    for (std::int64_t i = 0; is_checked && i < to.count; ++i) {
      if (!is_same_number(values[i], widest(to.get<To>(i)))) return i;
    }
    return to.count;
  });
  return changed < to.count ? std::optional(widest_text(values[changed])) : std::nullopt;
}

/// Converts at most one block. Returns the first value that changed, if they are checked.
std::optional<std::string> convert_numbers(Type from_type, Strided from, Type to_type, Strided to,
                                           bool is_checked) {
  return with_native(from_type, [=]<class From>(From zero) -> std::optional<std::string> {
    if (from_type == to_type) {
      // A conversion could change the bits of a NaN.
      for (std::int64_t i = 0; i < from.count; ++i) to.set(i, from.get<From>(i));
      return std::nullopt;
    }
    std::array<decltype(widest(zero)), block_elements> values;
    for (std::int64_t i = 0; i < from.count; ++i) values[i] = widest(from.get<From>(i));
    return store_as(values.data(), to_type, to, is_checked);
  });
}

std::string describe_item(Dtype dtype) {
  dtype.shape = {};
  return describe(dtype);
}

const Dtype* field_named(const Dtype& dtype, const std::string& name) {
  const auto found = std::ranges::find(dtype.fields, name, &Dtype::name);
  return found == dtype.fields.end() ? nullptr : &*found;
}

}  // namespace

Type item_type(Type type, const Dtype& dtype) {
  if (dtype.shape.rank() == 0) return type;
  if (dtype.fields.empty()) return dtype.type;
  RecordFields fields;
  for (const RecordField& field : fields_of(type)) {
    if (field.offset < dtype.size) fields.push_back(field);
  }
  return record_type(record_type(static_cast<int>(dtype.size), align_of(type)), fields);
}

Converter::Converter(const Dtype& stored, const Dtype& wanted, Conversion conversion,
                     std::string label)
    : label_(std::move(label)),
      conversion_(conversion),
      from_size_(stored.size),
      to_size_(wanted.size) {
  match(stored, wanted, 0, 0, "");
  works_in_place_ =
      from_size_ == to_size_ && std::ranges::all_of(columns_, [](const Column& column) {
        return column.from == column.to && column.from_offset == column.to_offset;
      });
}

void Converter::match(const Dtype& stored, const Dtype& wanted, std::int64_t from, std::int64_t to,
                      const std::string& field) {
  if (stored.fields.empty() != wanted.fields.empty()) {
    refuse(field, describe_item(wanted),
           stored.fields.empty()
               ? text("it holds {}, which has no fields.", name_of(stored.type))
               : text("it holds the structured dtype {}. Load it as a struct with those fields.",
                      describe_item(stored)));
  }
  if (!wanted.fields.empty()) return match_fields(stored, wanted, from, to, field);

  if (from < 0 || from > from_size_ - size_of(stored.type))
    refuse(field, name_of(wanted.type), "it lies outside its element, so the file is damaged.");
  const bool is_wider = widens(stored.type, wanted.type);
  if (conversion_ == Conversion::widen && !is_wider) {
    refuse(field, name_of(wanted.type),
           text("it holds {0}, and that would narrow. Load it as {0}, or cast it with load_as.",
                name_of(stored.type)));
  }
  const bool may_change = !is_wider || stored.type == Type::i64 || stored.type == Type::u64;
  columns_.push_back({stored.type, wanted.type, from, to,
                      stored.big_endian != (std::endian::native == std::endian::big),
                      may_change && conversion_ != Conversion::cast, field});
}

void Converter::match_fields(const Dtype& stored, const Dtype& wanted, std::int64_t from,
                             std::int64_t to, const std::string& field) {
  const auto refuse_fields = [&](const std::string& cause) {
    refuse(field, describe_item(wanted),
           text("{}. The file's fields are {}.", cause, describe_item(stored)));
  };
  for (const Dtype& member : wanted.fields) {
    const Dtype* source = field_named(stored, member.name);
    if (source == nullptr) refuse_fields(text("it has no field \"{}\"", member.name));
    const std::string path = field.empty() ? member.name : field + "." + member.name;
    if (source->shape != member.shape)
      refuse(path, describe(member), text("it holds {}, of another shape.", describe(*source)));
    for (std::int64_t i = 0; i < count_of(member.shape); ++i) {
      match(*source, member, from + source->offset + i * source->size,
            to + member.offset + i * member.size, path);
    }
  }
  for (const Dtype& source : stored.fields) {
    if (field_named(wanted, source.name) == nullptr)
      refuse_fields(text("the struct has no member for its field {}", quoted_name(source.name)));
    if (field_named(stored, source.name) != &source)
      refuse_fields(text("it has two fields named {}", quoted_name(source.name)));
  }
}

void Converter::refuse(const std::string& field, const std::string& wanted,
                       const std::string& cause) const {
  const std::string part = field.empty() ? "" : text("the field \"{}\" of ", field);
  throw IoError(text("cannot load {}{} as {}: {}", part, label_, wanted, cause));
}

void Converter::convert(std::byte* from, std::byte* to, std::int64_t count) const {
  const DefaultFloatMode float_mode;
  // A trace compares its constants by their bytes, so padding must not vary between loads.
  if (from != to && to_size_ != size_of(columns_[0].to)) std::memset(to, 0, count * to_size_);
  for (std::int64_t start = 0; start < count; start += block_elements) {
    const std::int64_t length = std::min(block_elements, count - start);
    for (const Column& column : columns_) {
      const Strided source{from + start * from_size_ + column.from_offset, from_size_, length};
      if (column.is_swapped) swap_bytes(source, column.from);
      if (column.from == Type::b8) clean_bools(source);
      if (from == to) continue;
      const Strided target{to + start * to_size_ + column.to_offset, to_size_, length};
      const auto changed =
          convert_numbers(column.from, source, column.to, target, column.is_checked);
      if (!changed) continue;
      refuse(column.field, name_of(column.to),
             conversion_ == Conversion::widen
                 ? text("it holds the {0} {1}, which would be rounded. Load it as {0}, or round it "
                        "with load_as.",
                        name_of(column.from), *changed)
                 : text("it holds the {0} {1}, which {2} cannot hold. Load it as {0}.",
                        name_of(column.from), *changed, name_of(column.to)));
    }
  }
}

}  // namespace weft::detail
