// The verdicts on the parts of one storage.
#pragma once

#include <optional>

#include "runtime/verdict.hpp"
#include "weft/core/tensor.hpp"

namespace weft::detail {

/// A part that has no mark is known to be clean. Each part given has at least one element.
class Marks {
 public:
  bool is_empty() const { return count_.load(std::memory_order_acquire) == 0; }
  /// Whether it is time to merge them, by reading and writing their `hull`.
  bool is_crowded() const { return count_.load(std::memory_order_relaxed) > 4096; }
  /// Bytes that take in all the marks.
  Tensor hull(std::shared_ptr<Storage> storage);

  /// Adds the verdicts on whatever may overlap the part, but for those that have proved clean.
  void collect(const Tensor& part, Verdicts& verdicts);
  /// How many marks of this verdict `replace` would remove.
  std::size_t count_within(const Tensor& part, const Verdict& verdict);
  /// Removes the marks that the part is sure to cover, and then gives it the verdict, if any.
  void replace(const Tensor& part, std::shared_ptr<Verdict> verdict);
  void add(const Tensor& part, std::shared_ptr<Verdict> verdict);

 private:
  struct Region {
    explicit Region(const Tensor& part);

    bool may_overlap(const Region& other) const;
    bool covers(const Region& other) const;
    Tensor as_tensor() const;

    std::byte* begin;
    std::byte* end;
    std::optional<Tensor> strided;  ///< with no storage; none if it has all the bytes between
  };
  struct Mark {
    Region region;
    std::shared_ptr<Verdict> verdict;
  };

  void erase(const Region& region);

  Mutex mutex_;
  std::vector<Mark> marks_;
  std::atomic<std::size_t> count_ = 0;
};

}  // namespace weft::detail
