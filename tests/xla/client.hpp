// What the tests of XLA share. WEFT_PJRT_PLUGIN names XLA's plugin for the CPU or for CUDA.
#pragma once

#include <weft/xla.hpp>

#include "../trace_support.hpp"

namespace test {

inline std::string plugin_path() {
  const char* path = std::getenv("WEFT_PJRT_PLUGIN");
  return path == nullptr ? "" : path;
}

inline xla::Options plugin_options() {
  if (plugin_path().ends_with("cuda_plugin.so")) return {{"preallocate", false}};
  return {{"cpu_device_count", 4}};
}

inline const xla::Client& client() {
  static const xla::Client shared(plugin_path(), plugin_options());
  return shared;
}

}  // namespace test
