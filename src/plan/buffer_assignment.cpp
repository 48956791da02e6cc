// Chooses the buffer of each materialised node, group by group.
#include "plan/buffer_assignment.hpp"

#include <algorithm>
#include <map>

#include "core/layout.hpp"
#include "plan/multi_output_steps.hpp"
#include "plan/planner.hpp"

namespace weft::detail {
namespace {

using Index = Graph::Index;

class BufferAssigner {
 public:
  BufferAssigner(const BoundFunction& function, std::vector<FusionGroup> groups,
                 const Target& target)
      : function_(function),
        graph_(function.graph()),
        planner_(graph_, target),
        groups_(std::move(groups)),
        last_read_(graph_.size()),
        is_result_(graph_.size()),
        preferred_(graph_.size()) {}

  Plan run() {
    note_reads();
    note_preferred_buffers();
    for (current_ = 0; current_ < groups_.size(); ++current_) {
      bytes_written_ = 0;
      add_steps(groups_[current_]);
      add_note(groups_[current_]);
    }
    for (std::size_t number = 0; number < results().size(); ++number) {
      const std::optional<Index> node = function_.result(number);
      if (!node || buffer_of(*node).slot == result_buffer(number, *node).slot) continue;
      planner_.compute(*node, result_buffer(number, *node));
      const std::int64_t bytes = byte_count(results()[number].layout);
      planner_.plan.notes.push_back({planner_.plan.steps.size(), {}, bytes, bytes});
    }
    restrict_in_place();
    for (const Port& port : results()) planner_.plan.result_regions.push_back(port.region);
    return planner_.finish();
  }

 private:
  const std::vector<Port>& results() const { return function_.ports().results; }
  const BufferRef& buffer_of(Index index) const { return planner_.buffers[index].value(); }

  std::optional<std::size_t> region_of(Index index) const {
    const auto* view = graph_[index].as<node::ParameterView>();
    return view != nullptr ? view->region : std::nullopt;
  }

  /// Narrows `Plan::in_place`, which tells a statement whether its result may be one of its inputs.
  /// `Planner::schedule` has checked each loop nest by itself. Across groups, the input must be
  /// viewed whole, and not be read once the result is written. An update or a multi-output
  /// operation may copy its base to the result first, so its own reads come too late.
  void restrict_in_place() {
    const std::vector<Port>& parameters = function_.ports().parameters;
    for (Index index = 0; index < graph_.size(); ++index) {
      const auto* view = graph_[index].as<node::ParameterView>();
      if (view == nullptr || view->source >= parameters.size()) continue;
      const std::size_t last = last_read_[index];
      const Node& reader = graph_[groups_[last].members[0]];
      const bool updates = is_change(reader) || is_multi_output(reader);
      if (view->offset != 0 || view->layout != parameters[view->source].layout ||
          last > first_result_write_ || (last == first_result_write_ && updates))
        planner_.plan.in_place[buffer_of(index).slot.index] = false;
    }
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

  /// Compute each result directly in its output buffer, and pass that preference back through
  /// in-place updates, to avoid a final copy.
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
      if (const auto* output = graph_[index].as<node::GetResult>())
        get_results_[{graph_.operands(index)[0], output->index}] = index;
    }
    for (std::size_t number = groups_.size(); number-- > 0;) {
      const Index root = groups_[number].members[0];
      const auto pass_on = [&](std::optional<Index> change, Index base) {
        if (change && is_reusable(base, number)) preferred_[base] = preferred_[*change];
      };
      if (is_change(graph_[root])) pass_on(root, groups_[number].bases[0]);
      for (std::size_t i = 0; is_multi_output(graph_[root]) && i < graph_.operands(root).size();
           ++i) {
        if (changes_operand(graph_[root], i))
          pass_on(get_result_of(root, i), graph_.operands(root)[i]);
      }
    }
  }

  std::optional<Index> get_result_of(Index producer, std::size_t number) const {
    const auto found = get_results_.find({producer, number});
    return found == get_results_.end() ? std::nullopt : std::optional(found->second);
  }

  /// Whether group `number` may overwrite the base: it is the last user, and does not also read it.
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

