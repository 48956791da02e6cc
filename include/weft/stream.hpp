// Streams and events. Weft orders the uses of an array across streams automatically, so events are
// needed only for timing and for work that Weft does not see.
#pragma once

#include <memory>

#include "weft/core/opaque.hpp"
#include "weft/device.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

struct ScopeLink {
  std::shared_ptr<StreamState> stream;
  ScopeLink* outer;
};

}  // namespace detail

class Event;

/// An ordered queue of work on a device. Copies refer to the same stream, and destroying the last
/// one waits for its work.
class Stream {
 public:
  explicit Stream(Device device = default_device());
  Stream(const Stream&) = default;
  Stream& operator=(const Stream&) = default;

  /// Uses a `cudaStream_t` or `hipStream_t` of the caller's, which must outlive all copies.
  static Stream adopt(Device device, void* native);

  Device device() const;
  /// The `cudaStream_t` or `hipStream_t`; null on the CPU.
  void* native() const;
  /// Waits for its work, and then throws any bad index or matrix that this thread's work met, once.
  void synchronize() const;
  /// Later work on this stream waits for what the event has recorded. If the event is of another
  /// device, the host waits instead.
  void wait(const Event& event) const;

  bool operator==(const Stream&) const = default;

 private:
  friend class StreamScope;
  friend Stream current_stream(Device device);
  explicit Stream(std::shared_ptr<detail::StreamState> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::StreamState> state_;
};

/// Where this thread's work for the device goes. Outside any scope, threads share one stream.
Stream current_stream(Device device = default_device());

/// Sends this thread's work for the stream's device to that stream, until the scope ends.
class StreamScope {
 public:
  [[nodiscard]] explicit StreamScope(const Stream& stream);
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;
  ~StreamScope();

 private:
  detail::ScopeLink link_;
};

/// A point in a stream. Copies refer to the same event. One that was never recorded counts as done.
class Event {
 public:
  explicit Event(Device device = default_device());
  Event(const Event&) = default;
  Event& operator=(const Event&) = default;

  /// Marks the end of the work so far on the current stream, or on `stream`, which must be of
  /// its device.
  void record();
  void record(const Stream& stream);
  /// Whether the recorded work has ended. Does not wait.
  bool is_done() const;
  void synchronize() const;

 private:
  friend class Stream;
  friend double seconds_between(const Event& start, const Event& end);

  std::shared_ptr<detail::EventState> state_;
};

/// Waits for both. Throws unless both were recorded, and on one device.
double seconds_between(const Event& start, const Event& end);

}  // namespace weft
#pragma GCC visibility pop
