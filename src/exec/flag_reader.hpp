// Brings the flags of conds and loops to the host.
#pragma once

#include "device/runtime/marked_work.hpp"
#include "exec/step_binding.hpp"

namespace weft::detail {

/// Waits for the flag. Throws any error in the data first, so that no branch depends on one.
bool read_flag(Buffer flag, MarkedWork& work);

/// Reads a flag as it was at some point of the stream, while the work after that point goes on. Two
/// readings can be under way, which the caller numbers consecutively.
class FlagReader {
 public:
  explicit FlagReader(Context& context);

  void start(std::int64_t reading, Buffer flag);
  /// Waits for the flag's byte, and throws as `read_flag` does.
  std::uint8_t finish(std::int64_t reading, MarkedWork& work);

 private:
  Storage pinned_;
  OwnedEvent copied_[2];
};

}  // namespace weft::detail
