// Ghost cells, against the coordinates that each should stand for.
#include <random>

#include "ranks.hpp"

namespace test {
namespace {

/// One rank's block of a domain in which a cell holds the number of its position.
class Block {
 public:
  Block(std::vector<int> wraps, std::vector<int> cells, std::vector<int> widths)
      : wraps_(std::move(wraps)),
        cells_(std::move(cells)),
        widths_(std::move(widths)),
        ranks_(axes()),
        position_(axes()) {
    int count = 0;
    MPI_Comm_size(MPI_COMM_WORLD, &count);
    MPI_Dims_create(count, axes(), ranks_.data());
    MPI_Cart_create(MPI_COMM_WORLD, axes(), ranks_.data(), wraps_.data(), 0, &grid);
    MPI_Cart_get(grid, axes(), ranks_.data(), wraps_.data(), position_.data());
    for (int axis = 0; axis < axes(); ++axis) shape.push_back(cells_[axis] + 2 * widths_[axis]);
  }
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block() { MPI_Comm_free(&grid); }

  /// A cell that is a neighbour's along more than `reach` axes is -1. Ghosts beyond the domain's
  /// boundary have positions too.
  std::vector<int> values(int reach) const {
    return listed(detail::count_of(shape), [&](int rest) {
      int number = 0;
      int foreign = 0;
      for (int axis = axes(); axis-- > 0; rest /= static_cast<int>(shape[axis])) {
        const int local = rest % static_cast<int>(shape[axis]) - widths_[axis];
        const int whole = cells_[axis] * ranks_[axis];
        int global = position_[axis] * cells_[axis] + local;
        if (wraps_[axis] != 0) global = (global + whole) % whole;
        if ((local < 0 || local >= cells_[axis]) && global >= 0 && global < whole) ++foreign;
        number = number * 100 + global + 10;
      }
      return foreign > reach ? -1 : number;
    });
  }

  MPI_Comm grid = MPI_COMM_NULL;
  Shape shape;

 private:
  int axes() const { return static_cast<int>(wraps_.size()); }

  std::vector<int> wraps_, cells_, widths_, ranks_, position_;
};

using Halos = Ranks;

TEST_F(Halos, OfRandomGridsHoldTheNeighboursCells) {
  std::mt19937 random(8);
  const auto below = [&](int end) { return static_cast<int>(random() % end); };
  for (int round = 0; round < 24; ++round) {
    const int axes = 1 + round % 3;
    const auto widths = listed(axes, [&](int) { return below(3); });
    const Block block(listed(axes, [&](int) { return below(2); }),
                      listed(axes, [&](int) { return 2 + below(3); }), widths);
    const bool is_whole = below(3) > 0;
    Array<int> x = array(block.values(0), block.shape, own_places()[below(3)]);
    Shape given;
    for (const int width : widths) given.push_back(width);
    mpi::exchange_halos(x, given, block.grid, is_whole ? mpi::Halo::whole : mpi::Halo::faces_only);
    EXPECT_EQ(x.to_vector(), block.values(is_whole ? axes : 1)) << round;
  }
}

TEST_F(Halos, TakeAViewWithMoreAxesThanTheGrid) {
  const Block block({1, 0}, {3, 4}, {1, 1});
  const Array<int> plane = array(block.values(0), block.shape);
  Array<int> layers = zeros<int>({2, 6, 5});
  transpose(layers) = plane(all(), all(), newaxis);
  mpi::exchange_halos(transpose(layers), {1}, block.grid);
  EXPECT_EQ(transpose(layers(1)).to_vector(), block.values(2));
}

TEST_F(Halos, SendTheCellsAsTheyWereAtTheStart) {
  const Block block({1}, {2}, {1});
  Array<int> x = full({4}, own);
  Array<int> y = full({4}, 10 + own);
  mpi::Halos first = mpi::start_halos(x, {1}, block.grid);
  {
    const mpi::Halos second = mpi::start_halos(y, {1}, block.grid);
    x = -1;
    EXPECT_EQ(mpi::allreduce(sum(x), MPI_SUM, block.grid).item(), -4 * count);
  }
  EXPECT_TRUE(all_equal(x, -1));
  first.finish();
  EXPECT_ELEMENTS(x, previous, -1, -1, next);
  EXPECT_ELEMENTS(y, 10 + previous, 10 + own, 10 + own, 10 + next);
}

TEST_F(Halos, TravelBeforeTheNeighbourFinishes) {
  const Block ring({1}, {2}, {1});
  Array<int> x = full({4, 1 << 18}, own);
  mpi::Halos halos = mpi::start_halos(x, {1}, ring.grid);
  halos = mpi::start_halos(x, {1}, ring.grid);
  if (own % 2 == 0) halos.finish();
  MPI_Barrier(world);
  halos.finish();
  EXPECT_ELEMENTS(x(all(), -1), previous, own, own, next);
}

TEST_F(Halos, RefuseWhatDoesNotFit) {
  const Block block({1, 1}, {2, 2}, {1, 1});
  Array<int> x = zeros<int>({4, 4});
  EXPECT_REFUSED(mpi::exchange_halos(x, {1}, world), Error, "MPI_Cart_create");
  EXPECT_REFUSED(mpi::exchange_halos(x(0), {1}, block.grid), ShapeError, "2 axes");
  EXPECT_REFUSED(mpi::exchange_halos(x, {1, 2}, block.grid), ShapeError, "width of 2");
  const Block ring({1}, {2}, {1});
  for (const int longer : {1, 1 << 18}) {
    Array<int> uneven = full({4, own % 2 * longer}, own);
    EXPECT_REFUSED(mpi::exchange_halos(uneven, {1}, ring.grid), ShapeError, "sent int32");
    EXPECT_TRUE(all_equal(uneven, own));
  }
}

}  // namespace
}  // namespace test
