// Reads Matrix Market files, plain or compressed with gzip.
#include "io/matrix_market.hpp"

#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <charconv>
#include <clocale>
#include <cmath>
#include <cstdlib>

#include "io/limits.hpp"
#include "support/file.hpp"
#include "support/float_mode.hpp"
#include "support/text.hpp"
#include "weft/creation.hpp"
#include "weft/sparse.hpp"

namespace weft::detail {
namespace {

enum class Field : std::uint8_t { pattern, integer, real, complex };
enum class Symmetry : std::uint8_t { general, symmetric, skew, hermitian };

/// A file's bytes, which zlib unpacks if they are compressed with gzip.
class GzipFile {
 public:
  explicit GzipFile(const std::string& path) : path_(path) {
    const File file = File::open_to_read(path);
    size_ = file.size();
    const int descriptor = fcntl(file.descriptor(), F_DUPFD_CLOEXEC, 0);
    if (descriptor < 0) refuse(error_text(errno));
    file_.reset(gzdopen(descriptor, "rb"));
    if (file_) return;
    close(descriptor);
    throw std::bad_alloc();
  }

  bool is_compressed() const { return gzdirect(file_.get()) == 0; }
  /// In bytes, as it is stored.
  std::int64_t size() const { return size_; }

  /// Appends up to `count` bytes, and returns whether there may be more.
  bool read(std::string& bytes, unsigned count) {
    const std::size_t start = bytes.size();
    bytes.resize(start + count);
    const int got = gzread(file_.get(), &bytes[start], count);
    int error = Z_OK;
    gzerror(file_.get(), &error);
    if (error == Z_ERRNO) refuse(error_text(errno));
    if (error == Z_MEM_ERROR) throw std::bad_alloc();
    if (error == Z_BUF_ERROR) refuse("the gzip file is truncated. Download or copy it again");
    if (error != Z_OK)
      refuse(
          "the gzip file is damaged: its data or its checksum is wrong. Download or copy it again");
    bytes.resize(start + got);
    return std::cmp_equal(got, count);
  }

 private:
  [[noreturn]] void refuse(const std::string& reason) const {
    throw IoError(text("mmread: {}: {}.", path_, reason));
  }

  const std::string& path_;
  std::int64_t size_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_{nullptr, gzclose};
};

/// Splits a file into lines of words. A line may end with LF, CRLF or CR.
class Lines {
 public:
  explicit Lines(const std::string& path) : file_(path), path_(path) {
    refill();
    constexpr std::size_t tar_magic_offset = 257;
    is_tar = buffer_.find("ustar", tar_magic_offset) == tar_magic_offset;
    if (buffer_.starts_with("\xEF\xBB\xBF")) start_ = 3;
  }

  /// Moves to the next line, skipping blank ones and optionally comments. Returns false at the end.
  bool advance(bool skips_comments = true) {
    words.clear();
    while (words.empty() && (start_ < buffer_.size() || has_more_)) {
      std::string_view line = next_line();
      if (skips_comments) line = line.substr(0, line.find('%'));
      const auto is_gap = [](char c) { return c == ' ' || c == '\t'; };
      for (const char* at = line.begin();
           (at = std::find_if_not(at, line.end(), is_gap)) != line.end();)
        at = words.emplace_back(at, std::find_if(at, line.end(), is_gap)).end();
    }
    return !words.empty();
  }

  [[noreturn]] void refuse(const std::string& reason) const {
    // Damaged compressed data can unpack to wrong text, and only the checksum at its end tells.
    for (std::string rest; file_.is_compressed() && file_.read(rest, read_bytes);) rest.clear();
    throw IoError(
        text("mmread: {}, line {}: {}.", path_, std::max<std::int64_t>(number_, 1), reason));
  }
  void require_words(std::size_t count, const char* what) const {
    if (words.size() != count)
      refuse(text("{} takes {} numbers, and the line has {} words", what, count, words.size()));
  }

  /// An entry takes at least a digit and a line ending.
  void require_room_for(std::int64_t entries) const {
    if (file_.is_compressed() &&
        std::cmp_greater(2 * entries / max_compression_ratio, file_.size()))
      refuse(text("{} entries cannot fit in {} compressed bytes; the limit on the ratio is {}",
                  entries, file_.size(), max_compression_ratio));
  }

  std::vector<std::string_view> words;
  bool is_tar;

 private:
  static constexpr std::size_t max_line_bytes = std::size_t{1} << 20;
  static constexpr unsigned read_bytes = 1 << 16;

  void refill() { has_more_ = file_.read(buffer_.erase(0, std::exchange(start_, 0)), read_bytes); }

  std::string_view next_line() {
    for (++number_;; refill()) {
      const std::string_view rest = std::string_view(buffer_).substr(start_);
      const std::size_t end =
          std::ranges::find_if(rest, [](char c) { return c == '\n' || c == '\r'; }) - rest.begin();
      if (end > max_line_bytes)
        refuse(text("the line is too long; the limit is {} bytes", max_line_bytes));
      // The byte after a CR tells whether it is half of a CRLF.
      if (has_more_ && end + 1 >= rest.size()) continue;
      start_ += std::min(end + (rest.substr(end).starts_with("\r\n") ? 2 : 1), rest.size());
      return rest.substr(0, end);
    }
  }

