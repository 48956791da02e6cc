// Reads and writes the header of a .npy file.
#include "io/npy_header.hpp"

#include <charconv>
#include <set>

#include "core/shapes.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::size_t max_header_bytes = std::size_t{1} << 16;

/// NumPy has no bfloat16. The ml_dtypes package saves one as two raw bytes, and so does Weft.
std::string type_code(Type type) {
  if (type == Type::bf16) return "V2";
  return text("{}{}", is_unsigned(type) ? 'u' : "bifc"[static_cast<int>(kind_of(type))],
              size_of(type));
}

[[noreturn]] void refuse(const std::string& path, const std::string& cause) {
  throw IoError(text("cannot load \"{}\": {}.", path, cause));
}

/// Parses the header's Python dictionary. It evaluates no general literal, only the three keys.
class HeaderParser {
 public:
  HeaderParser(std::string_view source, const std::string& path)
      : rest_(source), length_(source.size()), path_(path) {}

  NpyHeader parse() {
    NpyHeader header;
    std::set<std::string_view> seen;
    expect("{");
    while (!accept("}")) {
      const std::string_view key = quoted();
      expect(":");
      if (key == "descr") read_type(header);
      else if (key == "fortran_order") header.fortran_order = truth();
      else if (key == "shape") header.shape = extents();
      else malformed("descr, fortran_order or shape");
      seen.insert(key);
      if (!accept(",") && !rest_.starts_with('}')) malformed("a comma");
    }
    if (seen.size() != 3) refuse(path_, "its header lacks one of descr, fortran_order and shape");
    if (!accept("") || !rest_.empty()) malformed("the end");
    return header;
  }

 private:
  [[noreturn]] void malformed(std::string_view wanted) const {
    refuse(path_, text("its header is malformed: expected {} at character {}", wanted,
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

  std::string_view quoted() {
    const char quote = accept("'") ? '\'' : '"';
    if (quote == '"') expect("\"");
    const std::size_t end = rest_.find(quote);
    if (end == std::string_view::npos) malformed("a closing quote");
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
      if (!accept(",") && !rest_.starts_with(')')) malformed("a comma");
    }
    return shape;
  }

  void read_type(NpyHeader& header) {
    if (accept("[")) refuse(path_, "its elements are records, not numbers");
    std::string_view code = quoted();
    header.big_endian = code.starts_with('>');
    if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
    for (int index = 0; index < type_count; ++index) {
      header.type = static_cast<Type>(index);
      if (code == type_code(header.type)) return;
    }
    refuse(path_, text("its element type {} is none of Weft's", excerpt(code)));
  }

  std::string_view rest_;
  std::size_t length_;
  const std::string& path_;
};

}  // namespace

NpyHeader read_npy_header(File& file, const std::string& path) {
  std::uint64_t left = file.size();
  const auto next = [&](std::size_t count) {
    if (count > left) refuse(path, "the file ends within its header");
    left -= count;
    return file.read(count);
  };
  if (left == 0) refuse(path, "the file is empty");
  const std::string start = next(std::min<std::size_t>(magic.size(), left));
  if (start.starts_with("PK"))
    refuse(path, "it is a zip archive, such as a .npz; unpack the .npy files in it");
  if (start != magic) refuse(path, "it does not begin as a .npy file does");
  const std::string version = next(2);
  if (version[0] < 1 || version[0] > 3 || version[1] != 0) {
    refuse(path, text("its format version is {}.{}, and Weft reads 1.0 to 3.0", version[0] & 0xff,
                      version[1] & 0xff));
  }
  const std::string digits = next(version[0] == 1 ? 2 : 4);
  std::size_t length = 0;
  for (std::size_t i = digits.size(); i-- > 0;) length = length * 256 + (digits[i] & 0xff);
  if (length > max_header_bytes)
    refuse(path, text("its header claims {} bytes, and the limit is {}", length, max_header_bytes));

  NpyHeader header = HeaderParser(next(length), path).parse();
  try {
    check_shape(header.shape, "its header");
  } catch (const ShapeError& error) {
    throw IoError(text("cannot load \"{}\": {}", path, error.what()));
  }
  const std::uint64_t needed = count_of(header.shape) * size_of(header.type);
  if (needed > left) {
    refuse(path,
           text("the file is too short: {} of shape {} takes {} bytes, and {} follow the header",
                name_of(header.type), to_string(header.shape), needed, left));
  }
  return header;
}

std::string npy_header_bytes(Type type, const Shape& shape) {
  std::string dictionary = text("{{'descr': '{}{}', 'fortran_order': False, 'shape': {}, }}",
                                size_of(type) == 1 ? '|' : '<', type_code(type), to_string(shape));
  constexpr std::size_t alignment = 64;
  constexpr std::size_t prefix = magic.size() + 4;
  dictionary.resize((prefix + dictionary.size() + alignment) / alignment * alignment - prefix, ' ');
  dictionary.back() = '\n';
  std::string bytes(magic);
  bytes += {1, 0, static_cast<char>(dictionary.size() % 256),
            static_cast<char>(dictionary.size() / 256)};
  return bytes + dictionary;
}

}  // namespace weft::detail
