// The greedy pass that puts materialised nodes together in kernels.
#include <algorithm>
#include <unordered_map>

#include "plan/grouping.hpp"

namespace weft::detail {
namespace {

using Index = Graph::Index;
/// Each total of a split reduction takes local memory for every item.
constexpr std::ptrdiff_t max_split_reductions = 6;
/// How many recent groups a node tries to join. The bound keeps fusion linear in the graph's size.
constexpr std::size_t max_candidates = 8;

class Grouper {
 public:
  explicit Grouper(const FusionRules& rules)
      : rules_(rules), graph_(rules.graph), group_of_(graph_.size()), readers_(graph_.size()) {}

  std::vector<FusionGroup> run(std::vector<FusionGroup> singles) {
    for (const Index result : graph_.operands(graph_.root())) ++readers_[result];
    for (const FusionGroup& one : singles) {
      for (const Index source : sources_of(one)) ++readers_[source];
    }
    for (FusionGroup& one : singles) place(std::move(one));
    return std::move(groups_);
  }

 private:
  using Form = FusionGroup::Form;

  std::optional<std::size_t> group_of(Index index) const {
    return group_of_[graph_[index].as<node::GetResult>() != nullptr ? graph_.operands(index)[0]
                                                                    : index];
  }
  bool is_update(Index index) const { return graph_[index].as<node::Update>() != nullptr; }

  /// Updates of one array share a kernel and a buffer if no point meets another's elements.
  bool can_update_together(const FusionGroup& one, std::size_t number) const {
    const FusionGroup& group = groups_[number];
    if (one.form != Form::map || group.form != Form::map || rules_.spoils(one, group) ||
        rules_.spoils(group, one))
      return false;
    if (one.bases.empty()) return true;
    const Index base = one.bases[0];
    if (group_of(base) == number && (!is_update(base) || readers_[base] > 1)) return false;
    return std::ranges::none_of(group.members, [&](Index member) {
      return is_update(member) && rules_.aliasing.overlap(member, one.members[0]);
    });
  }

  bool can_split_together(const FusionGroup& one, const FusionGroup& group,
                          bool reads_total) const {
    if (one.form == Form::map && one.shape == group.kept) return true;
    const auto reductions = [&](const FusionGroup& it) {
      return std::ranges::count_if(
          it.fused, [&](Index i) { return graph_[i].as<node::Reduce>() != nullptr; });
    };
    const auto suits = [&](const FusionGroup& it) {
      return it.form == Form::split || (it.form == Form::map && rules_.keeps_axes(it));
    };
    return !reads_total && one.shape == group.shape && suits(one) && suits(group) &&
           (one.form != group.form || one.kept == group.kept) &&
           reductions(one) + reductions(group) <= max_split_reductions;
  }

  bool can_join(const FusionGroup& one, std::size_t number) const {
    const FusionGroup& group = groups_[number];
    if (one.form == Form::alone || group.form == Form::alone ||
        (one.shape != group.shape && one.shape != group.kept) || !rules_.fits(group, one) ||
        rules_.overwrites(one, group, false) ||
        (!(one.bases.empty() && group.bases.empty()) && !can_update_together(one, number)))
      return false;
    bool is_related = false, reads_total = false;
    for (const Read& read : one.reads) {
      const bool is_member = group_of(read.node) == number;
      if (is_member && !read.is_aligned && !is_update(read.node)) return false;
      reads_total = reads_total || (is_member && graph_[read.node].shape != group.shape);
      is_related =
          is_related || is_member || std::ranges::count(group.reads, read.node, &Read::node) > 0;
    }
    if (one.form == Form::map && group.form == Form::map) return true;
    if (one.form == Form::split || group.form == Form::split)
      return is_related && can_split_together(one, group, reads_total);
    return is_related &&
           (one.form == Form::map ||
            (one.shape == group.shape && (group.form == Form::map || one.kept == group.kept)));
  }

  /// Looks for a reduction of the same array that could take `one`, but runs before the group at
  /// `earliest` which `one` needs. If nothing depends on it yet, it becomes the last group.
  bool delay_sibling(const FusionGroup& one, std::size_t earliest) {
    if (one.form == Form::map || !one.overwritten.empty()) return false;
    const std::size_t last = groups_.size() - 1;
    for (std::size_t back = 0; back < std::min(groups_.size(), max_candidates); ++back) {
      const std::size_t number = last - back;
      if (!groups_[number].overwritten.empty()) return false;
      const auto reads_it = [&](const FusionGroup& later) {
        return std::ranges::any_of(sources_of(later),
                                   [&](Index source) { return group_of(source) == number; });
      };
      const auto moved = groups_.begin() + static_cast<std::ptrdiff_t>(number);
      if (number >= earliest || moved->form == Form::map || !can_join(one, number) ||
          std::any_of(moved + 1, groups_.end(), reads_it))
        continue;
      std::rotate(moved, moved + 1, groups_.end());
      for (std::size_t i = number; i <= last; ++i) {
        for (const Index member : groups_[i].members) group_of_[member] = i;
      }
      // A reader whose number has dropped only makes its writer wait for one more group.
      for (const Aliasing::Key key : rules_.memory_read(groups_[last])) last_reader_[key] = last;
      return true;
    }
    return false;
  }

  void place(FusionGroup one) {
    std::size_t number = groups_.size() - std::min(groups_.size(), max_candidates);
    for (const Index source : sources_of(one))
      number = std::max(number, group_of(source).value_or(0));
    for (const auto& [key, count] : one.overwritten) number = std::max(number, last_reader_[key]);
    const std::size_t earliest = number;
    while (number < groups_.size() && !can_join(one, number)) ++number;
    if (number == groups_.size() && delay_sibling(one, earliest)) --number;
    group_of_[one.members[0]] = number;
    for (const Aliasing::Key key : rules_.memory_read(one))
      last_reader_[key] = std::max(last_reader_[key], number);
    if (number == groups_.size()) groups_.push_back(std::move(one));
    else groups_[number] = joined(std::move(groups_[number]), one);
  }

  const FusionRules& rules_;
  const Graph& graph_;
  std::vector<FusionGroup> groups_;
  std::vector<std::optional<std::size_t>> group_of_;
  std::vector<int> readers_;
  std::unordered_map<Aliasing::Key, std::size_t> last_reader_;
};

}  // namespace

std::vector<FusionGroup> fuse_greedily(std::vector<FusionGroup> singles, const FusionRules& rules) {
  return Grouper(rules).run(std::move(singles));
}

}  // namespace weft::detail
