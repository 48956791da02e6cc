// Lays out the constants of a chain, and rounds them once.
#include "ops/fft/kernels/chain_constants.hpp"

#include <algorithm>
#include <cstring>

#include "ops/fft/kernels/roots.hpp"
#include "support/integers.hpp"

namespace weft::detail {
namespace {

template <class Real>
std::vector<std::int64_t> rounded_words(const std::vector<long double>& parts) {
  const std::vector<Real> rounded(parts.begin(), parts.end());
  std::vector<std::int64_t> words(rounded.size() * sizeof(Real) / sizeof(std::int64_t));
  std::memcpy(words.data(), rounded.data(), rounded.size() * sizeof(Real));
  return words;
}

}  // namespace

ChainConstants::ChainConstants(StepWriter& out, Type real, bool is_planar, const Plan& plan)
    : out_(out),
      is_planar_(is_planar),
      memory_(out.bound("numbers", real, ir::Passing::read_pointer,
                        {Slot::Role::table, static_cast<std::uint32_t>(plan.tables.size())}, 0)) {}

ChainConstants::List ChainConstants::add(const Numbers& numbers) {
  const auto same = std::ranges::find(lists_, numbers, &std::pair<Numbers, List>::first);
  if (same != lists_.end()) return same->second;
  constexpr int cache_line_parts = 32;
  const List list{round_up(std::ssize(parts_), cache_line_parts), std::ssize(numbers)};
  parts_.resize(list.start + 2 * list.count);
  for (std::int64_t i = 0; i < list.count; ++i) {
    const std::int64_t place = list.start + (is_planar_ ? i : 2 * i);
    parts_[place] = numbers[i].real();
    parts_[place + (is_planar_ ? list.count : 1)] = numbers[i].imag();
  }
  return lists_.emplace_back(numbers, list).second;
}

ChainConstants::List ChainConstants::add_roots(std::int64_t count, std::int64_t step,
                                               std::int64_t order) {
  Numbers roots(count);
  for (std::int64_t k = 0; k < count; ++k) roots[k] = unit_root<long double>(k * step, order);
  return add(roots);
}

Phasor ChainConstants::at(const List& list, ir::Value index) const {
  if (is_planar_) {
    return {out_.load(memory_, index + list.start),
            out_.load(memory_, index + (list.start + list.count))};
  }
  const std::vector<ir::Value> parts = out_.load_vector(memory_, 2 * index + list.start, 2);
  return {parts[0], parts[1]};
}

void ChainConstants::add_to(Plan& plan) const {
  const std::vector<std::int64_t> words =
      memory_.type() == Type::f32 ? rounded_words<float>(parts_) : rounded_words<double>(parts_);
  const std::size_t bytes = words.size() * sizeof(std::int64_t);
  plan.tables.push_back({hash_words(words), "fft", bytes, [words, bytes](const auto& reserve) {
                           reserve(bytes);
                           return std::vector(words);
                         }});
}

}  // namespace weft::detail
