// A node as a loop nest: coordinates flow down from the root, and instructions come back up.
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

class Lowering {
 public:
  Lowering(const Graph& graph, const std::vector<std::optional<BufferRef>>& buffers)
      : graph_(graph), buffers_(buffers) {}

  Nest run(Index root, const BufferRef& destination) {
    // A node that has a buffer is only copied.
    const auto* scan = buffers_[root] ? nullptr : graph_[root].as<node::Scan>();
    const auto* scatter = buffers_[root] ? nullptr : graph_[root].as<node::Scatter>();
    if (scan != nullptr) lower_scan(*scan, root, destination);
    else if (scatter != nullptr) lower_scatter(*scatter, root, destination);
    else lower_formula(root, destination);
    return std::move(nest_);
  }

  Nest run(const std::vector<std::pair<Index, BufferRef>>& writes, const Shape& shape,
           const Shape& kept) {
    keep_loops(kept);
    if (kept != shape) add_reduced_loops(shape, kept);
    Coordinates row;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      row.push_back(kept[axis] == 1 ? number(0) : counter(1 + axis));
      whole_.push_back(kept[axis] == shape[axis] ? row.back() : counter(nest_.kept + 1 + axis));
    }
    for (const auto& [index, buffer] : writes) {
      const bool is_per_row = graph_[index].shape != shape;
      const Coordinates& at = is_per_row ? row : whole_;
      nest_.outputs.push_back({access(buffer, at), value(index, at), is_per_row});
    }
    nest_.write = nest_.outputs.back().access;
    nest_.result = nest_.outputs.back().instruction;
    return std::move(nest_);
  }

 private:
  void add_reduced_loops(const Shape& whole, const Shape& kept) {
    nest_.extents.push_back(1);
    for (int axis = 0; axis < kept.rank(); ++axis)
      nest_.extents.push_back(kept[axis] == 1 ? whole[axis] : 1);
  }

  /// A leading loop of one turn stands in for the kept loops of a 0-d result.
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
    nest_.write = access(destination, at);
    nest_.result = nest_.term = value(operands[0], at);
    NestScan parts{scan.exclusive, value(operands[1], {}), std::nullopt};
    if (operands.size() > 2) parts.start = value(operands[2], {});
    nest_.scan = parts;
  }

  void lower_scatter(const node::Scatter& scatter, Index root, const BufferRef& destination) {
    const auto operands = graph_.operands(root);
    keep_loops(graph_[operands[0]].shape);
    const Coordinates at = kept_counters();
    const Shape& shape = graph_[root].shape;
    nest_.result = value(operands[0], at);
    const std::size_t position = value(operands[1], at);
    nest_.write = access(destination, chosen_along(scatter.axis, shape, position, at));
    nest_.scatter = {scatter.mode, position, nest_.program.size() - 1,
                     is_dense(destination.layout) ? count_of(shape) : 0};
  }

  void lower_formula(Index root, const BufferRef& destination) {
    const Shape& shape = graph_[root].shape;
    keep_loops(shape);
    if (const auto reduction = find_reduction(root))
      add_reduced_loops(graph_[source_of(*reduction)].shape, shape);
    const Coordinates at = kept_counters();
    nest_.write = access(destination, at);
    nest_.result = value(root, at);
  }

  /// The reduction that `root` finishes, if any. No other can be fused into it.
  std::optional<Index> find_reduction(Index root) const {
    std::vector<Index> pending{root};
    std::set<Index> seen;
    while (!pending.empty()) {
      const Index index = pending.back();
      pending.pop_back();
      if (buffers_[index] || !seen.insert(index).second) continue;
      if (graph_[index].as<node::Reduce>() != nullptr) return index;
      for (const Index operand : graph_.operands(index)) pending.push_back(operand);
    }
    return std::nullopt;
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

  /// The instructions that set the chosen counters of the form.
  std::vector<std::size_t> choices_in(const Linear& form) const {
    std::vector<std::int64_t> used = form.derived;
    std::vector<std::size_t> statements;
    for (std::size_t i = used.size(); i-- > 0;) {
      const Derived& known = nest_.derived[i];
      if (used[i] == 0) continue;
      if (known.form == Derived::Form::chosen) statements.push_back(known.bound);
      for (std::size_t k = 0; k < known.of.derived.size(); ++k) used[k] |= known.of.derived[k];
    }
    return statements;
  }

  /// Coordinates in `shape`: along `axis` the instruction `position`, and else the first and last
  /// of `at`.
  Coordinates chosen_along(int axis, const Shape& shape, std::size_t position,
                           const Coordinates& at) {
    const std::size_t instruction =
        add({Instruction::Form::counter, Type::i64, nest_.derived.size(), Op::add, {position}});
    Coordinates inner(at.begin(), at.begin() + axis);
    inner.push_back(derive({Derived::Form::chosen, number(0),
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
    if (const std::optional<BufferRef>& buffer = buffers_[index]) {
      nest_.reads.push_back(access(*buffer, at));
      return entry->second =
                 add({Instruction::Form::load, graph_[index].type, nest_.reads.size() - 1, Op::add,
                      choices_in(nest_.reads.back().offset)});
    }
    return entry->second =
               std::visit([&](const auto& action) { return compute(action, index, at); },
                          graph_[index].action);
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
    throw_bug("a node that cannot be fused has no home");
  }
  std::size_t compute(const node::Argument& /*argument*/, Index index, const Coordinates& /*at*/) {
    return add({Instruction::Form::argument, graph_[index].type, graph_.slot(index)});
  }
  std::size_t compute(const node::Iota& /*counting*/, Index /*index*/, const Coordinates& at) {
    return add({Instruction::Form::index, Type::i64, add_index(at[0]), Op::add, choices_in(at[0])});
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
        value(source, chosen_along(gather.axis, graph_[source].shape, position, at));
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
    const Shape& shape = graph_[source_of(index)].shape;
    const Linear flat = flatten(graph_[index].shape, at);
    Coordinates inner(shape.size());
    std::int64_t below = 1;
    for (int axis = shape.rank(); axis-- > 0; below *= shape[axis]) {
      inner[axis] = quotient(flat, count_of(shape), below);
      inner[axis].add(quotient(flat, count_of(shape), below * shape[axis]), -shape[axis]);
    }
    return value(source_of(index), inner);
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
    Linear phase = coordinate.plus(lead);
    phase.add(quotient(phase, graph_[index].shape[extend.axis] + lead, period), -period);
    coordinate = phase;
    if (extend.mode != PadMode::wrap) {
      // Up to the turning point the two clamps add to twice the phase; beyond it they are constant.
      coordinate = clamp(phase, extent - 1);
      coordinate.add(clamp(phase, period / 2), 1).add(phase, -1);
    }
    return value(source_of(index), at);
  }

  // Each part is read at its nearest element, so no access needs a guard.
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
                                           Op::add, choices_in(within)});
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

  std::size_t compute(const node::Reduce& reduce, Index index, Coordinates at) {
    Shape reduced = graph_[index].shape;
    Coordinates within;
    for (int axis = 0; axis < reduced.rank(); ++axis) {
      within.push_back(counter(nest_.kept + 1 + axis));
      at[axis].add(within.back(), 1);
      reduced[axis] = nest_.extents[nest_.kept + 1 + axis];
    }
    Stage stage{reduce.reduction, value(source_of(index), whole_.empty() ? at : whole_)};
    if (reduce.reduction == Reduction::argmin || reduce.reduction == Reduction::argmax)
      stage.position = add_index(flatten(reduced, within));
    stage.instruction = add({Instruction::Form::reduced, graph_[index].type});
    if (whole_.empty())
      std::tie(nest_.reduction, nest_.term, nest_.position) =
          std::tie(stage.reduction, stage.term, stage.position);
    else nest_.stages.push_back(stage);
    return stage.instruction;
  }

  const Graph& graph_;
  const std::vector<std::optional<BufferRef>>& buffers_;
  std::map<std::pair<Index, Coordinates>, std::size_t> known_;
  Nest nest_;
  Coordinates whole_;  ///< of a point, where several nodes share the nest
};

}  // namespace

Nest lower_together(const Graph& graph, const std::vector<std::optional<BufferRef>>& buffers,
                    const std::vector<std::pair<Index, BufferRef>>& writes, const Shape& shape,
                    const Shape& kept) {
  return Lowering(graph, buffers).run(writes, shape, kept);
}

Nest lower(const Graph& graph, const std::vector<std::optional<BufferRef>>& buffers, Index root,
           const BufferRef& destination) {
  return Lowering(graph, buffers).run(root, destination);
}

}  // namespace weft::detail
