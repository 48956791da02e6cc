// send, receive and sendrecv.
#include "mpi/messages.hpp"
#include "mpi/stage.hpp"
#include "support/text.hpp"

namespace weft::detail::mpi {
namespace {

void check_receiver(Partner to, const char* operation) {
  const Ranks ranks(to.comm, operation);
  if (to.rank != MPI_PROC_NULL) ranks.check_rank(to.rank);
  if (to.tag < 0 || to.tag > last_tag())
    throw Error(text("{}: a tag is from 0 to {}, and this is {}.", operation, last_tag(), to.tag));
}

void check_sender(Partner from, const char* operation) {
  if (from.rank == MPI_ANY_SOURCE) from.rank = 0;
  if (from.tag == MPI_ANY_TAG) from.tag = 0;
  check_receiver(from, operation);
}

Tensor writable(const Tensor& destination, const char* operation) {
  check_writable(destination, operation);
  if (destination.storage) check_real(destination);
  return destination;
}

}  // namespace

void send(const Formula& source, Partner to) {
  constexpr const char* name = "mpi::send";
  check_receiver(to, name);
  if (to.rank == Ranks(to.comm, name).own)
    throw Error("mpi::send: a rank that sends to itself would wait for ever. Use sendrecv.");
  Messages messages(name);
  messages.send(stored(source), to);
  messages.finish();
}

int receive(const Tensor& destination, Partner from) {
  constexpr const char* name = "mpi::receive";
  check_sender(from, name);
  Tensor own = writable(destination, name);
  Messages messages(name);
  messages.receive(own, from);
  messages.finish();
  return from.rank;
}

Tensor receive_new(Type type, Place place, Partner from) {
  constexpr const char* name = "mpi::receive";
  check_sender(from, name);
  Tensor made = allocate(type, {0}, place);
  Messages messages(name);
  messages.receive(made, from, place);
  messages.finish();
  return made;
}

void sendrecv(const Formula& source, Partner to, const Tensor& destination, Partner from) {
  constexpr const char* name = "mpi::sendrecv";
  check_receiver(to, name);
  check_sender(from, name);
  Tensor incoming = writable(destination, name);
  Tensor outgoing = stored(source);
  if (incoming.storage && may_share(outgoing, incoming)) outgoing = evaluate(input_of(outgoing));
  Messages messages(name);
  messages.receive(incoming, from);
  messages.send(outgoing, to);
  messages.finish();
}

}  // namespace weft::detail::mpi
