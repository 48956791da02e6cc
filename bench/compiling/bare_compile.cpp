// The lower bound for `first_call`: the time that the compiler and driver alone take on the source
// that Weft generates. Its argument is an empty folder for that source.
#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "../first_call.hpp"
#include "../measure.hpp"
#include "device/runtime/context.hpp"
#include "support/file.hpp"
#include "toolchain/compiler.hpp"

namespace bench {
namespace {

/// The median of three.
double seconds_to_load(const std::filesystem::path& file) {
  detail::Driver& driver = detail::context_of(default_device()).driver();
  const detail::Target& target = driver.info().target;
  const std::string source = detail::read_file(file), name = file.filename();
  std::vector<std::shared_ptr<detail::Module>> modules;
  std::vector<double> seconds;
  while (seconds.size() < 3) {
    const auto start = Clock::now();
    const auto [binary, log] = detail::compiler_for(target.dialect).compile(source, target);
    if (!binary) throw Error(log);
    modules.push_back(driver.load(*binary, name.substr(0, name.find('-'))));
    seconds.push_back(std::chrono::duration<double>(Clock::now() - start).count());
  }
  std::ranges::sort(seconds);
  return seconds[1];
}

double bare_seconds(const char* folder) {
  if (!std::filesystem::is_empty(folder)) throw Error("the folder is not empty");
  const Array<float> x = ones<float>({first_call_edge, first_call_edge});
  earlier_formula(x);
  synchronize();
  setenv("WEFT_DUMP", folder, 1);
  unseen_formula(x);
  synchronize();
  double seconds = 0;
  for (const auto& file : std::filesystem::directory_iterator(folder)) {
    if (file.path().extension() != ".bin") seconds += seconds_to_load(file);
  }
  if (seconds == 0) throw Error("the formula left no source");
  return seconds;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  if (argc != 2) throw weft::Error("it takes one argument, an empty folder");
  std::printf("first_call bare %.1f\n", 1e6 * bench::bare_seconds(argv[1]));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "weft_bare_compile: %s\n", error.what());
  return 1;
}
