// Lowering walks down from each output, turning a node's coordinates into those of its operands,
// and adds the node's instructions on the way back.
#include "loops/lowering.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "codegen/number.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

using Index = Graph::Index;
using Coordinates = std::vector<Linear>;
using Writes = std::vector<std::pair<Index, BufferRef>>;

class Lowering {
 public:
  Lowering(const Graph& graph, const std::vector<std::optional<BufferRef>>& buffers)
      : graph_(graph), buffers_(buffers) {}

  Nest lower_one(Index root, const BufferRef& destination) {
    // A node that has a buffer is only copied.
    const auto* scan = buffers_[root] ? nullptr : graph_[root].as<node::Scan>();
    const auto* scatter = buffers_[root] ? nullptr : graph_[root].as<node::Scatter>();
    if (scan != nullptr) lower_scan(*scan, root, destination);
    else if (scatter != nullptr) lower_scatter(*scatter, root, destination);
    else lower_outputs({{root, destination}}, graph_[root].shape, find_reduced_shape(root));
    return std::move(nest_);
  }

  Nest lower_several(const Writes& writes, const Shape& shape, const Shape& kept, bool may_push) {
    nest_.is_fusion = true;
    const auto rolls = [&](const auto& write) { return roll_at(write.first) != nullptr; };
    pushes_rolls_ = may_push && kept == shape && std::ranges::count_if(writes, rolls) > 1;
    lower_outputs(writes, kept, kept != shape ? &shape : nullptr);
    return std::move(nest_);
  }

  SideNest lower_sides(const BufferRef& destination) {
    SideNest sides;
    std::vector<std::vector<Index>> paths;
    for (const Index root : graph_.operands(graph_.root())) {
      const Shape& shape = graph_[paths.emplace_back(views_of_given(root)).back()].shape;
      nest_.kept = std::max({nest_.kept, shape.rank(), 1});
    }
    Shape ones;
    while (ones.rank() < nest_.kept) ones.push_back(1);
    Shape largest = ones;
    for (const std::vector<Index>& path : paths) {
      Coordinates at;
      nest_.extents = ones;
      for (int axis = 0; const std::int64_t extent : graph_[path.back()].shape) {
        largest[axis] = std::max(largest[axis], nest_.extents[axis] = extent);
        at.push_back(counter(axis++));
      }
      sides.margins.clear();
      for (std::size_t i = path.size() - 1; i-- > 0;) at = pushed(path[i], at, sides.margins);
      sides.values.push_back(value(graph_.operands(graph_.root())[sides.values.size()], at));
      if (&path == &paths.back())
        nest_.outputs.push_back({access(destination, at), sides.values.back()});
    }
    nest_.extents = largest;
    sides.nest = std::move(nest_);
    return sides;
  }

 private:
  /// The views on the way down from a consumer's root to the primitive's value, and then that
  /// value. For a producer it is just the root.
  std::vector<Index> views_of_given(Index root) const {
    std::vector<bool> depends(root + 1);
    const auto is_on_path = [&](Index index) { return depends[index]; };
    for (Index index = 0; index <= root; ++index) {
      depends[index] = (graph_[index].as<node::Traced>() != nullptr && !buffers_[index]) ||
                       std::ranges::any_of(graph_.operands(index), is_on_path);
    }
    std::vector<Index> path;
    for (; depends[root] && !graph_.operands(root).empty();
         root = *std::ranges::find_if(graph_.operands(root), is_on_path)) {
      if (!is_pointwise(graph_[root])) path.push_back(root);
    }
    path.push_back(root);
    return path;
  }

