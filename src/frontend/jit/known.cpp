// Rebuilds part of a trace's graph over the caller's arrays, and caches what is derived from it.
#include "frontend/jit/known.hpp"

#include <algorithm>

#include "exec/execute.hpp"
#include "graph/indexing.hpp"
#include "graph/walk.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

/// More would serve a caller who alternates among more patterns, and hold more memory.
constexpr std::uint64_t max_idle_calls = 8;

bool is_readable_now(const Tensor& tensor) {
  return tensor.address != nullptr && !tensor.storage->versions().is_behind_a_trace(tensor);
}

/// Replaces the parameters in a graph by the arrays and scalars that they stand for. It copies all
/// nodes, because those of the tape must not outlive the recording.
class KnownGraph {
 public:
  KnownGraph(Place place, bool is_exact) : place_(place), is_exact_(is_exact) {}

  /// Null if the value is not known.
  Formula of(const Formula& value) {
    const auto is_opaque = [](const Node& node) {
      const auto* kernel = node.as<node::UserKernel>();
      return node.as<node::Control>() != nullptr || node.as<node::Custom>() != nullptr ||
             (kernel != nullptr && kernel->launch->print_buffer_position);
    };
    const auto visit = [&](const Formula& node, std::span<Formula> operands) -> Formula {
      if (is_opaque(*node) || std::ranges::count(operands, nullptr) > 0) return nullptr;
      if (node->as<node::Mark>() != nullptr) return operands[0];
      if (node->as<node::Parameter>() != nullptr) return of_parameter(node);
      if (node->as<node::Argument>() != nullptr) return varying(node);
      return plain_node(node->action, node->type, node->shape, {operands.begin(), operands.end()});
    };
    return walk<Formula>({value}, is_opaque, visit)[0];
  }

 private:
  Formula of_parameter(const Formula& parameter) {
    for (const Capture& capture : trace_.root().captures) {
      if (capture.parameter == parameter) return checked_leaf(input_of(capture.whole));
    }
    if (const Formula argument = known_.argument(parameter)) {
      known_.has_read_arguments = known_.has_read_arguments || is_exact_;
      return checked_leaf(argument);
    }
    if (const Formula outer = trace_.outer_value(parameter)) {
      if (is_exact_ && std::ranges::count(known_.fixed_imports, parameter) == 0)
        known_.fixed_imports.push_back(parameter);
      return of(outer);
    }
    const auto mapped =
        std::ranges::find(known_.mapped, parameter, &KnownParameters::Mapped::parameter);
    if (mapped == known_.mapped.end()) return nullptr;
    if (!mapped->is_batched) return of(mapped->value);
    const Formula all = is_exact_ || mapped->value->shape[0] == 0 ? nullptr : of(mapped->value);
    return all ? reshape(part_along(all, 0, 0, 1), parameter->shape) : nullptr;
  }

  Formula checked_leaf(const Formula& leaf) const {
    const auto* input = leaf->as<node::Input>();
    if (input == nullptr) return varying(leaf);
    if (!is_readable_now(input->tensor)) return nullptr;
    if (input->tensor.storage->place().device == place_.device) return leaf;
    const Untraced at_once;
    return input_of(evaluate(leaf, place_.device));
  }

  /// A scalar may differ in each call, and must then compile nothing.
  static Formula varying(const Formula& scalar) {
    return plain_node(node::Argument{.bits = scalar->as<node::Argument>()->bits, .varies = true},
                      scalar->type, {}, {});
  }

  Trace& trace_ = *Trace::current();
  KnownParameters& known_ = *trace_.root().known;
  Place place_;
  bool is_exact_;
};

/// A hash of some formulas' elements, which is valid while their arrays exist and are not written.
struct KnownContents {
  Hash hash;
  /// These keep other storages from taking the addresses by which the entry is found.
  std::vector<std::weak_ptr<Storage>> storages;
};

Hash hash_of_contents(const Formulas& formulas, Place place) {
  KeyWriter key;
  for (const Formula& formula : formulas) {
    key.add(formula->type);
    key.add_list(formula->shape);
    const bool is_stored = formula->as<node::Input>() != nullptr;
    key.add_hash(hash_words(
        bytes_now(is_stored ? formula : input_of(execute_together({formula}, place)[0]))));
  }
  return key.hash();
}

