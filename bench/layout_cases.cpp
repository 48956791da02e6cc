// Seeded random shapes and layouts.
#include "layout_cases.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <utility>

namespace bench {
namespace {

using Index = std::int64_t;
using Kind = Case::Kind;
using Element = Case::Element;

/// Standard distributions differ between C++ libraries and engines do not, so use only an engine.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}

  Index below(Index end) { return static_cast<Index>(engine_() % static_cast<std::uint64_t>(end)); }
  bool one_in(Index count) { return below(count) == 0; }
  double fraction() { return static_cast<double>(below(1 << 20)) / (1 << 20); }

 private:
  std::mt19937_64 engine_;
};

/// Each axis is very short with probability 1/3. The other axes make up the element count.
Numbers random_shape(Dice& dice, double count) {
  Numbers shape(1 + dice.below(5));
  const Index wide = dice.below(std::ssize(shape));
  const double multiple = dice.one_in(4) && count > 1e5 ? 16 : 1;
  std::vector<double> shares(shape.size());
  for (Index axis = 0; axis < std::ssize(shape); ++axis) {
    if (axis != wide && dice.one_in(3)) shape[axis] = 2 + dice.below(8);
    else shares[axis] = 0.3 + dice.fraction();
    count /= static_cast<double>(std::max<Index>(shape[axis], 1));
  }
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 0) continue;
    const double left = std::accumulate(shares.begin(), shares.end(), 0.0);
    const double wanted = std::pow(count, std::exchange(shares[axis], 0) / left);
    shape[axis] = static_cast<Index>(std::ceil(wanted / multiple) * multiple);
    count /= static_cast<double>(shape[axis]);
  }
  return shape;
}

Placement dense(const Numbers& shape, const Numbers& repeated) {
  Placement place{Numbers(shape.size())};
  for (Index axis = std::ssize(shape); axis-- > 0;) {
    if (std::ranges::count(repeated, axis) > 0) continue;
    place.strides[axis] = place.span;
    place.span *= shape[axis];
  }
  return place;
}

Placement random_placement(Dice& dice, const Numbers& shape, bool is_broadcast) {
  const Index rank = std::ssize(shape);
  Placement place{Numbers(rank)};
  const auto has = [&](char feature, bool chosen) {
    if (chosen) place.features += feature;
    return chosen;
  };
  const bool is_offset = has('o', dice.one_in(3));
  const Index stepped = has('s', dice.one_in(4)) ? dice.below(rank) : -1;
  const Index reversed = has('r', dice.one_in(4)) ? 1 + dice.below((1 << rank) - 1) : 0;
  Numbers order(rank);
  std::iota(order.rbegin(), order.rend(), 0);
  if (has('p', rank > 1 && dice.one_in(3))) {
    for (Index i = 1; i < rank; ++i) std::swap(order[i], order[dice.below(i + 1)]);
  }
  const Index repeated = has('b', is_broadcast) ? dice.below(rank) : -1;
  for (const Index axis : order) {
    if (axis == repeated) continue;
    const Index step = axis == stepped ? 2 + dice.below(2) : 1;
    const Index before = is_offset ? dice.below(2) : 0, after = is_offset ? dice.below(2) : 0;
    const bool is_reversed = (reversed >> axis & 1) != 0;
    place.strides[axis] = (is_reversed ? -step : step) * place.span;
    place.first += (before + (is_reversed ? (shape[axis] - 1) * step : 0)) * place.span;
    place.span *= before + shape[axis] * step + after;
  }
  return place;
}

double lines_touched(const Numbers& shape, const Placement& place, Index size, bool is_written) {
  constexpr Index line = 64;
  std::vector<std::pair<Index, Index>> axes;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (place.strides[i] != 0) axes.emplace_back(std::abs(place.strides[i]) * size, shape[i]);
  }
  std::ranges::sort(axes);
  Index run = size, useful = size, runs = 1, alignment = std::gcd(line, place.first * size);
  for (const auto& [stride, extent] : axes) {
    if (runs == 1 && stride - run < line) {
      run += (extent - 1) * stride;
      useful *= extent;
    } else {
      runs *= extent;
      alignment = std::gcd(alignment, stride);
    }
  }
  const Index covered = run + line - std::gcd(alignment, run);
  const Index partial = std::min(covered, 2 * (covered - useful));
  return static_cast<double>(runs * (covered + (is_written ? partial : 0)));
}

std::string joined(const Numbers& numbers, const char* between) {
  std::string text;
  for (const Index number : numbers) text += (text.empty() ? "" : between) + std::to_string(number);
  return text;
}

}  // namespace

Index Placement::at(const Numbers& point) const {
  return std::inner_product(point.begin(), point.end(), strides.begin(), first);
}

int Case::element_bytes() const {
  constexpr int sizes[] = {1, 2, 4, 8, 16, 3, 12};
  return sizes[static_cast<int>(element)];
}

int Case::result_bytes() const {
  return element == Element::u8 && (kind == Kind::sum || kind == Kind::scan) ? 8 : element_bytes();
}

double Case::touched_bytes() const {
  double total = lines_touched(shape, result, result_bytes(), true);
  for (const Placement& source : sources)
    total += lines_touched(shape, source, element_bytes(), false);
  return total;
}

std::string Case::description() const {
  constexpr const char* kinds[] = {"copy", "formula", "sum", "max", "scan"};
  constexpr const char* elements[] = {"u8", "f16", "f32", "f64", "c128", "u8x3", "f32x3"};
  const auto told = [](const Placement& place) {
    return " " + place.features + "(" + joined(place.strides, ",") + ")";
  };
  std::string text = std::string(kinds[static_cast<int>(kind)]) + " " +
                     elements[static_cast<int>(element)] + " " + joined(shape, "x");
  if (!axes.empty()) text += " along " + joined(axes, ",");
  for (const Placement& source : sources) text += told(source);
  return result.features.empty() ? text : text + " into" + told(result);
}

Case random_case(std::uint64_t seed, double least_bytes) {
  Dice dice(seed);
  constexpr Kind kinds[] = {Kind::copy, Kind::formula, Kind::sum, Kind::scan};
  Case it{};
  it.kind = kinds[seed % 4];
  it.element = static_cast<Element>(dice.below(it.kind == Kind::copy ? 7 : 5));
  if (it.kind == Kind::sum && it.element != Element::c128 && dice.one_in(3)) it.kind = Kind::max;
  const int widest = it.kind == Kind::scan ? it.result_bytes() : it.element_bytes();
  it.shape = random_shape(dice, least_bytes * std::pow(8, dice.fraction()) / widest);
  const Index rank = std::ssize(it.shape);

  // Reducing only a broadcast view would touch little memory, so use it to weight another source.
  const bool reduces = it.kind == Kind::sum || it.kind == Kind::max;
  it.sources.push_back(random_placement(dice, it.shape, !reduces && dice.one_in(6)));
  if (it.kind == Kind::formula || (reduces && dice.one_in(5)))
    it.sources.push_back(random_placement(dice, it.shape, reduces || dice.one_in(4)));
  const Index chosen = reduces ? 1 + dice.below((1 << rank) - 1) : 1 << dice.below(rank);
  for (Index axis = 0; axis < rank && (reduces || it.kind == Kind::scan); ++axis) {
    if ((chosen >> axis & 1) != 0) it.axes.push_back(axis);
  }
  it.result = it.axes.empty() && dice.one_in(3) ? random_placement(dice, it.shape, false)
                                                : dense(it.shape, reduces ? it.axes : Numbers());
  return it;
}

}  // namespace bench
