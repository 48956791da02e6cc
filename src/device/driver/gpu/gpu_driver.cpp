// The driver for NVIDIA and AMD alike.
#include <algorithm>
#include <array>
#include <cstring>
#include <system_error>
#include <thread>

#include "device/driver/gpu/gpu_device.hpp"

namespace weft::detail {
namespace {

class GpuDriver final : public Driver {
 public:
  GpuDriver(const VendorApi& api, Device device) : Driver(device), api_(api), gpu_{*this, api} {
    if (forked_after_gpu_start()) CheckedGpuScope::refuse_fork();
    const LastErrorGuard last_error(api);
    api.check(api.find_device(&device_, device.number()), "find the device");
    std::array<char, 256> name{};
    api.check(api.device_name(name.data(), name.size() - 1, device_), "name the device");
    std::size_t total = 0;
    api.check(api.device_memory(&total, device_), "measure the memory");
    info_ = {name.data(), gpu_target(api.architecture(device_)), total};
    gpu_.current = api.open(device_);
    starts_early_ = api.starts_early(device_);
  }

  const DeviceInfo& info() const override { return info_; }

  std::uint64_t free_memory() override {
    std::size_t free = 0;
    std::size_t total = 0;
    call("measure the free memory", api_.memory_info, &free, &total);
    return free;
  }

  void* allocate(std::size_t bytes, Memory memory) override {
    const CheckedGpuScope scope(gpu_);
    void* address = nullptr;
    const int result = attempt([&] {
      if (memory == Memory::device) return api_.allocate(&address, bytes);
      if (memory == Memory::pinned)
        return api_.allocate_pinned(&address, bytes, api_.pinned_flags());
      return api_.allocate_unified(&address, bytes, gpu::attach_global);
    });
    if (result == gpu::out_of_memory) return nullptr;
    gpu_.check(result, "allocate");
    return address;
  }

  void deallocate(void* address, Memory memory) noexcept override {
    release(gpu_, [&] { (memory == Memory::pinned ? api_.free_pinned : api_.free)(address); });
  }

  bool reaches(const void* address) override {
    const CheckedGpuScope scope(gpu_);
    void* seen = nullptr;
    const int result =
        attempt([&] { return api_.pointer_info(&seen, gpu::device_pointer, address); });
    gpu_.check_fatal(result, "look up an address");
    return result == 0 && seen == address;
  }

  bool connect(Driver& peer) override {
    const auto* other = dynamic_cast<const GpuDriver*>(&peer);
    if (other == nullptr || &other->api_ != &api_) return false;
    const CheckedGpuScope scope(gpu_);
    int possible = 0;
    if (api_.can_reach_peer(&possible, device_, other->device_) != 0 || possible == 0) return false;
    const int result = attempt([&] { return api_.reach_peer(other->gpu_.current); });
    return result == 0 || result == gpu::peer_already_reached;
  }

  void copy(void* to, const void* from, std::size_t bytes, NativeStream stream) override {
    const CheckedGpuScope scope(gpu_);
    gpu_.check(api_.copy(to, from, bytes, stream), "copy");
  }

  void fill(void* to, std::byte value, std::size_t bytes, NativeStream stream) override {
    call("fill", api_.fill, to, static_cast<unsigned char>(value), bytes, stream);
  }

  std::shared_ptr<Module> load(const std::string& binary, const std::string& name) override {
    auto loaded = std::make_shared<GpuImage>(gpu_);
    loaded->bytes = binary;
    call("load a kernel (is it older than the run-time compiler?)", api_.load_module,
         &loaded->module, loaded->bytes.data());
    return std::make_shared<GpuModule>(std::move(loaded), name);
  }

  void launch(const std::shared_ptr<Module>& module, const Launch& launch,
              NativeStream stream) override {
    const CheckedGpuScope scope(gpu_);
    void* function = static_cast<const GpuModule&>(*module).function;
    void* arguments = launch.arguments.data();
    const std::int64_t max_groups = api_.max_groups(launch.group_size);
    for (std::int64_t first = 0; first < launch.groups; first += max_groups) {
      std::memcpy(arguments, &first, sizeof first);
      const auto groups = static_cast<unsigned>(std::min(max_groups, launch.groups - first));
      gpu_.check(starts_early_
                     ? api_.launch_early(function, groups, launch.group_size, stream, &arguments)
                     : api_.launch(function, groups, 1, 1, launch.group_size, 1, 1, 0, stream,
                                   &arguments, nullptr),
                 "launch a kernel");
    }
  }

