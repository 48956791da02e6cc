// Flattens a formula, and hashes its structure.
#include "graph/graph.hpp"

#include <map>

#include "graph/fourier.hpp"

namespace weft::detail {
namespace {

/// How far back to look for another node that reads the same view.
constexpr std::size_t input_search_window = 64;

class KeyWriter {
 public:
  template <class... Words>
  void add(Words... words) {
    (words_.push_back(static_cast<std::int64_t>(words)), ...);
  }
  void add_list(const Shape& list) {
    add(list.size());
    words_.append(list.data(), list.size());
  }
  void add_placement(const Tensor& tensor) {
    add(misalignment(tensor));
    add_list(tensor.layout.strides);
  }

  void operator()(const node::Input& input) { add_placement(input.tensor); }
  void operator()(const node::Extract& part) { add(part.offset); }
  void operator()(const node::Insert& part) { add(part.offset); }
  void operator()(const node::Traced& traced) { add(traced.index); }
  void operator()(const node::Apply& apply) { add(apply.op); }
  void operator()(const node::Reindex& reindex) {
    for (const IndexMap::Source& source : reindex.map.sources)
      add(source.start, source.step, source.axis);
  }
  void operator()(const node::Extend& extend) { add(extend.axis, extend.shift, extend.mode); }
  void operator()(const node::Concatenate& concatenate) { add(concatenate.axis); }
  void operator()(const node::Reduce& reduce) { add(reduce.reduction); }
  void operator()(const node::Check& check) { add(check.extent, check.wraps, check.label); }
  void operator()(const node::Gather& gather) { add(gather.axis); }
  void operator()(const node::Scatter& scatter) { add(scatter.axis, scatter.mode); }
  void operator()(const node::Search& search) { add(search.with_equals); }
  void operator()(const node::Scan& scan) { add(scan.axis, scan.exclusive); }
  void operator()(const node::Sort& sort) { add(sort.gives_positions, sort.descending); }
  void operator()(const node::Draw& draw) { add(draw.distribution); }
  void operator()(const node::Fourier& fourier) {
    add(fourier.kind, fourier.norm, fourier.axis, fourier.rows->hash.low, fourier.rows->hash.high);
  }
  void operator()(const node::LibraryFourier& fourier) {
    add(fourier.kind, fourier.first_axis, fourier.axes);
  }
  void operator()(const node::Argument& /*argument*/) {}
  template <class Action>
  requires std::is_empty_v<Action>
  void operator()(const Action& /*action*/) {}

  Hash hash() const { return hash_bytes(words_.data(), words_.size() * sizeof(std::int64_t)); }

 private:
  SmallVector<std::int64_t, 256> words_;
};

}  // namespace

Graph::Graph(const Formula& root) {
  struct Visit {
    const Formula* formula;
    std::size_t next_operand;
  };
  SmallVector<Visit, 32> path;
  SmallVector<Index, 32> finished;  // operands of the nodes on the path
  std::map<const Node*, Index> shared;

  for (path.push_back({&root, 0}); !path.empty();) {
    const Formula& formula = *path.back().formula;
    const std::size_t count = formula->operands.size();
    if (path.back().next_operand < count) {
      const Formula& operand = formula->operands[path.back().next_operand++];
      const auto known = shared.empty() ? shared.end() : shared.find(operand.get());
      if (known != shared.end()) finished.push_back(known->second);
      else path.push_back({&operand, 0});
      continue;
    }
    path.pop_back();
    Index index = size();
    if (count == 0) {
      index = add_leaf(*formula);
    } else {
      entries_.push_back({formula.get(), static_cast<Index>(operands_.size())});
      operands_.append(finished.end() - count, count);
      checks_ = checks_ || formula->as<node::Check>() != nullptr;
      finished.resize(finished.size() - count);
    }
    finished.push_back(index);
    if (!path.empty() && formula.use_count() > 1) shared.emplace(formula.get(), index);
  }
}

Graph::Index Graph::add_leaf(const Node& node) {
  std::size_t slot = 0;
  if (const auto* input = node.as<node::Input>()) {
    slot = inputs_.size();
    for (std::size_t i = slot - std::min(slot, input_search_window); i < slot; ++i) {
      const node::Input& other = *inputs_[i];
      if (other.tensor.address == input->tensor.address &&
          other.tensor.storage == input->tensor.storage && other.version == input->version &&
          other.tensor.layout == input->tensor.layout) {
        return input_entries_[i];
      }
    }
    inputs_.push_back(input);
    input_entries_.push_back(size());
  } else if (const auto* argument = node.as<node::Argument>()) {
    slot = arguments_.size();
    arguments_.push_back(argument);
  }
  entries_.push_back({&node, static_cast<Index>(slot)});
  return root();
}

Hash Graph::key(const Tensor& result, Device device) const {
  KeyWriter writer;
  writer.add(device.backend(), device.number());
  writer.add_placement(result);
  for (Index index = 0; index < size(); ++index) {
    const Node& node = (*this)[index];
    writer.add(node.action.index() | static_cast<std::size_t>(node.type) << 8 |
               node.operands.size() << 24);
    writer.add_list(node.shape);
    for (const Index operand : operands(index)) writer.add(operand);
    std::visit(writer, node.action);
  }
  return writer.hash();
}

}  // namespace weft::detail
