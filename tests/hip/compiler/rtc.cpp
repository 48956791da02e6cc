// A stand-in for hipRTC. The real one compiles the source and links in AMD's math library. Its
// bitcode is optimised for the GPU, and then built as a shared library for the host.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <filesystem>
#include <fstream>
#include <optional>
#include <sstream>
#include <vector>

#include "../stand_in.hpp"
#include "real_rtc.hpp"
#include "retarget.hpp"

namespace stand_in {
namespace {

namespace fs = std::filesystem;

constexpr int compilation_failed = 6;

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

std::string architecture_in(const std::vector<const char*>& options) {
  constexpr std::string_view prefix = "--offload-arch=";
  for (const std::string_view option : options) {
    if (option.starts_with(prefix)) return std::string(option.substr(prefix.size()));
  }
  breach(__FILE__, __LINE__, "an option that names the architecture");
}

}  // namespace

class Program {
 public:
  std::string code, log;

  explicit Program(const char* source) : source_(source) {
    if (std::getenv("HIP_STAND_IN_LOADER") == nullptr) real_.emplace(source_);
  }

  bool build(const std::vector<const char*>& options) {
    std::string pattern = fs::temp_directory_path() / "hip-stand-in-XXXXXX";
    REQUIRE(mkdtemp(pattern.data()) != nullptr);
    const fs::path folder = pattern;
    if (write_bitcode(folder, options) && run_in(folder, "opt -O3 -S gpu.bc -o gpu.ll")) {
      std::ifstream optimised(folder / "gpu.ll");
      std::ofstream(folder / "host.ll") << retarget(optimised, architecture_in(options));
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

 private:
  bool write_bitcode(const fs::path& folder, const std::vector<const char*>& options) {
    if (!real_) {
      std::ofstream(folder / "kernel.hip") << source_;
      std::ofstream(folder / "options") << fmt::format("{}", fmt::join(options, " "));
      return run_in(
          folder,
          R"("$HIP_STAND_IN_LOADER" "$HIP_STAND_IN_BITCODE" $(cat options) <kernel.hip >gpu.bc)");
    }
    const bool compiled = real_->compile(options);
    if (compiled) std::ofstream(folder / "gpu.bc", std::ios::binary) << real_->bitcode();
    else std::ofstream(folder / "log") << real_->log();
    return compiled;
  }

  std::string source_;
  /// Empty if the real hipRTC runs in a child process.
  std::optional<RealProgram> real_;
};

// NOLINTBEGIN(readability-identifier-naming): the names are ROCm's
extern "C" {

// Every release of ROCm 6 and 7 gives this number.
int hiprtcVersion(int* major, int* minor) { return *major = 9, *minor = 0, 0; }
int hiprtcCreateProgram(Program** program, const char* source, const char* /*name*/,
                        int header_count, const char** /*headers*/, const char** /*names*/) {
  REQUIRE(*source != '\0' && header_count == 0);
  return *program = new Program(source), 0;
}
int hiprtcDestroyProgram(Program** program) { return delete *program, 0; }
int hiprtcCompileProgram(Program* program, int count, const char** options) {
  return program->build({options, options + count}) ? 0 : compilation_failed;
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
