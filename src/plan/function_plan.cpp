// Gives each stored node of a function its memory, and each group its steps.
#include "plan/function_plan.hpp"

#include <algorithm>
#include <map>

#include "core/layout.hpp"
#include "ops/matmul/kernels/schedule.hpp"
#include "plan/grouping.hpp"
#include "plan/multi_output_steps.hpp"
#include "plan/planner.hpp"
#include "support/float_mode.hpp"

namespace weft::detail {
namespace {

using Index = Graph::Index;

class FunctionPlanner {
 public:
  FunctionPlanner(const BoundFunction& function, const Target& target, const FusionSize& limit)
      : function_(function),
        graph_(function.graph()),
        planner_(graph_, target),
        groups_(Grouping{graph_, choose_materialised(graph_, limit), regions(), limit, target}
                    .groups()),
        last_read_(graph_.size()),
        is_result_(graph_.size()),
        preferred_(graph_.size()) {}

  Plan run() {
    note_reads();
    note_preferred_buffers();
    for (now_ = 0; now_ < groups_.size(); ++now_) {
      written_ = 0;
      add_steps(groups_[now_]);
      add_note(groups_[now_]);
    }
    for (std::size_t number = 0; number < results().size(); ++number) {
      const std::optional<Index> node = function_.result(number);
      if (!node || buffer_of(*node).slot == result_buffer(number, *node).slot) continue;
      planner_.compute(*node, result_buffer(number, *node));
      const std::int64_t bytes = byte_count(results()[number].layout);
      planner_.plan.notes.push_back({planner_.plan.steps.size(), {}, bytes, bytes});
    }
    return planner_.finish();
  }

 private:
  const std::vector<Port>& results() const { return function_.ports().results; }
  const BufferRef& buffer_of(Index index) const { return planner_.buffers[index].value(); }

  std::optional<std::size_t> region_of(Index index) const {
    const auto* input = graph_[index].as<node::Input>();
    const std::vector<Port>& parameters = function_.ports().parameters;
    return input != nullptr && input->version < parameters.size()
               ? parameters[input->version].region
               : std::nullopt;
  }

  std::vector<std::optional<std::size_t>> regions() const {
    std::vector<std::optional<std::size_t>> all(graph_.size());
    for (Index index = 0; index < graph_.size(); ++index) all[index] = region_of(index);
    for (std::size_t number = 0; number < results().size(); ++number) {
      if (const std::optional<Index> node = function_.result(number))
        all[*node] = results()[number].region;
    }
    return all;
  }

  void note_reads() {
    for (std::size_t number = 0; number < groups_.size(); ++number) {
      const auto note = [&](Index index) {
        last_read_[index] = number;
        if (const auto region = region_of(index)) last_region_read_[*region] = number;
      };
      for (const Read& read : groups_[number].reads) note(read.node);
      std::ranges::for_each(groups_[number].bases, note);
    }
  }

  /// A result wishes for its own memory, and so does the chain of bases that becomes it.
  void note_preferred_buffers() {
    std::map<std::size_t, int> writers;
    for (const Port& port : results()) {
      if (port.region) ++writers[*port.region];
    }
    for (std::size_t number = results().size(); number-- > 0;) {
      const std::optional<Index> node = function_.result(number);
      const std::optional<std::size_t>& region = results()[number].region;
      if (node) is_result_[*node] = true;
      if (node && (!region || writers[*region] == 1)) preferred_[*node] = number;
    }
    for (Index index = graph_.size(); index-- > 0;) {
      if (const auto* picked = graph_[index].as<node::GetResult>())
        picks_[{graph_.operands(index)[0], picked->index}] = index;
    }
    for (std::size_t number = groups_.size(); number-- > 0;) {
      const Index root = groups_[number].members[0];
      const auto pass_on = [&](std::optional<Index> change, Index base) {
        if (change && is_reusable(base, number)) preferred_[base] = preferred_[*change];
      };
      if (is_change(graph_[root])) pass_on(root, groups_[number].bases[0]);
      for (std::size_t i = 0; is_multi_output(graph_[root]) && i < graph_.operands(root).size();
           ++i) {
        if (changes_operand(graph_[root], i)) pass_on(pick_of(root, i), graph_.operands(root)[i]);
      }
    }
  }

