// Parses the text that einsum takes.
#include "ops/matmul/einsum_subscripts.hpp"

#include <algorithm>
#include <array>

#include "support/text.hpp"

namespace weft::detail {
namespace {

constexpr std::string_view letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

/// The search for an order takes cubic time.
constexpr std::size_t max_einsum_operands = 64;
/// Room for that many terms of the largest rank, with spaces.
constexpr std::size_t max_subscripts_length = 8192;

class Parser {
 public:
  explicit Parser(std::string_view whole) : whole_(whole) {}

  Subscripts run(const std::vector<Shape>& shapes) {
    if (whole_.size() > max_subscripts_length)
      refuse(
          text("it has {} characters, and the limit is {}", whole_.size(), max_subscripts_length));
    if (shapes.size() > max_einsum_operands)
      refuse(
          text("there are {} operands, and the limit is {}", shapes.size(), max_einsum_operands));
    const std::string bare = replace_all(std::string(whole_), " ", "");
    const std::size_t arrow = bare.find("->");
    Subscripts made;
    const std::size_t terms = 1 + std::ranges::count(bare.substr(0, arrow), ',');
    if (terms != shapes.size())
      refuse(text("it has {} terms, and there are {} operands", terms, shapes.size()));
    std::size_t start = 0;
    for (const Shape& shape : shapes) {
      const std::size_t end = std::min(bare.find(',', start), arrow);
      made.operands.push_back(operand(bare.substr(start, end - start), shape));
      start = end + 1;
    }
    made.output = arrow == std::string::npos ? implied_output() : output(bare.substr(arrow + 2));
    return made;
  }

 private:
  [[noreturn]] void refuse(const std::string& reason) const {
    throw ShapeError(text("einsum: {}: {}.", excerpt(whole_, 200), reason));
  }

  Labels labels_of(const std::string& term, std::int64_t ellipsis_rank) const {
    Labels labels;
    const std::size_t dots = term.find("...");
    for (std::size_t at = 0; at < term.size(); at += at == dots ? 3 : 1) {
      if (at == dots) {
        for (std::int64_t left = ellipsis_rank; left > 0; --left) labels.push_back(max_rank - left);
      } else if (const std::size_t letter = letters.find(term[at]);
                 letter != std::string_view::npos) {
        labels.push_back(max_rank + static_cast<std::int64_t>(letter));
      } else {
        refuse(text("the term {} may hold only letters and one ellipsis", excerpt(term)));
      }
    }
    return labels;
  }

  Labels operand(const std::string& term, const Shape& shape) {
    const int named = labels_of(term, 0).rank();
    Labels labels = labels_of(term, shape.rank() - named);
    if (labels.size() != shape.size())
      refuse(text("the term {} does not fit the shape {}", excerpt(term), to_string(shape)));
    widest_ = std::max(widest_, shape.rank() - named);
    for (const std::int64_t label : labels) ++uses_[label];
    return labels;
  }

  Labels implied_output() const {
    Labels labels = labels_of("...", widest_);
    for (int label = max_rank; label < label_count; ++label) {
      if (uses_[label] == 1) labels.push_back(label);
    }
    return labels;
  }

  Labels output(const std::string& term) const {
    if (widest_ > 0 && term.find("...") == std::string::npos)
      refuse("the output needs an ellipsis too");
    Labels labels = labels_of(term, widest_);
    for (const std::int64_t label : labels) {
      if (uses_[label] == 0)
        refuse(text("no operand has the output's {}", letters[label - max_rank]));
      if (std::ranges::count(labels, label) > 1)
        refuse(text("the output has {} twice", letters[label - max_rank]));
    }
    return labels;
  }

  std::string_view whole_;
  int widest_ = 0;  ///< the most axes that an ellipsis stands for
  std::array<int, label_count> uses_ = {};
};

}  // namespace

Subscripts parse_subscripts(std::string_view whole, const std::vector<Shape>& shapes) {
  return Parser(whole).run(shapes);
}

}  // namespace weft::detail
