// A traced function that changes part of an array or view may store the rest back too. So it takes
// those elements alone, while statements and kernels, which write only what they name, share
// theirs.
#pragma once

#include <atomic>
#include <vector>

#include "support/fork.hpp"
#include "weft/core/small_vector.hpp"
#include "weft/core/tensor.hpp"

namespace weft::detail {

struct WriteTurn {
  const Tensor* part;
  bool is_alone;
};

/// The turns that are being taken on one storage.
class Writers {
 public:
  /// Waits until it can have all of them at once.
  void enter(std::span<const WriteTurn> turns);
  void leave(std::span<const WriteTurn> turns) noexcept;

 private:
  BriefMutex mutex_;
  SmallVector<const WriteTurn*, 2> turns_;
  bool is_awaited_ = false;
  std::atomic<std::uint32_t> wakings_ = 0;
};

/// Those of one statement, launch or call. The tensors must outlast it.
class WriteTurns {
 public:
  WriteTurns() = default;
  WriteTurns(const WriteTurns&) = delete;
  WriteTurns& operator=(const WriteTurns&) = delete;
  ~WriteTurns();

  void ask_to_share(const Tensor& part) { turns_.push_back({&part, false}); }
  void ask_to_be_alone(const Tensor& part) { turns_.push_back({&part, true}); }
  void wait();

 private:
  /// From `first`, those of its storage.
  std::span<const WriteTurn> group_at(std::size_t first) const;

  SmallVector<WriteTurn, 8> turns_;
  std::size_t taken_ = 0;
};

}  // namespace weft::detail
