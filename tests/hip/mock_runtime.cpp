// A stand-in for ROCm's libamdhip64, so that Weft's HIP path runs with no AMD GPU.
//
// It holds each call to the rules in ROCm's documentation, and aborts at a breach. It really does
// memory, copies, streams and events, and holds work back until something waits. It checks
// launches, and logs them, but cannot run them. Device 0 is an MI300A and device 1 a gfx1100.
// The first can reach the second's memory, and not the reverse.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <utility>

namespace {

constexpr int invalid_value = 1;
constexpr int out_of_memory = 2;
constexpr int not_ready = 600;
constexpr std::size_t total_memory = std::size_t{256} << 20;
constexpr const char* architectures[] = {"gfx942:sramecc+:xnack-", "gfx1100"};

#define REQUIRE(condition) \
  if (!(condition)) breach(__LINE__, #condition)

[[noreturn]] void breach(int line, const char* rule) {
  std::fprintf(stderr, "mock HIP: line %d requires %s\n", line, rule);
  std::abort();
}

struct Allocation {
  std::size_t bytes;
  bool pinned;
  int device;
};
struct Stream {
  int device = 0;
  std::deque<std::function<void()>> queued;
  std::size_t done = 0;

  void run_until(std::size_t position) {
    while (done < position) {
      const std::function<void()> work = std::move(queued.front());
      queued.pop_front();
      ++done;
      work();
    }
  }
  std::size_t end() const { return done + queued.size(); }
};
struct Event {
  int device = 0;
  bool timed = false;
  Stream* stream = nullptr;
  std::size_t position = 0;
};
struct Module {
  int device = 0;
  const char* image = nullptr;
  std::size_t size = 0;
  std::string function;
};

struct State {
  std::recursive_mutex mutex;
  bool started = false;
  bool first_reaches_second = false;
  std::size_t allocated = 0;
  int next_wait_result = 0;
  std::map<const char*, Allocation> allocations;
  std::deque<Stream> streams;  // never freed, as events may name them
  std::set<const void*> live;
};
State& state = *new State;
thread_local int current_device = 0;

#define ENTER                              \
  const std::lock_guard lock(state.mutex); \
  REQUIRE(state.started)

bool holds(const void* address, std::size_t bytes, int device) {
  const auto after = state.allocations.upper_bound(static_cast<const char*>(address));
  if (after == state.allocations.begin()) return false;
  const auto& [start, block] = *std::prev(after);
  return static_cast<const char*>(address) + bytes <= start + block.bytes &&
         (block.pinned || block.device == device || (device == 0 && state.first_reaches_second));
}

template <class Handle>
bool is_current(const Handle* handle) {
  return state.live.contains(handle) && handle->device == current_device;
}

template <class Handle>
int publish(Handle** out, Handle* handle) {
  handle->device = current_device;
  state.live.insert(*out = handle);
  return 0;
}

int allocate(void** address, std::size_t bytes, bool pinned) {
  if (!pinned && state.allocated + bytes > total_memory) return out_of_memory;
  *address = std::memset(std::aligned_alloc(256, (bytes + 255) / 256 * 256), 0xff, bytes);
  state.allocations[static_cast<char*>(*address)] = {bytes, pinned, current_device};
  state.allocated += pinned ? 0 : bytes;
  return 0;
}

int release(void* address, bool pinned) {
  const auto found = state.allocations.find(static_cast<char*>(address));
  REQUIRE(found != state.allocations.end() && found->second.pinned == pinned);
  state.allocated -= pinned ? 0 : found->second.bytes;
  state.allocations.erase(found);
  std::free(address);
  return 0;
}

bool mentions(const Module& module, const std::string& word) {
  return std::search(module.image, module.image + module.size, word.begin(), word.end()) !=
         module.image + module.size;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are ROCm's
extern "C" {

/// Not ROCm's: the next wait for a stream gives this result, and it alone.
void mock_fail_next_wait(int result) { state.next_wait_result = result; }

int hipInit(unsigned flags) {
  REQUIRE(flags == 0);
  state.started = true;
  return 0;
}
int hipRuntimeGetVersion(int* version) { return *version = 60342134, 0; }
int hipDrvGetErrorString(int /*error*/, const char** text) { return *text = "a mock error", 0; }
int hipGetDeviceCount(int* count) { return *count = std::size(architectures), 0; }
int hipDeviceGet(int* device, int ordinal) {
  return *device = ordinal, ordinal < 2 ? 0 : invalid_value;
}
int hipDeviceGetName(char* name, int length, int device) {
  return std::snprintf(name, length, "Mock AMD GPU %d", device), 0;
}
int hipDeviceTotalMem(std::size_t* bytes, int /*device*/) { return *bytes = total_memory, 0; }
int hipGetDevicePropertiesR0600(void* properties, int device) {
  std::memset(properties, 0x55, 1472);
  std::snprintf(static_cast<char*>(properties) + 1160, 256, "%s", architectures[device]);
  return 0;
}
int hipGetDevice(int* device) { return *device = current_device, 0; }
int hipSetDevice(int device) {
  REQUIRE(device == 0 || device == 1);
  return current_device = device, 0;
}

int hipDeviceCanAccessPeer(int* possible, int device, int peer) {
  return *possible = device == 0 && peer == 1 ? 1 : 0, 0;
}
int hipDeviceEnablePeerAccess(int peer, unsigned flags) {
  ENTER;
  REQUIRE(current_device == 0 && peer == 1 && flags == 0 && !state.first_reaches_second);
  return state.first_reaches_second = true, 0;
}

int hipMemGetInfo(std::size_t* free, std::size_t* total) {
  return *total = total_memory, *free = total_memory - state.allocated, 0;
}
int hipMalloc(void** address, std::size_t bytes) {
  ENTER;
  return allocate(address, bytes, false);
}
int hipMallocManaged(void** address, std::size_t bytes, unsigned flags) {
  ENTER;
  REQUIRE(bytes > 0 && flags == 1);
  return allocate(address, bytes, false);
}
int hipHostMalloc(void** address, std::size_t bytes, unsigned flags) {
  constexpr unsigned coherent = 0x40000000;
  ENTER;
  REQUIRE((flags & coherent) != 0 && (flags & ~(coherent | 3)) == 0);
  return allocate(address, bytes, true);
}
int hipFree(void* address) {
  ENTER;
  return release(address, false);
}
int hipHostFree(void* address) {
  ENTER;
  return release(address, true);
}
int hipPointerGetAttribute(void* data, int attribute, void* address) {
  ENTER;
  REQUIRE(attribute == 3);
  return holds(address, 1, current_device) ? (*static_cast<void**>(data) = address, 0)
                                           : invalid_value;
}

int hipMemcpyAsync(void* to, const void* from, std::size_t bytes, int kind, Stream* stream) {
  ENTER;
  REQUIRE(kind == 4 && is_current(stream));
  std::printf("copy %zu\n", bytes);
  stream->queued.emplace_back([=] {
    REQUIRE(holds(to, bytes, stream->device) && holds(from, bytes, stream->device));
    std::memcpy(to, from, bytes);
  });
  return 0;
}
int hipMemsetD8Async(void* to, unsigned char value, std::size_t bytes, Stream* stream) {
  ENTER;
  REQUIRE(is_current(stream));
  stream->queued.emplace_back([=] {
    REQUIRE(holds(to, bytes, stream->device));
    std::memset(to, value, bytes);
  });
  return 0;
}

int hipModuleLoadData(Module** module, const void* image) {
  ENTER;
  const char* bytes = static_cast<const char*>(image);
  REQUIRE(std::memcmp(bytes, "\177ELF", 4) == 0);
  std::size_t section_headers = 0;  // they come last
  std::memcpy(&section_headers, bytes + 40, sizeof section_headers);
  publish(module, new Module{0, bytes, section_headers, ""});
  REQUIRE(mentions(**module, std::string("amdhsa--") + architectures[current_device]));
  return 0;
}
int hipModuleGetFunction(Module** function, Module* module, const char* name) {
  ENTER;
  REQUIRE(is_current(module) && mentions(*module, std::string(name) + ".kd"));
  module->function = name;
  return *function = module, 0;
}
int hipModuleUnload(Module* module) {
  ENTER;
  REQUIRE(state.live.erase(module) == 1);
  delete module;
  return 0;
}
int hipModuleLaunchKernel(Module* function, unsigned groups, unsigned groups_y, unsigned groups_z,
                          unsigned items, unsigned items_y, unsigned items_z,
                          unsigned /*local_bytes*/, Stream* stream, void** parameters,
                          void** extra) {
  ENTER;
  REQUIRE(is_current(function) && is_current(stream) &&
          (parameters == nullptr) != (extra == nullptr));
  REQUIRE(groups > 0 && groups_y == 1 && groups_z == 1 && items > 0 &&
          items * items_y * items_z <= 1024);
  REQUIRE(std::uint64_t{groups} * items < std::uint64_t{1} << 32);
  std::printf("launch %s from %lld: %u of %u\n", function->function.c_str(),
              *static_cast<long long*>(parameters[0]), groups, items);
  return 0;
}

int hipStreamCreateWithFlags(Stream** stream, unsigned flags) {
  ENTER;
  REQUIRE(flags <= 1);
  return publish(stream, &state.streams.emplace_back());
}
int hipStreamDestroy(Stream* stream) {
  ENTER;
  REQUIRE(state.live.erase(stream) == 1);
  return 0;
}
int hipStreamSynchronize(Stream* stream) {
  ENTER;
  REQUIRE(state.live.contains(stream));
  return stream->run_until(stream->end()), std::exchange(state.next_wait_result, 0);
}
int hipDeviceSynchronize() {
  ENTER;
  for (Stream& stream : state.streams)
    stream.run_until(stream.device == current_device ? stream.end() : 0);
  return 0;
}
int hipStreamWaitEvent(Stream* stream, Event* event, unsigned flags) {
  ENTER;
  REQUIRE(state.live.contains(stream) && state.live.contains(event) && event->stream != nullptr &&
          flags == 0);
  stream->queued.emplace_back([awaited = *event] { awaited.stream->run_until(awaited.position); });
  return 0;
}

int hipEventCreateWithFlags(Event** event, unsigned flags) {
  ENTER;
  REQUIRE(flags == 0 || flags == 2);
  return publish(event, new Event{0, flags == 0});
}
int hipEventDestroy(Event* event) {
  ENTER;
  REQUIRE(state.live.erase(event) == 1);
  delete event;
  return 0;
}
int hipEventRecord(Event* event, Stream* stream) {
  ENTER;
  REQUIRE(is_current(event) && is_current(stream));
  event->stream = stream;
  return event->position = stream->end(), 0;
}
int hipEventQuery(Event* event) {
  ENTER;
  REQUIRE(state.live.contains(event) && event->stream != nullptr);
  return event->stream->done >= event->position ? 0 : not_ready;
}
int hipEventSynchronize(Event* event) {
  ENTER;
  REQUIRE(state.live.contains(event) && event->stream != nullptr);
  return event->stream->run_until(event->position), 0;
}
int hipEventElapsedTime(float* milliseconds, Event* start, Event* end) {
  ENTER;
  REQUIRE(start->timed && end->timed && hipEventQuery(start) == 0 && hipEventQuery(end) == 0);
  return *milliseconds = 1, 0;
}
}
// NOLINTEND(readability-identifier-naming)