  /// Where a roll, a reshape or a slice of step 1 puts the element `at` of its operand.
  Coordinates pushed(Index view, Coordinates at, std::vector<std::size_t>& margins) {
    const Shape &from = graph_[source_of(view)].shape, &to = graph_[view].shape;
    if (const node::Extend* roll = roll_at(view)) {
      const std::int64_t extent = to[roll->axis], lead = (roll->shift % extent + extent) % extent;
      at[roll->axis] = wrapped(at[roll->axis].plus(lead), extent + lead, extent);
      return at;
    }
    if (const auto* slice = graph_[view].as<node::Reindex>()) {
      Coordinates moved(to.size(), number(0));
      for (int axis = 0; const IndexMap::Source& source : slice->map.sources) {
        const std::int64_t extent = source.step == 0 ? 1 : to[source.axis];
        const Linear within = at[axis].plus(-source.start);
        if (extent > 1) moved[source.axis] = within;
        if (source.start > 0) margins.push_back(add_index(within));
        if (source.start + extent < from[axis++])
          margins.push_back(add_index(number(extent - 1).add(within, -1)));
      }
      return moved;
    }
    // The last axes that a reshape keeps need no division.
    Shape leading_from = from, leading_to = to;
    Coordinates trailing;
    for (; !leading_from.empty() && !leading_to.empty() && leading_from.back() == leading_to.back();
         leading_from.pop_back(), leading_to.pop_back())
      trailing.push_back(at[leading_from.size() - 1]);
    at = unflatten(leading_to, flatten(leading_from, at));
    at.insert(at.end(), trailing.rbegin(), trailing.rend());
    return at;
  }

  /// The reductions, if there are any, go from the shape `reduced` to `kept`.
  void lower_outputs(const Writes& writes, const Shape& kept, const Shape* reduced) {
    keep_loops(kept);
    if (reduced != nullptr) add_reduced_loops(*reduced, kept);
    Coordinates row;
    for (int axis = 0; axis < kept.rank(); ++axis) {
      // In a fusion an axis of extent 1 has the coordinate 0, as it has under a broadcast, so that
      // a node is computed once however it is reached. Elsewhere it keeps its counter, so that an
      // extent of 1 needs no kernel of its own.
      row.push_back(nest_.is_fusion && kept[axis] == 1 ? number(0) : counter(1 + axis));
      point_.push_back(row.back());
      if (reduced != nullptr && !(nest_.is_fusion && (*reduced)[axis] == kept[axis]))
        point_.back().add(counter(nest_.kept + 1 + axis), 1);
    }
    for (const auto& [index, buffer] : writes) {
      const bool is_per_row = reduced != nullptr && graph_[index].shape == kept;
      const Coordinates& at = is_per_row ? row : point_;
      Coordinates target = at;
      const Index source = pushes_rolls_ ? pushed_through_rolls(index, target) : index;
      nest_.outputs.push_back({access(buffer, target), value(source, at), is_per_row});
    }
  }

  /// The node, if it is a roll that has no buffer.
  const node::Extend* roll_at(Index index) const {
    const auto* extend = buffers_[index] ? nullptr : graph_[index].as<node::Extend>();
    const bool is_roll = extend != nullptr && extend->mode == PadMode::wrap &&
                         graph_[index].shape == graph_[source_of(index)].shape;
    return is_roll ? extend : nullptr;
  }

  /// Returns the operand under the node's rolls, and moves `at` to where that element lands.
  Index pushed_through_rolls(Index index, Coordinates& at) {
    for (; const node::Extend* roll = roll_at(index); index = source_of(index)) {
      const std::int64_t extent = graph_[index].shape[roll->axis];
      const std::int64_t lead = (roll->shift % extent + extent) % extent;
      at[roll->axis] = wrapped(at[roll->axis].plus(lead), extent + lead, extent);
    }
    return index;
  }

  /// `of` modulo the period, where `of` is in `[0, end)`.
  Linear wrapped(Linear of, std::int64_t end, std::int64_t period) {
    return of.add(quotient(of, end, period), -period);
  }

  void add_reduced_loops(const Shape& whole, const Shape& kept) {
    nest_.extents.push_back(1);
    for (int axis = 0; axis < kept.rank(); ++axis)
      nest_.extents.push_back(kept[axis] == 1 ? whole[axis] : 1);
  }

  /// The extra leading loop, of one iteration, gives a 0-d result a kept loop.
  void keep_loops(const Shape& shape) {
    nest_.extents = {1};
    nest_.extents.append(shape.data(), shape.size());
    nest_.kept = nest_.rank();
  }

