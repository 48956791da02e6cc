// Locks on the elements that work writes. A traced function that changes part of an array or view
// may store the rest back too, so it locks those elements exclusively. Statements and kernels write
// only the elements that they name, so they take shared locks.
#pragma once

#include <atomic>
#include <vector>

#include "support/fork.hpp"
#include "support/noncopyable.hpp"
#include "weft/core/small_vector.hpp"
#include "weft/core/tensor.hpp"

namespace weft::detail {

struct WriteLock {
  const Tensor* part;
  bool is_exclusive;
};

/// The locks that are held on one storage.
class Writers {
 public:
  /// Waits until it can take all the locks at once.
  void enter(std::span<const WriteLock> locks);
  void leave(std::span<const WriteLock> locks) noexcept;

 private:
  BriefMutex mutex_;
  SmallVector<const WriteLock*, 2> locks_;
  bool is_awaited_ = false;
  std::atomic<std::uint32_t> wakings_ = 0;
};

/// The locks of one statement, launch or call. The tensors must outlive it.
class WriteLocks : NonCopyable {
 public:
  ~WriteLocks();

  void add_shared(const Tensor& part) { locks_.push_back({&part, false}); }
  void add_exclusive(const Tensor& part) { locks_.push_back({&part, true}); }
  void wait();

 private:
  /// The run of locks, starting at `first`, that are on the same storage.
  std::span<const WriteLock> group_at(std::size_t first) const;

  SmallVector<WriteLock, 8> locks_;
  std::size_t taken_ = 0;
};

}  // namespace weft::detail
