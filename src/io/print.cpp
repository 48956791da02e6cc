// Arrays as text, laid out as NumPy's `str` does.
#include <ostream>

#include "graph/node.hpp"
#include "io/number_text.hpp"
#include "support/float_mode.hpp"
#include "support/text.hpp"
#include "weft/io.hpp"

namespace weft::detail {
namespace {

/// NumPy's default `threshold`. `edge_items` and `line_width` are its defaults too.
constexpr std::int64_t max_shown = 1000;
/// Only long axes are abbreviated, so an array with many short axes needs this separate limit.
constexpr std::size_t max_printed = std::size_t{1} << 22;
constexpr std::int64_t edge_items = 3;
constexpr std::size_t line_width = 75;

/// The first and last few elements along each axis.
Formula edges_of(Formula formula) {
  const Shape shape = formula->shape;
  Shape shown;
  for (const std::int64_t extent : shape) shown.push_back(std::min(extent, 2 * edge_items));
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == shown[axis]) continue;
    // Roll the last elements to the front, keep both ends, and roll again to restore the order.
    IndexMap ends = identity_map(formula->shape);
    ends.shape[axis] = shown[axis];
    formula = roll(reindex(roll(std::move(formula), {edge_items}, Axes{axis}), ends), {edge_items},
                   Axes{axis});
  }
  return formula;
}

/// Formats each field as a column, so that it has the same width in every element.
std::vector<std::string> record_words(Type record, const std::vector<std::byte>& elements,
                                      std::span<const PrintedPart> parts) {
  std::vector<std::string> words(elements.size() / size_of(record));
  for (const PrintedPart& part : parts) {
    for (std::string& word : words) word += part.text;
    if (!part.type) continue;
    std::vector<std::byte> column;
    for (std::size_t start = part.offset; start < elements.size(); start += size_of(record)) {
      column.insert(column.end(), &elements[start], &elements[start] + size_of(*part.type));
    }
    const std::vector<std::string> more = element_words(*part.type, column.data(), words.size());
    for (std::size_t i = 0; i < words.size(); ++i) words[i] += more[i];
  }
  return words;
}

class Page {
 public:
  Page(const Shape& whole, const Shape& shown, std::vector<std::string> words)
      : whole_(whole), shown_(shown), words_(std::move(words)) {}

  std::string run() {
    write(0);
    return std::move(page_);
  }

 private:
  std::size_t column() const { return page_.size() - (page_.rfind('\n') + 1); }

  void write(int axis) {
    page_ += '[';
    for (std::int64_t i = 0; i < shown_[axis]; ++i) {
      if (i == edge_items && shown_[axis] != whole_[axis]) {
        separate(axis, 3);
        page_ += "...";
      }
      const bool is_last_axis = axis + 1 == shown_.rank();
      if (i > 0) separate(axis, is_last_axis ? words_[next_].size() : 0);
      if (is_last_axis) page_ += words_[next_++];
      else write(axis + 1);
    }
    page_ += ']';
  }

  /// Separates two items along `axis`. On the last axis, `width` is the length of the second.
  void separate(int axis, std::size_t width) {
    const std::size_t rank = shown_.size();
    const std::size_t breaks = rank - 1 - axis;
    if (breaks == 0 && column() + 1 + width + rank <= line_width) {
      page_ += ' ';
      return;
    }
    page_.erase(page_.find_last_not_of(' ') + 1);
    page_.append(std::max<std::size_t>(breaks, 1), '\n').append(axis + 1, ' ');
  }

  const Shape& whole_;
  const Shape& shown_;
  std::vector<std::string> words_;
  std::size_t next_ = 0;
  std::string page_;
};

}  // namespace

std::string to_text(const Formula& formula, std::span<const PrintedPart> parts) {
  const DefaultFloatMode float_mode;
  const Formula shown = count_of(formula->shape) > max_shown ? edges_of(formula) : formula;
  const std::size_t count = count_of(shown->shape);
  if (count > max_printed) {
    throw ShapeError(text(
        "to_string: the shape {} would show {} elements, and the limit is 2^22. Print a slice.",
        to_string(formula->shape), count));
  }
  require_host_room(count * size_of(shown->type), "to_string");
  std::vector<std::byte> elements(count * size_of(shown->type));
  read_out(shown, elements.data());
  if (count == 0) return "[]";
  if (is_record(shown->type)) {
    std::vector<std::string> words = record_words(shown->type, elements, parts);
    return shown->shape.empty() ? words[0]
                                : Page(formula->shape, shown->shape, std::move(words)).run();
  }
  if (shown->shape.empty()) return scalar_word(shown->type, elements.data());
  return Page(formula->shape, shown->shape, element_words(shown->type, elements.data(), count))
      .run();
}

std::ostream& write_text(std::ostream& stream, const std::string& text) { return stream << text; }

}  // namespace weft::detail
