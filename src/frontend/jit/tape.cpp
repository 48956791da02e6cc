// Compares a recording's steps with those on the tape.
#include "frontend/jit/tape.hpp"

#include <algorithm>

namespace weft::detail {
namespace {

/// A function keeps its tape between calls, so a longer one is retired. A higher limit would speed
/// up the recording of larger functions, and hold more memory. This allows about 100,000
/// operations.
constexpr std::size_t max_tape_words = 1 << 20;
/// The same for the elements of its constant arrays, which take longer to copy than to record.
constexpr std::size_t max_constant_bytes = 1 << 20;

/// The two nodes must be equal in everything else.
bool have_same_literals(const Node& a, const Node& b) {
  if (const auto* scalar = a.as<node::Argument>())
    return scalar->bits == b.as<node::Argument>()->bits;
  if (const auto* constant = a.as<node::Constant>())
    return constant->hash == b.as<node::Constant>()->hash;
  const auto* user = a.as<node::UserKernel>();
  return user == nullptr || user->launch->literals == b.as<node::UserKernel>()->launch->literals;
}

}  // namespace

void TraceTape::rewind() {
  next_ = 0;
  constant_bytes_ = 0;
  is_active_ = true;
  has_new_literals_ = false;
}

bool TraceTape::finish() {
  truncate();
  return is_active_;
}

void TraceTape::depend_on_literals() {
  if (has_new_literals_) truncate();
}

const TraceTape::Entry* TraceTape::match(const Key& key, Nodes inputs) {
  if (next_ == entries_.size()) return nullptr;
  const Entry& entry = entries_[next_];
  if (std::ranges::equal(key.words(), std::span(words_).subspan(entry.first_word, entry.words)) &&
      std::ranges::equal(inputs, Nodes(nodes_).subspan(entry.first_node, entry.inputs))) {
    ++next_;
    return &entry;
  }
  truncate();
  return nullptr;
}

void TraceTape::append(const Key& key, Nodes inputs, Nodes outputs, const Hash& structure) {
  const auto size = [](const auto& list) { return static_cast<std::uint32_t>(list.size()); };
  entries_.push_back(
      {size(words_), size(key.words()), size(nodes_), size(inputs), size(outputs), structure});
  words_.insert(words_.end(), key.words().begin(), key.words().end());
  nodes_.insert(nodes_.end(), inputs.begin(), inputs.end());
  nodes_.insert(nodes_.end(), outputs.begin(), outputs.end());
  next_ = entries_.size();
  if (words_.size() > max_tape_words) retire();
}

void TraceTape::truncate() {
  if (next_ == entries_.size()) return;
  words_.resize(entries_[next_].first_word);
  nodes_.resize(entries_[next_].first_node);
  entries_.resize(next_);
}

Formula TraceTape::node_like(const Node& model, Nodes operands) {
  if (const auto* constant = model.as<node::Constant>()) constant_bytes_ += constant->bytes->size();
  if (constant_bytes_ > max_constant_bytes) retire();
  Key key(Step::node);
  if (const auto* user = model.as<node::UserKernel>()) {
    key.add_hash(user->launch->structure);
    key.add_hash(user->launch->code);
  } else if (model.as<node::Argument>() != nullptr || model.as<node::Constant>() != nullptr) {
    key.add_outline(model);
  } else {
    key.add_node(model);
  }
  Formula made = step(key, operands, [&] {
    return plain_node(model.action, model.type, model.shape, {operands.begin(), operands.end()});
  });
  if (!have_same_literals(model, *made)) {
    const_cast<Node&>(*made).action = model.action;
    has_new_literals_ = true;
  }
  return made;
}

FunctionFingerprint TraceTape::fingerprint(const Function& function) {
  const Key key(Step::fingerprint, function.parameters.size(), function.results.size());
  const Formulas inputs = function.parameters_and_roots();
  if (const Entry* entry = is_active_ ? match(key, inputs) : nullptr)
    return fingerprint_of(entry->structure, outputs_of(*entry));
  Formulas literals;
  const Hash structure = structure_of(function, literals);
  if (is_active_) append(key, inputs, literals, structure);
  return fingerprint_of(structure, literals);
}

}  // namespace weft::detail
