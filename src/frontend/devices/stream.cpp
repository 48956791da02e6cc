// Streams and events.
#include "weft/stream.hpp"

#include "device/runtime/context.hpp"
#include "support/text.hpp"

namespace weft {
namespace detail {

struct EventState : OwnedEvent {
  explicit EventState(Context& owner) : OwnedEvent(owner.driver(), true), context(owner) {}

  Context& context;
  std::atomic<bool> recorded = false;
};

}  // namespace detail

using detail::context_of;
using detail::text;

Stream::Stream(Device device) : state_(context_of(device).make_stream(std::nullopt)) {}

Stream Stream::adopt(Device device, void* native) {
  return Stream(context_of(device).make_stream(native));
}

Device Stream::device() const { return state_->context.device(); }
void* Stream::native() const { return state_->queue->share(); }
void Stream::synchronize() const {
  state_->queue->finish();
  state_->context.report();
}

void Stream::wait(const Event& event) const {
  if (&event.state_->context != &state_->context) event.synchronize();
  else if (event.state_->recorded)
    state_->context.driver().order_after(state_->queue->flush(), event.state_->native);
}

Stream current_stream(Device device) { return Stream(context_of(device).current_stream()); }

StreamScope::StreamScope(const Stream& stream) : link_{stream.state_, detail::innermost_scope} {
  detail::innermost_scope = &link_;
}

// Scopes that are members or optionals may end in any order, so search the list for this one.
StreamScope::~StreamScope() {
  detail::ScopeLink** link = &detail::innermost_scope;
  while (*link != nullptr && *link != &link_) link = &(*link)->outer;
  if (*link != nullptr) *link = link_.outer;
}

Event::Event(Device device) : state_(std::make_shared<detail::EventState>(context_of(device))) {}

void Event::record() { record(current_stream(state_->context.device())); }

void Event::record(const Stream& stream) {
  if (stream.device() != state_->context.device()) {
    throw PlaceError(text("Event::record: the event is of {} and the stream of {}.",
                          state_->context.device().name(), stream.device().name()));
  }
  const StreamScope scope(stream);
  state_->context.driver().record(state_->native, state_->context.current_queue().flush());
  state_->recorded = true;
}

bool Event::is_done() const {
  return !state_->recorded || state_->context.driver().is_done(state_->native, false);
}

void Event::synchronize() const {
  if (state_->recorded) state_->context.driver().is_done(state_->native, true);
  state_->context.report();
}

double seconds_between(const Event& start, const Event& end) {
  if (&start.state_->context != &end.state_->context)
    throw PlaceError("seconds_between: the events are of two devices.");
  if (!start.state_->recorded || !end.state_->recorded)
    throw Error("seconds_between: record both events first.");
  start.synchronize();
  end.synchronize();
  return start.state_->context.driver().seconds_between(start.state_->native, end.state_->native);
}

}  // namespace weft
