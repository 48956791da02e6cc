// A communicator as one operation sees it, and MPI's errors.
#pragma once

#include "weft/mpi.hpp"

namespace weft::detail::mpi {

/// Throws Error with MPI's message. By default MPI aborts instead of returning a failure.
void check(int result, const char* operation);

struct Ranks {
  /// Throws unless MPI is running, `communicator` is an ordinary one, and no trace is open.
  Ranks(MPI_Comm communicator, const char* name);

  /// Throws IndexError unless `rank` is in the communicator.
  void check_rank(int rank) const;

  MPI_Comm comm;
  const char* operation;
  int own = 0;
  int count = 0;
};

/// The largest tag that this MPI takes.
int last_tag();
bool is_finalized();

/// A hash of the type's fields, which unlike a struct's `Type` is the same in every process.
std::uint64_t type_signature(Type type);

}  // namespace weft::detail::mpi
