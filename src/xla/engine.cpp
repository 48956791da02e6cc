// Makes a client, and finds its devices.
#include "xla/engine.hpp"

#include "support/text.hpp"

namespace weft {
namespace detail::xla {
namespace {

PJRT_NamedValue named_value(const weft::xla::Options::value_type& option) {
  const auto& [name, value] = option;
  PJRT_NamedValue named{};
  named.struct_size = PJRT_NamedValue_STRUCT_SIZE;
  named.name = name.data();
  named.name_size = name.size();
  named.value_size = 1;
  if (const auto* truth = std::get_if<bool>(&value)) {
    named.type = PJRT_NamedValue_kBool;
    named.bool_value = *truth;
  } else if (const auto* integer = std::get_if<std::int64_t>(&value)) {
    named.type = PJRT_NamedValue_kInt64;
    named.int64_value = *integer;
  } else if (const auto* real = std::get_if<double>(&value)) {
    named.type = PJRT_NamedValue_kFloat;
    named.float_value = static_cast<float>(*real);
  } else if (const auto* words = std::get_if<std::string>(&value)) {
    named.type = PJRT_NamedValue_kString;
    named.string_value = words->data();
    named.value_size = words->size();
  } else {
    const auto& list = std::get<std::vector<std::int64_t>>(value);
    named.type = PJRT_NamedValue_kInt64List;
    named.int64_array_value = list.data();
    named.value_size = list.size();
  }
  return named;
}

PJRT_Client* new_client(const Plugin& plugin, const weft::xla::Options& options) {
  std::vector<PJRT_NamedValue> values;
  for (const auto& option : options) values.push_back(named_value(option));
  Padded<PJRT_Client_Create_Args> arguments;
  arguments.create_options = values.data();
  arguments.num_options = values.size();
  PJRT_Error* error = nullptr;
  try {
    error = plugin->PJRT_Client_Create(&arguments);
  } catch (const std::exception& thrown) {
    throw Error(
        text("XLA failed to make a client: {}. Is an option of the wrong type?", thrown.what()));
  }
  plugin.check(error, "make a client");
  return arguments.client;
}

}  // namespace

Engine::Engine(const std::string& path, const weft::xla::Options& options)
    : plugin(path), client(new_client(plugin, options)) {}

Engine::~Engine() {
  Padded<PJRT_Client_Destroy_Args> arguments;
  arguments.client = client;
  plugin.ignore(plugin->PJRT_Client_Destroy(&arguments));
}

std::string Engine::platform() const {
  Padded<PJRT_Client_PlatformName_Args> arguments;
  arguments.client = client;
  plugin.check(plugin->PJRT_Client_PlatformName(&arguments), "name its platform");
  return {arguments.platform_name, arguments.platform_name_size};
}

int Engine::device_count() const {
  Padded<PJRT_Client_AddressableDevices_Args> arguments;
  arguments.client = client;
  plugin.check(plugin->PJRT_Client_AddressableDevices(&arguments), "list its devices");
  return static_cast<int>(arguments.num_addressable_devices);
}

std::vector<PJRT_Device*> Engine::devices(int count) const {
  if (count > device_count())
    throw PlaceError(
        text("xla: the mesh has {} devices, and the client {}.", count, device_count()));
  std::vector<int> numbers(count);
  Padded<PJRT_Client_DefaultDeviceAssignment_Args> assignment;
  assignment.client = client;
  assignment.num_replicas = 1;
  assignment.num_partitions = count;
  assignment.default_assignment_size = numbers.size();
  assignment.default_assignment = numbers.data();
  plugin.check(plugin->PJRT_Client_DefaultDeviceAssignment(&assignment), "choose devices");
  std::vector<PJRT_Device*> found;
  for (const int number : numbers) {
    Padded<PJRT_Client_LookupDevice_Args> lookup;
    lookup.client = client;
    lookup.id = number;
    plugin.check(plugin->PJRT_Client_LookupDevice(&lookup), "find a device");
    found.push_back(lookup.device);
  }
  return found;
}

}  // namespace detail::xla

namespace xla {

Client::Client(const std::string& plugin_path, const Options& options)
    : engine_(std::make_shared<detail::xla::Engine>(plugin_path, options)) {}

std::string Client::platform() const { return engine_->platform(); }
int Client::device_count() const { return engine_->device_count(); }

}  // namespace xla
}  // namespace weft
