// Transfers between strided host memory and a dense range of a device, through a ring of pinned
// chunks. Host threads pack or unpack one chunk while others travel.
#pragma once

#include <array>

#include "device/driver/driver.hpp"
#include "support/fork.hpp"
#include "weft/core/tensor.hpp"

namespace weft::detail {

class Staging {
 public:
  explicit Staging(Driver& driver) : driver_(driver) {}

  // Both tensors have one shape and type, and `dense` is dense. Both return once the host's side
  // is done with.
  void upload(const Tensor& dense, const Tensor& host);
  void download(const Tensor& host, const Tensor& dense);

  /// Makes sure that small transfers allocate nothing.
  void reserve();
  /// Frees the chunks.
  void release();

 private:
  struct Chunk {
    std::byte* address = nullptr;
    std::size_t capacity = 0;
    NativeEvent travelled = nullptr;
    bool travelling = false;
  };

  /// Makes room for a whole transfer before any of it starts, and gives the bytes of a chunk.
  std::int64_t prepare(std::int64_t bytes);
  void grow(Chunk& chunk, std::int64_t bytes);
  void wait_for(Chunk& chunk);
  void send(Chunk& chunk, const Tensor& device_part, bool upward);

  Driver& driver_;
  Mutex mutex_;
  std::array<Chunk, 4> ring_;
  std::size_t turn_ = 0;
};

}  // namespace weft::detail
