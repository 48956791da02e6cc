// weft_files COUNT OURS THEIRS: saves so many floats to OURS, and loads the same from THEIRS, which
// NumPy wrote. It prints `name value` rows for files.py.
#include <cstdio>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <weft/weft.hpp>

#include "timing.hpp"

namespace {

using namespace weft;

/// A row of /proc/self/status, in bytes.
double host_memory(const std::string& name) {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != name) continue;
  double kibibytes = 0;
  status >> kibibytes;
  return 1024 * kibibytes;
}

/// The pool keeps every block that is freed, so its size afterwards bounds the peak.
double gpu_memory() {
  const Backend backend = default_device().backend();
  if (backend == Backend::cpu || backend == Backend::sim) return 0;
  const MemoryInfo memory = memory_info();
  return static_cast<double>(memory.used + memory.cached);
}

/// The bytes by which the host's and the GPU's memory grow at most in a first call, and the times
/// of a second. A virtual machine's first use of a page can cost more than all the rest.
void report(const char* name, const std::function<void()>& call,
            const std::function<void()>& undo) {
  reclaim();
  std::ofstream("/proc/self/clear_refs") << "5";  // resets the peak
  const double before = host_memory("VmRSS:") + gpu_memory();
  call();
  std::printf("%s_bytes %.0f\n", name, host_memory("VmHWM:") + gpu_memory() - before);
  undo();
  reclaim();
  const std::clock_t start = std::clock();
  std::printf("%s_seconds %g\n", name, bench::seconds_for(call, 1));
  std::printf("%s_processor %g\n", name,
              static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) throw Error("it takes COUNT OURS THEIRS");
  const std::string ours = argv[2], theirs = argv[3];
  const Array<float> values = cast<float>(arange<int>(std::stoi(argv[1])) % 65521);
  Array<float> loaded;
  report(
      "save", [&] { save(ours, values); }, [&] { std::filesystem::remove(ours); });
  report(
      "load", [&] { loaded = load<float>(theirs); }, [&] { loaded = Array<float>(); });
  if (!array_equal(loaded, values).item()) throw Error("the loaded array is wrong");
} catch (const std::exception& error) {
  std::fprintf(stderr, "weft_files: %s\n", error.what());
  return 1;
}
