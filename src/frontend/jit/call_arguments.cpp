// Evaluates a call's arguments, groups those that overlap, and hashes them.
#include "frontend/jit/call_arguments.hpp"

#include <algorithm>
#include <numeric>

#include "core/layout.hpp"
#include "exec/execute.hpp"
#include "frontend/jit/leaves.hpp"
#include "graph/key_writer.hpp"

namespace weft::detail {

CallArguments::CallArguments(Flat& flat, Swaps swaps)
    : flat_(flat), swaps_(swaps), leaders_(flat.leaves.size()) {
  for (Leaf& leaf : flat.leaves) {
    if (leaf.generator) numbers_now(leaf.generator);
    if (leaf.tensor.storage) check_real(leaf.tensor);
    const Formula& formula = leaf.formula;
    if (!formula || formula->as<node::Argument>() != nullptr) continue;
    if (const auto* input = formula->as<node::Input>()) {
      check_fresh(*input);
      check_real(input->tensor);
      leaf.tensor = input->tensor;
    } else if (!formula->place && formula->shape.empty()) {
      leaf.formula = scalar_at(bytes_now(formula).data(), formula->type);
    } else {
      leaf.tensor = evaluate(formula);
    }
  }
  std::iota(leaders_.begin(), leaders_.end(), 0);
  if (flat.leaves.size() > 1) find_overlaps();
}

void CallArguments::find_overlaps() {
  struct Span {
    std::intptr_t begin;
    std::intptr_t end;
    std::size_t leaf;
  };
  std::vector<Span> spans;
  for (std::size_t i = 0; i < leaders_.size(); ++i) {
    const Tensor& tensor = flat_.leaves[i].tensor;
    if (!tensor.storage || count_of(tensor.layout.shape) == 0) continue;
    const Extent extent = extent_of(tensor.layout);
    const auto address = reinterpret_cast<std::intptr_t>(tensor.address);
    spans.push_back({address + extent.begin, address + extent.end, i});
  }
  std::ranges::sort(spans, {}, &Span::begin);
  for (auto one = spans.begin(); one != spans.end(); ++one) {
    for (auto other = one + 1; other != spans.end() && other->begin < one->end; ++other) {
      if (!may_share(flat_.leaves[one->leaf].tensor, flat_.leaves[other->leaf].tensor)) continue;
      const auto [first, second] = std::minmax({leaders_[one->leaf], leaders_[other->leaf]});
      std::ranges::replace(leaders_, second, first);
    }
  }
}

std::vector<Hash> CallArguments::keys() const {
  std::vector<Hash> all;
  std::size_t next = 0;
  std::size_t plain = 0;
  for (const auto& [leaf_end, plain_end] : flat_.ends) {
    KeyWriter writer;
    writer.add_hash(hash_bytes(flat_.plain.data() + plain, plain_end - plain));
    for (plain = plain_end; next < leaf_end; ++next) {
      const Leaf& leaf = flat_.leaves[next];
      const std::optional<Place> place =
          leaf.tensor.storage ? leaf.tensor.storage->place() : place_of_leaf(leaf);
      if (place) writer.add(place->device.backend(), place->device.number(), place->memory);
      writer.add(place.has_value(), leaf.tensor.layout.type, leaders_[next],
                 leaf.tensor.address - flat_.leaves[leaders_[next]].tensor.address);
      writer.add_list(leaf.tensor.layout.shape);
      writer.add_placement(leaf.tensor);
    }
    all.push_back(writer.hash());
  }
  return all;
}

}  // namespace weft::detail
