// Messages between two ranks. One is a header, with the shape and the type, and then the pieces.
#pragma once

#include "mpi/ranks.hpp"

namespace weft::detail::mpi {

class Message;

/// Messages that travel together, so that no order among them can deadlock. Each starts when it is
/// added, and MPI_PROC_NULL as a partner adds nothing.
class Messages {
 public:
  explicit Messages(const char* operation);
  Messages(const Messages&) = delete;
  Messages& operator=(const Messages&) = delete;
  ~Messages();

  /// The source stays unchanged until `finish` returns.
  void send(const Tensor& source, Partner to);
  /// `destination` and `from.rank` are written as the message arrives. With a place, the
  /// destination has a type alone, and is made there in the sender's shape.
  void receive(Tensor& destination, Partner& from, std::optional<Place> place = std::nullopt);

  /// Both are new dense tensors in memory that MPI can use. They travel from now on, whether or not
  /// either rank is in `finish`. The communicator must return its errors, and carry nothing else.
  void swap(const Tensor& outgoing, Partner to, const Tensor& incoming, Partner from);

  /// Waits for all. Then it throws for the first that did not fit its destination.
  void finish();

 private:
  const char* operation_;
  std::vector<std::unique_ptr<Message>> messages_;
};

}  // namespace weft::detail::mpi
