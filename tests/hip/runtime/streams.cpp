// The stand-in runtime's streams and events.
#include <cfenv>
#include <chrono>
#include <memory>
#include <utility>

#include "state.hpp"

namespace stand_in {

using Clock = std::chrono::steady_clock;

struct Event {
  int device = 0;
  bool timed = false;
  bool was_queried = false;
  Stream* stream = nullptr;
  std::size_t position = 0;
  std::shared_ptr<Clock::time_point> reached = nullptr;

  bool is_done() const { return stream != nullptr && stream->done >= position; }
};

void Stream::run_until(std::size_t position) {
  // A card knows nothing of the waiting thread's rounding mode or traps.
  std::fenv_t callers;
  std::fegetenv(&callers);
  std::fesetenv(FE_DFL_ENV);
  while (done < position) {
    const std::function<void()> work = std::move(queued.front());
    queued.pop_front();
    ++done;
    work();
  }
  std::fesetenv(&callers);
}

void enqueue(Stream* stream, std::function<void()> work) {
  ENTER;
  REQUIRE(is_current(stream));
  if (stream->capture) stream->capture->work.push_back(std::move(work));
  else stream->queued.push_back(std::move(work));
  // A card's queue is bounded too, and a loop that only an error ends relies on that.
  constexpr std::size_t max_queued = 4096;
  if (stream->queued.size() > max_queued) stream->run_until(stream->done + 1);
}

// NOLINTBEGIN(readability-identifier-naming): the names are ROCm's
extern "C" {

/// Not ROCm's: the next wait for a stream gives this result, and it alone.
void stand_in_fail_next_wait(int result) { state().next_wait_result = result; }

int hipStreamCreateWithFlags(Stream** stream, unsigned flags) {
  ENTER;
  REQUIRE(flags <= 1);
  return publish(stream, &state().streams.emplace_back());
}
int hipStreamDestroy(Stream* stream) {
  ENTER;
  REQUIRE(state().live.erase(stream) == 1);
  return 0;
}
int hipStreamSynchronize(Stream* stream) {
  ENTER;
  REQUIRE(state().live.contains(stream) && !stream->capture);
  stream->run_until(stream->end());
  return finish(std::exchange(state().next_wait_result, 0));
}
int hipDeviceSynchronize() {
  ENTER;
  // It spoils every capture in the process, whatever its device and mode.
  bool is_refused = false;
  for (Stream& stream : state().streams) {
    if (stream.capture) is_refused = stream.capture->is_invalidated = true;
  }
  if (is_refused) return finish(capture_unsupported);
  for (Stream& stream : state().streams) {
    if (stream.device == current_device()) stream.run_until(stream.end());
  }
  return 0;
}
int hipStreamWaitEvent(Stream* stream, Event* event, unsigned flags) {
  ENTER;
  REQUIRE(state().live.contains(stream) && state().live.contains(event));
  REQUIRE(event->stream != nullptr && flags == 0 && !stream->capture);
  stream->queued.emplace_back(
      [awaited = event->stream, position = event->position] { awaited->run_until(position); });
  return 0;
}

int hipEventCreateWithFlags(Event** event, unsigned flags) {
  constexpr unsigned untimed = 2;
  ENTER;
  REQUIRE(flags == 0 || flags == untimed);
  return publish(event, new Event{.timed = flags == 0});
}
int hipEventDestroy(Event* event) {
  ENTER;
  REQUIRE(state().live.erase(event) == 1);
  delete event;
  return 0;
}
int hipEventRecord(Event* event, Stream* stream) {
  ENTER;
  REQUIRE(is_current(event) && is_current(stream) && !stream->capture);
  if (event->timed) {
    event->reached = std::make_shared<Clock::time_point>();
    enqueue(stream, [reached = event->reached] { *reached = Clock::now(); });
  }
  event->stream = stream;
  event->was_queried = false;
  return event->position = stream->end(), 0;
}
int hipEventQuery(Event* event) {
  ENTER;
  REQUIRE(state().live.contains(event) && event->stream != nullptr);
  // Only the first query is left waiting, so that a loop which polls comes to an end.
  if (std::exchange(event->was_queried, true)) event->stream->run_until(event->position);
  return finish(event->is_done() ? 0 : not_ready);
}
int hipEventSynchronize(Event* event) {
  ENTER;
  REQUIRE(state().live.contains(event) && event->stream != nullptr);
  return event->stream->run_until(event->position), 0;
}
int hipEventElapsedTime(float* milliseconds, Event* start, Event* end) {
  ENTER_OR_FAIL;
  REQUIRE(start->timed && end->timed && start->is_done() && end->is_done());
  const std::chrono::duration<float, std::milli> time = *end->reached - *start->reached;
  return *milliseconds = time.count(), 0;
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace stand_in
