// Decodes and encodes packed and missing values.
#include "io/cf.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>

#include "support/text.hpp"

namespace weft::detail {
namespace {

constexpr const char* marker_keys[] = {"_FillValue", "missing_value"};

bool is_codable(Type type) {
  return kind_of(type) == Kind::integer || type == Type::f32 || type == Type::f64;
}

/// Calls `function` with a zero of `type`, which is an integer, float or double.
template <class Function>
void with_codable(Type type, const Function& function) {
  with_native(type, [&]<class T>(T zero) {
    if constexpr (Integer<T> || std::is_floating_point_v<T>) function(zero);
  });
}

template <class T>
T element_at(const void* elements, std::size_t index) {
  T element;
  std::memcpy(&element, static_cast<const std::byte*>(elements) + index * sizeof(T), sizeof(T));
  return element;
}

/// An attribute's real numbers, exactly. Some programs write a number as text.
std::vector<long double> real_numbers(const Attributes& attributes, const char* key) {
  std::vector<long double> numbers;
  const auto found = attributes.find(key);
  if (found == attributes.end()) return numbers;
  const AttributeValue& value = Internals::state(found->second);
  for (const std::string& word : value.texts) {
    double number = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
    if (error == std::errc() && end == word.data() + word.size()) numbers.push_back(number);
  }
  with_native(value.type, [&]<class T>(T /*zero*/) {
    if constexpr (!is_complex_number<T>) {
      for (std::size_t i = 0; i < value.bytes.size() / sizeof(T); ++i)
        numbers.push_back(static_cast<long double>(element_at<T>(value.bytes.data(), i)));
    }
  });
  return numbers;
}

bool says(const Attributes& attributes, const char* key, const char* word) {
  const auto found = attributes.find(key);
  return found != attributes.end() && found->second == Attribute(word);
}

/// Whether an integer type has this very number, or a floating type has one that it rounds to.
bool has_number(Type type, long double number) {
  bool has = false;
  with_codable(type, [&]<class T>(T /*zero*/) {
    using Limits = std::numeric_limits<T>;
    // The slack admits 3.4028235e38, which is how the largest float is printed.
    if constexpr (!Integer<T>)
      has = !std::isfinite(number) || std::abs(number) <= Limits::max() * (1 + 0x1p-26L);
    else has = number >= Limits::min() && number <= Limits::max() && number == std::trunc(number);
  });
  return has;
}

/// What a variable's attributes say about its numbers.
struct CfCoding {
  CfCoding(const std::string& label, Type stored, const Attributes& attributes);

  template <class Number>
  std::vector<Number> markers_as() const {
    return {markers.begin(), markers.end()};
  }

