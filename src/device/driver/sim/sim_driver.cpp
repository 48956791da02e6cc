// A simulated GPU. It runs the GPU schedules on the host, in memory that starts out poisoned, and
// defers each stream's work until something waits for it. So a missing wait or an unwritten element
// gives a wrong result every time.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <random>
#include <vector>

#include "device/driver/cpu/host.hpp"
#include "support/fork.hpp"
#include "support/injection.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

/// Bytes of this value make a NaN in every floating type.
constexpr int poison = 0xff;
/// Beyond this many entries the oldest runs, as a real driver's queue is finite too.
constexpr std::size_t max_queued = 4096;

struct WorkQueue {
  const Driver& driver;
  std::deque<std::function<void()>> queued = {};
  std::uint64_t done = 0;

  std::uint64_t end() const { return done + queued.size(); }
  void run_until(std::uint64_t position) {
    while (done < position) {
      driver.check_alive();
      const std::function<void()> work = std::move(queued.front());
      queued.pop_front();
      ++done;
      work();
    }
  }
};
using SimStream = std::shared_ptr<WorkQueue>;

std::string failure_text(const char* action) {
  return text("The simulator failed to {}: the failure was injected.", action);
}

/// Whether this call must fail. Throws if the device is lost, by this call or an earlier one.
bool is_refused(Driver& driver, const char* action, Callee callee = Callee::driver) {
  driver.check_alive();
  const Injected fate = fate_of_call(callee);
  if (fate == Injected::loss) driver.note_loss(failure_text(action));
  driver.check_alive();
  return fate != Injected::nothing;
}

struct SimEvent {
  SimStream queue;
  std::uint64_t position = 0;
  std::shared_ptr<HostClock::time_point> time;
  bool polled = false;
};

/// Like a GPU's graph, it copies the arguments, so a forgotten `change` gives a wrong result. To
/// expose missing dependencies, it runs the last ready entry first, or a random one on every other
/// run.
class SimCommandGraph final : public CommandGraph {
 public:
  SimCommandGraph(Driver& driver, std::span<const Entry> entries)
      : driver_(driver), nodes_(entries.size()) {
    for (std::size_t i = 0; i < entries.size(); ++i) {
      is_complete = is_complete && change(i, entries[i]);
      nodes_[i].awaited = entries[i].after.size();
      for (const std::size_t earlier : entries[i].after) nodes_[earlier].followers.push_back(i);
    }
  }

  bool change(std::size_t index, const Entry& entry) override {
    if (is_refused(driver_, "change a command graph")) return false;
    SimStream recorder = std::make_shared<WorkQueue>(WorkQueue{driver_});
    if (entry.module) driver_.launch(entry.module, entry.launch, &recorder);
    else entry.queue(&recorder);
    nodes_[index].work.assign(recorder->queued.begin(), recorder->queued.end());
    return true;
  }

  void run(NativeStream stream) override {
    std::vector<std::size_t> ready, arrived(nodes_.size());
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      if (nodes_[i].awaited == 0) ready.push_back(i);
    }
    shuffles_ = !shuffles_;
    while (!ready.empty()) {
      if (shuffles_) std::swap(ready.back(), ready[random_() % ready.size()]);
      const Node& node = nodes_[ready.back()];
      ready.pop_back();
      for (const auto& work : node.work) driver_.call_library(work, stream);
      for (const std::size_t next : node.followers) {
        if (++arrived[next] == nodes_[next].awaited) ready.push_back(next);
      }
    }
  }

  bool is_complete = true;

 private:
  struct Node {
    std::vector<std::function<void()>> work;
    std::size_t awaited = 0;
    std::vector<std::size_t> followers;
  };

  Driver& driver_;
  std::vector<Node> nodes_;
  bool shuffles_ = true;
  std::minstd_rand random_;
};

class SimDriver final : public Driver {
 public:
  explicit SimDriver(int subgroup_width)
      : Driver(Device(Backend::sim, subgroup_width)),
        info_{"simulated GPU", host_target(), host_total_memory() / 2} {
    info_.target.subgroup_width = subgroup_width;
    info_.target.runs_groups = true;
    info_.target.parallel_groups = 8;
    if (subgroup_width == 64) info_.target.unit_local_bytes = 64 << 10;  // as AMD's have
  }

  const DeviceInfo& info() const override { return info_; }
  std::uint64_t free_memory() override {
    begin("measure the free memory");
    const std::lock_guard lock(mutex_);
    return info_.total_memory - allocated_;
  }

  void* allocate(std::size_t bytes, Memory /*memory*/) override {
    if (is_refused(*this, "allocate", Callee::allocator)) return nullptr;
    const std::lock_guard lock(mutex_);
    void* address = bytes <= info_.total_memory - allocated_ ? host_allocate(bytes) : nullptr;
    if (address == nullptr) return nullptr;
    std::memset(address, poison, bytes);
    blocks_[reinterpret_cast<std::uintptr_t>(address)] = bytes;
    allocated_ += bytes;
    return address;
  }
  void deallocate(void* address, Memory /*memory*/) noexcept override {
    const std::lock_guard lock(mutex_);
    allocated_ -= blocks_.extract(reinterpret_cast<std::uintptr_t>(address)).mapped();
    host_free(address);
  }
  bool reaches(const void* address) override { return holds(address, 1); }

