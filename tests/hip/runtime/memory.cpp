// The stand-in runtime's memory. Every kind is the host's, and starts out as NaN.
//
// Blocks come from one range of addresses, and none is used twice. So a kernel faults if it uses a
// block that has been freed, or runs well past the end of one.
#include <sys/mman.h>

#include <cstring>

#include "state.hpp"

namespace stand_in {
namespace {

constexpr std::size_t page = 4096, alignment = 256;
constexpr std::size_t range_bytes = std::size_t{1} << 43;
/// Unused at each end of the range, because a kernel's pointer may lie outside its block.
constexpr std::size_t margin = std::size_t{1} << 40;

std::size_t round_up(std::size_t bytes, std::size_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

char* reserve(void* at, std::size_t bytes) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at != nullptr ? MAP_FIXED : 0);
  void* start = mmap(at, bytes, PROT_NONE, flags, -1, 0);
  REQUIRE(start != MAP_FAILED);
  return static_cast<char*>(start);
}

char* range() {
  static char* const start = reserve(nullptr, range_bytes);
  return start;
}

/// There is as much pinned memory as the devices have of their own.
std::size_t& allocated(bool pinned) { return pinned ? state().pinned_bytes : state().device_bytes; }

int allocate(void** address, std::size_t bytes, bool pinned) {
  if (bytes > state().total_memory - allocated(pinned)) return finish(out_of_memory);
  static std::size_t used = margin;
  const std::size_t size = round_up(bytes, page);
  REQUIRE(used + size < range_bytes - margin);
  REQUIRE(mprotect(range() + used, size, PROT_READ | PROT_WRITE) == 0);
  char* block = range() + used + size - round_up(bytes, alignment);
  used += size + page;
  *address = std::memset(block, 0xff, bytes);
  state().allocations[block] = {bytes, pinned, current_device()};
  allocated(pinned) += bytes;
  return 0;
}

int release(void* address, bool pinned) {
  const auto found = state().allocations.find(static_cast<char*>(address));
  REQUIRE(found != state().allocations.end() && found->second.pinned == pinned);
  const std::size_t bytes = found->second.bytes, size = round_up(bytes, page);
  allocated(pinned) -= bytes;
  state().allocations.erase(found);
  reserve(static_cast<char*>(address) + round_up(bytes, alignment) - size, size);
  return 0;
}

}  // namespace

bool is_pageable(const void* address) {
  if (address >= range() && address < range() + range_bytes) return false;
  const char* start =
      static_cast<const char*>(address) - reinterpret_cast<std::uintptr_t>(address) % page;
  return msync(const_cast<char*>(start), page, MS_ASYNC) == 0;  // which fails if it is not mapped
}

bool holds(const void* address, std::size_t bytes, int device) {
  ENTER;
  const auto after = state().allocations.upper_bound(static_cast<const char*>(address));
  if (after == state().allocations.begin()) return false;
  const auto& [start, block] = *std::prev(after);
  return static_cast<const char*>(address) + bytes <= start + block.bytes &&
         (block.pinned || block.device == device || (device == 0 && state().first_reaches_second));
}

// NOLINTBEGIN(readability-identifier-naming): the names are ROCm's
extern "C" {

int hipMemGetInfo(std::size_t* free, std::size_t* total) {
  ENTER;
  return *total = state().total_memory, *free = *total - state().device_bytes, 0;
}
int hipMalloc(void** address, std::size_t bytes) {
  ENTER;
  return allocate(address, bytes, false);
}
int hipMallocManaged(void** address, std::size_t bytes, unsigned flags) {
  ENTER_OR_FAIL;
  REQUIRE(bytes > 0 && flags == 1);
  return allocate(address, bytes, false);
}
int hipHostMalloc(void** address, std::size_t bytes, unsigned flags) {
  constexpr unsigned coherent = 0x40000000;
  ENTER;
  REQUIRE((flags & coherent) != 0 && (flags & ~(coherent | 3)) == 0);
  return allocate(address, bytes, true);
}
int hipFree(void* address) {
  ENTER;
  return release(address, false);
}
int hipHostFree(void* address) {
  ENTER;
  return release(address, true);
}
int hipPointerGetAttribute(void* data, int attribute, void* address) {
  constexpr int device_pointer = 3;
  ENTER;
  REQUIRE(attribute == device_pointer);
  if (!holds(address, 1, current_device())) return finish(invalid_value);
  return *static_cast<void**>(data) = address, 0;
}

int hipMemcpyAsync(void* to, const void* from, std::size_t bytes, int kind, Stream* stream) {
  constexpr int by_the_addresses = 4;
  REQUIRE(kind == by_the_addresses);
  log("copy " + std::to_string(bytes));
  enqueue(stream, [=, device = current_device()] {
    REQUIRE(holds(to, bytes, device) && holds(from, bytes, device));
    std::memcpy(to, from, bytes);
  });
  return 0;
}
int hipMemsetD8Async(void* to, unsigned char value, std::size_t bytes, Stream* stream) {
  enqueue(stream, [=, device = current_device()] {
    REQUIRE(holds(to, bytes, device));
    std::memset(to, value, bytes);
  });
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace stand_in
