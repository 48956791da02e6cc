// Staging buffers: dense memory that MPI can use, for elements in any layout and place.
#pragma once

#include "exec/execute.hpp"
#include "weft/detail/elements.hpp"

namespace weft::detail::mpi {

/// Where copies for MPI are kept: on the device if MPI can read it, else in its pinned memory.
Place staging_place(Device device);

/// A GPU-aware MPI creates its streams and handles on the current device, so hold this during any
/// call that may move a device's memory. The user's current device is restored afterwards.
[[nodiscard]] std::unique_ptr<DeviceScope> enter(Device device);

/// The formula's elements in memory: the array itself if it only reads one, or else a new array.
Tensor stored(const Formula& formula);

/// The pieces in which an array of this shape is sent. Each has at most `max_elements`, so that no
/// count overflows an `int` and no buffer grows with the array.
std::vector<IndexMap> pieces_of(const Shape& shape, std::int64_t max_elements);

/// Stages one non-empty piece at a time. It copies only if MPI cannot use the piece in place.
class Stage {
 public:
  /// Waits for the work on the piece, and returns its elements.
  const std::byte* to_send(const Tensor& piece);
  /// Returns memory in which to receive the piece, once that may be written.
  std::byte* to_receive(const Tensor& piece);
  /// Call when the elements have arrived. It does nothing unless `to_receive` came before.
  void received();
  /// The device of the last piece.
  Device device() const { return place_of(dense_).device; }

 private:
  /// Sets `dense_` to the piece, or else to the buffer.
  void choose_memory(const Tensor& piece);

  Tensor piece_;
  Tensor dense_;
  Tensor buffer_;
  bool is_open_ = false;
};

}  // namespace weft::detail::mpi
