// Traces a function for arrays that are dense and distinct, and has XLA compile it.
#include "xla/compiled.hpp"

#include <algorithm>

#include "base/layout.hpp"
#include "base/text.hpp"
#include "hlo/stablehlo.hpp"
#include "jit/leaves.hpp"
#include "xla/compile_options.hpp"

namespace weft::detail::xla {
namespace {

using Among = Recorded::Location::Among;

std::vector<std::string> attributes_of(const std::vector<Compiled::Slot>& slots,
                                       std::set<std::string>& meshes) {
  std::vector<std::string> all;
  all.reserve(slots.size());
  for (const Compiled::Slot& slot : slots) {
    meshes.insert(slot.tiling.mesh());
    all.push_back(
        slot.tiling.attribute(exported_layout(slot.type, slot.tiling.shape()).shape.rank()));
  }
  return all;
}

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

/// A formula that was put, or kept as a result, is an Array in its tree, and may be written.
void settle_kinds(Flat& flat, Body rebuild) {
  Leaves rebuilt;
  record(CallArguments(flat), [&](const Leaf* given) {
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

Compiled::Compiled(std::shared_ptr<Engine> owner, Flat arguments, Body body,
                   const std::vector<Tiling>& tilings, int device_count,
                   const std::optional<weft::xla::Sharding>& of_result)
    : engine(std::move(owner)), model(std::move(arguments)), devices_(device_count) {
  const Recorded recorded = record(CallArguments(model), body);
  const Function function = stateless(recorded, "compile");
  for (const Formula& it : function.parameters) {
    const Recorded::Location& at = recorded.sources[parameters.size()];
    parameters.push_back({at, it->type, tilings[at.index]});
  }
  const auto tiling_of = [&](const Recorded::Location& at, const Shape& shape) {
    if (at.among == Among::results && of_result) return Tiling(shape, devices_, *of_result);
    if (at.among == Among::arguments && tilings[at.index].shape() == shape)
      return tilings[at.index];
    const auto like = std::ranges::find(tilings, shape, &Tiling::shape);
    return like != tilings.end() ? *like : Tiling(shape, devices_);
  };
  for (const Formula& it : function.results) {
    const Recorded::Sink& sink = recorded.sinks[results.size()];
    results.push_back({sink.location, it->type, tiling_of(sink.location, it->shape), sink.place});
  }
  bare_results.flat.leaves = recorded.results;
  bare_results.flat.plain = recorded.plain_results;
  bare_results.builder = recorded.builder;
  emptied = recorded.emptied;
  hlo::Shardings shardings;
  if (devices_ > 1) {
    shardings.parameters = attributes_of(parameters, shardings.meshes);
    shardings.results = attributes_of(results, shardings.meshes);
  }
  text = stablehlo_of(function, shardings);
  load();
}

void Compiled::load() {
  const std::string_view format = "mlir";
  Padded<PJRT_Program> program;
  program.code = text.data();
  program.code_size = text.size();
  program.format = format.data();
  program.format_size = format.size();
  const std::string options = compile_options(engine->platform(), devices_);
  Padded<PJRT_Client_Compile_Args> arguments;
  arguments.client = engine->client;
  arguments.program = &program;
  arguments.compile_options = options.data();
  arguments.compile_options_size = options.size();
  engine->plugin.check(engine->plugin->PJRT_Client_Compile(&arguments),
                       "compile the function (to_stablehlo shows what it was given)");
  executable_ = arguments.executable;
}

Compiled::~Compiled() {
  Padded<PJRT_LoadedExecutable_Destroy_Args> arguments;
  arguments.executable = executable_;
  engine->plugin.ignore(engine->plugin->PJRT_LoadedExecutable_Destroy(&arguments));
}

std::vector<std::unique_ptr<Shards>> Compiled::execute(
    const std::vector<const Shards*>& given) const {
  const Plugin& plugin = engine->plugin;
  std::vector<std::unique_ptr<Shards>> made;
  made.reserve(results.size());
  for (const Slot& slot : results)
    made.push_back(std::make_unique<Shards>(engine, slot.type, slot.tiling));

  // Each device's list is its arguments, and then room for its results.
  std::vector<std::vector<PJRT_Buffer*>> lists(devices_);
  std::vector<PJRT_Buffer* const*> inputs;
  std::vector<PJRT_Buffer**> outputs;
  for (int device = 0; device < devices_; ++device) {
    for (const Shards* shards : given) lists[device].push_back(shards->buffers[device]);
    lists[device].resize(given.size() + made.size());
    inputs.push_back(lists[device].data());
    outputs.push_back(lists[device].data() + given.size());
  }
  std::vector<PJRT_Event*> done(devices_);
  Padded<PJRT_ExecuteOptions> options;
  Padded<PJRT_LoadedExecutable_Execute_Args> arguments;
  arguments.executable = executable_;
  arguments.options = &options;
  arguments.argument_lists = inputs.data();
  arguments.num_devices = lists.size();
  arguments.num_args = given.size();
  arguments.output_lists = outputs.data();
  arguments.device_complete_events = done.data();

  const std::lock_guard lock(engine->running);
  PJRT_Error* failure = plugin->PJRT_LoadedExecutable_Execute(&arguments);
  for (int device = 0; device < devices_; ++device) {
    for (std::size_t i = 0; i < made.size(); ++i) made[i]->buffers[device] = outputs[device][i];
    PJRT_Error* error = plugin.await(done[device]);
    if (failure == nullptr) failure = error;
    else plugin.ignore(error);
  }
  plugin.check(failure, "run the function");
  return made;
}

std::shared_ptr<const Compiled> compile(const std::shared_ptr<Engine>& engine, Flat& arguments,
                                        Body body, Body rebuild, const CallShardings& shardings) {
  if (is_tracing()) throw TraceError("compile: it cannot be called while tracing.");
  const int devices = devices_for(arguments, shardings);
  engine->devices(devices);
  Flat model = without_elements(arguments);
  const auto is_kept_formula = [](const Leaf& it) {
    return it.formula && shards_of(it) != nullptr;
  };
  if (std::ranges::any_of(arguments.leaves, is_kept_formula)) settle_kinds(model, rebuild);
  return std::make_shared<Compiled>(engine, std::move(model), body,
                                    tilings_for(arguments, shardings, devices), devices,
                                    shardings.result);
}

const std::string& text_of(const Compiled& compiled) { return compiled.text; }

}  // namespace weft::detail::xla
