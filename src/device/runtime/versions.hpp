// Tells whether elements were written after a formula that reads them was made.
#pragma once

#include <atomic>
#include <vector>

#include "device/runtime/data_error.hpp"
#include "support/fork.hpp"
#include "weft/core/tensor.hpp"

namespace weft::detail {

class PartReader;

/// Each statement that writes a storage gives it a version that it has never had. That outdates
/// every formula of it, but those of other threads which read other parts.
class Versions {
 public:
  /// As this thread sees it.
  std::uint64_t current() const { return is_recorded_ ? recorded_or_real() : real(); }
  void note_write();
  void note_write_to_part(const Tensor& part);
  /// For the trace that made the storage.
  void go_back_to(std::uint64_t version) { real_.store(version, std::memory_order_relaxed); }

  // A trace that captures the storage only records its writes. Their versions are its thread's own.

  /// Gives what `take_back` needs to undo it.
  std::uint64_t record_write();
  void take_back(std::uint64_t before);
  void record_part(const Tensor& part);
  /// Once all its writes are taken back.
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

/// A formula's claim on a part of a storage, which must outlive it.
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
  std::uint64_t last_version_;  ///< the latest in which the part is as it was
  PartReader* previous_ = nullptr;
  PartReader* next_;
};

}  // namespace weft::detail
