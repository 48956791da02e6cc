// A stand-in for hipRTC, whose code objects are shared libraries for the host.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <filesystem>
#include <fstream>
#include <optional>

#include "host_object.hpp"

namespace stand_in {
namespace {

constexpr int compilation_failed = 6;

/// A temporary folder in which commands run.
class Scratch {
 public:
  Scratch() { REQUIRE(mkdtemp(path_.data()) != nullptr); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  void write(const char* name, const std::string& bytes) const {
    std::ofstream(path_ + '/' + name, std::ios::binary) << bytes;
  }
  std::string read(const char* name) const {
    const std::ifstream file(path_ + '/' + name, std::ios::binary);
    return (std::ostringstream() << file.rdbuf()).str();
  }

  /// Throws std::runtime_error with what the command said, if it fails. Paths reach the shell as
  /// variables, so they may hold any character.
  void run(const char* command) const {
    const std::string line = fmt::format(R"(cd "${{TMPDIR:-/tmp}}/{}" && exec {} 2>log)",
                                         std::filesystem::path(path_).filename().string(), command);
    // NOLINTNEXTLINE(bugprone-command-processor)
    if (std::system(line.c_str()) != 0) throw std::runtime_error(read("log"));
  }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / "hip-stand-in-XXXXXX";
};

}  // namespace

class Program {
 public:
  std::string code, log;

  explicit Program(const char* source) : source_(source) {
    if (std::getenv("HIP_STAND_IN_LOADER") == nullptr) real_.emplace(source_);
  }

  bool build(const std::vector<const char*>& options) try {
    const Scratch scratch;
    if (real_) {
      scratch.write("kernel.o", host_object(*real_, options));
    } else {
      scratch.write("kernel.hip", source_);
      scratch.write("options", fmt::format("{}", fmt::join(options, " ")));
      scratch.run(
          R"("$HIP_STAND_IN_LOADER" "$HIP_STAND_IN_CHILD" $(cat options) <kernel.hip >kernel.o)");
    }
    // The loader finds the C library's functions through the runtime, and reports an intrinsic that
    // the runtime lacks. Checking that here would triple the linker's time.
    scratch.run(R"(ld -shared kernel.o "$HIP_STAND_IN_RUNTIME" -o kernel.so)");
    code = scratch.read("kernel.so");
    return true;
  } catch (const std::runtime_error& error) {
    log = error.what();
    return false;
  }

 private:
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
