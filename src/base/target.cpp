// Descriptions of the host and of GPU architectures.
#include "base/target.hpp"

#include <dlfcn.h>

#include <algorithm>

#include "base/fork.hpp"
#include "base/text.hpp"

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
  // Kernels link to nothing, so the math libraries must be in the global scope when they load.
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

bool made_of(std::string_view word, std::string_view letters, std::size_t shortest,
             std::size_t longest) {
  return word.size() >= shortest && word.size() <= longest &&
         word.find_first_not_of(letters) == std::string_view::npos;
}

bool is_amd_architecture(std::string_view architecture) {
  const std::vector<std::string> parts = split(architecture, ':');
  const auto is_feature = [](const std::string& part) {
    return part == "xnack+" || part == "xnack-" || part == "sramecc+" || part == "sramecc-";
  };
  return architecture.starts_with("gfx") && made_of(parts[0].substr(3), "0123456789abcdef", 3, 4) &&
         std::all_of(parts.begin() + 1, parts.end(), is_feature) &&
         join(parts, ":") == architecture;
}

}  // namespace

std::string vector_symbol(const std::string& function, int vector_bytes) {
  const bool single = function.ends_with('f') && function != "erf";
  const bool binary =
      function.starts_with("atan2") || function.starts_with("pow") || function.starts_with("hypot");
  return text("_ZGV{}N{}{}_{}", "bde"[vector_bytes / 32], vector_bytes / (single ? 4 : 8),
              binary ? "vv" : "v", function);
}

const Target& host_target() {
  return lasting([] {
    auto* host = new Target;
    // Fixed, so that a reduction's bits do not depend on the number of threads.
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
  if (architecture.starts_with("sm_") && made_of(architecture.substr(3), "0123456789", 2, 3)) {
    target.dialect = Dialect::cuda;
    target.subgroup_width = 32;
    if (architecture == "sm_75") target.unit_local_bytes = 64 << 10;
  } else if (is_amd_architecture(architecture)) {
    target.dialect = Dialect::hip;
    target.subgroup_width = architecture.starts_with("gfx1") ? 32 : 64;
    target.unit_local_bytes = (architecture.starts_with("gfx950") ? 160 : 64) << 10;
  } else {
    throw Unsupported(
        text("{} is no GPU architecture; examples are sm_90 and gfx942.", excerpt(architecture)));
  }
  return target;
}

Target named_gpu_target(std::string_view architecture) {
  constexpr std::string_view known = "gfx908 gfx90a gfx942 gfx1030 gfx1100 gfx1101 gfx1102";
  Target target = gpu_target(architecture);
  if (target.dialect != Dialect::hip) return target;
  std::vector<std::string> parts = split(architecture, ':');
  const bool in_order =
      parts.size() <= 2 ||
      (parts.size() == 3 && parts[1].starts_with("sramecc") && parts[2].starts_with("xnack"));
  if (std::ranges::count(split(known, ' '), parts[0]) == 0 || !in_order ||
      (parts.size() > 1 && target.subgroup_width == 32)) {
    throw Unsupported(
        text("{} is not an architecture that can be named: those are {}. The gfx9 ones may add "
             ":sramecc+ or -, then :xnack+ or -.",
             excerpt(architecture), known));
  }
  return target;
}

}  // namespace weft::detail
