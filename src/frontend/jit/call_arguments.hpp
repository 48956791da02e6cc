// The arguments of a call from outside any trace: what they share, and their key.
#pragma once

#include "support/for_parts.hpp"
#include "support/hash.hpp"
#include "weft/detail/tracing.hpp"

namespace weft::detail {

class CallArguments {
 public:
  /// Runs each formula among the leaves, which is then a scalar or has a tensor.
  WEFT_FOR_PARTS explicit CallArguments(Flat& flat);

  Flat& flat() const { return flat_; }
  /// The first of the leaves that may share memory with this one, directly or through others.
  std::size_t leader_of(std::size_t leaf) const { return leaders_[leaf]; }
  /// One for each argument, of all that a frozen trace depends on.
  std::vector<Hash> keys() const;

 private:
  void find_overlaps();

  Flat& flat_;
  std::vector<std::size_t> leaders_;
};

}  // namespace weft::detail
