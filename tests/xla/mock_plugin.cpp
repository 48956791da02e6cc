// The plugin that WEFT_PJRT_PLUGIN names, but too old if MOCK_PJRT_OLD is set, and otherwise handed
// a module that it cannot compile.
#include <dlfcn.h>

#include <cstdlib>
#include <cstring>

#include "xla/plugin.hpp"

namespace {

const PJRT_Api* real = nullptr;
PJRT_Api table;

PJRT_Error* compile_misspelled(PJRT_Client_Compile_Args* arguments) {
  *std::strstr(arguments->program->code, "stablehlo.") = 'u';
  return real->PJRT_Client_Compile(arguments);
}

}  // namespace

extern "C" const PJRT_Api* GetPjrtApi() {  // NOLINT(readability-identifier-naming)
  void* library = dlopen(std::getenv("WEFT_PJRT_PLUGIN"), RTLD_NOW);
  real = reinterpret_cast<const PJRT_Api* (*)()>(dlsym(library, "GetPjrtApi"))();
  table = *real;
  table.PJRT_Plugin_Initialize = [](PJRT_Plugin_Initialize_Args*) -> PJRT_Error* {
    return nullptr;
  };
  table.PJRT_Client_Compile = compile_misspelled;
  const char* old = std::getenv("MOCK_PJRT_OLD");
  if (old != nullptr && *old != '\0') table.pjrt_api_version.minor_version = 40;
  return &table;
}
