// The CPU as a device. Every call returns when its work is done, so streams are empty.
#include <cstdlib>
#include <cstring>

#include "device/driver/cpu/host.hpp"
#include "support/fork.hpp"
#include "support/text.hpp"
#include "support/thread_pool.hpp"

namespace weft::detail {
namespace {

class CpuDriver final : public Driver {
 public:
  CpuDriver() : Driver(cpu()) {}

  const DeviceInfo& info() const override { return info_; }
  std::uint64_t free_memory() override { return host_free_memory(); }

  void* allocate(std::size_t bytes, Memory /*memory*/) override { return host_allocate(bytes); }
  void deallocate(void* address, Memory /*memory*/) noexcept override { host_free(address); }
  bool reaches(const void* /*address*/) override { return true; }
  void copy(void* to, const void* from, std::size_t bytes, NativeStream /*stream*/) override {
    std::memcpy(to, from, bytes);
  }
  void fill(void* to, std::byte value, std::size_t bytes, NativeStream /*stream*/) override {
    std::memset(to, static_cast<int>(value), bytes);
  }

  std::shared_ptr<Module> load(const std::string& binary, const std::string& name) override {
    return std::make_shared<HostModule>(binary, name);
  }
  void launch(const std::shared_ptr<Module>& module, const Launch& launch,
              NativeStream /*stream*/) override {
    static_cast<const HostModule&>(*module).run(launch.arguments.data(), launch.groups);
  }

  void call_library(const std::function<void()>& call, NativeStream /*stream*/) override {
    const NoFork while_it_runs;
    call();
  }

  NativeStream create_stream() override { return nullptr; }
  void destroy_stream(NativeStream /*stream*/) noexcept override {}
  void wait_for_stream(NativeStream /*stream*/) override {}

  NativeEvent create_event(bool /*timed*/) override { return new HostClock::time_point; }
  void destroy_event(NativeEvent event) noexcept override { delete &time_of(event); }
  void record(NativeEvent event, NativeStream /*stream*/) override {
    time_of(event) = HostClock::now();
  }
  void order_after(NativeStream /*stream*/, NativeEvent /*event*/) override {}
  bool is_done(NativeEvent /*event*/, bool /*wait*/) override { return true; }
  double seconds_between(NativeEvent start, NativeEvent end) override {
    return std::chrono::duration<double>(time_of(end) - time_of(start)).count();
  }

 private:
  static HostClock::time_point& time_of(NativeEvent event) {
    return *static_cast<HostClock::time_point*>(event);
  }

  DeviceInfo info_{text("{}, {} threads", host_model(), thread_count()), host_target(),
                   host_total_memory()};
};

}  // namespace

std::unique_ptr<Driver> make_cpu_driver() { return std::make_unique<CpuDriver>(); }

}  // namespace weft::detail
