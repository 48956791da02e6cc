// The batching rule of each core kind of array node.
#include "graph/bisection.hpp"
#include "graph/term.hpp"
#include "passes/batching/batching.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

class ArrayBatchRules {
 public:
  explicit ArrayBatchRules(const BatchStep& step)
      : step_(step), node_(*step.node), in_(step.operands) {}

  template <class Action>
  Formula operator()(const Action& action) const {
    if (!is_pointwise(node_)) throw_bug("a node that is batched has no rule for that");
    return made(action, aligned_operands());
  }
  /// An annotation stands for its first operand, which must therefore have the whole shape.
  Formula operator()(const node::Apply& apply) const {
    Formulas operands = aligned_operands();
    if (is_annotation(apply.op)) operands[0] = broadcast(operands[0], step_.shape(), "vmap");
    return made(apply, operands);
  }
  /// An inactive replica's index becomes 0.
  Formula operator()(const node::Check& check) const {
    if (!step_.active) return made(check, in_);
    return made(check, {chosen_by_replica(step_.active, {in_[0], true},
                                          {scalar(0, in_[0]->type, "vmap")})});
  }

  Formula operator()(const node::Mark& mark) const { return made(mark, in_); }
  Formula operator()(const node::Reshape& reshape) const { return made(reshape, in_); }
  Formula operator()(const node::Reduce& reduce) const { return made(reduce, in_); }
  Formula operator()(const node::Reindex& moved) const {
    return made(node::Reindex{for_each_replica(moved.map)}, in_);
  }
  Formula operator()(const node::Update& update) const {
    return made(node::Update{for_each_replica(update.map)}, stacked_operands());
  }

  Formula operator()(const node::Extend& extend) const { return along_next_axis(extend); }
  Formula operator()(const node::Concatenate& joined) const { return along_next_axis(joined); }
  Formula operator()(const node::Scatter& scatter) const { return along_next_axis(scatter); }
  Formula operator()(const node::Recurrence& recurrence) const {
    return along_next_axis(recurrence);
  }

  /// Along the first axis, the new axis is just one more of the positions'. A shared source then
  /// needs no copies, and neither does its cotangent.
  Formula operator()(const node::Gather& gather) const {
    return gather.axis == 0 && !step_.is_batched[0] ? made(gather, in_) : along_next_axis(gather);
  }

  Formula operator()(const node::Search& search) const {
    if (!step_.is_batched[0]) return made(search, in_);
    return search_by_gathers(in_[0], step_.batched(1), search.with_equals);
  }

  /// Its start is always a plain number.
  Formula operator()(const node::Scan& scan) const {
    if (step_.is_batched[1]) {
      throw Unsupported(
          "vmap: the operation of a scan captures a value that differs between replicas. Make that "
          "value a field of the elements.");
    }
    return made(node::Scan{scan.axis + 1, scan.exclusive}, in_);
  }

 private:
  Formula made(node::Action action, Formulas operands) const {
    return plain_node(std::move(action), node_.type, step_.shape(), std::move(operands));
  }

  template <class Action>
  Formula along_next_axis(Action action) const {
    ++action.axis;
    return made(action, stacked_operands());
  }

  Formulas stacked_operands() const {
    Formulas operands;
    for (std::size_t i = 0; i < in_.size(); ++i) operands.push_back(step_.batched(i));
    return operands;
  }

  Formulas aligned_operands() const {
    Formulas operands = in_;
    for (std::size_t i = 0; i < in_.size(); ++i) {
      if (step_.is_batched[i]) operands[i] = aligned_to(in_[i], node_.shape.rank() + 1);
    }
    return operands;
  }

  IndexMap for_each_replica(const IndexMap& map) const {
    IndexMap all{stacked_shape(step_.count, map.shape), {}};
    all.sources.push_back({0, 1, 0});
    for (const IndexMap::Source& it : map.sources)
      all.sources.push_back({it.start, it.step, it.step != 0 ? it.axis + 1 : 0});
    return all;
  }

  const BatchStep& step_;
  const Node& node_;
  const Formulas& in_;
};

}  // namespace

Formula batch_array_node(const BatchStep& step) {
  return std::visit(ArrayBatchRules(step), step.node->action);
}

}  // namespace weft::detail
