// Hashes, perturbs and restores host memory while a function is traced.
#include "frontend/jit/host_memory.hpp"

#include <algorithm>
#include <cstring>

#include "core/host_copy.hpp"
#include "core/layout.hpp"
#include "graph/key_writer.hpp"

namespace weft::detail {
namespace {

using MemoryCheck = Trial::MemoryCheck;

/// How many bytes a trial hashes, in a warm call and in the check of a new recording. Higher limits
/// would catch writes to larger arrays, and take more time.
constexpr std::int64_t quick_watch_bytes = 64 << 10;
constexpr std::int64_t full_watch_bytes = 1 << 30;
/// A window up to this size is hashed at each use, which also catches a write that is later undone.
/// A larger one is hashed only at the end, to save time.
constexpr std::int64_t small_window_bytes = 4 << 10;
/// Bounds the temporary copies that are made to hash a strided window, or to perturb any window.
constexpr std::int64_t elements_at_once = 1 << 16;

Tensor dense_at(std::byte* address, const Layout& like) {
  return {nullptr, address, dense_layout(like.type, like.shape)};
}

std::vector<std::byte> gathered(const Tensor& elements) {
  std::vector<std::byte> bytes(byte_count(elements.layout));
  host_copy(dense_at(bytes.data(), elements.layout), elements);
  return bytes;
}

Hash hash_of_elements(const Tensor& elements) {
  if (is_dense(elements.layout)) return hash_bytes(elements.address, byte_count(elements.layout));
  KeyWriter writer;
  for_each_slab(elements.layout.shape, elements_at_once, [&](const IndexMap& slab) {
    writer.add_hash(hash_words(gathered(reindexed(elements, slab))));
  });
  return writer.hash();
}

Hash key_of_window(const Tensor& elements) {
  KeyWriter writer;
  writer.add(reinterpret_cast<std::intptr_t>(elements.address), elements.layout.type);
  writer.add_list(elements.layout.shape);
  writer.add_list(elements.layout.strides);
  return writer.hash();
}

/// Turns zeros into ones and all else into zeros. Both are harmless as indices or counts, and are
/// likely to change the outcome of a comparison.
std::vector<std::byte> other_values(std::vector<std::byte> bytes, Type type) {
  const Type unit = is_record(type) ? Type::u8 : type;
  const Bits one = Literal(true).as(unit, "jit");
  const int size = size_of(type);
  for (auto element = bytes.begin(); element != bytes.end(); element += size) {
    const bool is_zero = std::count(element, element + size, std::byte{}) == size;
    std::fill_n(element, size, std::byte{});
    if (is_zero) std::copy_n(one.begin(), size_of(unit), element);
  }
  return bytes;
}

}  // namespace

HostMemoryWatch::HostMemoryWatch(Trial& trial)
    : trial_(trial),
      bytes_left_(trial.plan().memory == MemoryCheck::quick ? quick_watch_bytes
                                                            : full_watch_bytes) {}

void HostMemoryWatch::add(std::size_t cell, const Tensor& elements, bool has_same_layout) {
  Storage& storage = *elements.storage;
  if (!storage.is_reached_by_host() || !(storage.is_borrowed() || storage.is_exposed)) return;
  ++trial_.host_arrays;
  if (!storage.place().device.is_cpu()) {
    // Queued work may still write it, and a warm call must not wait for that.
    if (trial_.plan().memory == MemoryCheck::quick) return;
    storage.wait_for_streams(Intent::write);
    storage.context().current_queue().finish();
  }
  sources_[cell] = {{nullptr, elements.address, elements.layout}, has_same_layout};
}

std::optional<Tensor> HostMemoryWatch::elements_at(std::size_t cell, const Window& window) const {
  const auto found = sources_.find(cell);
  if (found == sources_.end() || count_of(window.layout.shape) == 0) return std::nullopt;
  const auto& [whole, has_same_layout] = found->second;
  return has_same_layout ? Tensor{nullptr, whole.address + window.offset, window.layout} : whole;
}

void HostMemoryWatch::note_use(std::size_t cell, const Window& window) {
  std::optional<Tensor> elements = elements_at(cell, window);
  if (!elements) return;
  // A broadcast axis only repeats elements, so hash them once.
  Layout& layout = elements->layout;
  for (int axis = 0; axis < layout.shape.rank(); ++axis) {
    if (layout.strides[axis] == 0) layout.shape[axis] = 1;
  }
  const Hash key = key_of_window(*elements);
  const std::int64_t bytes = byte_count(layout);
  const bool compares = trial_.plan().memory != MemoryCheck::perturbing;
  if (const auto known = used_.find(key); known != used_.end()) {
    if (compares && bytes <= small_window_bytes &&
        hash_of_elements(*elements) != known->second.first_seen)
      trial_.refuse_host_memory();
  } else if (bytes <= bytes_left_) {
    bytes_left_ -= bytes;
    used_.emplace(key, Used{*elements, compares ? hash_of_elements(*elements) : Hash{}});
  }
}

void HostMemoryWatch::note_write(std::size_t cell, const Window& window) {
  if (trial_.plan().memory != MemoryCheck::perturbing) return;
  std::optional<Tensor> elements = elements_at(cell, window);
  if (!elements || count_of(elements->layout.shape) != count_of(window.layout.shape) ||
      may_overlap_itself(elements->layout))
    return;
  Shape& shape = elements->layout.shape;
  for (int axis = 0; count_of(shape) > elements_at_once; ++axis)
    shape[axis] = std::max<std::int64_t>(elements_at_once / (count_of(shape) / shape[axis]), 1);
  const auto meets = [&](const Perturbed& it) { return may_overlap(it.elements, *elements); };
  if (std::ranges::any_of(perturbed_, meets)) return;

  std::vector<std::byte> original = gathered(*elements);
  std::vector<std::byte> substitute = other_values(original, elements->layout.type);
  Perturbed& entry = perturbed_.emplace_back(Perturbed{*elements, std::move(original), {}});
  trial_.note_alteration();
  host_copy(*elements, dense_at(substitute.data(), elements->layout));
  entry.substitute = hash_of_elements(*elements);
}

bool HostMemoryWatch::restore() noexcept {
  bool is_intact = true;
  for (Perturbed& it : perturbed_) {
    is_intact = is_intact && hash_of_elements(it.elements) == it.substitute;
    host_copy(it.elements, dense_at(it.original.data(), it.elements.layout));
  }
  perturbed_.clear();
  return is_intact;
}

void HostMemoryWatch::finish() {
  if (!restore()) trial_.refuse_host_memory();
  for (const auto& [key, used] : used_) {
    const Hash now = hash_of_elements(used.elements);
    if (trial_.plan().memory != MemoryCheck::perturbing && now != used.first_seen)
      trial_.refuse_host_memory();
    if (trial_.plan().keeps_digests) trial_.memory_digests[key] = now;
  }
}

}  // namespace weft::detail