  /// Whether the node is a view of exactly the memory of this result buffer.
  bool coincides(Index index, const BufferRef& buffer) const {
    const auto* view = graph_[index].as<node::ParameterView>();
    if (view == nullptr || view->source != results()[buffer.slot.index].region || view->offset != 0)
      return false;
    const Layout& layout = view->layout;
    return layout == buffer.layout ||
           (layout.shape == buffer.layout.shape && is_dense(layout) && is_dense(buffer.layout));
  }

  /// Whether the current group can write this result buffer without destroying a later read.
  bool may_write(const BufferRef& buffer) const {
    const std::optional<std::size_t>& region = results()[buffer.slot.index].region;
    const auto last = region ? last_region_read_.find(*region) : last_region_read_.end();
    if (last == last_region_read_.end() || last->second != current_)
      return last == last_region_read_.end() || last->second < current_;
    const FusionGroup& group = groups_[current_];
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
    const std::optional<BufferRef> preferred = preferred_buffer(index, needs_plain);
    bytes_written_ += count_of(graph_[model].shape) * size_of(graph_[model].type);
    if (!preferred || !may_write(*preferred)) return planner_.temporary_for(model);
    first_result_write_ = std::min(first_result_write_, current_);
    return *preferred;
  }

  /// A buffer that holds the base's elements and may be overwritten: its own, or else a copy.
  BufferRef buffer_to_change(std::optional<Index> change, Index base, bool needs_plain) {
    if (graph_[base].as<node::Undef>() != nullptr) return new_buffer(change, base, needs_plain);
    const BufferRef& own = buffer_of(base);
    if (is_reusable(base, current_) && (!needs_plain || is_plain(own))) {
      if (own.slot.role != Slot::Role::input) return own;
      const std::optional<BufferRef> preferred = preferred_buffer(change, needs_plain);
      if (preferred && coincides(base, *preferred)) return *preferred;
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
    const BufferRef buffer = is_change(node) ? buffer_to_change(root, group.bases[0], false)
                                             : new_buffer(root, root, false);
    if (const auto* update = node.as<node::Update>())
      planner_.compute(graph_.operands(root)[1], part_of(buffer, update->map));
    else planner_.compute(root, buffer);
    if (is_change(node)) bytes_written_ += count_of(node.operands[1]->shape) * size_of(node.type);
    planner_.buffers[root] = buffer;
  }

  /// A member that only its own group reads stays in registers.
  void add_shared_kernel(const FusionGroup& group) {
    std::vector<std::pair<Index, BufferRef>> writes;
    for (const Index member : group.members) {
      if (is_result_[member] || last_read_[member] > current_)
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
      buffers.push_back(is_changed ? buffer_to_change(get_result_of(root, i), operands[i], true)
                                   : buffer_to_read(graph_[root], i, operands[i], planner_));
      if (const auto output = is_changed ? get_result_of(root, i) : std::nullopt)
        planner_.buffers[*output] = buffers.back();
    }
    if (const auto* user = graph_[root].as<node::UserKernel>())
      return add_kernel_step(*user->launch, buffers, planner_.plan);
    if (const OpDef* op = op_of(graph_[root]))
      return op->schedule(buffers, planner_.target(), planner_.plan);
    const std::shared_ptr<const ControlFlow>& flow = graph_[root].as<node::Control>()->flow;
    const std::vector<BufferRef> made = add_control_step(flow, buffers, planner_.plan);
    for (std::size_t i = 0; i < made.size(); ++i) {
      if (const auto output = get_result_of(root, flow->carried + i))
        planner_.buffers[*output] = made[i];
    }
  }

  void add_note(const FusionGroup& group) {
    Note note{planner_.plan.steps.size(), {}, bytes_read(group, graph_), bytes_written_};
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
  /// For each node, the result in whose buffer it should be computed.
  std::vector<std::optional<std::size_t>> preferred_;
  /// The GetResult nodes, by their producer and the number of the result.
  std::map<std::pair<Index, std::size_t>, Index> get_results_;
  std::size_t first_result_write_ = SIZE_MAX;  ///< the first group that is given a result's buffer
  std::size_t current_ = 0;
  std::int64_t bytes_written_ = 0;
};

}  // namespace

Plan assign_buffers_and_schedule(const BoundFunction& function, std::vector<FusionGroup> groups,
                                 const Target& target) {
  return BufferAssigner(function, std::move(groups), target).run();
}

}  // namespace weft::detail
