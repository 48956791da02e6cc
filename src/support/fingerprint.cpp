// The table of a recording's literals.
#include "support/fingerprint.hpp"

#include <cstring>

namespace weft::detail {

void LiteralTable::add(const void* bytes, std::size_t count) {
  const std::size_t first = words_.size();
  words_.resize(first + (count + sizeof(std::uint64_t) - 1) / sizeof(std::uint64_t));
  std::memcpy(&words_[first], bytes, count);
  ends_.push_back(words_.size());
}

void LiteralTable::append(const LiteralTable& more) {
  for (const std::size_t end : more.ends_) ends_.push_back(words_.size() + end);
  words_.insert(words_.end(), more.words_.begin(), more.words_.end());
}

void LiteralTable::truncate(std::size_t count) {
  words_.resize(first_word(count));
  ends_.resize(count);
}

}  // namespace weft::detail