  Coordinates kept_counters() const {
    Coordinates at;
    for (int loop = 1; loop < nest_.kept; ++loop) at.push_back(counter(loop));
    return at;
  }

  void lower_scan(const node::Scan& scan, Index root, const BufferRef& destination) {
    keep_loops(graph_[root].shape);
    nest_.extents.push_back(std::exchange(nest_.extents[1 + scan.axis], 1));
    Coordinates at = kept_counters();
    at[scan.axis] = counter(nest_.kept);
    const auto operands = graph_.operands(root);
    nest_.outputs.push_back({access(destination, at), value(operands[0], at)});
    NestScan parts{scan.exclusive, value(operands[1], {}), std::nullopt};
    if (operands.size() > 2) parts.start = value(operands[2], {});
    nest_.scan = parts;
  }

  void lower_scatter(const node::Scatter& scatter, Index root, const BufferRef& destination) {
    const auto operands = graph_.operands(root);
    keep_loops(graph_[operands[0]].shape);
    const Coordinates at = kept_counters();
    const std::optional<node::Scatter::Window>& window = scatter.window;
    const Shape& shape = window ? window->shape : graph_[root].shape;
    const bool has_gaps =
        !is_dense(destination.layout) || (window && !is_dense({Type::u8, shape, window->strides}));
    NestScatter parts{scatter.mode, has_gaps ? 0 : count_of(shape)};
    for (std::size_t i = 0; i + 1 < operands.size(); i += i == 0 ? 3 : 2) {
      const std::size_t update = value(operands[i], at);
      const std::size_t position = value(operands[i + 1], at);
      Coordinates target = indirect_along(scatter.axis, shape, position, at);
      parts.places.push_back({position, nest_.program.size() - 1});
      if (window) {
        Linear flat = number(window->offset);
        for (int axis = 0; axis < shape.rank(); ++axis)
          flat.add(target[axis], window->strides[axis]);
        target = unflatten(graph_[root].shape, flat);
      }
      nest_.outputs.push_back({access(destination, target), update});
    }
    nest_.scatter = std::move(parts);
  }

  /// The shape of the operand of the reduction that is fused into `root`, or null if there is none.
  const Shape* find_reduced_shape(Index root) const {
    std::vector<Index> pending{root};
    std::set<Index> seen;
    while (!pending.empty()) {
      const Index index = pending.back();
      pending.pop_back();
      if (buffers_[index] || !seen.insert(index).second) continue;
      if (graph_[index].as<node::Reduce>() != nullptr) return &graph_[source_of(index)].shape;
      for (const Index operand : graph_.operands(index)) pending.push_back(operand);
    }
    return nullptr;
  }

  Linear number(std::int64_t constant) const {
    return {constant, std::vector<std::int64_t>(nest_.rank()), {}};
  }

  Linear counter(int loop) const {
    Linear form = number(0);
    form.loops[loop] = 1;
    return form;
  }

  Linear derive(Derived counter) {
    const auto known = std::ranges::find(nest_.derived, counter);
    Linear form = number(0);
    form.derived.resize(known - nest_.derived.begin() + 1);
    form.derived.back() = 1;
    if (known == nest_.derived.end()) nest_.derived.push_back(std::move(counter));
    return form;
  }

  /// `of` is in `[0, end)`.
  Linear quotient(const Linear& of, std::int64_t end, std::int64_t divisor) {
    if (divisor == 1) return of;
    return end <= divisor ? number(0)
                          : derive({Derived::Form::quotient, of, divisor, (end - 1) / divisor});
  }

  Linear clamp(const Linear& of, std::int64_t last) {
    const auto [low, high] = nest_.range_of(of);
    if (last == 0 || high <= 0) return number(0);
    if (low >= 0 && high <= last) return of;
    return derive({Derived::Form::clamp, of, last, std::min(high, last)});
  }

  Access access(const BufferRef& buffer, const Coordinates& at) const {
    const int unit = size_of(ir::memory_type(buffer.layout.type));
    Linear offset = number(buffer.offset / unit);
    for (std::size_t axis = 0; axis < at.size(); ++axis)
      offset.add(at[axis], buffer.layout.strides[axis] / unit);
    return {buffer.slot, buffer.layout.type, std::move(offset), buffer.misalignment};
  }

