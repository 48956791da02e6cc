// Calls of AMD's own hipRTC, which HIP_STAND_IN_HIPRTC names.
#pragma once

#include <dlfcn.h>

#include <string>
#include <vector>

#include "../stand_in.hpp"

namespace stand_in {

template <class... Arguments>
int call_real(const char* function, Arguments... arguments) {
  static void* const real = dlopen(variable("HIP_STAND_IN_HIPRTC"), RTLD_NOW);
  if (real == nullptr) breach(__FILE__, __LINE__, dlerror());
  return reinterpret_cast<int (*)(Arguments...)>(dlsym(real, function))(arguments...);
}

class RealProgram {
 public:
  explicit RealProgram(const std::string& source) {
    REQUIRE(call_real("hiprtcCreateProgram", &handle_, source.c_str(), "kernel.cu", 0, nullptr,
                      nullptr) == 0);
  }
  RealProgram(const RealProgram&) = delete;
  RealProgram& operator=(const RealProgram&) = delete;
  ~RealProgram() { call_real("hiprtcDestroyProgram", &handle_); }

  /// Links in AMD's math library, and stops at the bitcode.
  bool compile(std::vector<const char*> options) {
    options.push_back("-fgpu-rdc");
    const int count = static_cast<int>(options.size());
    return call_real("hiprtcCompileProgram", handle_, count, options.data()) == 0;
  }

  std::string bitcode() const { return fetch("hiprtcGetBitcode"); }
  std::string log() const { return fetch("hiprtcGetProgramLog"); }

 private:
  /// What one of hipRTC's pairs of functions gives.
  std::string fetch(const std::string& function) const {
    std::size_t size = 0;
    REQUIRE(call_real((function + "Size").c_str(), handle_, &size) == 0);
    std::string bytes(size, '\0');
    REQUIRE(size == 0 || call_real(function.c_str(), handle_, bytes.data()) == 0);
    return bytes;
  }

  void* handle_ = nullptr;
};

}  // namespace stand_in
