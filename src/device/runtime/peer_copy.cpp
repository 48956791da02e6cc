// The source's stream makes the copy, and two events order it within the destination's stream.
#include "device/runtime/peer_copy.hpp"

#include "core/layout.hpp"
#include "device/runtime/profiler.hpp"
#include "weft/core/error.hpp"

namespace weft::detail {

void copy_to_peer(const Tensor& destination, const Tensor& source) try {
  Context& from = source.storage->context();
  Context& to = destination.storage->context();
  const OwnedEvent ready(to.driver(), false);
  const OwnedEvent arrived(from.driver(), false);
  to.print_buffer().follow(from.print_buffer());

  // A submission locks its device, so holding two could deadlock with an opposite copy.
  {
    Submission work(to);
    work.use(*destination.storage, Intent::write);
    to.driver().record(ready.native, work.stream());
  }
  {
    Submission work(from);
    work.use(*source.storage, Intent::read);
    from.driver().order_after(work.stream(), ready.native);
    timed_copy(work, "peer_copy", destination.address, source.address, byte_count(source.layout),
               1);
    from.driver().record(arrived.native, work.stream());
  }
  Submission work(to);
  work.use(*destination.storage, Intent::write);
  to.driver().order_after(work.stream(), arrived.native);
} catch (const Error&) {
  // The copy may be queued without the event that makes the destination's later work wait for it.
  source.storage->settle();
  throw;
}

}  // namespace weft::detail