  bool connect(Driver& peer) override {
    if (is_refused(*this, "reach a peer")) return false;
    const std::lock_guard lock(mutex_);
    auto* other = dynamic_cast<SimDriver*>(&peer);
    if (other != nullptr) writable_.push_back(other);
    return other != nullptr;
  }

  void copy(void* to, const void* from, std::size_t bytes, NativeStream stream) override {
    begin("copy");
    const std::lock_guard lock(mutex_);
    const auto has_destination = [&](SimDriver* it) { return it->holds(to, bytes); };
    if (std::ranges::none_of(writable_, has_destination) || !holds(from, bytes))
      throw_bug("a transfer leaves the simulator's memory");
    enqueue(stream, [=] { std::memcpy(to, from, bytes); });
  }
  void fill(void* to, std::byte value, std::size_t bytes, NativeStream stream) override {
    begin("fill");
    if (!holds(to, bytes)) throw_bug("a fill leaves the simulator's memory");
    enqueue(stream, [=] { std::memset(to, static_cast<int>(value), bytes); });
  }

  std::shared_ptr<Module> load(const std::string& binary, const std::string& name) override {
    begin("load a kernel");
    return std::make_shared<HostModule>(binary, name);
  }
  void launch(const std::shared_ptr<Module>& module, const Launch& launch,
              NativeStream stream) override {
    begin("launch a kernel");
    enqueue(stream, [module, groups = launch.groups,
                     arguments = std::vector(launch.arguments.begin(), launch.arguments.end())] {
      static_cast<const HostModule&>(*module).run(arguments.data(), groups);
    });
  }

  bool has_command_graphs() const override { return true; }
  std::unique_ptr<CommandGraph> make_command_graph(
      std::span<const CommandGraph::Entry> entries) override {
    auto graph = std::make_unique<SimCommandGraph>(*this, entries);
    return graph->is_complete ? std::move(graph) : nullptr;
  }

  void call_library(const std::function<void()>& call, NativeStream stream) override {
    begin("queue a call");
    enqueue(stream, call);
  }

  NativeStream create_stream() override {
    begin("create a stream");
    return new SimStream(std::make_shared<WorkQueue>(WorkQueue{*this}));
  }
  void destroy_stream(NativeStream stream) noexcept override {
    delete static_cast<SimStream*>(stream);
  }
  void wait_for_stream(NativeStream stream) override {
    begin("finish a stream's work");
    const std::lock_guard lock(mutex_);
    queue_of(stream)->run_until(queue_of(stream)->end());
  }

  NativeEvent create_event(bool /*timed*/) override {
    begin("create an event");
    return new SimEvent;
  }
  void destroy_event(NativeEvent event) noexcept override { delete &event_of(event); }
  void record(NativeEvent event, NativeStream stream) override {
    begin("record an event");
    const std::lock_guard lock(mutex_);
    const auto time = std::make_shared<HostClock::time_point>();
    enqueue(stream, [time] { *time = HostClock::now(); });
    event_of(event) = {queue_of(stream), queue_of(stream)->end(), time};
  }
  void order_after(NativeStream stream, NativeEvent event) override {
    begin("order two streams");
    const std::lock_guard lock(mutex_);
    enqueue(stream, [awaited = event_of(event)] { awaited.queue->run_until(awaited.position); });
  }
  // The first poll reports deferred work as unfinished. The second runs it, so polling loops end.
  bool is_done(NativeEvent event, bool wait) override {
    begin("finish an event's work");
    const std::lock_guard lock(mutex_);
    SimEvent& recorded = event_of(event);
    if (wait || recorded.polled) recorded.queue->run_until(recorded.position);
    recorded.polled = true;
    return recorded.queue->done >= recorded.position;
  }
  double seconds_between(NativeEvent start, NativeEvent end) override {
    begin("time two events");
    const std::lock_guard lock(mutex_);
    return std::chrono::duration<double>(*event_of(end).time - *event_of(start).time).count();
  }

 private:
  void begin(const char* action) {
    if (is_refused(*this, action)) throw Error(failure_text(action));
  }

  static SimStream& queue_of(NativeStream stream) {
    if (stream == nullptr) throw PlaceError("the simulator has no null stream.");
    return *static_cast<SimStream*>(stream);
  }
  static SimEvent& event_of(NativeEvent event) { return *static_cast<SimEvent*>(event); }

  bool holds(const void* address, std::size_t bytes) {
    const std::lock_guard lock(mutex_);
    const auto start = reinterpret_cast<std::uintptr_t>(address);
    const auto after = blocks_.upper_bound(start);
    return after != blocks_.begin() &&
           start + bytes <= std::prev(after)->first + std::prev(after)->second;
  }

  void enqueue(NativeStream stream, std::function<void()> work) {
    const std::lock_guard lock(mutex_);
    WorkQueue& queue = *queue_of(stream);
    queue.queued.push_back(std::move(work));
    if (queue.queued.size() > max_queued) queue.run_until(queue.done + 1);
  }

  /// Shared by all simulators, since a wait on one may run the work of another.
  static inline ForkSafe<std::recursive_mutex> mutex_;
  DeviceInfo info_;
  std::vector<SimDriver*> writable_{this};
  std::map<std::uintptr_t, std::size_t> blocks_;
  std::uint64_t allocated_ = 0;
};

}  // namespace

std::unique_ptr<Driver> make_sim_driver(int subgroup_width) {
  return std::make_unique<SimDriver>(subgroup_width);
}

}  // namespace weft::detail
