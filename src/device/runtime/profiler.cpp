// Records a pair of events around each piece of work, and reads them much later.
#include "device/runtime/profiler.hpp"

#include <algorithm>
#include <cstdlib>
#include <deque>

#include "support/fork.hpp"
#include "weft/core/error.hpp"

namespace weft::detail {
namespace {

using Clock = std::chrono::steady_clock;
using Logs = std::vector<std::shared_ptr<ProfileLog>>;

/// This is more than a GPU's queue holds, so reading the oldest never has to wait.
constexpr std::size_t max_pending = 1024;

struct TimedEvent : OwnedEvent {
  explicit TimedEvent(Driver& owner) : OwnedEvent(owner, true) {}
};

/// An event whose time on the host's clock is known.
struct Anchor : TimedEvent {
  using TimedEvent::TimedEvent;
  Clock::time_point time;
};

struct Pending {
  TimedWork work;
  std::shared_ptr<const Logs> logs;
  std::shared_ptr<const Anchor> anchor;
  std::unique_ptr<TimedEvent> start, end;
};

/// The work queued on one device whose times have not been read yet.
class DeviceTimer {
 public:
  explicit DeviceTimer(Driver& driver) : driver_(driver), idle_stream_(driver.create_stream()) {}

  Pending prepare(TimedWork work, std::shared_ptr<const Logs> logs) {
    if (pending_.size() >= max_pending) read_oldest();
    // Drivers return the time between events as a float, so renew the anchor to keep it precise.
    if (!anchor_ || Clock::now() - anchor_->time > std::chrono::seconds(1)) {
      const auto fresh = std::make_shared<Anchor>(driver_);
      driver_.record(fresh->native, idle_stream_);
      driver_.is_done(fresh->native, true);
      fresh->time = Clock::now();
      anchor_ = fresh;
    }
    return {std::move(work), std::move(logs), anchor_, take_event(), take_event()};
  }

  void add(Pending queued) { pending_.push_back(std::move(queued)); }
  void read_all() {
    while (!pending_.empty()) read_oldest();
  }

 private:
  std::unique_ptr<TimedEvent> take_event() {
    if (spare_.empty()) return std::make_unique<TimedEvent>(driver_);
    std::unique_ptr<TimedEvent> event = std::move(spare_.back());
    spare_.pop_back();
    return event;
  }

  void read_oldest() {
    Pending it = std::move(pending_.front());
    pending_.pop_front();
    try {
      driver_.is_done(it.end->native, true);
      const std::chrono::duration<double> delay(
          driver_.seconds_between(it.anchor->native, it.start->native));
      it.work.start = it.anchor->time + std::chrono::round<Clock::duration>(delay);
      it.work.seconds = std::max(driver_.seconds_between(it.start->native, it.end->native), 0.0);
      for (const auto& log : *it.logs) log->add(it.work);
    } catch (const Error&) {
      for (const auto& log : *it.logs) ++log->lost;
    }
    spare_.push_back(std::move(it.start));
    spare_.push_back(std::move(it.end));
  }

  Driver& driver_;
  NativeStream idle_stream_;
  std::shared_ptr<const Anchor> anchor_;
  std::deque<Pending> pending_;
  std::vector<std::unique_ptr<TimedEvent>> spare_;
};

struct Profiler {
  Profiler() { any_profile_runs = false; }

  void read_all() {
    for (auto& [driver, timer] : timers) timer.read_all();
  }
  void set_running(Logs logs) {
    any_profile_runs = !logs.empty();
    running = std::make_shared<const Logs>(std::move(logs));
  }

  Mutex mutex;  ///< guards every log too
  std::shared_ptr<const Logs> running = std::make_shared<const Logs>();
  std::map<Driver*, DeviceTimer> timers;
};

/// A forked child starts afresh, as it cannot use its parent's events.
Profiler& profiler() { return immortal_in_this_process<Profiler>(); }

// Exit handlers run in reverse, so this one reads the events before the driver shuts down.
DeviceTimer& timer_of(Profiler& all, Driver& driver) {
  const auto [entry, is_new] = all.timers.try_emplace(&driver, driver);
  if (is_new) {
    std::atexit([] {
      const std::lock_guard lock(profiler().mutex);
      profiler().read_all();
    });
  }
  return entry->second;
}

void time_on_host(std::string_view name, std::int64_t bytes, const std::function<void()>& body) {
  static std::atomic<std::uint32_t> threads = 0;
  thread_local const std::uint32_t thread = threads++;
  TimedWork work{std::string(name), cpu(), thread, bytes, Clock::now()};
  body();
  work.seconds = std::chrono::duration<double>(Clock::now() - work.start).count();
  const std::lock_guard lock(profiler().mutex);
  for (const auto& log : *profiler().running) {
    if (log->origin <= work.start) log->add(work);
  }
}

}  // namespace

std::shared_ptr<ProfileLog> start_profile() {
  const std::lock_guard lock(profiler().mutex);
  Logs logs = *profiler().running;
  auto log = logs.emplace_back(std::make_shared<ProfileLog>());
  profiler().set_running(std::move(logs));
  return log;
}

void stop_profile(const ProfileLog& log) {
  const std::lock_guard lock(profiler().mutex);
  Logs logs = *profiler().running;
  std::erase_if(logs, [&](const auto& other) { return other.get() == &log; });
  profiler().set_running(std::move(logs));
}

ProfileLog settled(const ProfileLog& log, bool with_slices) {
  const std::lock_guard lock(profiler().mutex);
  profiler().read_all();
  if (with_slices) return log;
  return {log.origin, log.totals, {}, {}, log.dropped, log.lost};
}

// The submission's lock keeps other threads' work from coming between the two events.
void run_timed(const Submission* work, std::string_view name, std::int64_t bytes,
               const std::function<void()>& body) {
  if (work == nullptr || work->context().device().is_cpu()) return time_on_host(name, bytes, body);
  Driver& driver = work->context().driver();
  Profiler& all = profiler();
  std::unique_lock lock(all.mutex);
  DeviceTimer& timer = timer_of(all, driver);
  Pending pending = timer.prepare(
      {std::string(name), work->context().device(), work->stream_number(), bytes}, all.running);
  lock.unlock();
  driver.record(pending.start->native, work->stream());
  body();
  driver.record(pending.end->native, work->stream());
  lock.lock();
  timer.add(std::move(pending));
}

}  // namespace weft::detail
