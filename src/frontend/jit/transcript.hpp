// Reports each statement of a traced function to its trial.
//
// Trials cannot be compared by their graphs, because skipping a body changes every value that
// depends on it. The transcript refers to arrays by name and not by value, so it shows only the
// host's choices.
#pragma once

#include <unordered_map>

#include "frontend/recording/trial.hpp"
#include "graph/function.hpp"

namespace weft::detail {

struct Cell;

/// Does nothing unless the trial keeps digests.
class Transcript {
 public:
  Transcript(Trial& trial, const std::vector<Cell>& cells) : trial_(trial), cells_(cells) {}

  /// Notes a user's formula, before it is resolved.
  void note(const Formula& formula);
  /// Notes which elements of which array the tensor covers.
  void note(const Tensor& tensor);
  void note_bytes(const void* bytes, std::size_t count);
  void note_number(std::uint64_t number) { note_bytes(&number, sizeof number); }

  /// Gives a scalar parameter a name of its own.
  void name(const Formula& parameter);
  /// Ignores everything from now on, because the rest of the recording follows from the graph.
  void close() { is_closed_ = true; }

 private:
  bool is_kept() const { return !is_closed_ && trial_.keeps_digests(); }
  Hash hash_of_view(const Tensor& tensor) const;

  Trial& trial_;
  const std::vector<Cell>& cells_;
  std::unordered_map<Formula, std::uint64_t> names_;
  bool is_closed_ = false;
};

}  // namespace weft::detail
