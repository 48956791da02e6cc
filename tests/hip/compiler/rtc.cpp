// A stand-in for hipRTC. The real one compiles the source and links in AMD's math library. Its
// bitcode is optimised for the GPU, and then built as a shared library for the host.
#include <dlfcn.h>
#include <fmt/format.h>

#include <filesystem>
#include <fstream>
#include <sstream>
#include <vector>

#include "../stand_in.hpp"
#include "retarget.hpp"

namespace stand_in {
namespace {

namespace fs = std::filesystem;

constexpr int compilation_failed = 6;

template <class... Arguments>
int call_real(const char* function, Arguments... arguments) {
  static void* const real = dlopen(variable("HIP_STAND_IN_HIPRTC"), RTLD_NOW);
  if (real == nullptr) breach(__FILE__, __LINE__, dlerror());
  return reinterpret_cast<int (*)(Arguments...)>(dlsym(real, function))(arguments...);
}

/// What one of hipRTC's pairs of functions gives.
std::string fetch(void* program, const std::string& what) {
  std::size_t size = 0;
  REQUIRE(call_real(("hiprtcGet" + what + "Size").c_str(), program, &size) == 0);
  std::string bytes(size, '\0');
  REQUIRE(size == 0 || call_real(("hiprtcGet" + what).c_str(), program, bytes.data()) == 0);
  return bytes;
}

std::string contents(const fs::path& file) {
  return (std::ostringstream() << std::ifstream(file, std::ios::binary).rdbuf()).str();
}

/// The paths reach the shell as variables, so they may hold any character.
bool run_in(const fs::path& folder, const char* command) {
  const std::string line = fmt::format(
      R"(cd "${{TMPDIR:-/tmp}}/{}" && PATH=$HIP_STAND_IN_LLVM:$PATH && {{ {}; }} 2>log)",
      folder.filename().string(), command);
  return std::system(line.c_str()) == 0;  // NOLINT(bugprone-command-processor)
}

}  // namespace

struct Program {
  void* real = nullptr;
  std::string code, log;

  bool build_for_host(const std::string& architecture) {
    std::string pattern = fs::temp_directory_path() / "hip-stand-in-XXXXXX";
    REQUIRE(mkdtemp(pattern.data()) != nullptr);
    const fs::path folder = pattern;
    std::ofstream(folder / "gpu.bc", std::ios::binary) << fetch(real, "Bitcode");
    if (run_in(folder, "opt -O3 -S gpu.bc -o gpu.ll")) {
      std::ifstream optimised(folder / "gpu.ll");
      std::ofstream(folder / "host.ll") << retarget(optimised, architecture);
      if (run_in(folder,
                 "llc -O1 -mtriple=x86_64-linux-gnu -mcpu=native -relocation-model=pic "
                 "-filetype=obj host.ll && "
                 R"(cc -shared host.o "$HIP_STAND_IN_RUNTIME" -lm -Wl,-z,defs -o host.so)"))
        code = contents(folder / "host.so");
    }
    if (code.empty()) log = fmt::format("see {}: {}", pattern, contents(folder / "log"));
    else fs::remove_all(folder);
    return !code.empty();
  }
};

// NOLINTBEGIN(readability-identifier-naming): the names are ROCm's
extern "C" {

int hiprtcVersion(int* major, int* minor) { return call_real(__func__, major, minor); }
int hiprtcCreateProgram(Program** program, const char* source, const char* name, int count,
                        const char** headers, const char** names) {
  return call_real(__func__, &(*program = new Program)->real, source, name, count, headers, names);
}
int hiprtcDestroyProgram(Program** program) {
  const int result = call_real(__func__, &(*program)->real);
  delete *program;
  return result;
}
int hiprtcCompileProgram(Program* program, int count, const char** given) {
  constexpr std::string_view target_option = "--offload-arch=";
  std::vector<const char*> options(given, given + count);
  std::string architecture;
  for (const std::string_view option : options) {
    if (option.starts_with(target_option)) architecture = option.substr(target_option.size());
  }
  options.push_back("-fgpu-rdc");  // stops at the bitcode
  const int result = call_real(__func__, program->real, count + 1, options.data());
  program->log = fetch(program->real, "ProgramLog");
  return result != 0 || program->build_for_host(architecture) ? result : compilation_failed;
}
int hiprtcGetProgramLogSize(Program* program, std::size_t* size) {
  return *size = program->log.size(), 0;
}
int hiprtcGetProgramLog(Program* program, char* log) {
  return program->log.copy(log, std::string::npos), 0;
}
int hiprtcGetCodeSize(Program* program, std::size_t* size) {
  return *size = program->code.size(), 0;
}
int hiprtcGetCode(Program* program, char* code) {
  return program->code.copy(code, std::string::npos), 0;
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace stand_in
