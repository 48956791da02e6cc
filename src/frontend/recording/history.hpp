// What earlier calls of a recorded function have shown: which of its literals change, and which of
// its recordings have passed the check of host state.
#pragma once

#include <memory>
#include <unordered_map>

#include "frontend/recording/host_state_check.hpp"
#include "support/fork.hpp"

namespace weft::detail {

/// Which literals of one structure are run-time values. The rest are constants of the code.
struct Specialization {
  std::vector<bool> varies;
  LiteralTable literals;  ///< as they were when it was made
  Hash key;               ///< equal for recordings that can share compiled code
};

/// One for each object that `jit`, `kernel` or `grad` makes. Safe across threads.
class History {
 public:
  /// Functions with the same `origin` share the knowledge of which literals vary. A function that
  /// is created at each time step, capturing a new number, is therefore not compiled each time.
  History(Subject subject, const Hash& origin);

  const Subject& subject() const { return subject_; }
  const Hash& origin() const { return origin_; }
  /// Unique to this function.
  std::uint64_t number() const { return number_; }

  /// Records the function once, and checks it unless such a recording has passed before. A literal
  /// that differs from the one in an earlier recording is a run-time value from then on.
  /// `is_repeat` says that the caller only compares this recording with one that was checked.
  std::shared_ptr<const Specialization> follow(RecordOnce record, bool is_repeat = false);

 private:
  void verify(HostStateCheck& check, const Hash& key, bool is_novel);

  const Subject subject_;
  const Hash origin_;
  const std::uint64_t number_;
  Mutex mutex_;
  /// For each specialization's key: the error message, or nothing if it passed the check.
  std::unordered_map<Hash, std::optional<std::string>> verdicts_;
  std::shared_ptr<const BodyTypes> bodies_ = std::make_shared<BodyTypes>();  ///< that have passed
};

/// Identifies the functions of one C++ type that are created on one source line.
Hash origin_of(const void* type, const char* file, int line);

}  // namespace weft::detail
