// Arrays between MPI ranks. Link `weft::mpi`.
//
// Each call takes any view, in any place, and is ordered after the work queued on it. What arrives
// is ready for any later statement.
#pragma once

#include <mpi.h>

#include "weft/array.hpp"
#include "weft/core/opaque.hpp"
#include "weft/device.hpp"
#include "weft/record.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail::mpi {

/// The other end of a message.
struct Partner {
  MPI_Comm comm;
  int rank;
  int tag;
};
using Combine = Callback<Formula(const Formula&, const Formula&)>;

void send(const Formula& source, Partner to);
int receive(const Tensor& destination, Partner from);
Tensor receive_new(Type type, Place place, Partner from);
void sendrecv(const Formula& source, Partner to, const Tensor& destination, Partner from);

void broadcast(const Tensor& tensor, int root, MPI_Comm comm);
Tensor allgather(const Formula& source, MPI_Comm comm);
Tensor alltoall(const Formula& source, MPI_Comm comm);
Tensor allreduce(const Formula& source, MPI_Op op, MPI_Comm comm);
Tensor allreduce_with(const Formula& source, Combine combine, MPI_Comm comm);

}  // namespace detail::mpi

namespace mpi {

/// This rank's GPU, or the CPU if there is none. A node's GPUs go to its ranks round-robin.
/// `WEFT_DEVICE` overrides that, unless it is `gpu`. Every rank of `comm` must call it.
[[nodiscard]] Device local_device(MPI_Comm comm);

/// The same, from the local rank in the launcher's environment variables. It works before MPI_Init.
[[nodiscard]] Device local_device();

/// Makes `local_device()` the default device, and this thread's current one in CUDA or HIP, and
/// gives it. Call it before MPI_Init, where a GPU-aware MPI may bind to the current device.
Device use_local_device();

/// Whether MPI is given the device's own memory, rather than copies in pinned memory.
bool is_gpu_aware(Device device = default_device());

/// The message carries its shape and type, so only `receive` and `sendrecv` can accept it. Like
/// MPI_Send, this may block until they do.
template <detail::ArrayLike A>
void send(const A& x, int to, MPI_Comm comm, int tag = 0) {
  detail::mpi::send(detail::formula_of(x), {comm, to, tag});
}

/// Gives the sender's rank. A message of another shape or type is dropped, with a ShapeError.
template <detail::Writable A>
int receive(A&& x, int from, MPI_Comm comm, int tag = 0) {
  return detail::mpi::receive(detail::Internals::state(x), {comm, from, tag});
}

/// Into a new Array, of the shape that was sent.
template <detail::Element T>
[[nodiscard]] Array<T> receive(int from, MPI_Comm comm, int tag = 0,
                               Place place = default_device()) {
  return detail::make_array<T>(
      detail::mpi::receive_new(detail::type_of<T>, place, {comm, from, tag}));
}

/// Sends and receives concurrently, so that a ring cannot deadlock. The two arrays may overlap.
template <detail::ArrayLike A, detail::Writable B>
void sendrecv(const A& outgoing, int to, B&& incoming, int from, MPI_Comm comm, int tag = 0) {
  detail::mpi::sendrecv(detail::formula_of(outgoing), {comm, to, tag},
                        detail::Internals::state(incoming), {comm, from, tag});
}

// All ranks must call these with the same shape and type, or they all throw ShapeError.

/// Writes the root's elements into `x` on the other ranks.
template <detail::Writable A>
void broadcast(A&& x, int root, MPI_Comm comm) {
  detail::mpi::broadcast(detail::Internals::state(x), root, comm);
}

/// Every rank's `x`, stacked along a new first axis.
template <detail::ArrayLike A>
[[nodiscard]] auto allgather(const A& x, MPI_Comm comm) {
  return detail::make_array<detail::ValueOf<A>>(
      detail::mpi::allgather(detail::formula_of(x), comm));
}

/// `x(r)` goes to rank `r`, and `result(r)` comes from rank `r`.
template <detail::ArrayLike A>
[[nodiscard]] auto alltoall(const A& x, MPI_Comm comm) {
  return detail::make_array<detail::ValueOf<A>>(detail::mpi::alltoall(detail::formula_of(x), comm));
}

/// The ranks' arrays, combined element by element into a new one, with the same bits on all. `op`
/// is MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX, or one of MPI's logical and bitwise operations.
template <detail::ArrayLike A>
[[nodiscard]] auto allreduce(const A& x, MPI_Op op, MPI_Comm comm) {
  return detail::make_array<detail::ValueOf<A>>(
      detail::mpi::allreduce(detail::formula_of(x), op, comm));
}

/// The same with an associative function of two elements, written as for `map`. Its first argument
/// comes from the lower ranks.
template <detail::ArrayLike A, class Function>
requires std::is_class_v<Function>
[[nodiscard]] auto allreduce(const A& x, const Function& combine, MPI_Comm comm) {
  using T = detail::ValueOf<A>;
  const auto formula = [&](const detail::Formula& a, const detail::Formula& b) {
    const auto both = map(combine, detail::make_expr<T>(a), detail::make_expr<T>(b));
    static_assert(std::is_same_v<detail::ValueOf<decltype(both)>, T>,
                  "weft: the function of allreduce gives the type that it takes");
    return detail::formula_of(both);
  };
  return detail::make_array<T>(detail::mpi::allreduce_with(detail::formula_of(x), formula, comm));
}

/// Which ghost cells an exchange fills.
enum class Halo : std::uint8_t {
  whole,       ///< faces, edges and corners
  faces_only,  ///< enough for a stencil along the axes
};

/// An exchange under way.
class [[nodiscard]] Halos {
 public:
  Halos(Halos&& other) noexcept;
  /// Finishes its own exchange first.
  Halos& operator=(Halos&& other) noexcept;
  /// Finishes the exchange, unless an exception is propagating.
  ~Halos();

  /// Waits for the neighbours, and fills the ghost cells. A second call does nothing.
  void finish();

 private:
  friend struct detail::Internals;
  Halos(detail::Internals /*tag*/, const detail::Tensor& field, const Shape& widths, MPI_Comm grid,
        Halo halo);

  std::unique_ptr<detail::mpi::HaloExchange> exchange_;
};

/// Sends the cells that the neighbours need, as they are now. Until `finish`, `x` may be read and
/// written, and its ghost cells keep their old values.
///
/// The leading axes of `x` are those of the Cartesian communicator. Along each, the first and the
/// last `width` cells are ghosts; `widths` is one number, or one for each. Ghosts with no neighbour
/// are left alone.
template <detail::Writable A>
Halos start_halos(A&& x, const Shape& widths, MPI_Comm grid, Halo halo = Halo::whole) {
  return detail::Internals::make<Halos>(detail::Internals::state(x), widths, grid, halo);
}

/// Calls `start_halos` and then `finish`.
template <detail::Writable A>
void exchange_halos(A&& x, const Shape& widths, MPI_Comm grid, Halo halo = Halo::whole) {
  start_halos(x, widths, grid, halo).finish();
}

}  // namespace mpi
}  // namespace weft
#pragma GCC visibility pop
