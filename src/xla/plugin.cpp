// Loads a plugin, and turns its errors into Weft's.
#include "xla/plugin.hpp"

#include <dlfcn.h>

#include <set>

#include "support/fork.hpp"
#include "support/text.hpp"

namespace weft::detail::xla {
namespace {

/// The oldest version whose structs have the members that Weft sets, at these offsets.
constexpr int oldest_minor = 67;

const PJRT_Api* table_of(const std::string& path) {
  void* library = path.empty() ? nullptr : dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    throw Unsupported(text("xla::Client: cannot load the plugin \"{}\": {}.", path,
                           path.empty() ? "the path is empty" : dlerror()));
  }
  const auto get = reinterpret_cast<const PJRT_Api* (*)()>(dlsym(library, "GetPjrtApi"));
  const PJRT_Api* api = get == nullptr ? nullptr : get();
  if (api == nullptr)
    throw Unsupported(text("xla::Client: \"{}\" is no PJRT plugin: it lacks GetPjrtApi.", path));
  const PJRT_Api_Version& version = api->pjrt_api_version;
  if (version.major_version != PJRT_API_MAJOR || version.minor_version < oldest_minor) {
    throw Unsupported(text(
        "xla::Client: the plugin \"{}\" speaks PJRT {}.{}, and Weft needs {}.{} or a later {}.x.",
        path, version.major_version, version.minor_version, PJRT_API_MAJOR, oldest_minor,
        PJRT_API_MAJOR));
  }
  return api;
}

}  // namespace

Plugin::Plugin(const std::string& path) : api_(table_of(path)) {
  static Mutex starting;
  auto& started = immortal([] { return new std::set<const PJRT_Api*>; });
  const std::lock_guard lock(starting);
  if (started.contains(api_)) return;
  Padded<PJRT_Plugin_Initialize_Args> arguments;
  check(api_->PJRT_Plugin_Initialize(&arguments), "start");
  started.insert(api_);
}

void Plugin::check(PJRT_Error* error, const char* action) const {
  if (error == nullptr) return;
  Padded<PJRT_Error_Message_Args> words;
  words.error = error;
  api_->PJRT_Error_Message(&words);
  const std::string message =
      text("XLA failed to {}: {}", action, std::string(words.message, words.message_size));
  Padded<PJRT_Error_GetCode_Args> code;
  code.error = error;
  ignore(api_->PJRT_Error_GetCode(&code));
  ignore(error);
  if (code.code == PJRT_Error_Code_RESOURCE_EXHAUSTED) throw OutOfMemory(message);
  throw Error(message);
}

void Plugin::ignore(PJRT_Error* error) const noexcept {
  if (error == nullptr) return;
  Padded<PJRT_Error_Destroy_Args> arguments;
  arguments.error = error;
  api_->PJRT_Error_Destroy(&arguments);
}

PJRT_Error* Plugin::await(PJRT_Event* event) const noexcept {
  if (event == nullptr) return nullptr;
  Padded<PJRT_Event_Await_Args> waiting;
  waiting.event = event;
  PJRT_Error* error = api_->PJRT_Event_Await(&waiting);
  Padded<PJRT_Event_Destroy_Args> destroying;
  destroying.event = event;
  ignore(api_->PJRT_Event_Destroy(&destroying));
  return error;
}

}  // namespace weft::detail::xla
