// Reads and writes the header of a .npy file.
#include "io/npy_header.hpp"

#include <algorithm>
#include <charconv>
#include <set>

#include "core/shapes.hpp"
#include "io/limits.hpp"
#include "io/unicode.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

/// NumPy has no bfloat16. The ml_dtypes package saves one as two raw bytes, and so does Weft.
std::string type_code(Type type) {
  if (type == Type::bf16) return "V2";
  return text("{}{}", is_unsigned(type) ? 'u' : "bifc"[static_cast<int>(kind_of(type))],
              size_of(type));
}

/// What a type that Weft lacks is, and how NumPy converts it.
std::string foreign_type(std::string_view code) {
  if (code.starts_with('O')) {
    return "pickled Python objects, which Weft never loads, as a pickle can run code. Save arrays "
           "of numbers under names of their own";
  }
  if (code == "f16" || code == "f12")
    return "long doubles, which Weft lacks. In NumPy, convert them with astype('float64')";
  if (code == "c32" || code == "c24") {
    return "complex long doubles, which Weft lacks. In NumPy, convert them with "
           "astype('complex128')";
  }
  if (code.starts_with("M8"))
    return "dates (datetime64), not numbers. In NumPy, convert them with astype('int64')";
  if (code.starts_with("m8"))
    return "durations (timedelta64), not numbers. In NumPy, convert them with astype('int64')";
  if (code.find_first_of("US") == 0) return "strings of text, not numbers";
  if (code.starts_with('V'))
    return "raw bytes (void), not numbers. In NumPy, give them a type with view";
  return text("elements of the type {}, which is none of Weft's", excerpt(code));
}

std::int64_t bytes_of_field(const Dtype& field) { return field.size * count_of(field.shape); }

/// Parses the header's Python dictionary. It evaluates no general literal, only the three keys.
class HeaderParser {
 public:
  HeaderParser(std::string_view source, const std::string& label)
      : rest_(source), length_(source.size()), header_{{label, {}, {}}} {}

  NpyHeader parse() {
    StoredArray& array = header_.array;
    std::set<std::string_view> seen;
    expect("{");
    while (!accept("}")) {
      const std::string_view key = quoted();
      expect(":");
      if (!seen.insert(key).second) malformed("each key once");
      if (key == "descr") array.dtype = descr("", 0);
      else if (key == "fortran_order") array.fortran_order = truth();
      else if (key == "shape") array.shape = extents();
      else malformed("descr, fortran_order or shape");
      separator('}');
    }
    if (seen.size() != 3) refuse("its header lacks one of descr, fortran_order and shape");
    if (!accept("") || !rest_.empty()) malformed("the end");
    return header_;
  }

 private:
  /// NumPy keeps the size of an element in an `int`.
  static constexpr std::int64_t max_element_bytes = INT32_MAX;

  [[noreturn]] void refuse(const std::string& cause) const {
    refuse_to_load(header_.array.label, cause);
  }

  [[noreturn]] void malformed(std::string_view wanted) const {
    refuse(text("its header is malformed: expected {} at character {}", wanted,
                length_ - rest_.size()));
  }

  bool accept(std::string_view word) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  void expect(std::string_view word) {
    if (!accept(word)) malformed(word);
  }

  /// Passes the comma after an item, which the last one may lack.
  void separator(char closing) {
    if (!accept(",") && !rest_.starts_with(closing)) malformed("a comma");
  }

  /// Escapes stay as they are written, since no member of a struct has such a name.
  std::string_view quoted() {
    accept("u");  // as Python 2 wrote a Unicode string
    const char quote = accept("'") ? '\'' : '"';
    if (quote == '"') expect("\"");
    std::size_t end = 0;
    while (end < rest_.size() && rest_[end] != quote) end += rest_[end] == '\\' ? 2 : 1;
    if (end >= rest_.size()) malformed("a closing quote");
    const std::string_view content = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return content;
  }

  bool truth() {
    if (accept("True")) return true;
    expect("False");
    return false;
  }

