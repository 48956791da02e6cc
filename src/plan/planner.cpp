// Chooses the schedule for each kind of node.
#include "plan/planner.hpp"

#include "core/layout.hpp"
#include "loops/schedules.hpp"
#include "loops/traffic.hpp"
#include "ops/fft/kernels/schedule.hpp"
#include "ops/matmul/kernels/schedule.hpp"
#include "plan/materialise.hpp"

namespace weft::detail {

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
    plan.inputs.push_back({view->source, view->offset, view->region});
  }
  plan.in_place.assign(plan.inputs.size(), true);
}

BufferRef Planner::temporary_for(Graph::Index index) {
  const Layout layout = dense_layout(graph_[index].type, graph_[index].shape);
  return {plan.add_temporary(byte_count(layout)), layout};
}

/// Goes through dense copies at the ends that do not suit it.
template <class Action>
void Planner::transform(const Action& fourier, bool overwrites, Graph::Index index,
                        const BufferRef& buffer) {
  const Graph::Index operand = graph_.operands(index)[0];
  BufferRef source = buffers[operand].value();
  const bool is_reusable = source.slot.role == Slot::Role::temporary && users_[operand] == 1;
  const BufferRef dense{buffer.slot, dense_layout(buffer.layout.type, buffer.layout.shape)};
  if ((overwrites && !is_reusable) || !suits(fourier, source, dense)) {
    source = temporary_for(operand);
    compute(operand, source);
  }
  const bool is_direct = suits(fourier, source, buffer);
  const BufferRef result = is_direct ? buffer : temporary_for(index);
  const std::size_t first = plan.steps.size();
  schedule_fourier(fourier, source, result, target_, plan);
  note_traffic({source, result}, first, plan);
  if (is_direct) return;
  buffers[index] = result;
  compute(index, buffer);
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

void Planner::contract(Graph::Index index, const BufferRef& buffer) {
  const auto* product = graph_[index].as<node::Product>();
  const auto is_whole = [](const BufferRef& it) {
    return is_plain(it) && it.offset % vector_bytes == 0;
  };
  std::vector<BufferRef> all;
  for (const Graph::Index operand : graph_.operands(index)) {
    std::optional<BufferRef> own = viewed(operand);
    if (own && own->slot.role == Slot::Role::input) plan.in_place[own->slot.index] = false;
    const bool needs_rows =
        product != nullptr && !product->by_library && !target_.has_groups() && all.size() == 1;
    if (!own || !(product != nullptr && !needs_rows ? suits_product(*own) : is_whole(*own)))
      compute(operand, own.emplace(temporary_for(operand)));
    all.push_back(*own);
  }
  all.push_back(is_whole(buffer) ? buffer : temporary_for(index));
  const std::size_t first = plan.steps.size();
  if (product != nullptr) schedule_product(*product, all[0], all[1], all[2], target_, plan);
  else if (const auto* how = graph_[index].as<node::Correlate>())
    schedule_correlation(*how, all, plan);
  else schedule_sparse_product(all, target_, plan);
  if (graph_[index].as<node::SparseProduct>() == nullptr) note_traffic(all, first, plan);
  if (is_whole(buffer)) return;
  buffers[index] = all.back();
  compute(index, buffer);
}

void Planner::compute(Graph::Index index, const BufferRef& buffer) {
  const Node& node = graph_[index];
  if (buffers[index]) return schedule(lower(graph_, buffers, index, buffer));
  if (is_contraction(node)) return contract(index, buffer);
  if (const auto* own = node.as<node::Fourier>()) return transform(*own, false, index, buffer);
  if (const auto* call = node.as<node::LibraryFourier>())
    return transform(*call, call->overwrites_source(), index, buffer);
  if (const auto* sort = node.as<node::Sort>()) {
    const Graph::Index operand = graph_.operands(index)[0];
    BufferRef keys = buffers[operand].value();
    if (keys.slot.role == Slot::Role::input) plan.in_place[keys.slot.index] = false;
    if (!is_dense(keys.layout)) compute(operand, keys = temporary_for(operand));
    const std::size_t first = plan.steps.size();
    schedule_sort(*sort, keys, buffer, target_, plan);
    return note_traffic({keys, buffer}, first, plan);
  }
  if (!is_assembled(node)) return schedule(lower(graph_, buffers, index, buffer));
  const int axis = node.as<node::Concatenate>()->axis;
  BufferRef piece = buffer;
  for (const Graph::Index part : graph_.operands(index)) {
    piece.layout.shape = graph_[part].shape;
    schedule(lower(graph_, buffers, part, piece));
    piece.offset += piece.layout.shape[axis] * piece.layout.strides[axis];
  }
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
  const std::size_t first = plan.steps.size();
  emit(nest, choose_schedule(nest, target_), target_, plan);
  note_traffic(nest, first, plan);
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
