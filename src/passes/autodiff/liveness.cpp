// Sets of live elements, and the masks that carry them into and out of control flow.
#include "passes/autodiff/liveness.hpp"

#include <algorithm>
#include <set>

#include "graph/indexing.hpp"

namespace weft::detail {

Liveness::Liveness(Type type, Region region) {
  if (region.is_all()) return;
  parts.emplace();
  add({0, size_of(type), std::move(region)});
}

Liveness Liveness::dead() {
  Liveness none;
  none.parts.emplace();
  return none;
}

Region Liveness::region(const Shape& shape, int begin, int end) const {
  if (!parts) return Region::all(shape);
  Region any = Region::none(shape);
  for (const Part& part : *parts) {
    if (part.begin < end && begin < part.end) any = any | part.region;
  }
  return any;
}

std::vector<Liveness::Part> Liveness::parts_of(Type type, const Shape& shape) const {
  return parts ? *parts : std::vector<Part>{{0, size_of(type), Region::all(shape)}};
}

void Liveness::add(Part part) {
  if (!parts || part.begin >= part.end || part.region.is_empty()) return;
  const auto same = std::ranges::find_if(*parts, [&](const Part& known) {
    return known.begin == part.begin && known.end == part.end;
  });
  if (same == parts->end()) parts->push_back(std::move(part));
  else same->region = same->region | part.region;
}

void Liveness::add(const Liveness& more) {
  if (!more.parts) return parts.reset();
  for (const Part& part : *more.parts) add(part);
}

MaskPorts::MaskPorts(Type type, Shape shape, const std::vector<Liveness>& cases)
    : type_(type), shape_(std::move(shape)) {
  if (count_of(shape_) == 0) return;
  // The ports do not overlap, so that each mask can be updated by itself.
  std::set<int> edges;
  for (const Liveness& live : cases) {
    for (const Liveness::Part& part : live.parts_of(type_, shape_))
      edges.insert({part.begin, part.end});
  }
  for (auto edge = edges.begin(); edge != edges.end() && *edge != *edges.rbegin(); ++edge) {
    const int begin = *edge, end = *std::next(edge);
    Port& port = ports_.emplace_back(Port{begin, end, std::nullopt, true});
    for (const Liveness& live : cases) {
      const Region region = live.region(shape_, begin, end);
      if (region.is_all()) continue;
      port.mask = broadcast_shapes(port.mask.value_or(Shape{}), region.mask()->shape, "grad");
      port.keeps_nan = port.keeps_nan && region.keeps_nan();
    }
  }
}

Formulas MaskPorts::masks_of(const Liveness& live) const {
  Formulas masks;
  for (const Port& port : ports_) {
    if (port.mask)
      masks.push_back(
          broadcast(live.region(shape_, port.begin, port.end).mask(), *port.mask, "grad"));
  }
  return masks;
}

Liveness MaskPorts::read(Formulas::const_iterator& masks, const Shape& shape) const {
  if (ports_.size() == 1 && !ports_[0].mask && ports_[0].end - ports_[0].begin == size_of(type_))
    return {};
  Liveness live = Liveness::dead();
  const Region all = Region::all(shape);
  for (const Port& port : ports_) {
    live.add({port.begin, port.end,
              port.mask ? all & Region::Condition{*masks++, true, port.keeps_nan} : all});
  }
  return live;
}

}  // namespace weft::detail
