// Tells whether elements were written after a formula that reads them was made.
#pragma once

#include <atomic>
#include <vector>

#include "device/runtime/data_error.hpp"
#include "support/fork.hpp"
#include "weft/core/tensor.hpp"

namespace weft::detail {

class PartReader;

/// Each statement that writes a storage gives it a new version. That makes all formulas of it
/// stale, except other threads' formulas that read other parts.
class Versions {
 public:
  /// The version that this thread sees, which includes the writes that it has traced.
  std::uint64_t current() const { return is_recorded_ ? recorded_or_real() : real(); }
  void note_write();
  void note_write_to_part(const Tensor& part);
  /// Only for a storage that a trace made.
  void go_back_to(std::uint64_t version) { real_.store(version, std::memory_order_relaxed); }

  // A trace that captures the storage only records writes. Other threads do not see their versions.

  /// Returns the value with which `take_back` undoes the write.
  std::uint64_t record_write();
  void take_back(std::uint64_t before);
  void record_part(const Tensor& part);
  /// Call it after taking back all of this thread's writes.
  void end_recording();
  /// Whether a write to some of the part has been recorded, on any thread.
  bool is_behind_a_trace(const Tensor& part) const {
    return is_recorded_ && meets_recorded_part(part);
  }

 private:
  friend class PartReader;

  struct Recording {
    ThreadNumber thread;
    std::uint64_t version = 0;  ///< 0 if it is the real one
    std::vector<Tensor> parts = {};
  };

  std::uint64_t real() const { return real_.load(std::memory_order_relaxed); }
  std::uint64_t recorded_or_real() const;
  WEFT_FOR_PARTS bool meets_recorded_part(const Tensor& part) const;
  // With the lock held:
  std::uint64_t version_for(ThreadNumber thread) const;
  Recording& own_recording();

  std::atomic<std::uint64_t> writes_ = 0;
  std::atomic<std::uint64_t> real_ = 0;
  std::atomic<bool> is_recorded_ = false;
  mutable BriefMutex mutex_;
  PartReader* first_reader_ = nullptr;
  std::vector<Recording> recordings_;
};

/// Registers a formula as reading only a part of a storage. The storage must outlive it.
class PartReader {
 public:
  PartReader(Versions& versions, const Tensor& part);
  PartReader(const PartReader&) = delete;
  PartReader& operator=(const PartReader&) = delete;
  ~PartReader();

  std::uint64_t first_version() const { return first_version_; }
  bool is_fresh() const;

 private:
  friend class Versions;

  Versions& versions_;
  Tensor part_;  ///< with no storage
  ThreadNumber thread_ = this_thread_number();
  std::uint64_t first_version_;
  std::uint64_t last_version_;  ///< the latest version in which the part is unchanged
  PartReader* previous_ = nullptr;
  PartReader* next_;
};

}  // namespace weft::detail