  Shape extents() {
    Shape shape;
    expect("(");
    while (!accept(")")) {
      std::int64_t extent = 0;
      const auto parsed = std::from_chars(rest_.data(), rest_.data() + rest_.size(), extent);
      if (parsed.ec != std::errc{}) malformed("an extent");
      rest_.remove_prefix(parsed.ptr - rest_.data());
      shape.push_back(extent);
      accept("L");  // as Python 2 wrote a long
      separator(')');
    }
    try {
      check_shape(shape, "its header");
    } catch (const ShapeError& error) {
      throw IoError(text("cannot load {}: {}", header_.array.label, error.what()));
    }
    return shape;
  }

  /// The type of the field of this name, or at depth 0 that of the whole element.
  Dtype descr(std::string_view name, int depth) {
    if (depth > max_dtype_depth)
      refuse(text("its structs nest too deeply, and the limit is {} levels", max_dtype_depth));
    if (!accept("[")) return scalar(quoted(), name, depth);
    Dtype whole{.size = 0};
    while (!accept("]")) {
      Dtype added = field(depth + 1);
      added.offset = whole.size;
      if (added.size > 0 && count_of(added.shape) > (max_element_bytes - whole.size) / added.size)
        refuse(text("its elements are too large, and the limit is {} bytes", max_element_bytes));
      whole.size += bytes_of_field(added);
      if (!added.name.empty()) whole.fields.push_back(std::move(added));  // else it is padding
      separator(']');
    }
    if (whole.fields.empty() || whole.size == 0) lack(name, depth, "structs with nothing in them");
    return whole;
  }

  /// `(name, descr)` or `(name, descr, shape)`, where the name may be `(title, name)`.
  Dtype field(int depth) {
    expect("(");
    const bool has_title = accept("(");
    if (has_title) {
      quoted();
      expect(",");
    }
    const std::string_view name = quoted();
    if (has_title) expect(")");
    expect(",");
    Dtype dtype = descr(name, depth);
    dtype.name = name;
    separator(')');
    if (accept(")")) return dtype;
    dtype.shape = extents();
    expect(")");
    return dtype;
  }

  Dtype scalar(std::string_view code, std::string_view name, int depth) {
    Dtype dtype{.size = 0, .big_endian = code.starts_with('>')};
    if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
    for (int index = 0; index < type_count; ++index) {
      const auto type = static_cast<Type>(index);
      if (code != type_code(type)) continue;
      dtype.type = type;
      dtype.size = size_of(type);
      return dtype;
    }
    std::uint32_t count = 0;
    if (!code.empty()) std::from_chars(code.data() + 1, code.data() + code.size(), count);
    const int unit = code.starts_with('U') ? 4 : 1;
    dtype.size = std::int64_t{count} * unit;
    if (depth == 0 && code.find_first_of("US") == 0) header_.character_size = unit;
    const bool is_padding = depth > 0 && name.empty() && code.starts_with('V');
    if (!is_padding) lack(name, depth, foreign_type(code));
    return dtype;
  }

  void lack(std::string_view name, int depth, const std::string& what) {
    if (!header_.refusal.empty()) return;
    header_.refusal = text("{} holds {}", depth == 0 ? "it" : "its field " + excerpt(name), what);
  }

  std::string_view rest_;
  std::size_t length_;
  NpyHeader header_;
};

/// As NumPy's `dtype.descr`, in which padding is a field of raw bytes with no name.
std::string descr_of(const Dtype& dtype) {
  if (dtype.fields.empty())
    return text("'{}{}'", dtype.size == 1 ? '|' : '<', type_code(dtype.type));
  std::vector<std::string> items;
  std::int64_t end = 0;
  const auto pad_to = [&](std::int64_t offset) {
    if (offset > end) items.push_back(text("('', '|V{}')", offset - end));
  };
  for (const Dtype& field : dtype.fields) {
    pad_to(field.offset);
    items.push_back(text("('{}', {}{})", field.name, descr_of(field),
                         field.shape.rank() == 0 ? "" : ", " + to_string(field.shape)));
    end = field.offset + bytes_of_field(field);
  }
  pad_to(dtype.size);
  return text("[{}]", join(items, ", "));
}

