// Collects the words that distinguish nodes, for hashing or comparison.
#pragma once

#include <typeinfo>

#include "graph/function.hpp"
#include "graph/graph.hpp"
#include "graph/op_def.hpp"

namespace weft::detail {

class KeyWriter {
 public:
  template <class... Words>
  void add(Words... words) {
    const std::int64_t all[] = {static_cast<std::int64_t>(words)...};
    words_.append(all, sizeof...(words));
  }
  void add_list(const Shape& list) {
    add(list.size());
    words_.append(list.data(), list.size());
  }
  void add_placement(const Tensor& tensor) {
    add(misalignment(tensor));
    add_list(tensor.layout.strides);
  }

  void add_hash(const Hash& hash) { add(hash.low, hash.high); }
  void add_op(const OpDef& op) {
    add(reinterpret_cast<std::intptr_t>(&typeid(op)));
    op.write_attributes(*this);
  }
  /// Adds the node's kind, type, shape and number of operands.
  void add_outline(const Node& node) {
    add(node.action.index() | static_cast<std::size_t>(node.type) << 8 |
        node.operands.size() << 40);
    add_list(node.shape);
  }
  /// Adds everything about the node except its operands and the value of a scalar.
  void add_node(const Node& node) {
    add_outline(node);
    std::visit(*this, node.action);
  }
  void add_value(const Node& node) {
    if (const auto* argument = node.as<node::Argument>())
      add_literal(argument->literal, hash_words(argument->bits));
  }
  void add_literal(const RunTimeLiteral& literal, const Hash& value) {
    add_hash(literal ? Hash{*literal, 0} : value);
  }

  void operator()(const node::Input& input) { add_placement(input.tensor); }
  void operator()(const node::ParameterView& view) {
    add(view.source, view.offset, view.misalignment);
    add_list(view.layout.strides);
  }
  void operator()(const node::Extract& part) { add(part.offset); }
  void operator()(const node::Insert& part) { add(part.offset); }
  void operator()(const node::Traced& traced) { add(traced.index); }
  void operator()(const node::Apply& apply) { add(apply.op); }
  void operator()(const node::Reindex& reindex) { add_map(reindex.map); }
  void operator()(const node::Update& update) { add_map(update.map); }
  void operator()(const node::Extend& extend) { add(extend.axis, extend.shift, extend.mode); }
  void operator()(const node::Concatenate& concatenate) { add(concatenate.axis); }
  void operator()(const node::Reduce& reduce) { add(reduce.reduction); }
  void operator()(const node::Check& check) { add(check.extent, check.wraps, check.label); }
  void operator()(const node::Gather& gather) { add(gather.axis); }
  void operator()(const node::Scatter& scatter) {
    add(scatter.axis, scatter.mode, scatter.window ? scatter.window->offset : -1);
    if (!scatter.window) return;
    add_list(scatter.window->shape);
    add_list(scatter.window->strides);
  }
  void operator()(const node::Search& search) { add(search.with_equals); }
  void operator()(const node::Scan& scan) { add(scan.axis, scan.exclusive); }
  void operator()(const node::Draw& draw) { add(draw.distribution); }
  void operator()(const node::Primitive& primitive) { add_op(*primitive.op); }
  void operator()(const node::Constant& constant) { add_literal(constant.literal, constant.hash); }
  void operator()(const node::Mark& mark) { add(mark.stops); }
  void operator()(const node::Recurrence& recurrence) { add(recurrence.axis); }
  void operator()(const node::GetResult& picked) { add(picked.index); }
  void operator()(const node::UserKernel& user) {
    const KernelLaunch& launch = *user.launch;
    add_hash(launch.structure);
    add_hash(launch.code);
    for (std::size_t i = 0; i < launch.literals.size(); ++i)
      add_literal(launch.run_time_literal(i), hash_words(launch.literals[i]));
  }
  void operator()(const node::Control& control) { add_hash(control.flow->hash); }
  void operator()(const node::Custom& custom) { add_hash(hash_of(custom.rule->backward)); }
  void operator()(const node::Parameter& /*parameter*/) {}
  void operator()(const node::Argument& /*argument*/) {}
  template <class Action>
  requires std::is_empty_v<Action>
  void operator()(const Action& /*action*/) {}

  std::span<const std::int64_t> words() const { return words_; }
  Hash hash() const { return hash_words(words_); }

 private:
  void add_map(const IndexMap& map) {
    for (const IndexMap::Source& source : map.sources) add(source.start, source.step, source.axis);
  }

  SmallVector<std::int64_t, 256> words_;
};

}  // namespace weft::detail
