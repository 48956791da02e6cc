// Tells a trial what a traced function does, statement by statement.
//
// The graph would not do for comparing trials: skipping a body changes every value that depends on
// it. The transcript names arrays rather than their values, so only the host's choices show in it.
#pragma once

#include <unordered_map>

#include "frontend/recording/trial.hpp"
#include "graph/function.hpp"

namespace weft::detail {

struct Cell;

/// All of it does nothing unless the trial keeps digests.
class Transcript {
 public:
  Transcript(Trial& trial, const std::vector<Cell>& cells) : trial_(trial), cells_(cells) {}

  /// A formula as the user made it, over arrays and not yet over the trace's parameters.
  void note(const Formula& formula);
  /// Which elements of which array.
  void note(const Tensor& tensor);
  void note_bytes(const void* bytes, std::size_t count);
  void note_number(std::uint64_t number) { note_bytes(&number, sizeof number); }

  /// Gives a scalar parameter a name of its own.
  void name(const Formula& parameter);
  /// Nothing enters it from now on. What is left to record follows from the graph.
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
