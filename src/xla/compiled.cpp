// Traces a function for arrays that are dense and distinct.
#include "xla/compiled.hpp"

#include <algorithm>

#include "core/layout.hpp"
#include "frontend/jit/leaves.hpp"
#include "support/text.hpp"

namespace weft::detail::xla {
namespace {

/// The same arguments, with a storage of no bytes for each array.
Flat without_elements(Flat flat) {
  for (Leaf& leaf : flat.leaves) {
    if (leaf.generator) leaf.generator = copy_generator(leaf.generator);
    if (!holds_array(leaf)) continue;
    const auto storage =
        std::make_shared<Storage>(place_of_leaf(leaf).value_or(default_device()), std::size_t{0});
    leaf = leaf_of(leaf.kind,
                   {storage, nullptr, dense_layout(type_of_leaf(leaf), shape_of_leaf(leaf))});
  }
  return flat;
}

/// A formula that was `put`, or kept as a result, is rebuilt as an Array, and so may be written.
void settle_kinds(Flat& flat, Body rebuild) {
  Leaves rebuilt;
  record_checked({"compile", Subject::Language::arrays}, CallArguments(flat),
                 [&](const Leaf* given) {
                   Outcome outcome = rebuild(given);
                   rebuilt = outcome.arguments.leaves;
                   return outcome;
                 });
  for (std::size_t i = 0; i < rebuilt.size(); ++i) {
    Leaf& leaf = flat.leaves[i];
    if (leaf.tensor.storage) leaf = leaf_of(rebuilt[i].kind, leaf.tensor);
  }
}

int devices_for(const Flat& arguments, const CallShardings& shardings) {
  int devices = shardings.result ? shardings.result->mesh().size() : 1;
  for (const auto& it : shardings.arguments) devices = std::max(devices, it.mesh().size());
  for (const Leaf& leaf : arguments.leaves) {
    if (const Shards* shards = shards_of(leaf))
      devices = std::max(devices, shards->tiling.devices());
  }
  return devices;
}

/// One for each leaf.
std::vector<Tiling> tilings_for(const Flat& arguments, const CallShardings& shardings,
                                int devices) {
  if (!shardings.arguments.empty() && shardings.arguments.size() != arguments.ends.size()) {
    throw ShapeError(
        text("compile: there are {} shardings for {} arguments. Sharding() leaves one whole.",
             shardings.arguments.size(), arguments.ends.size()));
  }
  std::vector<Tiling> tilings;
  for (std::size_t argument = 0; argument < arguments.ends.size(); ++argument) {
    while (tilings.size() < arguments.ends[argument][0]) {
      const Leaf& leaf = arguments.leaves[tilings.size()];
      const Shards* shards = shards_of(leaf);
      if (!shardings.arguments.empty())
        tilings.emplace_back(shape_of_leaf(leaf), devices, shardings.arguments[argument]);
      else if (shards == nullptr) tilings.emplace_back(shape_of_leaf(leaf), devices);
      else tilings.push_back(shards->tiling);
      if (tilings.back().devices() != devices) {
        throw PlaceError(
            text("compile: argument {} is {}, and the function runs on {}. Put it with "
                 "Sharding(mesh), which is whole on each.",
                 argument + 1, tilings.back().described(), devices));
      }
    }
  }
  return tilings;
}

}  // namespace

Compiled::Compiled(Placement where, const TracedFunction& function, Flat arguments, Body body)
    : placement(std::move(where)),
      model(std::move(arguments)),
      cache_(make_trace_cache(function)),
      text_(module_of(prepare(body)).text) {}

TracedCall Compiled::prepare(Body body) const {
  const auto compile = [&](const Recorded& recorded, const std::vector<bool>& varies) {
    const auto made = std::make_shared<const Module>(placement, recorded, varies);
    return CompiledCode{made, made->text.size()};
  };
  Flat arguments = model;
  return prepare_call(*cache_, nullptr, CallArguments(arguments), body, compile);
}

std::shared_ptr<const Compiled> compile(const std::shared_ptr<Engine>& engine,
                                        const TracedFunction& function, Flat& arguments, Body body,
                                        Body rebuild, const CallShardings& shardings) {
  if (is_tracing()) throw TraceError("compile: it cannot be called while tracing.");
  const int devices = devices_for(arguments, shardings);
  engine->devices(devices);
  Flat model = without_elements(arguments);
  const auto is_kept_formula = [](const Leaf& it) {
    return it.formula && shards_of(it) != nullptr;
  };
  if (std::ranges::any_of(arguments.leaves, is_kept_formula)) settle_kinds(model, rebuild);
  return std::make_shared<Compiled>(
      Placement{engine, devices, tilings_for(arguments, shardings, devices), shardings.result},
      function, std::move(model), body);
}

const std::string& text_of(const Compiled& compiled) { return compiled.text(); }

}  // namespace weft::detail::xla
