// Tells whether elements were written after a formula that reads them was made.
#pragma once

#include <atomic>

#include "base/fork.hpp"
#include "runtime/data_error.hpp"
#include "weft/core/tensor.hpp"

namespace weft::detail {

class PartReader;

/// Each statement that writes a storage gives it a version that it has never had. That outdates
/// every formula of it, but those of other threads which read other parts.
class Versions {
 public:
  std::uint64_t current() const { return current_.load(std::memory_order_relaxed); }
  void note_write();
  void note_write_to_part(const Tensor& part);
  /// For a trace, which takes back the writes that it has only recorded.
  void go_back_to(std::uint64_t version) { current_.store(version, std::memory_order_relaxed); }

 private:
  friend class PartReader;

  std::atomic<std::uint64_t> writes_ = 0;
  std::atomic<std::uint64_t> current_ = 0;
  Mutex mutex_;
  PartReader* first_reader_ = nullptr;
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