  std::optional<Index> pick_of(Index producer, std::size_t number) const {
    const auto found = picks_.find({producer, number});
    return found == picks_.end() ? std::nullopt : std::optional(found->second);
  }

  /// Whether the group that changes the base is the last to need it, and needs it only so.
  bool is_reusable(Index base, std::size_t number) const {
    const FusionGroup& group = groups_[number];
    const std::optional<std::size_t> region = region_of(base);
    const auto shares = [&](Index other) {
      return other == base || (region && region_of(other) == region);
    };
    return !is_result_[base] &&
           (region ? last_region_read_.at(*region) : last_read_[base]) == number &&
           std::ranges::count_if(group.bases, shares) == 1 &&
           std::ranges::none_of(group.reads, shares, &Read::node);
  }

  BufferRef result_buffer(std::size_t number, Index index) const {
    const Port& port = results()[number];
    const Shape& shape = graph_[index].shape;
    return {{Slot::Role::result, static_cast<std::uint32_t>(number)},
            shape == port.layout.shape ? port.layout : dense_layout(port.layout.type, shape),
            port.misalignment};
  }

  /// Whether the input is exactly the memory of the buffer.
  bool coincides(Index index, const BufferRef& buffer) const {
    const auto* input = graph_[index].as<node::Input>();
    if (input == nullptr || input->version != results()[buffer.slot.index].region ||
        function_.source_of(*input).offset != 0)
      return false;
    const Layout& layout = input->tensor.layout;
    return layout == buffer.layout ||
           (layout.shape == buffer.layout.shape && is_dense(layout) && is_dense(buffer.layout));
  }

  bool may_write(const BufferRef& buffer) const {
    const std::optional<std::size_t>& region = results()[buffer.slot.index].region;
    const auto last = region ? last_region_read_.find(*region) : last_region_read_.end();
    if (last == last_region_read_.end() || last->second != now_)
      return last == last_region_read_.end() || last->second < now_;
    const FusionGroup& group = groups_[now_];
    const auto is_safe = [&](const Read& read) {
      return region_of(read.node) != region || (read.is_aligned && coincides(read.node, buffer));
    };
    return group.form != FusionGroup::Form::alone && buffer.layout.shape == group.shape &&
           std::ranges::all_of(group.reads, is_safe);
  }

  std::optional<BufferRef> preferred_buffer(std::optional<Index> index, bool needs_plain) const {
    if (!index || !preferred_[*index]) return std::nullopt;
    const BufferRef buffer = result_buffer(preferred_[*index].value(), *index);
    return !needs_plain || is_plain(buffer) ? std::optional(buffer) : std::nullopt;
  }

  BufferRef new_buffer(std::optional<Index> index, Index model, bool needs_plain) {
    const std::optional<BufferRef> wished = preferred_buffer(index, needs_plain);
    written_ += count_of(graph_[model].shape) * size_of(graph_[model].type);
    return wished && may_write(*wished) ? *wished : planner_.temporary_for(model);
  }

  /// Memory that holds the base's elements, and may be changed.
  BufferRef buffer_to_change(std::optional<Index> change, Index base, bool needs_plain) {
    if (graph_[base].as<node::Undef>() != nullptr) return new_buffer(change, base, needs_plain);
    const BufferRef& own = buffer_of(base);
    if (is_reusable(base, now_) && (!needs_plain || is_plain(own))) {
      if (own.slot.role != Slot::Role::input) return own;
      const std::optional<BufferRef> wished = preferred_buffer(change, needs_plain);
      if (wished && coincides(base, *wished)) return *wished;
    }
    BufferRef buffer = new_buffer(change, base, needs_plain);
    planner_.compute(base, buffer);
    return buffer;
  }

