// The stand-in runtime's devices, which scripts/on-hip describes in the environment.
#include <cstring>
#include <sstream>

#include "state.hpp"

namespace stand_in {
namespace {

thread_local int chosen_device = 0;

bool exists(int device) { return device >= 0 && device < std::ssize(state().architectures); }

}  // namespace

State::State()
    : rocm_version(std::stoi(variable("HIP_STAND_IN_ROCM"))),
      total_memory(std::stoull(variable("HIP_STAND_IN_MIB")) << 20) {
  std::istringstream names(variable("HIP_STAND_IN_TARGETS"));
  for (std::string name; std::getline(names, name, ',');) architectures.push_back(name);
}

State& state() {
  static State& only = *new State;  // calls still come while the process exits
  return only;
}

int rocm_version() { return state().rocm_version; }
int current_device() { return chosen_device; }

void log(const std::string& line) {
  if (state().logs) std::puts(line.c_str());
}

// NOLINTBEGIN(readability-identifier-naming): the names are ROCm's
extern "C" {

/// Not ROCm's: prints a line for each copy, launch and library call from now on, or stops that.
void stand_in_log(bool on) { state().logs = on; }

int hipInit(unsigned flags) {
  REQUIRE(flags == 0);
  state().started = true;
  return 0;
}
int hipRuntimeGetVersion(int* version) {
  return *version = rocm_version() == 6 ? 60342134 : 70226015, 0;
}
int hipDrvGetErrorString(int /*error*/, const char** text) { return *text = "a mock error", 0; }
int hipGetDeviceCount(int* count) { return *count = std::ssize(state().architectures), 0; }
int hipDeviceGet(int* device, int ordinal) {
  return *device = ordinal, finish(exists(ordinal) ? 0 : invalid_value);
}
int hipDeviceGetName(char* name, int length, int device) {
  return std::snprintf(name, length, "Stand-in for AMD GPU %d", device), 0;
}
int hipDeviceTotalMem(std::size_t* bytes, int /*device*/) {
  return *bytes = state().total_memory, 0;
}
int hipGetDevicePropertiesR0600(void* properties, int device) {
  constexpr std::size_t bytes = 1472, architecture_offset = 1160, architecture_bytes = 256;
  REQUIRE(exists(device));
  std::memset(properties, 0x55, bytes);
  std::snprintf(static_cast<char*>(properties) + architecture_offset, architecture_bytes, "%s",
                state().architectures[device].c_str());
  return 0;
}
int hipGetDevice(int* device) { return *device = chosen_device, finish(0); }
int hipSetDevice(int device) {
  REQUIRE(exists(device));
  return chosen_device = device, finish(0);
}

int hipDeviceCanAccessPeer(int* possible, int device, int peer) {
  return *possible = device == 0 && peer == 1 ? 1 : 0, 0;
}
int hipDeviceEnablePeerAccess(int peer, unsigned flags) {
  ENTER_OR_FAIL;
  REQUIRE(chosen_device == 0 && peer == 1 && flags == 0 && !state().first_reaches_second);
  return state().first_reaches_second = true, 0;
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace stand_in
