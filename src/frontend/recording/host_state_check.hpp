// Enforces the rule for recorded functions: one may read any host state, and may change none that
// it reads. The check records the function several times, and compares what it did.
#pragma once

#include "frontend/recording/trial.hpp"
#include "support/fingerprint.hpp"
#include "weft/detail/recording.hpp"

namespace weft::detail {

/// Records the function once, and discards the previous recording.
using RecordOnce = Callback<const Fingerprint&(Trial&)>;

/// After each step, the latest recording is one that took the usual course, and can be compiled.
class HostStateCheck {
 public:
  enum class Effort : std::uint8_t {
    thorough,
    brief,  ///< for a function like one that has passed: few iterations, and no combinations
  };

  HostStateCheck(const Subject& subject, RecordOnce record) : subject_(subject), record_(record) {}

  /// The first step, and the only one in a warm call. A body that is not in `known` is first
  /// skipped, because a flag that it sets permanently would not show once it has run. `is_warm`
  /// says that no such body is expected; `known` may then be null, to run every body.
  const Fingerprint& record(const BodyTypes* known, bool is_warm);
  bool has_met_new_bodies() const { return !probes_.empty(); }
  /// The known bodies and the new ones.
  const BodyTypes& bodies() const { return bodies_; }
  /// The second step. Throws TraceError if the function breaks the rule.
  void verify(Effort effort);
  /// After a refusal: whether only the trials that came before a body's first run showed the fault.
  bool has_seen_lasting_change() const { return has_seen_lasting_change_; }

 private:
  struct Probe {
    Trial trial;
    bool has_thrown = false;

    bool agrees_with(const Trial& usual) const {
      return !has_thrown && trial.has_statements_of(usual) && trial.has_memory_of(usual);
    }
  };

  Probe probe(const Trial::Plan& plan);
  void probe_blocks(std::size_t depth, Effort effort);
  [[noreturn]] void refuse(Trial& usual);

  const Subject& subject_;
  RecordOnce record_;
  BodyTypes bodies_;
  std::optional<Trial> first_;
  const Fingerprint* latest_ = nullptr;
  std::vector<Probe> probes_;
  bool has_seen_lasting_change_ = false;
};

/// Both steps, for a function with no history.
void record_checked(const Subject& subject, RecordOnce record);

}  // namespace weft::detail
