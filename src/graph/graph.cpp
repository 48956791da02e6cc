// Flattens a formula, and hashes its structure.
#include "graph/graph.hpp"

#include <map>

#include "graph/key_writer.hpp"

namespace weft::detail {
namespace {

/// How many earlier inputs are searched for one that reads the same view. Merging those saves
/// loads, and the bound keeps the search linear.
constexpr std::size_t input_search_window = 64;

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
  } else if (node.as<node::Parameter>() != nullptr) {
    throw_escaped();
  }
  entries_.push_back({&node, static_cast<Index>(slot)});
  return root();
}

Hash Graph::key(const Tensor& result, Device device) const {
  KeyWriter writer;
  writer.add(device.backend(), device.number());
  writer.add_placement(result);
  for (Index index = 0; index < size(); ++index) {
    writer.add_node((*this)[index]);
    for (const Index operand : operands(index)) writer.add(operand);
  }
  return writer.hash();
}

}  // namespace weft::detail
