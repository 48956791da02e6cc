// A Grid is an attribute of its communicator, which MPI deletes with it.
#include "mpi/grid.hpp"

#include "support/text.hpp"

namespace weft::detail::mpi {
namespace {

using Kept = std::shared_ptr<Grid>;

int forget(MPI_Comm /*comm*/, int /*key*/, void* kept, void* /*extra*/) {
  delete static_cast<Kept*>(kept);
  return MPI_SUCCESS;
}

}  // namespace

std::shared_ptr<Grid> Grid::of(const Ranks& ranks) {
  static const int key = [&] {
    int made = MPI_KEYVAL_INVALID;
    check(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, forget, &made, nullptr), ranks.operation);
    return made;
  }();
  Kept* kept = nullptr;
  int is_known = 0;
  check(MPI_Comm_get_attr(ranks.comm, key, &kept, &is_known), ranks.operation);
  if (is_known != 0) return *kept;
  Kept grid = std::make_shared<Grid>(ranks);
  check(MPI_Comm_set_attr(ranks.comm, key, new Kept(grid)), ranks.operation);
  return grid;
}

Grid::Grid(const Ranks& ranks) {
  int topology = MPI_UNDEFINED;
  check(MPI_Topo_test(ranks.comm, &topology), ranks.operation);
  if (topology != MPI_CART)
    throw Error(text("{}: it takes a communicator from MPI_Cart_create.", ranks.operation));
  int count = 0;
  check(MPI_Cartdim_get(ranks.comm, &count), ranks.operation);
  if (count > max_axes)
    throw Unsupported(
        text("{}: a grid has at most {} axes, and this has {}.", ranks.operation, max_axes, count));
  extents_ = wraps_ = position_ = std::vector<int>(count);
  check(MPI_Cart_get(ranks.comm, count, extents_.data(), wraps_.data(), position_.data()),
        ranks.operation);
  check(MPI_Comm_dup(ranks.comm, &comm_), ranks.operation);
  check(MPI_Comm_set_errhandler(comm_, MPI_ERRORS_RETURN), ranks.operation);
}

Grid::~Grid() {
  if (!is_finalized()) MPI_Comm_free(&comm_);
}

bool Grid::has_neighbour(int axis, int step) const {
  const int there = position_[axis] + step;
  return wraps_[axis] != 0 || (there >= 0 && there < extents_[axis]);
}

// MPI numbers a Cartesian grid in row-major order.
int Grid::neighbour(const Shape& steps) const {
  int rank = 0;
  for (int axis = 0; axis < axes(); ++axis) {
    const auto step = static_cast<int>(steps[axis]);
    if (!has_neighbour(axis, step)) return MPI_PROC_NULL;
    rank = rank * extents_[axis] + (position_[axis] + step + extents_[axis]) % extents_[axis];
  }
  return rank;
}

int Grid::take_tags() {
  const int blocks = last_tag() / directions;
  const int first = next_block_ * directions;
  if (!taken_.insert(first).second)
    throw Error(text(
        "mpi::start_halos: the exchange that began {} before this one is not finished.", blocks));
  next_block_ = (next_block_ + 1) % blocks;
  return first;
}

}  // namespace weft::detail::mpi
