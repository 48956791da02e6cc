// The verdicts on the parts of one storage.
#pragma once

#include <optional>

#include "device/runtime/verdict.hpp"
#include "weft/core/tensor.hpp"

namespace weft::detail {

/// A part that has no mark is known to be clean. Each part given has at least one element.
class Marks {
 public:
  /// Counts the marks that were ever made, on all storages.
  using Clock = std::uint64_t;
  static Clock now() { return clock_; }

  bool is_empty() const { return count_.load(std::memory_order_acquire) == 0; }
  /// Whether it is time to merge them, by reading and writing their `hull`.
  bool is_crowded() const { return count_.load(std::memory_order_relaxed) > 4096; }
  /// Bytes that take in all the marks.
  Tensor hull(std::shared_ptr<Storage> storage);

  /// Adds the verdicts on whatever may overlap the part, but for those that have proved clean.
  void collect(const Tensor& part, Verdicts& verdicts);
  /// How many marks of this verdict `replace` would remove.
  std::size_t count_within(const Tensor& part, const Verdict& verdict);
  /// Removes the marks from the part, and then gives it the verdict, if any. Those made `since` the
  /// work began stay: they are another thread's, which wrote other elements through the same view.
  void replace(const Tensor& part, std::shared_ptr<Verdict> verdict, Clock since);
  /// Does nothing if a mark of an error covers the part already.
  void add(const Tensor& part, std::shared_ptr<Verdict> verdict);

 private:
  struct Region {
    explicit Region(const Tensor& part);

    bool may_overlap(const Region& other) const;
    bool covers(const Region& other) const;
    /// All its elements that lie among the other's bytes, and maybe more.
    Tensor near(const Region& other) const;

    std::byte* begin;
    std::byte* end;
    /// With no storage: of the bytes between, it has only these. None if it has them all.
    std::optional<Tensor> strided;
  };
  struct Mark {
    Region region;
    std::shared_ptr<Verdict> verdict;
    Clock made_at = 0;
  };

  void erase(const Region& region, Clock since);
  void recount() { count_.store(marks_.size(), std::memory_order_release); }
  void append(Region region, std::shared_ptr<Verdict> verdict);

  static inline constinit std::atomic<Clock> clock_ = 0;
  BriefMutex mutex_;
  std::vector<Mark> marks_;
  std::atomic<std::size_t> count_ = 0;
};

}  // namespace weft::detail