std::string header_bytes_for(const std::string& descr, const Shape& shape) {
  std::string dictionary =
      text("{{'descr': {}, 'fortran_order': False, 'shape': {}, }}", descr, to_string(shape));
  constexpr std::int64_t alignment = 64;
  const bool is_ascii = std::ranges::all_of(dictionary, [](char c) { return (c & 0x80) == 0; });
  const int version = !is_ascii ? 3 : dictionary.size() + alignment > UINT16_MAX ? 2 : 1;
  const int digits = version == 1 ? 2 : 4;
  std::string bytes = std::string(npy_magic) + static_cast<char>(version) + '\0';
  const std::int64_t prefix = std::ssize(bytes) + digits;
  dictionary.resize(round_up(prefix + std::ssize(dictionary) + 1, alignment) - prefix, ' ');
  dictionary.back() = '\n';
  if (dictionary.size() > max_npy_header_bytes) {
    throw IoError(
        text("cannot save these structs: their fields take a header of {} bytes, and the "
             "limit is {}.",
             dictionary.size(), max_npy_header_bytes));
  }
  for (int i = 0; i < digits; ++i) bytes += static_cast<char>(dictionary.size() >> (8 * i));
  return bytes + dictionary;
}

/// The dictionary in UTF-8. Before version 3 it is stored in Latin-1.
std::string read_dictionary(NpyInput& input) {
  const auto refuse = [&](const std::string& cause) { refuse_to_load(input.label(), cause); };
  const auto next = [&](std::size_t count) {
    if (count > input.left()) refuse("the file ends within its header");
    return input.read(count);
  };
  if (input.left() == 0) refuse("the file is empty");
  if (!npy_magic.starts_with(next(std::min<std::size_t>(npy_magic.size(), input.left()))))
    refuse("it does not begin as a .npy file does");
  const std::string version = next(2);
  if (version[0] < 1 || version[0] > 3 || version[1] != 0) {
    refuse(text("its format version is {}.{}, and Weft reads 1.0 to 3.0", version[0] & 0xff,
                version[1] & 0xff));
  }
  const std::string digits = next(version[0] == 1 ? 2 : 4);
  std::size_t length = 0;
  for (std::size_t i = digits.size(); i-- > 0;) length = length * 256 + (digits[i] & 0xff);
  if (length > max_npy_header_bytes)
    refuse(text("its header claims {} bytes, and the limit is {}", length, max_npy_header_bytes));
  std::string dictionary = next(length);
  if (version[0] == 3) return dictionary;
  std::string wide;  // iconv may lack Latin-1, whose bytes are Unicode's first characters
  for (const char byte : dictionary) wide += {byte, 0, 0, 0};
  return *recoded(wide, "UCS-4LE", "UTF-8");
}

}  // namespace

void refuse_to_load(const std::string& label, const std::string& cause) {
  throw IoError(text("cannot load {}: {}.", label, cause));
}

void NpyInput::read(std::span<std::byte> bytes) {
  if (bytes.size() > left_) refuse_to_load(label_, "the file is too short");
  fill(bytes);
  left_ -= bytes.size();
}

std::string NpyInput::read(std::size_t count) {
  std::string bytes(count, '\0');
  read(std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

NpyHeader read_npy_header(NpyInput& input) {
  NpyHeader header = HeaderParser(read_dictionary(input), input.label()).parse();
  const StoredArray& array = header.array;
  const bool has_size = header.refusal.empty() || header.character_size > 0;
  std::uint64_t needed = 0;
  if (has_size && __builtin_mul_overflow(count_of(array.shape), array.dtype.size, &needed))
    needed = UINT64_MAX;
  if (needed > input.left()) {
    refuse_to_load(input.label(),
                   text("the file is too short: an array of shape {} with elements of {} bytes "
                        "takes {} bytes, and {} follow the header",
                        to_string(array.shape), array.dtype.size, needed, input.left()));
  }
  return header;
}

std::string npy_header_bytes(const Dtype& dtype, const Shape& shape) {
  return header_bytes_for(descr_of(dtype), shape);
}

std::string npy_text_header_bytes(std::size_t characters) {
  return header_bytes_for(text("'<U{}'", characters), {});
}

}  // namespace weft::detail
