// Transfers through a ring of pinned chunks.
#include "device/runtime/staging.hpp"

#include <algorithm>
#include <bit>
#include <deque>

#include "core/host_copy.hpp"
#include "core/layout.hpp"
#include "device/runtime/profiler.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

/// Smaller chunks overlap packing and copying better, but each costs driver calls. The largest size
/// bounds the pinned memory.
constexpr std::int64_t min_chunk_bytes = std::int64_t{1} << 20;
constexpr std::int64_t max_chunk_bytes = std::int64_t{16} << 20;

Tensor packed_like(const Tensor& part, std::byte* address) {
  return {nullptr, address, dense_layout(part.layout.type, part.layout.shape)};
}

}  // namespace

std::int64_t Staging::prepare(std::int64_t bytes) {
  // Nothing overlaps the packing of the first chunk, so use at least sixteen chunks if possible.
  const std::int64_t size =
      std::min(bytes, std::clamp(bytes / 16, min_chunk_bytes, max_chunk_bytes));
  for (std::size_t i = 0; i < (size == bytes ? 1 : ring_.size()); ++i)
    grow(ring_[(next_chunk_ + i) % ring_.size()], size);
  return size;
}

void Staging::reserve() {
  const std::lock_guard lock(mutex_);
  for (Chunk& chunk : ring_) grow(chunk, 1);
}

void Staging::grow(Chunk& chunk, std::int64_t bytes) {
  const std::size_t capacity = std::bit_ceil(std::max<std::size_t>(bytes, 4096));
  if (chunk.copied == nullptr) chunk.copied = driver_.create_event(false);
  if (chunk.capacity >= capacity) return;
  wait_for(chunk);
  void* larger = driver_.allocate(capacity, Memory::pinned);
  if (larger == nullptr)
    throw OutOfMemory(text("cannot pin {} of host memory for a transfer.", byte_text(capacity)));
  if (chunk.address != nullptr) driver_.deallocate(chunk.address, Memory::pinned);
  chunk.address = static_cast<std::byte*>(larger);
  chunk.capacity = capacity;
}

void Staging::wait_for(Chunk& chunk) {
  if (chunk.held_by) chunk.held_by->flush();
  chunk.held_by = nullptr;
  if (chunk.is_in_flight) driver_.is_done(chunk.copied, true);
  chunk.is_in_flight = false;
}

void Staging::send(Chunk& chunk, const Tensor& device_part, bool upward) try {
  Submission work(device_part.storage->context());
  work.use(*device_part.storage, upward ? Intent::write : Intent::read);
  const NativeStream stream = work.stream();  // first, so that the copy is not held back
  timed_copy(work, upward ? "upload" : "download", upward ? device_part.address : chunk.address,
             upward ? chunk.address : device_part.address, byte_count(device_part.layout), 1);
  driver_.record(chunk.copied, stream);
  chunk.is_in_flight = true;
} catch (const Error&) {
  // The copy may be queued with no event after it, and would race with the chunk's next use.
  device_part.storage->settle();
  throw;
}

bool Staging::hold_back_upload(Chunk& chunk, const Tensor& device_part) {
  Context& context = device_part.storage->context();
  Submission work(context);
  work.use(*device_part.storage, Intent::write);
  if (!work.is_held_back() || !work.may_hold_back() || is_profiling()) {
    work.stream();  // flushes here, because `send` would take a compiler's error for a failed copy
    return false;
  }
  work.queue([&driver = driver_, to = device_part.address, from = chunk.address,
              bytes = byte_count(device_part.layout), copied = chunk.copied](NativeStream stream) {
    driver.copy(to, from, bytes, stream);
    driver.record(copied, stream);
  });
  chunk.held_by = context.current_queue().shared_from_this();
  chunk.is_in_flight = true;
  return true;
}

void Staging::upload(const Tensor& dense, const Tensor& host) {
  const std::lock_guard lock(mutex_);
  const std::int64_t size = prepare(byte_count(dense.layout));
  for_each_slab(host.layout.shape, size / size_of(host.layout.type), [&](const IndexMap& slab) {
    Chunk& chunk = ring_[next_chunk_++ % ring_.size()];
    const Tensor part = reindexed(host, slab);
    wait_for(chunk);
    host_copy(packed_like(part, chunk.address), part);
    const Tensor device_part = reindexed(dense, slab);
    if (!hold_back_upload(chunk, device_part)) send(chunk, device_part, true);
  });
}

void Staging::download(const Tensor& host, const Tensor& dense) {
  dense.storage->context().current_queue().flush();  // as in `hold_back_upload`
  const std::lock_guard lock(mutex_);
  const std::int64_t size = prepare(byte_count(dense.layout));
  std::deque<std::pair<Chunk*, Tensor>> arriving;
  const auto unpack_first = [&] {
    const auto& [chunk, part] = arriving.front();
    wait_for(*chunk);
    host_copy(part, packed_like(part, chunk->address));
    arriving.pop_front();
  };
  for_each_slab(host.layout.shape, size / size_of(host.layout.type), [&](const IndexMap& slab) {
    if (arriving.size() == ring_.size()) unpack_first();
    Chunk& chunk = ring_[next_chunk_++ % ring_.size()];
    wait_for(chunk);
    send(chunk, reindexed(dense, slab), false);
    arriving.emplace_back(&chunk, reindexed(host, slab));
  });
  while (!arriving.empty()) unpack_first();
  dense.storage->context().print_buffer().deliver();
}

void Staging::release() {
  const std::lock_guard lock(mutex_);
  for (Chunk& chunk : ring_) {
    wait_for(chunk);
    if (chunk.address != nullptr) driver_.deallocate(chunk.address, Memory::pinned);
    chunk = {.copied = chunk.copied};
  }
}

}  // namespace weft::detail
