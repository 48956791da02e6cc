// The base of the recordings of kernels and of `map`, which hold the variables behind Vals.
#pragma once

#include "graph/node.hpp"
#include "weft/detail/recording.hpp"

namespace weft::detail {

/// It is this thread's current recording until it is destroyed.
class Recording {
 public:
  Recording();
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  virtual ~Recording();

  /// Throws TraceError if there is none.
  static Recording& current();

  virtual Symbol declare(const Formula& initial) = 0;
  virtual Formula value_of(Symbol symbol) = 0;
  virtual void store(Symbol symbol, int offset, const Formula& value) = 0;

  /// See `retire_copy`.
  void retire(std::span<const Symbol> fields) noexcept;
  /// Throws TraceError if a retired copy was changed last.
  void check_nothing_lost() const;

 protected:
  /// A `change` is lost unless a use follows.
  enum class Access : std::uint8_t { use, change };
  void note_access(Symbol symbol, Access access);

  bool owns(Symbol symbol) const { return symbol.recording == number_; }
  Symbol symbol_for(std::size_t index) const {
    return {number_, static_cast<std::uint32_t>(index)};
  }
  /// Throws TraceError for another recording's symbol.
  std::size_t index_of(Symbol symbol) const;

 private:
  std::uint64_t number_;
  Recording* outer_;
  /// By symbol: the time of its last access, and what that was.
  std::vector<std::pair<std::int64_t, Access>> last_access_;
  std::int64_t clock_ = 0;
  bool lost_a_change_ = false;
};

}  // namespace weft::detail