  std::size_t add(Instruction instruction) {
    nest_.program.push_back(std::move(instruction));
    return nest_.program.size() - 1;
  }

  /// The instructions that set the indirect counters on which the form depends.
  std::vector<std::size_t> setters_of(const Linear& form) const {
    std::vector<std::int64_t> used = form.derived;
    std::vector<std::size_t> setters;
    for (std::size_t i = used.size(); i-- > 0;) {
      const Derived& known = nest_.derived[i];
      if (used[i] == 0) continue;
      if (known.form == Derived::Form::indirect) setters.push_back(known.bound);
      for (std::size_t k = 0; k < known.of.derived.size(); ++k) used[k] |= known.of.derived[k];
    }
    return setters;
  }

  /// Coordinates in `shape`. The one along `axis` is the value of the instruction `position`. Those
  /// before it are the first ones of `at`, and those after it the last ones.
  Coordinates indirect_along(int axis, const Shape& shape, std::size_t position,
                             const Coordinates& at) {
    const std::size_t instruction =
        add({Instruction::Form::counter, Type::i64, nest_.derived.size(), Op::add, {position}});
    Coordinates inner(at.begin(), at.begin() + axis);
    inner.push_back(derive({Derived::Form::indirect, number(0),
                            static_cast<std::int64_t>(instruction), shape[axis] - 1}));
    inner.insert(inner.end(), at.end() - (shape.rank() - axis - 1), at.end());
    return inner;
  }

  std::size_t add_index(Linear form) {
    nest_.indices.push_back(std::move(form));
    return nest_.indices.size() - 1;
  }

  std::size_t value(Index index, const Coordinates& at) {
    const auto [entry, is_new] = known_.try_emplace({index, at});
    if (!is_new) return entry->second;
    if (const std::optional<BufferRef>& buffer = buffers_[index])
      return entry->second = load(graph_[index], access(*buffer, at));
    return entry->second =
               std::visit([&](const auto& action) { return compute(action, index, at); },
                          graph_[index].action);
  }

  /// Different views of a parameter load an element once, as stencils of stencils often need.
  std::size_t load(const Node& node, Access read) {
    if (read.slot.role == Slot::Role::argument)
      return add({Instruction::Form::argument, node.type, read.slot.index});
    std::optional<std::size_t> own;
    std::optional<std::size_t>* known = &own;
    const auto* view = node.as<node::ParameterView>();
    if (view != nullptr && read.slot.role == Slot::Role::input) {
      const Linear& offset = read.offset;
      const std::int64_t bytes =
          view->offset + offset.constant * size_of(ir::memory_type(read.type));
      known = &view_loads_[{view->source, read.type, offset.plus(bytes - offset.constant)}];
    }
    if (!*known) {
      nest_.reads.push_back(std::move(read));
      *known = add({Instruction::Form::load, node.type, nest_.reads.size() - 1, Op::add,
                    setters_of(nest_.reads.back().offset)});
    }
    return known->value();
  }

  Index source_of(Index index) const { return graph_.operands(index)[0]; }

  std::size_t pointwise(Instruction::Form form, Op op, Index index, const Coordinates& at,
                        std::size_t slot = 0) {
    Instruction instruction{form, graph_[index].type, slot, op};
    for (const Index operand : graph_.operands(index)) {
      const Shape& shape = graph_[operand].shape;
      const int skipped = graph_[index].shape.rank() - shape.rank();
      Coordinates inner(at.begin() + skipped, at.end());
      for (int axis = 0; axis < shape.rank(); ++axis) {
        if (shape[axis] != graph_[index].shape[skipped + axis]) inner[axis] = number(0);
      }
      instruction.operands.push_back(value(operand, inner));
    }
    return add(std::move(instruction));
  }