  void add_steps(const FusionGroup& group) {
    const Index root = group.members[0];
    const Node& node = graph_[root];
    if (is_multi_output(node)) return add_multi_output(root);
    if (group.members.size() > 1) return add_shared_kernel(group);
    if (node.as<node::Undef>() != nullptr) {
      planner_.buffers[root] = planner_.temporary_for(root);
      return;
    }
    const BufferRef buffer = is_change(node)
                                 ? buffer_to_change(root, group.bases[0], false)
                                 : new_buffer(root, root, node.as<node::Sort>() != nullptr);
    if (const auto* update = node.as<node::Update>())
      planner_.compute(graph_.operands(root)[1], part_of(buffer, update->map));
    else planner_.compute(root, buffer);
    if (is_change(node)) written_ += count_of(node.operands[1]->shape) * size_of(node.type);
    planner_.buffers[root] = buffer;
  }

  /// A member that only its own group reads stays in registers.
  void add_shared_kernel(const FusionGroup& group) {
    std::vector<std::pair<Index, BufferRef>> writes;
    for (const Index member : group.members) {
      if (is_result_[member] || last_read_[member] > now_)
        writes.emplace_back(member, new_buffer(member, member, false));
    }
    planner_.schedule(lower_together(graph_, planner_.buffers, writes, group.shape, group.kept));
    for (const auto& [member, buffer] : writes) planner_.buffers[member] = buffer;
  }

  void add_multi_output(Index root) {
    const auto operands = graph_.operands(root);
    std::vector<BufferRef> buffers;
    for (std::size_t i = 0; i < operands.size(); ++i) {
      const bool is_changed = changes_operand(graph_[root], i);
      buffers.push_back(is_changed ? buffer_to_change(pick_of(root, i), operands[i], true)
                                   : buffer_to_read(graph_[root], i, operands[i], planner_));
      if (const auto picked = is_changed ? pick_of(root, i) : std::nullopt)
        planner_.buffers[*picked] = buffers.back();
    }
    if (const auto* user = graph_[root].as<node::UserKernel>())
      return add_kernel_step(*user->launch, buffers, planner_.plan);
    if (const auto* routine = graph_[root].as<Factoring>())
      return schedule_factoring(*routine, buffers, planner_.target(), planner_.plan);
    const std::shared_ptr<const ControlFlow>& flow = graph_[root].as<node::Control>()->flow;
    const std::vector<BufferRef> made = add_control_step(flow, buffers, planner_.plan);
    for (std::size_t i = 0; i < made.size(); ++i) {
      if (const auto picked = pick_of(root, flow->carried + i)) planner_.buffers[*picked] = made[i];
    }
  }

  void add_note(const FusionGroup& group) {
    Note note{planner_.plan.steps.size(), {}, bytes_read(group, graph_), written_};
    std::vector<Index> fused = group.fused;
    std::ranges::sort(fused);
    fused.erase(std::unique(fused.begin(), fused.end()), fused.end());
    for (const Index index : fused) {
      if (const char* name = operation_name(graph_[index])) note.operations.push_back(name);
    }
    planner_.plan.notes.push_back(std::move(note));
  }

  const BoundFunction& function_;
  const Graph& graph_;
  Planner planner_;
  std::vector<FusionGroup> groups_;
  std::vector<std::size_t> last_read_;  ///< by node, the last group that reads it
  std::map<std::size_t, std::size_t> last_region_read_;
  std::vector<bool> is_result_;
  std::vector<std::optional<std::size_t>>
      preferred_;  ///< by node, the result whose memory it would take
  std::map<std::pair<Index, std::size_t>, Index> picks_;
  std::size_t now_ = 0;
  std::int64_t written_ = 0;
};

}  // namespace

Plan make_plan(const BoundFunction& function, const Target& target) {
  const DefaultFloatMode float_mode;
  if (function.graph().size() == 1) return {};
  return plan_within_limits(
      [&](const FusionSize& limit) { return FunctionPlanner(function, target, limit).run(); });
}

}  // namespace weft::detail