  mutable GzipFile file_;
  bool has_more_ = true;
  std::string buffer_;
  std::size_t start_ = 0;  ///< of the next line in the buffer
  const std::string& path_;
  std::int64_t number_ = 0;
};

class MarketReader : public MarketEntries {
 public:
  MarketReader(const std::string& path, Type type) : lines_(path), type_(type) {
    read_banner();
    read_sizes();
    for (std::int64_t entry = 0; entry < count_; ++entry) {
      if (!lines_.advance())
        lines_.refuse(text("the file ends after {} of its {} entries", entry, count_));
      if (is_dense_) read_next_element();
      else read_entry();
    }
    if (lines_.advance())
      lines_.refuse(text("there are more entries than the {} that the file declares", count_));
  }

 private:
  std::string banner_word(std::size_t number) const {
    std::string word(number < lines_.words.size() ? lines_.words[number] : "");
    for (char& c : word) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
    return word;
  }
  std::size_t choice(const std::string& word, const std::vector<std::string>& choices) const {
    const auto found = std::ranges::find(choices, word);
    if (found == choices.end())
      lines_.refuse(
          text("the banner has {} where it takes one of {}", excerpt(word), join(choices, ", ")));
    return found - choices.begin();
  }

  void read_banner() {
    lines_.advance(false);
    const std::string first = banner_word(0);
    if (first.starts_with("pk\x03\x04"))
      lines_.refuse("the file is a zip archive; unpack it, or read SciPy's .npz with load_npz");
    if (first.starts_with("bzh") || first.starts_with("\xFD\x37zxz") ||
        first.starts_with("\x1f\x8b"))
      lines_.refuse("the file is compressed, other than once with gzip; unpack it first");
    if (first.starts_with("\xFF\xFE") || first.starts_with("\xFE\xFF"))
      lines_.refuse("the file is in UTF-16; save it as UTF-8");
    if (first != "%%matrixmarket" && first != "%matrixmarket") {
      if (lines_.is_tar)
        lines_.refuse("the file is a tar archive; unpack it, and read the .mtx file inside");
      lines_.refuse(text("the file does not begin with %%MatrixMarket, but {}",
                         first.empty() ? "is empty" : "with " + excerpt(lines_.words[0])));
    }
    choice(banner_word(1), {"matrix"});
    is_dense_ = choice(banner_word(2), {"coordinate", "array"}) == 1;
    constexpr Field fields[] = {Field::pattern, Field::integer, Field::real,
                                Field::complex, Field::integer, Field::real};
    field_ = fields[choice(
        banner_word(3), {"pattern", "integer", "real", "complex", "unsigned-integer", "double"})];
    if (lines_.words.size() > 4)
      symmetry_ = static_cast<Symmetry>(
          choice(banner_word(4), {"general", "symmetric", "skew-symmetric", "hermitian"}));
    if (is_dense_ && field_ == Field::pattern) lines_.refuse("an array cannot be a pattern");
    if (static_cast<int>(field_) > static_cast<int>(kind_of(type_)))
      lines_.refuse(
          text("the file holds {} numbers, which {} cannot", banner_word(3), name_of(type_)));
  }

  void read_sizes() {
    if (!lines_.advance()) lines_.refuse("the file ends before the line of sizes");
    lines_.require_words(is_dense_ ? 2 : 3, "the line of sizes");
    const std::int64_t max_count = std::int64_t{1} << (is_dense_ ? 31 : 50);
    shape = {whole_number(0, 0, max_count, "count of rows"),
             whole_number(1, 0, max_count, "count of columns")};
    if (symmetry_ != Symmetry::general && shape[0] != shape[1])
      lines_.refuse("only a square matrix can have a symmetry");
    if (!is_dense_) count_ = whole_number(2, 0, max_count, "count of entries");
    else if (symmetry_ == Symmetry::general) count_ = shape[0] * shape[1];
    else count_ = shape[0] * (shape[0] + (symmetry_ == Symmetry::skew ? -1 : 1)) / 2;
    lines_.require_room_for(count_);
    next_row_ = symmetry_ == Symmetry::skew ? 1 : 0;
  }

  template <class T>
  static std::errc parse(std::string_view word, T& value) {
    if (word.starts_with('+') && !word.starts_with("+-")) word.remove_prefix(1);
    const auto [end, error] = std::from_chars(word.begin(), word.end(), value);
    return end == word.end() ? error : std::errc::invalid_argument;
  }

  std::int64_t whole_number(std::size_t place, std::int64_t min, std::int64_t max,
                            const char* what) const {
    std::int64_t value = 0;
    if (parse(lines_.words[place], value) != std::errc() || value < min || value > max)
      lines_.refuse(text("the {} is {}, and must be a whole number from {} to {}", what,
                         excerpt(lines_.words[place]), min, max));
    return value;
  }