  /// The stored type, but for its sign, or bool.
  Type number;
  Type decoded;
  double scale = 1;
  /// Adding a negative zero changes no number, not even a zero's sign.
  double offset = -0.0;
  bool is_packed = false;
  /// The stored numbers that stand for a missing value.
  std::vector<long double> markers;
};

CfCoding::CfCoding(const std::string& label, Type stored, const Attributes& attributes)
    : number(stored), decoded(stored) {
  if (stored == Type::i8 && says(attributes, "dtype", "bool")) number = decoded = Type::b8;
  if (!is_codable(number)) return;
  if (kind_of(stored) == Kind::integer) {
    if (says(attributes, "_Unsigned", "true") || says(attributes, "_Unsigned", "True"))
      number = decoded = integer_type(false, size_of(stored));
    if (says(attributes, "_Unsigned", "false"))
      number = decoded = integer_type(true, size_of(stored));
  }

  for (const char* key : marker_keys) {
    for (const long double marker : real_numbers(attributes, key)) {
      if (has_number(number, marker)) markers.push_back(marker);
      else if (has_number(stored, marker))
        markers.push_back(marker - std::copysign(std::ldexp(1.0L, 8 * size_of(stored)), marker));
    }
  }

  // Packed numbers decode to float if it holds them, and is the type of the attributes.
  bool is_single = attributes.contains("scale_factor");
  for (const auto& [key, factor] : {std::pair("scale_factor", &scale), {"add_offset", &offset}}) {
    if (!attributes.contains(key)) continue;
    const std::vector<long double> numbers = real_numbers(attributes, key);
    if (numbers.size() != 1)
      throw IoError(text("the {} of {} is not one number, so it cannot be applied.", key, label));
    *factor = static_cast<double>(numbers[0]);
    is_single = is_single && Internals::state(attributes.at(key)).type == Type::f32;
  }
  is_packed = scale != 1 || offset != 0;
  if (is_packed || !markers.empty())
    decoded = widens(number, Type::f32) && (is_single || !is_packed) ? Type::f32 : Type::f64;
}

template <class Number>
bool is_among(Number number, const std::vector<Number>& markers) {
  return std::find(markers.begin(), markers.end(), number) != markers.end();
}

template <class Number>
void refuse_markers(const CfCoding& coding, const std::string& label, Type wanted,
                    std::span<const std::byte> numbers) {
  const std::vector<Number> markers = coding.markers_as<Number>();
  for (std::size_t i = 0; !markers.empty() && i < numbers.size() / sizeof(Number); ++i) {
    const auto number = element_at<Number>(numbers.data(), i);
    if (!is_among(number, markers) && !std::isnan(number)) continue;
    throw IoError(
        text("cannot load {} as {}: some of its values are missing, and are stored as {}. Load it "
             "as {}, which makes them NaN, or use load_stored.",
             label, name_of(wanted), number, name_of(coding.decoded)));
  }
}

template <class Number>
void refuse_rounding(const CfCoding& coding, const std::string& label,
                     std::span<const std::byte> numbers) {
  const std::vector<Number> markers = coding.markers_as<Number>();
  for (std::size_t i = 0; i < numbers.size() / sizeof(Number); ++i) {
    const auto number = element_at<Number>(numbers.data(), i);
    if (static_cast<long double>(number) == static_cast<double>(number)) continue;
    if (is_among(number, markers)) continue;
    throw IoError(
        text("cannot load {} as float64: that would round its value {}. Load it as {}, or use "
             "load_as.",
             label, number, name_of(coding.number)));
  }
}

template <class Number, class Value>
void decode_numbers(const CfCoding& coding, const std::byte* numbers, std::span<std::byte> values) {
  const std::vector<Number> markers = coding.markers_as<Number>();
  const bool is_single = coding.decoded == Type::f32;
  for (std::size_t i = 0; i < values.size() / sizeof(Value); ++i) {
    const auto number = element_at<Number>(numbers, i);
    auto value = static_cast<Value>(number);
    if (is_among(number, markers)) {
      value = std::numeric_limits<Value>::quiet_NaN();
    } else if (coding.is_packed) {
      const double scaled = static_cast<double>(number) * coding.scale;
      value = static_cast<Value>((is_single ? static_cast<float>(scaled) : scaled) + coding.offset);
    }
    std::memcpy(&values[i * sizeof(Value)], &value, sizeof(Value));
  }
}

template <class Value, class Number>
void encode_values(const CfCoding& coding, const std::string& label,
                   std::span<const std::byte> values, std::vector<std::byte>& numbers) {
  const std::vector<Number> markers = coding.markers_as<Number>();
  numbers.resize(values.size() / sizeof(Value) * sizeof(Number));
  for (std::size_t i = 0; i < values.size() / sizeof(Value); ++i) {
    const auto value = element_at<Value>(values.data(), i);
    Number number{};
    if (std::isnan(value) && !markers.empty()) {
      number = markers[0];
    } else {
      const double exact = coding.is_packed ? (value - coding.offset) / coding.scale : value;
      const double near = Integer<Number> ? std::nearbyint(exact) : exact;
      using Limits = std::numeric_limits<Number>;
      const bool fits =
          (near >= Limits::lowest() && near < static_cast<double>(Limits::max()) + 1) ||
          (!Integer<Number> && (!coding.is_packed || !std::isfinite(value)));
      if (fits) number = static_cast<Number>(near);
      if (!fits || (coding.is_packed && is_among(number, markers))) {
        throw IoError(
            text("cannot write {}: its scale_factor and add_offset pack the value {} to {}, which "
                 "{}. Choose ones that cover the values.",
                 label, value, near,
                 fits ? "marks a missing value" : text("{} cannot hold", name_of(coding.number))));
      }
    }
    std::memcpy(&numbers[i * sizeof(Number)], &number, sizeof(Number));
  }
}

/// Whether some stored number differs from the value that it stands for.
bool changes_numbers(const CfCoding& coding) {
  return coding.is_packed ||
         std::ranges::any_of(coding.markers, [](long double x) { return !std::isnan(x); });
}

}  // namespace

bool is_cf_coding(const std::string& key) {
  return key == "scale_factor" || key == "add_offset" || key == "_FillValue" ||
         key == "missing_value" || key == "_Unsigned";
}

Dtype decoded_dtype(const StoredArray& stored, const Attributes& attributes) {
  if (!stored.dtype.fields.empty()) return stored.dtype;
  return dtype_of(CfCoding(stored.label, stored.dtype.type, attributes).decoded);
}

Tensor load_decoded(const StoredArray& stored, const Shape& chunk, const Attributes& attributes,
                    std::span<const Subscript> subscripts, const LoadRequest& request,
                    const ReadHyperslab& read) {
  StoredSlice slice = slice_of(stored, chunk, subscripts, read);
  if (!stored.dtype.fields.empty()) return load_slabs(slice.stored, request, slice.read);
  const CfCoding coding(stored.label, stored.dtype.type, attributes);
  const Type wanted = request.dtype.type;
  const bool wants_integers = request.dtype.fields.empty() && kind_of(wanted) <= Kind::integer;
  const bool decodes = wants_integers ? coding.is_packed : changes_numbers(coding);

  Type type = decodes ? coding.decoded : coding.number;
  // Numbers that a float could hold before unpacking have no more precision after it, even if the
  // attributes are doubles.
  if (decodes && real_type(wanted) == Type::f32 && widens(coding.number, Type::f32))
    type = Type::f32;
  slice.stored.dtype.type = type;
  slice.stored.dtype.size = size_of(type);
  if (type != coding.number)
    slice.stored.label += text(" (decoded from {})", name_of(coding.number));

  std::vector<std::byte> buffer;
  return load_slabs(slice.stored, request, [&](const IndexMap& slab, std::span<std::byte> values) {
    std::span<std::byte> numbers = values;
    if (size_of(type) != size_of(coding.number)) {
      buffer.resize(values.size() / size_of(type) * size_of(coding.number));
      numbers = buffer;
    }
    slice.read(slab, numbers);
    with_codable(coding.number, [&]<class Number>(Number /*zero*/) {
      if (wants_integers) refuse_markers<Number>(coding, stored.label, wanted, numbers);
      if (!decodes) return;
      if (Integer<Number> && sizeof(Number) == 8 && !coding.is_packed &&
          request.conversion != Conversion::cast)
        refuse_rounding<Number>(coding, stored.label, numbers);
      if (type == Type::f32) decode_numbers<Number, float>(coding, numbers.data(), values);
      else decode_numbers<Number, double>(coding, numbers.data(), values);
    });
  });
}

Type choose_stored_type(const std::string& label, Type values, Attributes& attributes) {
  Type stored = is_half(values) ? Type::f32 : values;
  for (const auto& [key, value] : attributes) {
    if (is_codable(stored) || !is_cf_coding(key)) continue;
    throw IoError(text("cannot write {}: {} does not apply to {}.", label, key, name_of(values)));
  }
  if (kind_of(values) == Kind::floating && attributes.contains("scale_factor") &&
      attributes.contains("_FillValue")) {
    const Type fill = Internals::state(attributes.at("_FillValue")).type;
    if (kind_of(fill) == Kind::integer) stored = fill;
  }
  for (const std::string key : marker_keys) {
    if (!attributes.contains(key)) continue;
    const std::vector<long double> markers = real_numbers(attributes, key.c_str());
    const auto is_held = [&](long double marker) { return has_number(stored, marker); };
    if (markers.empty() || !std::ranges::all_of(markers, is_held) ||
        (key == "_FillValue" && markers.size() > 1)) {
      throw IoError(
          text("cannot write {}: its {} must be a number of {}.", label, key, name_of(stored)));
    }
    with_codable(stored, [&]<class T>(T /*zero*/) {
      const std::vector<T> converted(markers.begin(), markers.end());
      attributes[key] = converted.size() == 1 ? Attribute(converted[0]) : Attribute(converted);
    });
  }
  return stored;
}

void write_encoded(const std::string& label, const Formula& values, Type stored,
                   const Attributes& attributes, const WriteSlab& write) {
  const CfCoding coding(label, stored, attributes);
  const Type given = element_type_of(values);
  const bool packs_floats = coding.is_packed && kind_of(given) == Kind::floating;
  const bool may_round =
      kind_of(given) == Kind::integer && size_of(given) == 8 && given != coding.number;
  if (!packs_floats && (may_round || !widens(given, coding.number))) {
    throw IoError(text("cannot write {} to {}: it holds {}. Cast the values first.", name_of(given),
                       label, name_of(coding.number)));
  }
  const Type type = !packs_floats ? coding.number : is_half(given) ? Type::f32 : given;
  const bool encodes = kind_of(type) == Kind::floating && changes_numbers(coding);

  SlabSource source(convert(values, type));
  std::vector<std::byte> numbers;
  for (auto slab = source.next(); !slab.empty(); slab = source.next()) {
    with_codable(coding.number, [&]<class Number>(Number /*zero*/) {
      if (!encodes) return;
      if (type == Type::f32) encode_values<float, Number>(coding, label, slab, numbers);
      else encode_values<double, Number>(coding, label, slab, numbers);
      slab = numbers;
    });
    write(source.slab(), slab);
  }
}

}  // namespace weft::detail
