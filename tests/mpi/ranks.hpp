// What the tests of MPI share. They take any even number of ranks.
#pragma once

#include <weft/mpi.hpp>

#include "../support.hpp"

namespace test {

class Ranks : public testing::Test {
 protected:
  Ranks() {
    MPI_Comm_rank(world, &own);
    MPI_Comm_size(world, &count);
    next = (own + 1) % count;
    previous = (own + count - 1) % count;
  }

  MPI_Comm world = MPI_COMM_WORLD;
  int own = 0;
  int count = 0;
  int next = 0;
  int previous = 0;
};

}  // namespace test
