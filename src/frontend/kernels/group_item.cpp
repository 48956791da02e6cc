// The members of GroupItem that are not templates.
#include <bit>

#include "weft/kernel.hpp"

namespace weft {

namespace {

Val<std::int32_t> flat_index() {
  return detail::make_val<std::int32_t>(detail::flat_local_index());
}

}  // namespace

Val<std::int32_t> GroupItem::subgroup_index() const {
  return flat_index() >> std::countr_zero(static_cast<unsigned>(subgroup_size()));
}
Val<std::int32_t> GroupItem::lane() const { return flat_index() & (subgroup_size() - 1); }
Val<std::int32_t> GroupItem::last_lane() const {
  if (items() % subgroup_size() == 0) return subgroup_size() - 1;
  return minimum(items() - 1 - (flat_index() - lane()), subgroup_size() - 1);
}
Val<bool> GroupItem::is_last_lane() const { return lane() == last_lane(); }
Val<bool> GroupItem::has_lane_before(int distance) const { return lane() >= distance; }
Val<bool> GroupItem::has_earlier_subgroup() const { return flat_index() >= subgroup_size(); }

Val<std::uint64_t> GroupItem::ballot(const Val<bool>& condition) const {
  return detail::make_val<std::uint64_t>(detail::record_ballot(detail::current<bool>(condition)));
}
Val<bool> GroupItem::subgroup_any(const Val<bool>& condition) const {
  return ballot(condition) != 0;
}
Val<bool> GroupItem::subgroup_all(const Val<bool>& condition) const {
  return ballot(!condition) == 0;
}

}  // namespace weft