  template <class Action>
  static std::size_t compute(const Action& /*action*/, Index /*index*/, const Coordinates& /*at*/) {
    throw_bug("a node that cannot be fused has no buffer");
  }
  std::size_t compute(const node::Argument& /*argument*/, Index index, const Coordinates& /*at*/) {
    return add({Instruction::Form::argument, graph_[index].type, graph_.slot(index)});
  }
  std::size_t compute(const node::Iota& /*iota*/, Index /*index*/, const Coordinates& at) {
    return add({Instruction::Form::index, Type::i64, add_index(at[0]), Op::add, setters_of(at[0])});
  }
  std::size_t compute(const node::Apply& apply, Index index, const Coordinates& at) {
    return pointwise(Instruction::Form::apply, apply.op, index, at);
  }
  std::size_t compute(const node::Convert& /*convert*/, Index index, const Coordinates& at) {
    return pointwise(Instruction::Form::convert, Op::add, index, at);
  }

  std::size_t compute(const node::Extract& part, Index index, const Coordinates& at) {
    return pointwise(Instruction::Form::extract, Op::add, index, at, part.offset);
  }
  std::size_t compute(const node::Insert& part, Index index, const Coordinates& at) {
    return pointwise(Instruction::Form::insert, Op::add, index, at, part.offset);
  }
  std::size_t compute(const node::Traced& side, Index index, const Coordinates& /*at*/) {
    return add({Instruction::Form::side, graph_[index].type, side.index});
  }
  std::size_t compute(const node::Draw& draw, Index index, const Coordinates& at) {
    return pointwise(Instruction::Form::draw, Op::add, index, at,
                     static_cast<std::size_t>(draw.distribution));
  }

  std::size_t compute(const node::Check& check, Index index, const Coordinates& at) {
    const std::size_t instruction = pointwise(Instruction::Form::check, Op::add, index, at);
    nest_.program[instruction].numbers = {check.extent, check.wraps ? check.extent : 0,
                                          static_cast<std::int64_t>(check.label)};
    return instruction;
  }

  std::size_t compute(const node::Gather& gather, Index index, const Coordinates& at) {
    const std::size_t position = value(graph_.operands(index)[1], at);
    const Index source = source_of(index);
    const std::size_t element =
        value(source, indirect_along(gather.axis, graph_[source].shape, position, at));
    return add({Instruction::Form::first, graph_[index].type, 0, Op::add, {element, position}});
  }

  std::size_t compute(const node::Search& search, Index index, const Coordinates& at) {
    const std::size_t wanted = value(graph_.operands(index)[1], at);
    const BufferRef& sorted = buffers_[source_of(index)].value();
    nest_.reads.push_back(access(sorted, {number(0)}));
    return add({Instruction::Form::search,
                Type::i64,
                nest_.reads.size() - 1,
                Op::add,
                {wanted},
                {sorted.layout.shape[0], sorted.layout.strides[0] / size_of(sorted.layout.type),
                 search.with_equals ? 1 : 0}});
  }

  std::size_t compute(const node::Reindex& reindex, Index index, const Coordinates& at) {
    Coordinates inner;
    for (const IndexMap::Source& source : reindex.map.sources) {
      inner.push_back(number(source.start));
      if (source.step != 0) inner.back().add(at[source.axis], source.step);
    }
    return value(source_of(index), inner);
  }

  std::size_t compute(const node::Reshape& /*reshape*/, Index index, const Coordinates& at) {
    const Index source = source_of(index);
    return value(source, unflatten(graph_[source].shape, flatten(graph_[index].shape, at)));
  }

  Coordinates unflatten(const Shape& shape, const Linear& flat) {
    Coordinates inner(shape.size());
    std::int64_t below = 1;
    for (int axis = shape.rank(); axis-- > 0; below *= shape[axis]) {
      inner[axis] = quotient(flat, count_of(shape), below);
      inner[axis].add(quotient(flat, count_of(shape), below * shape[axis]), -shape[axis]);
    }
    return inner;
  }

  Linear flatten(const Shape& shape, const Coordinates& at) const {
    Linear flat = number(0);
    std::int64_t stride = 1;
    for (int axis = shape.rank(); axis-- > 0; stride *= shape[axis]) flat.add(at[axis], stride);
    return flat;
  }

