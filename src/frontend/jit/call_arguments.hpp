// The arguments of a call that is made outside any trace: which of them overlap, and their hashes.
#pragma once

#include "support/for_parts.hpp"
#include "support/hash.hpp"
#include "weft/detail/tracing.hpp"

namespace weft::detail {

class CallArguments {
 public:
  /// How an Array argument gets the other storage that the function gave it, as by a swap.
  enum class Swaps : std::uint8_t {
    by_copy,      ///< the elements are copied, since an exported module has only values
    by_rebinding  ///< the caller's Array takes that storage, as it would without tracing
  };

  /// Evaluates each formula among the leaves, to a scalar or a tensor.
  WEFT_FOR_PARTS explicit CallArguments(Flat& flat, Swaps swaps = Swaps::by_copy);

  Swaps swaps() const { return swaps_; }
  Flat& flat() const { return flat_; }
  /// The first of the leaves that may share memory with this one, directly or through others.
  std::size_t leader_of(std::size_t leaf) const { return leaders_[leaf]; }
  /// For each argument, a hash of everything that a frozen trace depends on.
  std::vector<Hash> keys() const;

 private:
  void find_overlaps();

  Flat& flat_;
  Swaps swaps_;
  std::vector<std::size_t> leaders_;
};

}  // namespace weft::detail
