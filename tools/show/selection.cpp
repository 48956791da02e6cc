// Selects parts of entries, and reads them with plain loops, so that no kernel is compiled.
#include "selection.hpp"

#include <algorithm>
#include <charconv>

#include "core/layout.hpp"
#include "device/runtime/storage.hpp"
#include "io/transfer.hpp"
#include "lines.hpp"
#include "weft/detail/elements.hpp"

namespace weft::show {
namespace {

using namespace detail;

void add_fields(Selection part, const Dtype& dtype, std::vector<Selection>& all) {
  std::int64_t stride = dtype.size * count_of(dtype.shape);
  for (const std::int64_t extent : dtype.shape) {
    part.whole.push_back(extent);
    part.field_strides.push_back(stride /= std::max<std::int64_t>(extent, 1));
  }
  for (const Dtype& field : dtype.fields) {
    Selection inner = part;
    inner.name += "." + field.name;
    inner.offset += field.offset;
    add_fields(std::move(inner), field, all);
  }
  if (!dtype.fields.empty()) return;
  part.type = dtype.type;
  part.extents = part.whole;
  part.start.resize(part.whole.size());
  part.is_indexed.resize(part.whole.size());
  all.push_back(std::move(part));
}

Bound parse_bound(const std::string& word) {
  if (word.empty()) return none;
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  if (error == std::errc() && end == word.data() + word.size()) return value;
  throw IndexError(text("{} is no subscript. Write whole numbers and ranges, as in u[0, :, 2:-2].",
                        excerpt(word)));
}

/// Visits the elements of two views of one shape, along their last axis.
template <class Visit>
void for_each_run(const Layout& a, const std::byte* from, const Layout& b, std::int64_t to,
                  int axis, const Visit& visit) {
  if (axis + 1 == a.shape.rank())
    return visit(HostNumbers{a.type, from, a.shape[axis], a.strides[axis]}, to, b.strides[axis]);
  for (std::int64_t i = 0; i < a.shape[axis]; ++i)
    for_each_run(a, from + i * a.strides[axis], b, to + i * b.strides[axis], axis + 1, visit);
}

bool overlaps(const HostSlab& slab, const Selection& selection) {
  for (int axis = 0; axis < slab.shape.rank(); ++axis) {
    const std::int64_t distance = selection.start[axis] - slab.start[axis];
    if (distance >= slab.shape[axis] || -distance >= selection.extents[axis]) return false;
  }
  return true;
}

/// Adds the part of the slab that lies within the selection.
void take_overlap(const HostSlab& slab, const Selection& selection, Contents& contents) {
  const int rank = slab.shape.rank();
  const bool keeps = !contents.elements.empty();
  Tensor from{
      nullptr, slab.address + selection.offset, {selection.type, selection.extents, slab.strides}};
  for (const std::int64_t stride : selection.field_strides) from.layout.strides.push_back(stride);
  Tensor to{nullptr, contents.elements.data(), dense_layout(selection.type, selection.extents)};
  for (int axis = 0; axis < selection.whole.rank(); ++axis) {
    const std::int64_t slab_start = axis < rank ? slab.start[axis] : 0;
    const std::int64_t slab_end =
        axis < rank ? slab_start + slab.shape[axis] : selection.whole[axis];
    const std::int64_t start = std::max(slab_start, selection.start[axis]);
    const std::int64_t end = std::min(slab_end, selection.start[axis] + selection.extents[axis]);
    if (start >= end) return;
    from.layout.shape[axis] = to.layout.shape[axis] = end - start;
    from.address += (start - slab_start) * from.layout.strides[axis];
    if (keeps) to.address += (start - selection.start[axis]) * to.layout.strides[axis];
  }
  if (!keeps) to = from;
  collapse_together(from, to);
  const std::size_t size = size_of(selection.type);
  for_each_run(from.layout, from.address, to.layout, 0, 0,
               [&](const HostNumbers& run, std::int64_t offset, std::int64_t stride) {
                 contents.summary.add(run);
                 for (std::int64_t i = 0; keeps && i < run.count; ++i)
                   std::memcpy(to.address + offset + i * stride, run.first + i * run.stride, size);
               });
}

}  // namespace

Shape Selection::shape() const {
  Shape kept;
  for (int axis = 0; axis < whole.rank(); ++axis)
    if (!is_indexed[axis]) kept.push_back(extents[axis]);
  return kept;
}

std::string Selection::label() const {
  if (shape() == whole) return name;
  std::vector<std::string> words;
  words.reserve(whole.size());
  for (int axis = 0; axis < whole.rank(); ++axis) {
    words.push_back(is_indexed[axis] ? text("{}", start[axis])
                    : extents[axis] == whole[axis]
                        ? ":"
                        : text("{}:{}", start[axis], start[axis] + extents[axis]));
  }
  return text("{}[{}]", name, join(words, ", "));
}

void Selection::select_first(int axis) {
  extents[axis] = 1;
  is_indexed[axis] = true;
}

void Selection::select(std::string_view subscripts) {
  std::vector<Subscript> parsed;
  for (const std::string& word : split(replace_all(std::string(subscripts), " ", ""), ',')) {
    const std::size_t colon = word.find(':');
    if (word == "...") parsed.emplace_back(ellipsis);
    else if (colon != std::string::npos)
      parsed.emplace_back(
          range(parse_bound(word.substr(0, colon)), parse_bound(word.substr(colon + 1))));
    else if (!word.empty()) parsed.emplace_back(*parse_bound(word));
  }
  const IndexMap map = slice_map(whole, parsed);
  for (int axis = 0; axis < whole.rank(); ++axis) {
    const IndexMap::Source& source = map.sources[axis];
    start[axis] = source.start;
    if (source.step == 0) select_first(axis);
    else extents[axis] = map.shape[source.axis];
  }
}

std::vector<Selection> selections_of(const std::string& entry, const Dtype& dtype,
                                     const Shape& shape) {
  check_shape(shape, "show");
  std::vector<Selection> all;
  add_fields({.entry = entry, .name = entry, .type = dtype.type, .whole = shape}, dtype, all);
  return all;
}

Formula Contents::values(const Selection& selection) const {
  return read(borrow_host(elements.data(), dense_layout(selection.type, selection.shape())));
}

std::vector<Contents> read_selections(EntryReader& file, std::span<const Selection> selections,
                                      std::int64_t max_kept) {
  std::vector<Contents> all(selections.size());
  for (std::size_t i = 0; i < all.size(); ++i) {
    const std::int64_t count = count_of(selections[i].extents);
    if (count > max_kept) continue;
    require_host_room(count * size_of(selections[i].type), "show");
    all[i].elements.resize(count * size_of(selections[i].type));
  }
  const auto take = [&](const HostSlab& slab) {
    for (std::size_t i = 0; i < all.size(); ++i) take_overlap(slab, selections[i], all[i]);
  };
  const auto wants = [&](const HostSlab& slab) {
    return std::ranges::any_of(selections,
                               [&](const Selection& one) { return overlaps(slab, one); });
  };
  scan_entry(file, selections[0].entry, {wants, take});
  return all;
}

}  // namespace weft::show
