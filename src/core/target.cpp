// Descriptions of the host and of GPU architectures.
#include "core/target.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstring>

#include "support/backends.hpp"
#include "support/fork.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

void describe_processor(Target& target) {
#if defined(__x86_64__)
  const bool v2 = __builtin_cpu_supports("sse4.2") && __builtin_cpu_supports("popcnt");
  const bool v3 = v2 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                  __builtin_cpu_supports("bmi2");
  const bool v4 = v3 && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
                  __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512cd");
  const int level = 1 + v2 + v3 + v4;
  target.architecture = level == 1 ? "x86-64" : text("x86-64-v{}", level);
  target.vector_bytes = 16 << (v3 + v4);
#elif defined(__aarch64__)
  target.architecture = "armv8-a";
#else
#error "Weft runs on x86-64 and AArch64 hosts"
#endif
}

void find_vector_math(Target& target) {
  // Kernels are linked against no library, so the math libraries must be in the global scope.
  dlopen("libm.so.6", RTLD_NOW | RTLD_GLOBAL);
  void* library =
      target.vector_bytes > 0 ? dlopen("libmvec.so.1", RTLD_NOW | RTLD_GLOBAL) : nullptr;
  if (library == nullptr) return;
  for (const std::string& name :
       split("sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh "
             "exp exp2 expm1 log log2 log10 log1p pow cbrt hypot erf erfc",
             ' ')) {
    for (const std::string& function : {name, name + "f"}) {
      if (dlsym(library, vector_symbol(function, target.vector_bytes).c_str()) != nullptr) {
        target.vector_functions.push_back(function);
      }
    }
  }
}

}  // namespace

std::string vector_symbol(const std::string& function, int vector_bytes) {
  const bool single = function.ends_with('f') && function != "erf";
  const bool binary =
      function.starts_with("atan2") || function.starts_with("pow") || function.starts_with("hypot");
  return text("_ZGV{}N{}{}_{}", "bde"[vector_bytes / 32], vector_bytes / (single ? 4 : 8),
              binary ? "vv" : "v", function);
}

bool Target::has_tensor_cores() const {
  switch (dialect) {
    case Dialect::c: return runs_groups;
    case Dialect::cuda: return std::stoi(architecture.substr(std::strlen("sm_"))) >= 80;
    case Dialect::hip:
      return architecture.starts_with("gfx94") || architecture.starts_with("gfx95");
  }
  return false;
}

const Target& host_target() {
  return immortal([] {
    auto* host = new Target;
    // A constant, so that a reduction's result does not depend on the number of threads.
    host->parallel_groups = 256;
    describe_processor(*host);
    find_vector_math(*host);
    return host;
  });
}

Target gpu_target(std::string_view architecture) {
  Target target;
  target.architecture = architecture;
  target.runs_groups = true;
  target.parallel_groups = 1024;
  if (backend_of_architecture(architecture) == Backend::cuda) {
    target.dialect = Dialect::cuda;
    target.subgroup_width = 32;
    if (architecture == "sm_75") target.unit_local_bytes = 64 << 10;
  } else {
    target.dialect = Dialect::hip;
    target.subgroup_width = architecture.starts_with("gfx1") ? 32 : 64;
    target.unit_local_bytes = (architecture.starts_with("gfx950") ? 160 : 64) << 10;
  }
  return target;
}

}  // namespace weft::detail
