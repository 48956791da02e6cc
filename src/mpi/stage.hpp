// Dense memory that MPI can use, for elements in any layout and place.
#pragma once

#include "exec/execute.hpp"
#include "weft/detail/elements.hpp"

namespace weft::detail::mpi {

/// Where copies for MPI are kept: on the device if MPI can read it, else in its pinned memory.
Place staging_place(Device device);

/// A GPU-aware MPI makes its streams and handles on the current device. So a call that may move a
/// device's memory is made while this is held. The user's own choice returns afterwards.
[[nodiscard]] std::unique_ptr<DeviceScope> enter(Device device);

/// The formula's elements: its array if it only reads one, else a new one.
Tensor stored(const Formula& formula);

/// The boxes in which such an array travels: each of at most `most` elements, so that no count
/// passes an `int` and no buffer grows with the array.
std::vector<IndexMap> pieces_of(const Shape& shape, std::int64_t most);

/// Stands for one piece at a time, which has elements. It copies only where it must.
class Stage {
 public:
  /// The piece's elements, once the work on them is done.
  const std::byte* to_send(const Tensor& piece);
  /// Room for them, once that may be written.
  std::byte* to_receive(const Tensor& piece);
  /// They have arrived in that room. With no room open it does nothing.
  void received();
  /// Of the last piece.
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
