// Heat diffusion in a periodic cube, split across MPI ranks. The result is bit-identical for any
// number of ranks.
//
//   mpirun -n 4 heat [EDGE [STEPS]]
#include <iostream>
#include <numbers>
#include <weft/mpi.hpp>
#include <weft/weft.hpp>

using namespace weft;

constexpr double rate = 0.125;

/// Cells of a block, from `low` up to `high` along each axis.
struct Box {
  std::array<std::int64_t, 3> low, high;
};

template <class A>
auto cells(A& u, const Box& b, int x = 0, int y = 0, int z = 0) {
  return u(range(b.low[0] + x, b.high[0] + x), range(b.low[1] + y, b.high[1] + y),
           range(b.low[2] + z, b.high[2] + z));
}

void diffuse(Array<double>& next, const Array<double>& u, const Box& box) {
  const auto at = [&](int x, int y, int z) { return cells(u, box, x, y, z); };
  cells(next, box) = at(0, 0, 0) + rate * (at(-1, 0, 0) + at(1, 0, 0) + at(0, -1, 0) + at(0, 1, 0) +
                                           at(0, 0, -1) + at(0, 0, 1) - 6 * at(0, 0, 0));
}

/// The interior needs no ghost cells, so update it during the halo exchange, and the shell after.
void step(Array<double>& next, Array<double>& u, const Box& own, MPI_Comm grid) {
  Box core = own;
  std::vector<Box> shell;
  for (int axis = 0; axis < 3; ++axis) {
    shell.emplace_back(core).high[axis] = core.low[axis] + 1;
    shell.emplace_back(core).low[axis] = core.high[axis] - 1;
    ++core.low[axis];
    --core.high[axis];
  }
  mpi::Halos halos = mpi::start_halos(u, {1}, grid, mpi::Halo::faces_only);
  diffuse(next, u, core);
  halos.finish();
  for (const Box& side : shell) diffuse(next, u, side);
  std::swap(u, next);
}

/// Runs `count` times, and gives the mean microseconds. The first run compiles, and is not timed.
template <class Action>
double time_of(int count, MPI_Comm grid, const Action& action) {
  const auto now = [&] {
    synchronize();
    MPI_Barrier(grid);
    return MPI_Wtime();
  };
  action();
  const double start = now();
  for (int turn = 1; turn < count; ++turn) action();
  return (now() - start) * 1e6 / (count - 1);
}

void solve(int edge, int steps) {
  int count = 0, rank = 0;
  std::array<int, 3> ranks{}, wraps{1, 1, 1}, position{};
  MPI_Comm grid = MPI_COMM_NULL;
  MPI_Comm_size(MPI_COMM_WORLD, &count);
  MPI_Dims_create(count, 3, ranks.data());
  MPI_Cart_create(MPI_COMM_WORLD, 3, ranks.data(), wraps.data(), 1, &grid);
  MPI_Cart_get(grid, 3, ranks.data(), wraps.data(), position.data());
  MPI_Comm_rank(grid, &rank);
  if (edge < 2 * ranks[0] || steps < 2)
    throw Error("it takes two steps, and two cells a rank along each axis");

  // A product of cosines keeps its shape, and decays by a fixed factor at each step.
  const double angle = 2 * std::numbers::pi / edge;
  Box own{{1, 1, 1}, {}};
  std::array<Array<double>, 3> waves;
  for (int axis = 0; axis < 3; ++axis) {
    const int first = edge * position[axis] / ranks[axis],
              end = edge * (position[axis] + 1) / ranks[axis];
    waves[axis] = cos(angle * arange<double>(first, end));
    own.high[axis] = end - first + 1;
  }
  const auto start = waves[0](all(), newaxis, newaxis) * waves[1](all(), newaxis) * waves[2];
  Array<double> u = zeros({own.high[0] + 1, own.high[1] + 1, own.high[2] + 1}), next = u;
  cells(u, own) = start;

  const double step_time = time_of(steps, grid, [&] { step(next, u, own, grid); });
  const double halo_time =
      time_of(steps, grid, [&] { mpi::exchange_halos(u, {1}, grid, mpi::Halo::faces_only); });

  const double left = std::pow(1 - 6 * rate * (1 - std::cos(angle)), steps);
  const double miss = mpi::allreduce(max(abs(cells(u, own) - left * start)), MPI_MAX, grid).item();
  const auto bits = mpi::allreduce(sum(reinterpret<std::uint64_t>(cells(u, own))), MPI_SUM, grid);
  if (rank == 0) {
    std::cout << "sum of the bits " << bits << ", " << miss << " from the exact solution\n"
              << count << " ranks on " << default_device().name() << ": a step takes " << step_time
              << " us, the halos alone " << halo_time << " us\n";
  }
  if (!(miss < 1e-10)) throw Error("the solution is wrong");
  MPI_Comm_free(&grid);
}

int main(int argc, char** argv) {
  try {
    mpi::use_local_device();  // first, as MPI may bind to the GPU that is current when it starts
  } catch (const Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
  MPI_Init(&argc, &argv);
  try {
    solve(argc > 1 ? std::atoi(argv[1]) : 48, argc > 2 ? std::atoi(argv[2]) : 50);
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\nusage: heat [EDGE [STEPS]]\n";
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Finalize();
}
