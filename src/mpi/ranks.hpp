// A communicator as one operation sees it, and MPI's errors.
#pragma once

#include "weft/mpi.hpp"

namespace weft::detail::mpi {

/// Throws Error with MPI's words. By default MPI aborts before it would return a failure.
void check(int result, const char* operation);

struct Ranks {
  /// Throws unless MPI is running, `communicator` is an ordinary one, and no trace is open.
  Ranks(MPI_Comm communicator, const char* name);

  /// Throws IndexError for a number that is no rank.
  void check_rank(int rank) const;

  MPI_Comm comm;
  const char* operation;
  int own = 0;
  int count = 0;
};

/// The largest tag that this MPI takes.
int last_tag();

}  // namespace weft::detail::mpi
