// Checks a communicator.
#include "mpi/ranks.hpp"

#include "support/hash.hpp"
#include "support/text.hpp"
#include "weft/detail/tracing.hpp"

namespace weft::detail::mpi {

void check(int result, const char* operation) {
  if (result == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> words{};
  int length = 0;
  MPI_Error_string(result, words.data(), &length);
  throw Error(text("{}: MPI failed: {}.", operation, words.data()));
}

Ranks::Ranks(MPI_Comm communicator, const char* name) : comm(communicator), operation(name) {
  if (is_tracing()) {
    throw TraceError(text(
        "{}: a message cannot be traced. Trace the work between the messages, and send outside.",
        name));
  }
  int has_begun = 0;
  MPI_Initialized(&has_begun);
  if (has_begun == 0 || is_finalized())
    throw Error(text("{}: call it between MPI_Init and MPI_Finalize.", name));
  if (comm == MPI_COMM_NULL) throw Error(text("{}: the communicator is MPI_COMM_NULL.", name));
  int joins_two = 0;
  check(MPI_Comm_test_inter(comm, &joins_two), name);
  if (joins_two != 0)
    throw Unsupported(text("{}: it takes no intercommunicator. See MPI_Intercomm_merge.", name));
  check(MPI_Comm_rank(comm, &own), name);
  check(MPI_Comm_size(comm, &count), name);
}

void Ranks::check_rank(int rank) const {
  if (rank < 0 || rank >= count)
    throw IndexError(text("{}: there is no rank {} among {}.", operation, rank, count));
}

bool is_finalized() {
  int has_ended = 0;
  MPI_Finalized(&has_ended);
  return has_ended != 0;
}

std::uint64_t type_signature(Type type) { return hash_words(fields_of(type)).low; }

int last_tag() {
  constexpr int guaranteed_tag = 32767;
  int* last = nullptr;
  int is_known = 0;
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &last, &is_known);
  return is_known != 0 ? *last : guaranteed_tag;
}

}  // namespace weft::detail::mpi
