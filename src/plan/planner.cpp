// Lowers a node to a loop nest and schedules it, or calls on the schedule of its operation.
#include "plan/planner.hpp"

#include "core/layout.hpp"
#include "loops/gpu/broadcasts.hpp"
#include "loops/schedules.hpp"
#include "loops/traffic.hpp"
#include "support/text.hpp"

namespace weft::detail {

bool OpDef::accepts(std::span<const BufferRef> buffers, const Target& /*target*/) const {
  return traits().evaluates_formulas || (is_plain(buffers.back()) && buffers.back().offset == 0);
}

void OpDef::schedule(const std::vector<BufferRef>& /*buffers*/, const Target& /*target*/,
                     Plan& /*plan*/) const {
  throw_bug("an operation has neither a decomposition nor a schedule");
}

BufferRef part_of(BufferRef buffer, const IndexMap& map) {
  for (std::size_t axis = 0; axis < map.sources.size(); ++axis)
    buffer.offset += map.sources[axis].start * buffer.layout.strides[axis];
  IndexMap steps = map;
  for (IndexMap::Source& source : steps.sources) source.start = 0;
  buffer.layout = reindexed({nullptr, nullptr, buffer.layout}, steps).layout;
  return buffer;
}

Planner::Planner(const Graph& graph, const Target& target)
    : buffers(graph.size()), graph_(graph), target_(target), users_(graph.size()) {
  plan.checks = graph.checks_indices();
  for (Graph::Index index = 0; index < graph.size(); ++index) {
    for (const Graph::Index operand : graph.operands(index)) ++users_[operand];
    const auto* view = graph[index].as<node::ParameterView>();
    if (view == nullptr) continue;
    const Slot slot{Slot::Role::input, static_cast<std::uint32_t>(plan.inputs.size())};
    buffers[index] = {slot, view->layout, view->misalignment};
    plan.inputs.push_back(*view);
  }
  plan.in_place.assign(plan.inputs.size(), true);
}

BufferRef Planner::temporary_for(Graph::Index index) {
  const Layout layout = dense_layout(graph_[index].type, graph_[index].shape);
  return {plan.add_temporary(byte_count(layout)), layout};
}

std::optional<BufferRef> Planner::viewed(Graph::Index index) const {
  const Node& node = graph_[index];
  const auto* moved = node.as<node::Reindex>();
  if (buffers[index] || (moved == nullptr && node.as<node::Reshape>() == nullptr))
    return buffers[index];
  const std::optional<BufferRef> whole = viewed(graph_.operands(index)[0]);
  if (!whole) return std::nullopt;
  if (moved != nullptr) return part_of(*whole, moved->map);
  const std::optional<Layout> layout = reshaped_layout(whole->layout, node.shape);
  if (!layout) return std::nullopt;
  return BufferRef{whole->slot, *layout, whole->misalignment, whole->offset};
}

bool Planner::is_last_use(Graph::Index index) const {
  return users_[index] == 1 && (buffers[index] || is_last_use(graph_.operands(index)[0]));
}

void Planner::compute_op(const OpDef& op, Graph::Index index, const BufferRef& buffer) {
  std::vector<BufferRef> all;
  for (const Graph::Index operand : graph_.operands(index)) {
    if (is_passed_by_value(graph_[operand], op)) {
      all.push_back(
          {{Slot::Role::argument, graph_.slot(operand)}, dense_layout(graph_[operand].type, {})});
      continue;
    }
    if (const std::optional<BufferRef> own = viewed(operand)) {
      if (own->slot.role == Slot::Role::input && !op.traits().runs_in_place)
        plan.in_place[own->slot.index] = false;
      const bool is_reusable = own->slot.role == Slot::Role::temporary && is_last_use(operand);
      all.push_back(*own);
      if (op.accepts(all, target_) && (is_reusable || !op.traits().clobbers_operands)) continue;
      all.pop_back();
    }
    copy(operand, all.emplace_back(temporary_for(operand)));
  }
  all.push_back(buffer);
  const bool is_direct = op.accepts(all, target_);
  if (!is_direct) all.back() = temporary_for(index);
  const std::size_t first = plan.steps.size();
  op.schedule(all, target_, plan);
  if (op.traits().has_known_traffic) note_traffic(all, first, plan);
  if (is_direct) return;
  buffers[index] = all.back();
  copy(index, buffer);
}

void Planner::compute(Graph::Index index, const BufferRef& buffer) {
  const OpDef* op = buffers[index] ? nullptr : op_of(graph_[index]);
  if (op != nullptr) compute_op(*op, index, buffer);
  else schedule(lower(graph_, buffers, index, buffer));
}

void Planner::copy(Graph::Index index, const BufferRef& buffer) {
  end_note();
  schedule(lower(graph_, buffers, index, buffer));
  const std::int64_t bytes = byte_count(buffer.layout);
  plan.notes.push_back({plan.steps.size(), {}, bytes, bytes});
}

void Planner::end_note() {
  note.end_step = plan.steps.size();
  if (note.end_step > (plan.notes.empty() ? 0 : plan.notes.back().end_step))
    plan.notes.push_back(note);
}

void Planner::schedule(Nest nest) {
  // An input can double as the result only if each element is read by the item that writes it.
  const Access& write = nest.main_write();
  const bool combines_items = nest.scan || nest.main_output().is_per_row;
  for (const Access& read : nest.reads) {
    if (write.slot.role != Slot::Role::result || read.slot.role != Slot::Role::input) continue;
    if (combines_items || read.offset != write.offset) plan.in_place[read.slot.index] = false;
  }
  simplify(nest);
  nest.backward = target_.has_groups() && backward_;
  if (nest.count(0, nest.rank()) > 1) backward_ = !backward_;
  for (const Nest& part : factor_out_broadcasts(std::move(nest), target_, plan)) {
    const std::size_t first = plan.steps.size();
    emit(part, choose_schedule(part, target_), target_, plan);
    note_traffic(part, first, plan);
  }
}

Plan Planner::finish() {
  finish_traffic(buffers, plan);
  for (std::size_t step = 0; step < plan.steps.size(); ++step) {
    for (const Binding& binding : plan.steps[step].bindings) {
      if (binding.slot.role == Slot::Role::temporary)
        plan.temporaries[binding.slot.index].last_step = step;
    }
  }
  return std::move(plan);
}

}  // namespace weft::detail
