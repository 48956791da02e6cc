// The stand-in runtime's modules and launches.
#include "modules.hpp"

#include <dlfcn.h>
#include <elf.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>

#include "engine.hpp"

namespace stand_in {

struct Module {
  int device = 0;
  void* library = nullptr;
  const HostKernel* kernel = nullptr;
};

namespace {

/// Of one compute unit. Weft promises that two groups of each of its own kernels fit there.
constexpr std::int64_t unit_local_bytes = 64 << 10;

void* load_library(const char* image) {
  Elf64_Ehdr header;
  std::memcpy(&header, image, sizeof header);
  REQUIRE(std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_machine != EM_AMDGPU);
  // The loader takes a path that it knows for the library that it has, so each is new.
  static int loads = 0;
  const std::filesystem::path path =
      std::filesystem::temp_directory_path() /
      ("hip-stand-in-" + std::to_string(getpid()) + "-" + std::to_string(++loads));
  // The section headers come last.
  std::ofstream(path, std::ios::binary)
      .write(image, header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr));
  void* library = dlopen(path.c_str(), RTLD_NOW);
  if (library == nullptr) breach(__FILE__, __LINE__, dlerror());
  std::filesystem::remove(path);
  return library;
}

/// On the host a kernel could use any address, where a card would fault.
void check_pointers(const HostKernel& kernel, const char* arguments) {
  for (const std::int64_t* offset = kernel.pointer_offsets; *offset >= 0; ++offset) {
    const void* pointer = nullptr;
    std::memcpy(&pointer, arguments + *offset, sizeof pointer);
    REQUIRE(!is_pageable(pointer));
  }
}

}  // namespace

std::function<void()> launch_work(Module* function, std::array<unsigned, 3> groups,
                                  std::array<unsigned, 3> items, void** parameters) {
  ENTER;
  REQUIRE(is_current(function) && parameters != nullptr);
  const HostKernel& kernel = *function->kernel;
  REQUIRE(groups[0] > 0 && groups[1] == 1 && groups[2] == 1);
  REQUIRE(items[0] > 0 && items[0] <= kernel.max_group_size && items[1] == 1 && items[2] == 1);
  REQUIRE(std::uint64_t{groups[0]} * items[0] < std::uint64_t{1} << 32);
  const auto* given = static_cast<const char*>(parameters[0]);
  log("launch " + std::string(kernel.name) + " from " +
      std::to_string(*static_cast<const std::int64_t*>(parameters[0])) + ": " +
      std::to_string(groups[0]) + " of " + std::to_string(items[0]));
  if (!state().runs_kernels) return [] {};
  return [=, &kernel, arguments = std::vector(given, given + kernel.argument_bytes)] {
    REQUIRE(state().live.contains(function));
    check_pointers(kernel, arguments.data());
    run_kernel(kernel, arguments.data(), groups[0], items[0]);
  };
}

// NOLINTBEGIN(readability-identifier-naming): the names are ROCm's
extern "C" {

/// Not ROCm's: whether the launches that follow are run, or only checked.
void stand_in_run_kernels(bool on) { state().runs_kernels = on; }

int hipModuleLoadData(Module** module, const void* image) {
  ENTER;
  void* library = load_library(static_cast<const char*>(image));
  const auto* kernel = static_cast<const HostKernel*>(dlsym(library, "host_kernel"));
  REQUIRE(kernel != nullptr && kernel->architecture == state().architectures[current_device()]);
  const std::string_view name = kernel->name;
  const int wanted_groups = name == "user_kernel" || name.starts_with("kernel_") ? 1 : 2;
  REQUIRE(wanted_groups * (kernel->local_end - kernel->local_begin) <= unit_local_bytes);
  return publish(module, new Module{0, library, kernel});
}
int hipModuleGetFunction(Module** function, Module* module, const char* name) {
  ENTER;
  REQUIRE(is_current(module) && std::strcmp(name, module->kernel->name) == 0);
  return *function = module, 0;
}
int hipModuleUnload(Module* module) {
  ENTER;
  REQUIRE(state().live.erase(module) == 1);
  dlclose(module->library);
  delete module;
  return 0;
}
int hipModuleLaunchKernel(Module* function, unsigned groups, unsigned groups_y, unsigned groups_z,
                          unsigned items, unsigned items_y, unsigned items_z, unsigned local_bytes,
                          Stream* stream, void** parameters, void** extra) {
  REQUIRE(local_bytes == 0 && extra == nullptr);
  enqueue(stream, launch_work(function, {groups, groups_y, groups_z}, {items, items_y, items_z},
                              parameters));
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace stand_in
