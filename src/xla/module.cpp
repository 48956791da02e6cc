// Compiles one recording with XLA, and runs it.
#include "xla/module.hpp"

#include <algorithm>
#include <cstring>

#include "core/reports.hpp"
#include "graph/literals.hpp"
#include "passes/simplify.hpp"
#include "stablehlo/stablehlo.hpp"
#include "xla/compile_options.hpp"

namespace weft::detail::xla {
namespace {

using Among = Recorded::Location::Among;

std::vector<std::string> attributes_of(const std::vector<Module::Slot>& slots,
                                       std::set<std::string>& meshes) {
  std::vector<std::string> all;
  all.reserve(slots.size());
  for (const Module::Slot& slot : slots) {
    meshes.insert(slot.tiling.mesh());
    all.push_back(
        slot.tiling.attribute(exported_layout(slot.type, slot.tiling.shape()).shape.rank()));
  }
  return all;
}

}  // namespace

Module::Module(const Placement& placement, const Recorded& recorded,
               const std::vector<bool>& varies)
    : engine(placement.engine), devices_(placement.devices) {
  require_stateless(recorded, "compile");
  const std::vector<Tiling>& tilings = placement.tilings;
  const std::optional<weft::xla::Sharding>& of_result = placement.of_result;
  const Function function = with_literals_as_parameters(
      simplified(with_kernels_as_formulas(with_run_time_literals(recorded.function, varies))),
      literals);
  for (const Formula& it : function.parameters) {
    const std::size_t number = parameters.size();
    const Recorded::Location at = number < recorded.sources.size()
                                      ? recorded.sources[number]
                                      : Recorded::Location{Among::captures, 0};
    parameters.push_back(
        {at, it->type,
         at.among == Among::arguments ? tilings[at.index] : Tiling(it->shape, devices_)});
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
  const Function checked = with_status(function);
  if (checked.results.size() > results.size())
    status_.emplace(Slot{{Among::results, 0}, Type::u64, Tiling({}, devices_)});
  hlo::Shardings shardings;
  if (devices_ > 1) {
    shardings.parameters = attributes_of(parameters, shardings.meshes);
    shardings.results = attributes_of(outputs(), shardings.meshes);
  }
  text = stablehlo_of(checked, shardings);
  load();
}

std::vector<Module::Slot> Module::outputs() const {
  std::vector<Slot> all = results;
  if (status_) all.push_back(*status_);
  return all;
}

void Module::load() {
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

Module::~Module() {
  Padded<PJRT_LoadedExecutable_Destroy_Args> arguments;
  arguments.executable = executable_;
  engine->plugin.ignore(engine->plugin->PJRT_LoadedExecutable_Destroy(&arguments));
}

std::vector<std::unique_ptr<Shards>> Module::execute(
    const std::vector<const Shards*>& given) const {
  const Plugin& plugin = engine->plugin;
  std::vector<std::unique_ptr<Shards>> made;
  made.reserve(results.size() + 1);
  for (const Slot& slot : outputs())
    made.push_back(std::make_unique<Shards>(engine, slot.type, slot.tiling));

  // Each device's list is its arguments, and then room for its results.
  std::vector<std::vector<PJRT_Buffer*>> lists(devices_);
  std::vector<PJRT_Buffer* const*> inputs;
  std::vector<PJRT_Buffer**> rooms;
  for (int device = 0; device < devices_; ++device) {
    for (const Shards* shards : given) lists[device].push_back(shards->buffers[device]);
    lists[device].resize(given.size() + made.size());
    inputs.push_back(lists[device].data());
    rooms.push_back(lists[device].data() + given.size());
  }
  std::vector<PJRT_Event*> done(devices_);
  Padded<PJRT_ExecuteOptions> options;
  Padded<PJRT_LoadedExecutable_Execute_Args> arguments;
  arguments.executable = executable_;
  arguments.options = &options;
  arguments.argument_lists = inputs.data();
  arguments.num_devices = lists.size();
  arguments.num_args = given.size();
  arguments.output_lists = rooms.data();
  arguments.device_complete_events = done.data();

  const std::lock_guard lock(engine->running);
  PJRT_Error* failure = plugin->PJRT_LoadedExecutable_Execute(&arguments);
  for (int device = 0; device < devices_; ++device) {
    for (std::size_t i = 0; i < made.size(); ++i) made[i]->buffers[device] = rooms[device][i];
    PJRT_Error* error = plugin.await(done[device]);
    if (failure == nullptr) failure = error;
    else plugin.ignore(error);
  }
  plugin.check(failure, "run the function");
  if (status_) {
    std::uint64_t status = 0;
    std::memcpy(&status, made.back()->download(cpu()).address, sizeof status);
    if (status != 0) throw_fault(status);
    made.pop_back();
  }
  return made;
}

}  // namespace weft::detail::xla
