// Messages between two ranks. Each is a header with the shape and type, followed by the pieces.
#pragma once

#include "mpi/ranks.hpp"
#include "support/noncopyable.hpp"

namespace weft::detail::mpi {

class Message;

/// Messages that progress together, so that their order cannot cause deadlock. Each starts when it
/// is added. A partner of MPI_PROC_NULL adds nothing.
class Messages : NonCopyable {
 public:
  explicit Messages(const char* operation);
  ~Messages();

  /// The source must stay unchanged until `finish` returns.
  void send(const Tensor& source, Partner to);
  /// `destination` and `from.rank` are written as the message arrives. If a place is given, only
  /// the destination's type is used, and it is allocated there with the sender's shape.
  void receive(Tensor& destination, Partner& from, std::optional<Place> place = std::nullopt);

  /// Both must be new dense tensors in memory that MPI can use. The transfer starts at once,
  /// without either rank calling `finish`. The communicator must return errors, and carry nothing
  /// else.
  void swap(const Tensor& outgoing, Partner to, const Tensor& incoming, Partner from);

  /// Waits for all messages, and then throws for the first that did not match its destination.
  void finish();

 private:
  const char* operation_;
  std::vector<std::unique_ptr<Message>> messages_;
};

}  // namespace weft::detail::mpi
