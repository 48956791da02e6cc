// The host's C compiler: `WEFT_CC`, else `cc`.
#include <unistd.h>

#include "support/file.hpp"
#include "support/fork.hpp"
#include "support/settings.hpp"
#include "support/text.hpp"
#include "toolchain/compiler.hpp"
#include "toolchain/process.hpp"

namespace weft::detail {
namespace {

class HostCompiler final : public Compiler {
 public:
  HostCompiler() {
    status_.path = setting(Setting::cc).value_or("cc");
    const char* advice = "; install gcc or clang, or name one in WEFT_CC";
    Finished run{};
    try {
      run = run_program({status_.path, "--version"}, TemporaryFolder());
    } catch (const Unsupported& error) {
      throw Unsupported(text("{}{}", error.what(), advice));
    }
    status_.version = run.output.substr(0, run.output.find('\n'));
    if (run.failed || status_.version.empty())
      throw Unsupported(text("\"{}\" gives no version{}", status_.path, advice));
  }

  const LibraryStatus& status() const override { return status_; }

  Output compile(const std::string& source, const Target& target) const override {
    const NoFork until_the_folder_is_gone;
    const TemporaryFolder folder;
    const std::string input = folder.path() + "/kernel.c";
    const std::string output = folder.path() + "/kernel.so";
    write_file(input, source);
    std::vector<std::string> command = host_options(target);
    command.insert(command.begin(), status_.path);
    command.insert(command.end(), {"-o", output, input});
    const Finished run = run_program(command, folder);
    if (run.failed || access(output.c_str(), R_OK) != 0) return {std::nullopt, run.output};
    return {read_file(output), run.output};
  }

 private:
  LibraryStatus status_;
};

/// GCC before 11 and clang before 12 lack the names of x86-64's levels, so these list the features.
std::string architecture_options(const std::string& architecture) {
  if (architecture.starts_with("arm")) return "-march=" + architecture + " -mno-outline-atomics";
  std::string options = "-march=x86-64";
  if (architecture >= "x86-64-v2") options += " -msse4.2 -mpopcnt -mcx16";
  if (architecture >= "x86-64-v3") options += " -mavx2 -mfma -mf16c -mbmi -mbmi2 -mlzcnt -mmovbe";
  if (architecture >= "x86-64-v4")
    options += " -mavx512f -mavx512vl -mavx512bw -mavx512dq -mavx512cd";
  return options;
}

}  // namespace

std::vector<std::string> host_options(const Target& target) {
  // Each operation rounds separately, as in NumPy. The linker options limit a loaded kernel to two
  // memory mappings.
  std::vector<std::string> options = split(
      "-std=gnu11 -w -pipe -fPIC -shared -fopenmp-simd -ffp-contract=off -fno-math-errno "
      "-fno-trapping-math -fno-strict-aliasing -fno-stack-protector -nostdlib -s "
      "-Wl,-z,noseparate-code,-z,norelro",
      ' ');
  // The simulator spends more time compiling than running, so it optimises less.
  options.emplace_back(target.has_groups() ? "-O1" : "-O2");
  for (std::string& option : split(architecture_options(target.architecture), ' '))
    options.push_back(std::move(option));
  return options;
}

const Compiler& host_compiler() {
  return immortal([] { return new HostCompiler; });
}

}  // namespace weft::detail