/// Reads the elements only if the formulas, or the versions of their arrays, are new.
Hash contents_of(const Formulas& formulas, Place place, const DerivedCache& call) {
  KnownContents contents;
  const auto identify = [&](const Formula& node, std::span<Hash> operands) {
    KeyWriter key;
    key.add_node(*node);
    key.add_value(*node);
    for (const Hash& operand : operands) key.add_hash(operand);
    if (const auto* input = node->as<node::Input>()) {
      const Storage& storage = *input->tensor.storage;
      contents.storages.emplace_back(input->tensor.storage);
      // A write through a pointer leaves the version as it is.
      key.add(reinterpret_cast<std::intptr_t>(&storage),
              reinterpret_cast<std::intptr_t>(input->tensor.address), input->version,
              storage.is_exposed || storage.is_borrowed() ? call.number : 0);
    }
    return key.hash();
  };
  const Hash identity = hash_words(walk<Hash>(formulas, {}, identify));
  DerivedValue found = call.store.find(identity);
  if (!found) {
    contents.hash = hash_of_contents(formulas, place);
    found = call.store.insert(identity, std::make_shared<const KnownContents>(std::move(contents)));
  }
  return static_cast<const KnownContents*>(found.get())->hash;
}

}  // namespace

DerivedValue DerivedStore::find(const Hash& key) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(key);
  if (found == entries_.end()) return nullptr;
  found->second.last_call = calls_;
  return found->second.value;
}

DerivedValue DerivedStore::insert(const Hash& key, DerivedValue value) {
  // Freeing a value may wait for a device, so that happens after the lock is released.
  std::vector<DerivedValue> freed;
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [&](const auto& it) {
    const bool is_idle = it.second.last_call + max_idle_calls < calls_;
    if (is_idle) freed.push_back(it.second.value);
    return is_idle;
  });
  return entries_.emplace(key, Entry{std::move(value), calls_}).first->second.value;
}

Tensor capturable(const Formula& formula, Place place) {
  Tensor made = evaluate(formula, place);
  made.storage->set_form(made.address, made.layout.type, made.layout.shape);
  return made;
}

Formula example_of(const Formula& formula, Place place) {
  return KnownGraph(place, false).of(Trace::current()->resolve(formula));
}

DerivedValue derived_untyped(const Hash& purpose, const Formulas& sources, Place place,
                             const char* operation,
                             Callback<DerivedValue(const Formulas&)> derive) {
  Trace& trace = *Trace::current();
  trace.root().needs_rerun = true;
  Formulas known;
  for (const Formula& source : sources) {
    if (known.emplace_back(KnownGraph(place, true).of(trace.resolve(source)))) continue;
    throw TraceError(
        text("{}: the size of its result depends on the positions of the entries, which are not "
             "known while tracing: they come from a loop, a branch, a custom derivative, a "
             "Generator, a batch of vmap, a captured array that the function has written, or an "
             "argument under XLA. Make a matrix with those positions outside, capture it, and give "
             "it values by with_data.",
             operation));
  }
  DerivedCache& call = trace.root().known->derived;
  const Untraced at_once;
  KeyWriter key;
  key.add_hash(purpose);
  key.add_hash(contents_of(known, place, call));
  key.add(place.device.backend(), place.device.number());
  DerivedValue& value = call.values[key.hash()];
  if (!value) value = call.store.find(key.hash());
  if (value) return value;
  for (Formula& source : known) {
    if (source->as<node::Input>() == nullptr)
      source = input_of(execute_together({source}, place)[0]);
  }
  return value = call.store.insert(key.hash(), derive(known));
}

DerivedValue once_in_call_untyped(const void* owner, Callback<DerivedValue(std::uint64_t)> make) {
  DerivedCache& call = Trace::current()->root().known->derived;
  const Untraced at_once;
  DerivedValue& value = call.values[{reinterpret_cast<std::uintptr_t>(owner), 0}];
  if (!value) value = make(call.number);
  return value;
}

}  // namespace weft::detail