  std::size_t compute(const node::Extend& extend, Index index, Coordinates at) {
    const std::int64_t extent = graph_[source_of(index)].shape[extend.axis];
    Linear& coordinate = at[extend.axis];
    if (extend.mode == PadMode::edge) {
      coordinate = clamp(coordinate.plus(-extend.shift), extent - 1);
      return value(source_of(index), at);
    }
    std::int64_t period = extent;
    if (extend.mode != PadMode::wrap)
      period = 2 * extent - (extend.mode == PadMode::reflect ? 2 : 0);
    const std::int64_t lead = (period - extend.shift % period) % period;
    const Linear phase =
        wrapped(coordinate.plus(lead), graph_[index].shape[extend.axis] + lead, period);
    coordinate = phase;
    if (extend.mode != PadMode::wrap) {
      // The two clamps sum to twice the phase up to the mirror, and are constant beyond it. So
      // their sum minus the phase rises, and then falls.
      coordinate = clamp(phase, extent - 1);
      coordinate.add(clamp(phase, period / 2), 1).add(phase, -1);
    }
    return value(source_of(index), at);
  }

  // Every part is read at a clamped coordinate and one value is selected, so no load needs a guard.
  std::size_t compute(const node::Concatenate& concatenate, Index index, const Coordinates& at) {
    const auto [low, high] = nest_.range_of(at[concatenate.axis]);
    std::optional<std::size_t> earlier;
    std::int64_t start = 0;
    for (const Index part : graph_.operands(index)) {
      const std::int64_t extent = graph_[part].shape[concatenate.axis];
      const Linear within = at[concatenate.axis].plus(-start);
      start += extent;
      if (start <= low || start - extent > high) continue;
      Coordinates inner = at;
      inner[concatenate.axis] = clamp(within, extent - 1);
      std::size_t chosen = value(part, inner);
      if (earlier) {
        const std::size_t is_before = add({Instruction::Form::negative, Type::b8, add_index(within),
                                           Op::add, setters_of(within)});
        chosen = add({Instruction::Form::apply,
                      graph_[index].type,
                      0,
                      Op::where,
                      {is_before, *earlier, chosen}});
      }
      earlier = chosen;
    }
    return earlier.value();
  }

  std::size_t compute(const node::Reduce& reduce, Index index, const Coordinates& /*at*/) {
    Shape extents;
    Coordinates within;
    for (int loop = nest_.kept + 1; loop < nest_.rank(); ++loop) {
      within.push_back(counter(loop));
      extents.push_back(nest_.extents[loop]);
    }
    NestReduction reduction{reduce.reduction, value(source_of(index), point_)};
    if (reduce.reduction == Reduction::argmin || reduce.reduction == Reduction::argmax)
      reduction.position = add_index(flatten(extents, within));
    reduction.result = add({Instruction::Form::reduced, graph_[index].type});
    nest_.reductions.push_back(reduction);
    return reduction.result;
  }

  const Graph& graph_;
  const std::vector<std::optional<BufferRef>>& buffers_;
  std::map<std::pair<Index, Coordinates>, std::size_t> known_;
  std::map<std::tuple<std::size_t, Type, Linear>, std::optional<std::size_t>> view_loads_;
  bool pushes_rolls_ = false;
  Nest nest_;
  Coordinates point_;  ///< the coordinates of a term of the reductions
};

}  // namespace

Nest lower_together(const Graph& graph, const std::vector<std::optional<BufferRef>>& buffers,
                    const Writes& writes, const Shape& shape, const Shape& kept, bool may_push) {
  return Lowering(graph, buffers).lower_several(writes, shape, kept, may_push);
}

Nest lower(const Graph& graph, const std::vector<std::optional<BufferRef>>& buffers, Index root,
           const BufferRef& destination) {
  return Lowering(graph, buffers).lower_one(root, destination);
}

SideNest lower_sides(const Graph& graph, const std::vector<std::optional<BufferRef>>& buffers,
                     const BufferRef& destination) {
  return Lowering(graph, buffers).lower_sides(destination);
}

}  // namespace weft::detail
