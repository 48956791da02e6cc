// Uses the optional parts for MPI and XLA. The argument is a PJRT plugin.
#include <iostream>
#include <weft/mpi.hpp>
#include <weft/weft.hpp>
#include <weft/xla.hpp>

int main(int argc, char** argv) try {
  using namespace weft;
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const Array<float> own = full<float>({4}, rank + 1);
  const Array<float> total = mpi::allreduce(own, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) {
    std::cout << "mpi " << sum(total).item() << '\n';
    const xla::Client client(argv[1]);
    const auto squares = client.compile([](const Array<float>& x) { return sum(x * x); }, total);
    std::cout << "xla " << squares(total).item() << '\n';
    try {
      squares(zeros<float>({5}));
    } catch (const ShapeError&) {
      std::cout << "caught ShapeError\n";
    }
  }
  MPI_Finalize();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
