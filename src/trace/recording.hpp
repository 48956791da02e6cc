// This thread's recording: what gives a Val its meaning.
#pragma once

#include "graph/node.hpp"
#include "weft/detail/recording.hpp"

namespace weft::detail {

/// Current for its lifetime.
class Recording {
 public:
  Recording();
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  virtual ~Recording();

  /// Throws TraceError if there is none.
  static Recording& current();
  static Recording* find() noexcept;

  virtual Symbol declare(const Formula& initial) = 0;
  virtual Formula value_of(Symbol symbol) = 0;
  virtual void store(Symbol symbol, int offset, const Formula& value) = 0;

 protected:
  bool owns(Symbol symbol) const { return symbol.recording == number_; }
  Symbol symbol_for(std::size_t index) const {
    return {number_, static_cast<std::uint32_t>(index)};
  }
  /// Throws TraceError for another recording's symbol.
  std::size_t index_of(Symbol symbol) const;

 private:
  std::uint64_t number_;
  Recording* outer_;
};

}  // namespace weft::detail
