// The route from HIP source to an object file for the host.
#pragma once

#include <sstream>
#include <stdexcept>

#include "llvm.hpp"
#include "real_rtc.hpp"
#include "retarget.hpp"

namespace stand_in {

inline std::string architecture_in(const std::vector<const char*>& options) {
  constexpr std::string_view prefix = "--offload-arch=";
  for (const std::string_view option : options) {
    if (option.starts_with(prefix)) return std::string(option.substr(prefix.size()));
  }
  breach(__FILE__, __LINE__, "an option that names the architecture");
}

/// AMD's compiler parses the source and links in its math library. The result is optimised for
/// the GPU, and only then turned into the host's instructions. Throws std::runtime_error with the
/// log of the step that fails.
inline std::string host_object(RealProgram& program, const std::vector<const char*>& options) {
  if (!program.compile(options)) throw std::runtime_error(program.log());
  std::istringstream optimised(optimise(program.bitcode()));
  return compile_for_host(retarget(optimised, architecture_in(options)));
}

}  // namespace stand_in
