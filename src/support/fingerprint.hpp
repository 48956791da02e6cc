// What tells two recordings apart: their structure, and the numbers that they took from the host.
#pragma once

#include <span>
#include <vector>

#include "support/hash.hpp"

namespace weft::detail {

/// The literals of a recording, in order. Each is padded with zeros to whole words.
class LiteralTable {
 public:
  void add(const void* bytes, std::size_t count);
  void reserve(std::size_t count) { words_.reserve(count), ends_.reserve(count); }
  void append(const LiteralTable& more);
  /// Keeps only the first `count`.
  void truncate(std::size_t count);

  std::size_t size() const { return ends_.size(); }
  std::span<const std::uint64_t> operator[](std::size_t number) const {
    return words().subspan(first_word(number), ends_[number] - first_word(number));
  }
  const std::byte* bytes_of(std::size_t number) const {
    return reinterpret_cast<const std::byte*>((*this)[number].data());
  }

  /// All of them, end to end.
  std::span<const std::uint64_t> words() const { return words_; }
  /// `number` may be `size()`, which gives the end.
  std::size_t first_word(std::size_t number) const { return number == 0 ? 0 : ends_[number - 1]; }

  bool operator==(const LiteralTable&) const = default;

 private:
  std::vector<std::uint64_t> words_;
  std::vector<std::size_t> ends_;
};

struct Fingerprint {
  /// Everything that the compiled code depends on, except the values of the literals.
  Hash structure;
  LiteralTable literals;
  /// What each call supplies afresh: which arrays were captured, and the plain values returned.
  Hash bindings = {};

  bool operator==(const Fingerprint&) const = default;
};

}  // namespace weft::detail