  bool has_command_graphs() const override { return api_.graphs.has_value(); }
  bool command_graphs_by_default() const override { return api_.graph_rules.on_by_default; }
  std::unique_ptr<CommandGraph> make_command_graph(
      std::span<const CommandGraph::Entry> entries) override {
    return api_.graphs ? make_gpu_command_graph(gpu_, entries) : nullptr;
  }

  void call_library(const std::function<void()>& body, NativeStream /*stream*/) override {
    const CheckedGpuScope scope(gpu_);
    try {
      body();
    } catch (const Error&) {
      // Libraries have no status for a lost device, so ask the driver whether that was the cause.
      std::size_t free = 0, total = 0;
      gpu_.check_fatal(api_.memory_info(&free, &total), "serve a library");
      throw;
    }
  }

  std::unique_ptr<DeviceScope> enter() override {
    return forked_after_gpu_start() ? nullptr : std::make_unique<GpuScope>(gpu_);
  }
  void make_current() override {
    if (forked_after_gpu_start()) CheckedGpuScope::refuse_fork();
    const LastErrorGuard last_error(api_);
    VendorApi::Current wanted = gpu_.current;
    api_.exchange_current(wanted);
  }

  NativeStream create_stream() override {
    NativeStream stream = nullptr;
    call("create a stream", api_.create_stream, &stream, gpu::stream_non_blocking);
    return stream;
  }
  void destroy_stream(NativeStream stream) noexcept override {
    release(gpu_, [&] { api_.destroy_stream(stream); });
  }
  void wait_for_stream(NativeStream stream) override {
    call("finish a stream's work", api_.wait_for_stream, stream);
  }
  void wait_for_foreign_streams() override {
    const CheckedGpuScope scope(gpu_);
    gpu_.check(gpu_.wait_for_device(), "finish the device's work");
  }

  NativeEvent create_event(bool timed) override {
    NativeEvent event = nullptr;
    call("create an event", api_.create_event, &event, timed ? 0 : gpu::event_untimed);
    return event;
  }
  void destroy_event(NativeEvent event) noexcept override {
    release(gpu_, [&] { api_.destroy_event(event); });
  }
  void record(NativeEvent event, NativeStream stream) override {
    call("record an event", api_.record, event, stream);
  }
  void order_after(NativeStream stream, NativeEvent event) override {
    call("order two streams", api_.order_after, stream, event, 0);
  }

  bool is_done(NativeEvent event, bool wait) override {
    const CheckedGpuScope scope(gpu_);
    const int result = (wait ? api_.wait_for_event : api_.query_event)(event);
    if (result == gpu::not_ready) return false;
    gpu_.check(result, "finish an event's work");
    return true;
  }

  double seconds_between(NativeEvent start, NativeEvent end) override {
    float milliseconds = 0;
    call("time two events", api_.milliseconds, &milliseconds, start, end);
    return milliseconds / 1000.0;
  }

 private:
  template <class... Parameters>
  void call(const char* action, int (*function)(Parameters...),
            std::type_identity_t<Parameters>... arguments) {
    const CheckedGpuScope scope(gpu_);
    gpu_.check(function(arguments...), action);
  }

  /// Makes a call that is allowed to fail. Its failure would overwrite a pending error of the
  /// user's, and errors are kept per thread, so while one is pending another thread makes the call.
  template <class Call>
  int attempt(const Call& body) {
    if (!api_.has_pending_error()) return body();
    int result = 0;
    try {
      std::thread([&] {
        const GpuScope scope(gpu_);
        result = body();
      }).join();
    } catch (const std::system_error&) {
      return body();  // the process may start no more threads
    }
    return result;
  }

  const VendorApi& api_;
  Gpu gpu_;
  int device_ = 0;
  bool starts_early_ = false;
  DeviceInfo info_;
};

}  // namespace

std::unique_ptr<Driver> make_gpu_driver(Backend backend, int ordinal) {
  return std::make_unique<GpuDriver>(vendor_api(backend), Device(backend, ordinal));
}

}  // namespace weft::detail
