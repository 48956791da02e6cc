// Plain copies between any two layouts in any two places.
//
// Only dense data crosses the bus. Threads pack the host's side and a copy kernel packs the
// device's, one bounded slab at a time.
#include <algorithm>

#include "core/footprint.hpp"
#include "core/host_copy.hpp"
#include "core/layout.hpp"
#include "device/runtime/peer_copy.hpp"
#include "device/runtime/profiler.hpp"
#include "exec/execute.hpp"

namespace weft::detail {
namespace {

Device device_of(const Tensor& tensor) { return tensor.storage->place().device; }

void copy_on_device(Tensor destination, Tensor source) {
  collapse_together(destination, source);
  if (!is_dense(destination.layout) || !is_dense(source.layout)) {
    const Formula formula = input_of(source);
    MarkedWork unchecked(destination.storage->context(), false);
    return compute(destination, Graph(formula), unchecked);
  }
  Submission work(destination.storage->context());
  work.use(*source.storage, Intent::read);
  work.use(*destination.storage, Intent::write);
  timed_copy(work, "copy", destination.address, source.address, byte_count(source.layout), 2);
}

void upload(Tensor destination, Tensor host) {
  host.storage->wait_for_host(Intent::read);
  collapse_together(host, destination);
  Staging& staging = destination.storage->context().staging();
  if (is_dense(destination.layout)) return staging.upload(destination, host);
  through_buffer(destination, device_of(destination),
                 [&](const Tensor& part, const Tensor& buffer, const IndexMap& slab) {
                   staging.upload(buffer, reindexed(host, slab));
                   copy_on_device(part, buffer);
                 });
}

void download(Tensor host, Tensor source) {
  host.storage->wait_for_host(Intent::write);
  collapse_together(host, source);
  Staging& staging = source.storage->context().staging();
  Queue& queue = source.storage->context().current_queue();
  const Ticket earlier = queue.issued();
  if (is_dense(source.layout)) {
    staging.download(host, source);
  } else {
    through_buffer(source, device_of(source),
                   [&](const Tensor& part, const Tensor& buffer, const IndexMap& slab) {
                     copy_on_device(buffer, part);
                     staging.download(reindexed(host, slab), buffer);
                   });
  }
  queue.note_finished(earlier);
}

void copy_between_peers(const Tensor& destination, const Tensor& source) {
  if (!is_dense(source.layout)) {
    through_buffer(source, device_of(source),
                   [&](const Tensor& part, const Tensor& buffer, const IndexMap& slab) {
                     copy_on_device(buffer, part);
                     copy_between_peers(reindexed(destination, slab), buffer);
                   });
  } else if (!is_dense(destination.layout)) {
    through_buffer(destination, device_of(destination),
                   [&](const Tensor& part, const Tensor& buffer, const IndexMap& slab) {
                     copy_to_peer(buffer, reindexed(source, slab));
                     copy_on_device(part, buffer);
                   });
  } else {
    copy_to_peer(destination, source);
  }
}

void copy_between_devices(Tensor destination, Tensor source) {
  collapse_together(destination, source);
  if (source.storage->context().writes_to(destination.storage->context()))
    return copy_between_peers(destination, source);
  through_buffer(destination, cpu(),
                 [&](const Tensor& part, const Tensor& buffer, const IndexMap& slab) {
                   download(buffer, reindexed(source, slab));
                   upload(part, buffer);
                 });
}

/// Sends each distinct element of a broadcast source once, and broadcasts it on arrival.
bool send_distinct(const Tensor& destination, const Tensor& source) {
  Tensor distinct = source;
  for (int axis = 0; axis < source.layout.shape.rank(); ++axis) {
    if (source.layout.strides[axis] == 0) distinct.layout.shape[axis] = 1;
  }
  const Shape& shape = distinct.layout.shape;
  if (shape == source.layout.shape || count_of(shape) > slab_elements(source.layout.type))
    return false;
  const Tensor arrived = allocate_dense(source.layout.type, shape, device_of(destination));
  copy_elements(arrived, distinct);
  copy_elements(destination, reindexed(arrived, broadcast_map(shape, source.layout.shape, "copy")));
  return true;
}

}  // namespace

void copy_elements(const Tensor& destination, const Tensor& source) {
  if (coincide(destination, source)) return;
  if (may_overlap(destination, source)) {
    const Tensor temporary =
        allocate_dense(source.layout.type, source.layout.shape, device_of(source));
    copy_elements(temporary, source);
    return copy_elements(destination, temporary);
  }
  if (destination.storage->is_on_host() && source.storage->is_on_host()) {
    source.storage->wait_for_host(Intent::read);
    destination.storage->wait_for_host(Intent::write);
    const auto bytes = [&] {
      const Footprint read{0, source.layout};
      return distinct_bytes({&read, 1}) + byte_count(destination.layout);
    };
    return timed(nullptr, "copy", bytes, [&] { host_copy(destination, source); });
  }
  if (device_of(destination) == device_of(source)) return copy_on_device(destination, source);
  if (send_distinct(destination, source)) return;
  if (source.storage->is_on_host()) return upload(destination, source);
  if (destination.storage->is_on_host()) return download(destination, source);
  copy_between_devices(destination, source);
}

}  // namespace weft::detail
