// Transfers between strided host memory and a dense range on a device, through a ring of pinned
// chunks. Host threads pack or unpack one chunk while the others are being copied.
#pragma once

#include <array>

#include "device/runtime/queue.hpp"
#include "support/fork.hpp"
#include "weft/core/tensor.hpp"

namespace weft::detail {

class Staging {
 public:
  explicit Staging(Driver& driver) : driver_(driver) {}

  // The tensors must have one shape and type. Each call returns once it is done with `host`.
  void upload(const Tensor& dense, const Tensor& host);
  void download(const Tensor& host, const Tensor& dense);

  /// Allocates the chunks now, so that small transfers allocate nothing.
  void reserve();
  /// Frees the chunks.
  void release();

 private:
  struct Chunk {
    std::byte* address = nullptr;
    std::size_t capacity = 0;
    NativeEvent copied = nullptr;
    bool is_in_flight = false;
    std::shared_ptr<Queue> held_by = {};  ///< if its copy may not have been sent yet
  };

  /// Allocates all that a transfer needs before any of it starts, and returns the size of a chunk.
  std::int64_t prepare(std::int64_t bytes);
  void grow(Chunk& chunk, std::int64_t bytes);
  void wait_for(Chunk& chunk);
  void send(Chunk& chunk, const Tensor& device_part, bool upward);
  /// Returns false, having queued nothing, unless earlier work on the stream is held back.
  bool hold_back_upload(Chunk& chunk, const Tensor& device_part);

  Driver& driver_;
  Mutex mutex_;
  std::array<Chunk, 4> ring_;
  std::size_t next_chunk_ = 0;
};

}  // namespace weft::detail
