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
                 const FusionRules& rules)
      : function_(function),
        graph_(function.graph()),
        rules_(rules),
        planner_(graph_, rules.target),
        groups_(std::move(groups)),
        last_read_(graph_.size()),
        is_result_(graph_.size()),
        preferred_(graph_.size()),
        regions_(graph_.size()) {}

  Plan run() {
    note_reads();
    note_preferred_buffers();
    for (current_ = 0; current_ < groups_.size(); ++current_) {
      planner_.note = note_for(groups_[current_]);
      add_steps(groups_[current_]);
      planner_.end_note();
    }
    for (std::size_t number = 0; number < results().size(); ++number) {
      const std::optional<Index> node = function_.result(number);
      if (!node || buffer_of(*node).slot == result_buffer(number, *node).slot) continue;
      planner_.copy(*node, result_buffer(number, *node));
    }
    restrict_in_place();
    for (const Port& port : results()) planner_.plan.result_regions.push_back(port.region);
    return planner_.finish();
  }

 private:
  const std::vector<Port>& results() const { return function_.ports().results; }
  const BufferRef& buffer_of(Index index) const { return planner_.buffers[index].value(); }

  /// Narrows `Plan::in_place`, which tells a statement whether its result may be one of its inputs.
  /// `Planner::schedule` has checked each loop nest by itself. Across groups, the input must be
  /// viewed whole, and not be read once the result is written. An update or a multi-output
  /// operation may copy its base to the result first, so its own reads come too late.
  void restrict_in_place() {
    const std::vector<Port>& parameters = function_.ports().parameters;
    for (Index index = 0; index < graph_.size(); ++index) {
      const auto* view = graph_[index].as<node::ParameterView>();
      if (view == nullptr || view->source >= parameters.size() ||
          buffer_of(index).slot.role != Slot::Role::input)
        continue;
      const std::size_t last = last_read_[index];
      const bool updates =
          !groups_[last].bases.empty() || is_multi_output(graph_[groups_[last].members[0]]);
      if (view->offset != 0 || view->layout != parameters[view->source].layout ||
          last > first_result_write_ || (last == first_result_write_ && updates))
        planner_.plan.in_place[buffer_of(index).slot.index] = false;
    }
  }

  void note_reads() {
    for (std::size_t number = 0; number < groups_.size(); ++number) {
      for (const Index source : sources_of(groups_[number])) last_read_[source] = number;
    }
    for (Index index = 0; index < graph_.size(); ++index) {
      const auto* view = graph_[index].as<node::ParameterView>();
      if (view != nullptr && view->region) add_to_region(index, *view->region);
    }
  }

  void add_to_region(Index index, std::size_t region) {
    regions_[index] = region;
    tenants_[region].push_back(index);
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
      if (!node) continue;
      if (region && writers[*region] > 1) {
        has_results_without_buffers_ = true;
        continue;
      }
      preferred_[*node] = number;
      if (region) result_in_[*region] = number;
    }
    for (Index index = graph_.size(); index-- > 0;) {
      if (const auto* output = graph_[index].as<node::GetResult>())
        get_results_[{graph_.operands(index)[0], output->index}] = index;
    }
    for (std::size_t number = groups_.size(); number-- > 0;) {
      const Index root = groups_[number].members[0];
      const auto pass_on = [&](std::optional<Index> change, Index base) {
        if (change && is_last_use(base, number)) preferred_[base] = preferred_[*change];
      };
      for (std::size_t i = groups_[number].members.size(); i-- > 0;) {
        const Index member = groups_[number].members[i];
        if (is_change(graph_[member])) pass_on(member, base_of(member));
      }
      for (std::size_t i = 0; is_multi_output(graph_[root]) && i < graph_.operands(root).size();
           ++i) {
        if (changes_operand(graph_[root], i))
          pass_on(get_result_of(root, i), graph_.operands(root)[i]);
      }
      if (const std::optional<Index> source = primitive_to_overwrite(number))
        preferred_[*source] = preferred_[root];
    }
  }

  /// A primitive whose result this group turns into a new result of the function, element by
  /// element. Doing that in place needs no temporary.
  std::optional<Index> primitive_to_overwrite(std::size_t number) const {
    const FusionGroup& group = groups_[number];
    const Index root = group.members[0];
    if (group.form != FusionGroup::Form::map || group.members.size() > 1 || !group.bases.empty() ||
        !preferred_[root] || results()[preferred_[root].value()].region ||
        !preferred_buffer(root, true))
      return std::nullopt;
    for (const Read& read : group.reads) {
      const Node& source = graph_[read.node];
      const auto is_moved = [&](const Read& it) { return it.node == read.node && !it.is_aligned; };
      if (op_of(source) != nullptr && source.type == graph_[root].type &&
          source.shape == graph_[root].shape && !is_result_[read.node] &&
          last_read_[read.node] == number && std::ranges::none_of(group.reads, is_moved))
        return read.node;
    }
    return std::nullopt;
  }

  std::optional<Index> get_result_of(Index producer, std::size_t number) const {
    const auto found = get_results_.find({producer, number});
    return found == get_results_.end() ? std::nullopt : std::optional(found->second);
  }

  Index base_of(Index change) const { return graph_.operands(change)[base_number(graph_[change])]; }

  /// Whether group `number` is the last user of the base, and updating it spoils none of its reads.
  bool is_last_use(Index base, std::size_t number) const {
    const FusionGroup& group = groups_[number];
    return !is_result_[base] && last_read_[base] == number &&
           std::ranges::count(group.bases, base) == 1 &&
           std::ranges::none_of(group.reads, [&](const Read& read) {
             return read.node == base && rules_.is_spoiled(read, group);
           });
  }

  /// Prepares for the current group to overwrite a region, where `is_spoiled` tells which of its
  /// own reads that would harm. The views that are still needed are copied out, if they have fewer
  /// than `max_elements` in all. Otherwise it returns false, and does nothing.
  template <class IsSpoiled>
  bool vacate(std::size_t region, std::optional<Index> base, std::int64_t max_elements,
              const IsSpoiled& is_spoiled) {
    const FusionGroup& group = groups_[current_];
    std::vector<Index>& tenants = tenants_[region];
    std::erase_if(tenants, [&](Index it) { return last_read_[it] < current_ || !regions_[it]; });
    std::vector<Index> needed;
    for (const Index tenant : tenants) {
      const auto harms = [&](const Read& read) { return read.node == tenant && is_spoiled(read); };
      if (tenant == base ||
          (last_read_[tenant] == current_ && std::ranges::none_of(group.reads, harms) &&
           std::ranges::count(group.bases, tenant) == 0))
        continue;
      max_elements -= count_of(graph_[tenant].shape);
      // The group's bases, and a multi-output node's operands, may already have their buffers.
      if (max_elements <= 0 || !is_array_leaf(graph_[tenant]) ||
          std::ranges::count(group.bases, tenant) > 0 ||
          (is_multi_output(graph_[group.members[0]]) &&
           std::ranges::count(group.reads, tenant, &Read::node) > 0))
        return false;
      needed.push_back(tenant);
    }
    for (const Index view : needed) {
      const BufferRef saved = planner_.temporary_for(view);
      planner_.copy(view, saved);
      planner_.buffers[view] = saved;
      regions_[view].reset();
    }
    return true;
  }

  BufferRef result_buffer(std::size_t number, Index index) const {
    const Port& port = results()[number];
    const Shape& shape = graph_[index].shape;
    return {{Slot::Role::result, static_cast<std::uint32_t>(number)},
            shape == port.layout.shape ? port.layout : dense_layout(port.layout.type, shape),
            port.misalignment};
  }

  /// Whether the node lies in exactly the memory of this result buffer.
  bool coincides(Index index, const BufferRef& buffer) const {
    const Layout& layout = buffer_of(index).layout;
    const auto* view = graph_[index].as<node::ParameterView>();
    if (view == nullptr ? buffer_of(index).slot != buffer.slot
                        : view->source != results()[buffer.slot.index].region || view->offset != 0)
      return false;
    return layout == buffer.layout ||
           (layout.shape == buffer.layout.shape && is_dense(layout) && is_dense(buffer.layout));
  }

  /// Whether the current group can write this result buffer without destroying a later read. If the
  /// write `is_direct`, each point of the group's kernel stores one element.
  bool may_write(const BufferRef& buffer, bool is_direct) {
    const std::optional<std::size_t>& region = results()[buffer.slot.index].region;
    const FusionGroup& group = groups_[current_];
    const Shape& shape = buffer.layout.shape;
    const Node& root = graph_[group.members[0]];
    const OpDef* op = is_multi_output(root) ? nullptr : op_of(root);
    // A primitive that took its consumer writes the result in that formula's stead.
    const bool runs_in_place =
        is_direct && op != nullptr && op->traits().runs_in_place && op->traits().evaluates_formulas;
    is_direct = is_direct && group.form != FusionGroup::Form::alone &&
                (shape == group.shape || group.form == FusionGroup::Form::split);
    return !region || vacate(*region, std::nullopt, count_of(shape) / 2, [&](const Read& read) {
      return !(runs_in_place || (is_direct && read.is_aligned)) || !coincides(read.node, buffer);
    });
  }

  std::optional<BufferRef> preferred_buffer(std::optional<Index> index, bool needs_plain) const {
    if (!index || !preferred_[*index]) return std::nullopt;
    const BufferRef buffer = result_buffer(preferred_[*index].value(), *index);
    return !needs_plain || is_plain(buffer) ? std::optional(buffer) : std::nullopt;
  }

  BufferRef new_buffer(std::optional<Index> index, Index model, bool needs_plain) {
    const std::optional<BufferRef> preferred = preferred_buffer(index, needs_plain);
    if (!preferred || !may_write(*preferred, index == model)) return planner_.temporary_for(model);
    first_result_write_ = std::min(first_result_write_, current_);
    return *preferred;
  }

  /// The base's own memory, if the current group may update it there. A parameter's memory is
  /// written as the result that replaces it, and may hold other values until that result is due.
  std::optional<BufferRef> reused_buffer(std::optional<Index> change, Index base,
                                         bool needs_plain) {
    if (!is_last_use(base, current_) || (needs_plain && !is_plain(buffer_of(base))))
      return std::nullopt;
    const std::optional<std::size_t> region = regions_[base];
    if (!region) {
      if (buffer_of(base).slot.role == Slot::Role::input) return std::nullopt;
      return buffer_of(base);
    }
    const auto result = result_in_.find(*region);
    if (result == result_in_.end()) return std::nullopt;
    // A value that stays in the wrong result's memory would be lost when that result is written.
    const bool is_bound_elsewhere = change && preferred_[*change]
                                        ? preferred_[*change] != result->second
                                        : has_results_without_buffers_;
    BufferRef buffer = result_buffer(result->second, base);
    const auto is_spoiled = [&](const Read& read) {
      return rules_.is_spoiled(read, groups_[current_]);
    };
    if (is_bound_elsewhere || !coincides(base, buffer) ||
        !vacate(*region, base, count_of(graph_[base].shape), is_spoiled))
      return std::nullopt;
    if (change) add_to_region(*change, *region);
    return buffer;
  }

  /// A buffer that holds the base's elements and may be overwritten: its own, or else a copy.
  BufferRef buffer_to_change(std::optional<Index> change, Index base, bool needs_plain) {
    if (graph_[base].as<node::Undef>() != nullptr) return new_buffer(change, base, needs_plain);
    if (std::optional<BufferRef> own = reused_buffer(change, base, needs_plain)) return *own;
    BufferRef buffer = new_buffer(change, base, needs_plain);
    planner_.copy(base, buffer);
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
    planner_.buffers[root] = buffer;
  }

  /// A member that only its own group reads stays in registers.
  bool is_stored(Index member) const {
    return is_result_[member] || last_read_[member] > current_ || is_change(graph_[member]) ||
           groups_[current_].members.size() == 1;
  }

  void add_shared_kernel(const FusionGroup& group) {
    std::vector<std::pair<Index, BufferRef>> writes, made;
    for (const Index member : group.members) {
      const auto* update = graph_[member].as<node::Update>();
      if (update == nullptr) continue;
      // An earlier Update of the group has not been written yet, so it cannot be copied.
      const Index base = base_of(member);
      const bool continues = std::ranges::count(group.members, base) > 0;
      if (continues && regions_[base]) add_to_region(member, regions_[base].value());
      planner_.buffers[member] =
          continues ? buffer_of(base) : buffer_to_change(member, base, false);
      writes.emplace_back(stored_node(member, graph_), part_of(buffer_of(member), update->map));
    }
    for (const Index member : group.members) {
      if (is_stored(member) && !is_change(graph_[member]))
        writes.push_back(made.emplace_back(member, new_buffer(member, member, false)));
    }
    Nest nest = lower_together(graph_, planner_.buffers, writes, group.shape, group.kept,
                               rules_.may_push(group));
    nest.has_fused_rows = group.form == FusionGroup::Form::rows;
    planner_.schedule(std::move(nest));
    for (const auto& [member, buffer] : made) planner_.buffers[member] = buffer;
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

  Note note_for(const FusionGroup& group) const {
    Note note{0, {}, bytes_read(group, graph_), 0};
    for (const Index member : group.members) {
      if (is_stored(member)) note.bytes_written += bytes_written(member, graph_);
    }
    std::vector<Index> fused = group.fused;
    std::ranges::sort(fused);
    fused.erase(std::unique(fused.begin(), fused.end()), fused.end());
    for (const Index index : fused) {
      if (const OpDef* op = op_of(graph_[index]))
        std::ranges::copy(op->operations(), std::back_inserter(note.operations));
      else if (const char* name = operation_name(graph_[index])) note.operations.push_back(name);
    }
    return note;
  }

  const BoundFunction& function_;
  const Graph& graph_;
  const FusionRules& rules_;
  Planner planner_;
  std::vector<FusionGroup> groups_;
  std::vector<std::size_t> last_read_;  ///< by node, the last group that reads it
  std::vector<bool> is_result_;
  /// For each node, the result in whose buffer it should be computed.
  std::vector<std::optional<std::size_t>> preferred_;
  /// For each node, the region in whose memory it lies; and for each region, those nodes.
  std::vector<std::optional<std::size_t>> regions_;
  std::map<std::size_t, std::vector<Index>> tenants_;
  std::map<std::size_t, std::size_t> result_in_;  ///< by region, the only result that replaces it
  bool has_results_without_buffers_ = false;      ///< as they overlap, and are copied at the end
  /// The GetResult nodes, by their producer and the number of the result.
  std::map<std::pair<Index, std::size_t>, Index> get_results_;
  std::size_t first_result_write_ = SIZE_MAX;  ///< the first group that is given a result's buffer
  std::size_t current_ = 0;
};

}  // namespace

Plan assign_buffers_and_schedule(const BoundFunction& function, std::vector<FusionGroup> groups,
                                 const FusionRules& rules) {
  return BufferAssigner(function, std::move(groups), rules).run();
}

}  // namespace weft::detail
