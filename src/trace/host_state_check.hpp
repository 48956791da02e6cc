// Enforces the rule for recorded functions: one may read any host state, and may change none that
// it reads. The check records the function several times, and compares what it did.
#pragma once

#include "base/fingerprint.hpp"
#include "trace/trial.hpp"
#include "weft/detail/recording.hpp"

namespace weft::detail {

/// Records the function once, in place of the recording that the call before gave.
using RecordOnce = Callback<const Fingerprint&(Trial&)>;

/// After each of its steps, the latest recording is one that took the usual course.
class HostStateCheck {
 public:
  enum class Effort : std::uint8_t {
    /// Also tries combinations of blocks, and more turns than a loop has, which shows a counter
    /// that lasts from one call to the next.
    thorough,
    /// For a function much like one that has passed.
    brief,
  };

  HostStateCheck(const Subject& subject, RecordOnce record) : subject_(subject), record_(record) {}

  /// The first step, and the only one of a warm call. A function that has never run is first tried
  /// with its bodies skipped: a flag that a body sets for good would not show afterwards.
  const Fingerprint& record(bool has_run);
  /// The second step. Throws TraceError if the function breaks the rule.
  void verify(Effort effort);

 private:
  struct Probe {
    Trial trial;
    bool has_thrown = false;

    bool agrees_with(const Trial& usual) const;
  };

  Probe probe(const Trial::Plan& plan);
  void probe_blocks(std::size_t depth, Effort effort);
  [[noreturn]] void refuse(Trial& usual);

  const Subject& subject_;
  RecordOnce record_;
  std::optional<Trial> first_;
  const Fingerprint* latest_ = nullptr;
  std::vector<Probe> probes_;
};

/// Both steps, for a function with no history.
void record_checked(const Subject& subject, RecordOnce record);

}  // namespace weft::detail
