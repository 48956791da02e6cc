// hip_to_host OPTION... <SOURCE >OBJECT: compiles one kernel in a process of its own. It serves a
// hipRTC that needs a newer C library than that of the program under test.
#include <iostream>
#include <iterator>

#include "host_object.hpp"

namespace {

/// hipRTC crashes at a name that it does not know. Weft asks comgr first, but only in its own
/// process.
void check_architecture(const std::string& architecture) {
  void* comgr = dlopen("libamd_comgr.so.3", RTLD_NOW);
  REQUIRE(comgr != nullptr);
  const auto describe =
      reinterpret_cast<int (*)(const char*, void**)>(dlsym(comgr, "amd_comgr_get_isa_metadata"));
  void* description = nullptr;
  if (describe(("amdgcn-amd-amdhsa--" + architecture).c_str(), &description) != 0)
    throw std::runtime_error("this machine's ROCm does not know the architecture " + architecture);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<const char*> options(argv + 1, argv + argc);
  check_architecture(stand_in::architecture_in(options));
  stand_in::RealProgram program({std::istreambuf_iterator<char>(std::cin), {}});
  std::cout << stand_in::host_object(program, options);
} catch (const std::exception& error) {
  std::cerr << error.what();
  return 1;
}
