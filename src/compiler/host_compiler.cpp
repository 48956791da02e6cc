// The host's C compiler: `WEFT_CC`, else `cc`.
#include <unistd.h>

#include "base/file.hpp"
#include "base/fork.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "compiler/compiler.hpp"
#include "compiler/process.hpp"

namespace weft::detail {
namespace {

class HostCompiler final : public Compiler {
 public:
  HostCompiler() {
    status_.path = setting(Knob::cc).value_or("cc");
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

}  // namespace

std::vector<std::string> host_options(const Target& target) {
  // Each operation rounds by itself, as in NumPy. The linker options keep a kernel to two mappings.
  std::vector<std::string> options = split(
      "-std=gnu11 -w -pipe -fPIC -shared -fopenmp-simd -ffp-contract=off -fno-math-errno "
      "-fno-trapping-math -fno-strict-aliasing -fno-stack-protector -nostdlib -s "
      "-Wl,-z,noseparate-code,-z,norelro",
      ' ');
  options.emplace_back(target.has_groups() ? "-O1"
                                           : "-O2");  // the simulator compiles more than it runs
  options.push_back("-march=" + target.architecture);
  if (target.architecture.starts_with("arm")) options.emplace_back("-mno-outline-atomics");
  return options;
}

const Compiler& host_compiler() {
  return lasting([] { return new HostCompiler; });
}

}  // namespace weft::detail
