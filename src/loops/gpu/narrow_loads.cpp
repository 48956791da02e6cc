// Writes the loads of whole words, and the shifts that take a run's elements out of them.
#include "loops/gpu/narrow_loads.hpp"

#include <algorithm>
#include <bit>

namespace weft::detail {

using ir::Value;

constexpr int word_bytes = 4;

std::optional<int> narrow_step(const Nest& nest, const Access& access, int loop) {
  constexpr int max_element_bytes = 3, max_step_bytes = 4;
  const std::int64_t step = access.offset.loops[loop] * align_of(access.type);
  Linear rest = access.offset;
  rest.loops[loop] = 0;
  if (size_of(access.type) > max_element_bytes || step == 0 || std::abs(step) > max_step_bytes ||
      nest.varies_along(rest, loop))
    return std::nullopt;
  return static_cast<int>(step);
}

WordLoad::WordLoad(const Access& access, const Run& run, int step)
    : type_(access.type),
      width_(run.width),
      step_(step),
      lowest_(std::min(step, 0) * (width_ - 1)),
      span_(std::abs(step) * (width_ - 1) + size_of(type_)) {
  Access from_lowest = access;
  from_lowest.misalignment += lowest_;
  alignment_ = std::min(alignment_of(from_lowest, run.loop), lowest_bit(step * run.grain()));
  // Wider loads are fewer, but it takes more selections to find a misaligned run in them.
  const int widest = span_ > 24 ? 16 : span_ > 6 ? 8 : word_bytes;
  load_bytes_ = alignment_ >= word_bytes
                    ? std::min(alignment_, std::max(power_below(2 * span_ - 1, 16), word_bytes))
                    : widest;
  alignment_ = std::min(alignment_, load_bytes_);
}

std::vector<Value> WordLoad::load(Value words, Value position) const {
  ir::Builder& out = *words.builder;
  const int unit = align_of(type_);
  const Value start = position + lowest_ / unit;
  // Indexing the widest scalars takes the fewest instructions.
  const Type wide = load_bytes_ == word_bytes ? Type::u32 : Type::u64;
  const int count = load_bytes_ / size_of(wide);
  const auto vector_of = [&](Value scalar) {
    return (scalar >> std::countr_zero(static_cast<unsigned>(size_of(wide) / unit))) & -count;
  };
  std::vector<Value> held;
  for (int i = 0; i < load_count(); ++i) {
    // The run may end before the last vector, which then repeats the one before it.
    const Value index = i * load_bytes_ < span_ ? vector_of(start) + i * count
                                                : vector_of(start + (span_ / unit - 1));
    for (const Value& bits : out.load_vector(out.alias(words, wide), index, count)) {
      held.push_back(out.convert(bits, Type::u32));
      if (wide == Type::u64) held.push_back(out.convert(bits >> 32, Type::u32));
    }
  }

  // A barrel shifter moves the lowest byte to the front: by whole words, and then within one.
  const Value skipped = out.convert(start, Type::u32) * unit;
  const auto later = [&](std::size_t i) { return held[std::min(i, held.size() - 1)]; };
  for (int bytes = load_bytes_ / 2; bytes >= std::max(alignment_, word_bytes); bytes /= 2) {
    for (std::size_t i = 0; i < held.size(); ++i)
      held[i] = ir::select((skipped & bytes) > 0, later(i + bytes / word_bytes), held[i]);
  }
  for (std::size_t i = 0; alignment_ < word_bytes && i < held.size(); ++i) {
    const Value pair = out.convert(later(i + 1), Type::u64) << 32 | out.convert(held[i], Type::u64);
    held[i] = out.convert(pair >> out.convert((skipped & 3) * 8, Type::u64), Type::u32);
  }

  std::vector<Value> parts;
  for (int lane = 0; lane < width_; ++lane) {
    for (int part = 0; part < ir::parts_of(type_); ++part) {
      const int byte = lane * step_ - lowest_ + part * unit;
      const Value bits = held[byte / word_bytes] >> (byte % word_bytes * 8);
      parts.push_back(
          out.bitcast(out.convert(bits, integer_type(false, unit)), ir::memory_type(type_)));
    }
  }
  return parts;
}

}  // namespace weft::detail