  double real_number(std::size_t place) const {
    const std::string_view word = lines_.words[place];
    double value = 0;
    std::errc error = parse(word, value);
    if (error != std::errc()) {
      // Fortran writes exponents as in 1.5D+00, and a number too small for a double becomes 0.
      std::string plain(word);
      std::ranges::replace_if(
          plain, [](char c) { return c == 'd' || c == 'D' || c == 'E'; }, 'e');
      error = parse(plain, value);
      if (error == std::errc::result_out_of_range) {
        // `from_chars` does not tell too small from too large.
        static const locale_t classic = newlocale(LC_ALL_MASK, "C", nullptr);
        value = strtod_l(plain.c_str(), nullptr, classic);
        if (std::isfinite(value)) error = std::errc();
      }
    }
    if (error == std::errc::invalid_argument)
      lines_.refuse(text("{} is not a number", excerpt(word)));
    const Type real = real_type(type_);
    const double rounded = real == Type::f16    ? static_cast<float>(float16(value))
                           : real == Type::bf16 ? static_cast<float>(bfloat16(value))
                           : real == Type::f32  ? static_cast<float>(value)
                                                : 0.0F;
    if (error != std::errc() || (std::isfinite(value) && std::isinf(rounded)))
      lines_.refuse(text("{} is beyond the range of {}", excerpt(word), name_of(type_)));
    return value;
  }

  /// Parses the value that starts at word `place`, and returns it and its mirror image.
  std::pair<Literal, Literal> value_at(std::size_t place) const {
    lines_.require_words(place + (field_ == Field::pattern   ? 0
                                  : field_ == Field::complex ? 2
                                                             : 1),
                         "an entry");
    const int sign = symmetry_ == Symmetry::skew ? -1 : 1;
    if (field_ == Field::pattern) return {1, sign};
    if (kind_of(type_) == Kind::integer) {
      const std::int64_t value = whole_number(place, -INT64_MAX, INT64_MAX, "value");
      return {value, sign * value};
    }
    const std::complex<double> z(real_number(place),
                                 field_ == Field::complex ? real_number(place + 1) : 0);
    if (!is_complex(type_)) return {z.real(), sign * z.real()};
    return {z, symmetry_ == Symmetry::hermitian ? std::conj(z) : sign < 0 ? -z : z};
  }

  void add(std::int64_t row, std::int64_t column, Literal value) {
    if (!value.fits(type_))
      lines_.refuse(
          text("the value, or its mirror image, is beyond the range of {}", name_of(type_)));
    const Bits bits = value.as(type_, "mmread");
    rows.push_back(row);
    columns.push_back(column);
    values.insert(values.end(), bits.begin(), bits.begin() + size_of(type_));
  }

  void add_both(std::int64_t row, std::int64_t column, const std::pair<Literal, Literal>& value) {
    add(row, column, value.first);
    if (symmetry_ != Symmetry::general && row != column) add(column, row, value.second);
  }

  void read_entry() {
    const std::pair<Literal, Literal> value = value_at(2);
    const std::int64_t row = whole_number(0, 1, shape[0], "row") - 1,
                       column = whole_number(1, 1, shape[1], "column") - 1;
    if (symmetry_ == Symmetry::skew && row == column && !value.first.equals(0))
      lines_.refuse("a skew-symmetric matrix has only zeros on its diagonal");
    if (symmetry_ != Symmetry::general && row != column) {
      // A file that lists both triangles would have each entry counted twice.
      if (is_lower_.value_or(row > column) != (row > column))
        lines_.refuse(
            "this entry is in the other triangle than the first. A file with a symmetry lists one "
            "triangle; else it is general");
      is_lower_ = row > column;
    }
    add_both(row, column, value);
  }

  /// A dense file lists its elements in column-major order.
  void read_next_element() {
    const std::pair<Literal, Literal> value = value_at(0);
    if (!value.first.equals(0)) add_both(next_row_, next_column_, value);
    if (++next_row_ < shape[0]) return;
    ++next_column_;
    next_row_ =
        symmetry_ == Symmetry::general ? 0 : next_column_ + (symmetry_ == Symmetry::skew ? 1 : 0);
  }

  Lines lines_;
  Type type_;
  bool is_dense_ = false;
  Field field_ = Field::real;
  Symmetry symmetry_ = Symmetry::general;
  std::int64_t count_ = 0;
  std::int64_t next_row_ = 0, next_column_ = 0;
  std::optional<bool> is_lower_;
};

}  // namespace

MarketEntries read_market(const std::string& path, Type type) try {
  const DefaultFloatMode float_mode;
  MarketReader reader(path, type);
  return std::move(static_cast<MarketEntries&>(reader));
} catch (const std::bad_alloc&) {
  throw OutOfMemory(text("mmread: {}: the host has too little memory for its entries.", path));
}

SparseTensors load_market(const std::string& path, Type type, Type index, Place place) {
  const MarketEntries file = read_market(path, type);
  const auto on_device = [&](const void* elements, Type element) {
    return read(copied(elements, file.rows.size(), element, element, {file.rows.size()}, place));
  };
  return compressed_triplets(on_device(file.values.data(), type),
                             on_device(file.rows.data(), Type::i64),
                             on_device(file.columns.data(), Type::i64), file.shape, index);
}

}  // namespace weft::detail
