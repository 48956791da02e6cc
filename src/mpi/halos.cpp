// Halo exchange. Each neighbour, including diagonal ones, gets its own message, so one round fills
// the corners and no work is needed between the start and the finish.
#include <algorithm>
#include <cstdio>
#include <functional>

#include "device/runtime/marked_work.hpp"
#include "mpi/grid.hpp"
#include "mpi/messages.hpp"
#include "mpi/stage.hpp"
#include "support/noncopyable.hpp"
#include "support/text.hpp"

namespace weft {
namespace detail::mpi {

class HaloExchange : NonCopyable {
 public:
  HaloExchange(Tensor field, const Shape& widths, const Ranks& ranks)
      : field_(std::move(field)),
        grid_(Grid::of(ranks)),
        own_(ranks.own),
        messages_(ranks.operation) {
    check_writable(field_, ranks.operation);
    set_widths(widths, ranks.operation);
    first_tag_ = grid_->take_tags();
  }
  ~HaloExchange() { grid_->give_back_tags(first_tag_); }

  void start(weft::mpi::Halo halo) {
    const Place place = staging_place(place_of(field_).device);
    MPI_Comm comm = grid_->comm();
    std::vector<std::function<void()>> swaps;
    std::vector<Tensor> packed;
    int directions = 1;
    for (int axis = 0; axis < grid_->axes(); ++axis) directions *= 3;
    for (int direction = 0; direction < directions; ++direction) {
      const Shape steps = steps_of(direction);
      const int rank = grid_->neighbour(steps);
      if (rank == MPI_PROC_NULL || !is_wanted(steps, halo)) continue;
      // A tag names the direction in which its message travels.
      const int opposite = directions - 1 - direction;
      const Tensor ghosts = cells(steps, 0);
      if (rank == own_) {
        arrivals_.push_back({ghosts, evaluate(read(cells(steps_of(opposite), 1)))});
        continue;
      }
      const Tensor outgoing = packed.emplace_back(evaluate(read(cells(steps, 1)), place));
      const Tensor incoming = allocate(field_.layout.type, ghosts.layout.shape, place);
      arrivals_.push_back({ghosts, incoming});
      swaps.emplace_back([=, this] {
        messages_.swap(outgoing, {comm, rank, first_tag_ + direction}, incoming,
                       {comm, rank, first_tag_ + opposite});
      });
    }
    // Throw any data error now, before a message is sent to any neighbour.
    for (const Tensor& outgoing : packed) wait_and_raise_if_marked(outgoing);
    for (const auto& swap : swaps) swap();
  }

  void finish() {
    const Ranks running(grid_->comm(), "Halos::finish");
    messages_.finish();
    for (const Arrival& arrival : arrivals_) assign(arrival.ghosts, read(arrival.copy));
  }

  /// How many exceptions were propagating when the exchange began.
  const int exceptions = std::uncaught_exceptions();

 private:
  struct Arrival {
    Tensor ghosts;
    Tensor copy;
  };

  void set_widths(const Shape& given, const char* operation) {
    const int axes = grid_->axes();
    const Shape& shape = field_.layout.shape;
    if (shape.rank() < axes || (given.rank() != 1 && given.rank() != axes)) {
      throw ShapeError(
          text("{}: the grid has {} axes, and needs as many of the array, and one width or as "
               "many. The shape is {} and the widths {}.",
               operation, axes, to_string(shape), to_string(given)));
    }
    for (int axis = 0; axis < axes; ++axis) {
      const std::int64_t width = given[given.rank() == 1 ? 0 : axis];
      if (width < 0 || width > shape[axis] / 3) {
        throw ShapeError(
            text("{}: an axis holds two layers of ghosts and at least as thick a layer of its own "
                 "cells. Axis {} of {} cannot, at a width of {}.",
                 operation, axis, to_string(shape), width));
      }
      widths_.push_back(width);
    }
  }

  Shape steps_of(int direction) const {
    Shape steps;
    for (int axis = 0; axis < grid_->axes(); ++axis, direction /= 3)
      steps.push_back(direction % 3 - 1);
    return steps;
  }

  bool is_wanted(const Shape& steps, weft::mpi::Halo halo) const {
    int moves = 0;
    for (int axis = 0; axis < steps.rank(); ++axis) {
      if (steps[axis] != 0 && widths_[axis] == 0) return false;
      moves += steps[axis] != 0 ? 1 : 0;
    }
    return moves == 1 || (moves > 1 && halo == weft::mpi::Halo::whole);
  }

  /// The cells facing a neighbour: the ghosts at depth 0, and the cells that it needs at depth 1.
  /// Along the other axes they include the ghosts on the domain's boundary, which no other message
  /// carries.
  Tensor cells(const Shape& steps, int depth) const {
    std::vector<Subscript> box;
    for (int axis = 0; axis < steps.rank(); ++axis) {
      const std::int64_t width = widths_[axis];
      const std::int64_t extent = field_.layout.shape[axis];
      if (steps[axis] == 0) {
        box.emplace_back(range(grid_->has_neighbour(axis, -1) ? width : 0,
                               extent - (grid_->has_neighbour(axis, 1) ? width : 0)));
      } else {
        const std::int64_t begin = steps[axis] < 0 ? depth * width : extent - (depth + 1) * width;
        box.emplace_back(range(begin, begin + width));
      }
    }
    return slice_of(field_, box);
  }

  Viewer field_;
  std::shared_ptr<Grid> grid_;
  int own_;
  Shape widths_;
  int first_tag_ = 0;
  std::vector<Arrival> arrivals_;
  Messages messages_;
};

}  // namespace detail::mpi

namespace mpi {

Halos::Halos(detail::Internals /*tag*/, const detail::Tensor& field, const Shape& widths,
             MPI_Comm grid, Halo halo)
    : exchange_(std::make_unique<detail::mpi::HaloExchange>(
          field, widths, detail::mpi::Ranks(grid, "mpi::exchange_halos"))) {
  exchange_->start(halo);
}

Halos::Halos(Halos&& other) noexcept = default;

Halos& Halos::operator=(Halos&& other) noexcept {
  Halos taken(std::move(other));
  exchange_.swap(taken.exchange_);
  return *this;
}

Halos::~Halos() {
  if (!exchange_ || std::uncaught_exceptions() > exchange_->exceptions) return;
  try {
    finish();
  } catch (const Error& error) {
    std::fprintf(stderr, "weft: ghost cells were not filled: %s\n", error.what());
  }
}

void Halos::finish() {
  if (const auto exchange = std::move(exchange_)) exchange->finish();
}

}  // namespace mpi
}  // namespace weft
