// Keeps each error state with the bytes that it applies to.
#include "device/runtime/marks.hpp"

#include <algorithm>

#include "core/layout.hpp"

namespace weft::detail {

ErrorMarks::Region::Region(const Tensor& part)
    : begin(part.address), end(part.address + byte_count(part.layout)) {
  if (is_dense(part.layout)) return;
  const Extent extent = extent_of(part.layout);
  begin = part.address + extent.begin;
  end = part.address + extent.end;
  if (end - begin != byte_count(part.layout) || may_overlap_itself(part.layout))
    strided = Tensor{nullptr, part.address, part.layout};
}

Tensor ErrorMarks::Region::near(const Region& other) const {
  if (strided) return *strided;
  std::byte* first = std::max(begin, other.begin);
  return {nullptr, first, dense_layout(Type::u8, {std::min(end, other.end) - first})};
}

bool ErrorMarks::Region::may_overlap(const Region& other) const {
  if (other.end <= begin || end <= other.begin) return false;
  return (!strided && !other.strided) || detail::may_overlap(near(other), other.near(*this));
}

bool ErrorMarks::Region::covers(const Region& other) const {
  if (other.begin < begin || end < other.end) return false;
  return !strided || (other.strided && coincide(*strided, *other.strided));
}

Tensor ErrorMarks::hull(std::shared_ptr<Storage> storage) {
  const std::lock_guard lock(mutex_);
  std::byte* begin = nullptr;
  std::byte* end = nullptr;
  for (const Mark& mark : marks_) {
    begin = begin != nullptr ? std::min(begin, mark.region.begin) : mark.region.begin;
    end = std::max(end, mark.region.end);
  }
  return {std::move(storage), begin, dense_layout(Type::u8, {end - begin})};
}

void ErrorMarks::collect(const Tensor& part, ErrorStates& states) {
  const Region region(part);
  const std::lock_guard lock(mutex_);
  std::erase_if(marks_, [](const Mark& mark) { return mark.state->is_clean(); });
  recount();
  for (const Mark& mark : marks_) {
    if (region.may_overlap(mark.region)) states.push_back(mark.state);
  }
}

std::size_t ErrorMarks::count_within(const Tensor& part, const ErrorState& state) {
  const Region region(part);
  const std::lock_guard lock(mutex_);
  return std::ranges::count_if(marks_, [&](const Mark& mark) {
    return mark.state.get() == &state && region.covers(mark.region);
  });
}

void ErrorMarks::replace(const Tensor& part, std::shared_ptr<ErrorState> state, Clock since) {
  Region region(part);
  const std::lock_guard lock(mutex_);
  erase(region, since);
  if (state) append(std::move(region), std::move(state));
  else recount();
}

void ErrorMarks::add(const Tensor& part, std::shared_ptr<ErrorState> state) {
  Region region(part);
  const std::lock_guard lock(mutex_);
  const auto makes_it_redundant = [&](const Mark& mark) {
    return mark.state->has_failed() && mark.region.covers(region);
  };
  if (std::ranges::none_of(marks_, makes_it_redundant)) append(std::move(region), std::move(state));
}

// The count is published before the clock advances, so that work which begins later sees the mark.
void ErrorMarks::append(Region region, std::shared_ptr<ErrorState> state) {
  Mark& mark = marks_.emplace_back(Mark{std::move(region), std::move(state)});
  recount();
  mark.made_at = ++clock_;
}

void ErrorMarks::erase(const Region& region, Clock since) {
  std::erase_if(marks_, [&](const Mark& mark) {
    return (mark.made_at <= since && region.covers(mark.region)) || mark.state->is_clean();
  });
  if (region.strided) return;
  // A contiguous region also trims or splits the marks that it overlaps.
  std::vector<Mark> upper_parts;
  for (Mark& mark : marks_) {
    if (mark.made_at > since || !region.may_overlap(mark.region)) continue;
    if (mark.region.begin >= region.begin) {
      mark.region.begin = region.end;
      continue;
    }
    if (mark.region.end > region.end) upper_parts.emplace_back(mark).region.begin = region.end;
    mark.region.end = region.begin;
  }
  marks_.insert(marks_.end(), upper_parts.begin(), upper_parts.end());
}

}  // namespace weft::detail
