// The error marks of one storage.
#pragma once

#include <optional>

#include "device/runtime/error_state.hpp"
#include "weft/core/tensor.hpp"

namespace weft::detail {

/// An error mark ties a part of a storage to the `ErrorState` of the work that wrote it, so that
/// reading the part can throw that work's error. A part with no mark is known to be good. Every
/// part that is passed in must have at least one element.
class ErrorMarks {
 public:
  /// A logical clock that advances whenever a mark is made on any storage.
  using Clock = std::uint64_t;
  static Clock now() { return clock_; }

  bool is_empty() const { return count_.load(std::memory_order_acquire) == 0; }
  /// Whether the marks are so many that they should be merged, by reading and writing `hull`.
  bool is_crowded() const { return count_.load(std::memory_order_relaxed) > max_marks; }
  /// The smallest range of bytes that contains all the marks.
  Tensor hull(std::shared_ptr<Storage> storage);

  /// Appends the states of the marks that may overlap the part, except those known to be clean.
  void collect(const Tensor& part, ErrorStates& states);
  /// How many marks with this state `replace` would remove.
  std::size_t count_within(const Tensor& part, const ErrorState& state);
  /// Removes the part's marks, and then marks it with the state, if there is one. ErrorMarks made
  /// `since` the work began are kept: another thread made them, writing other elements through the
  /// same view.
  void replace(const Tensor& part, std::shared_ptr<ErrorState> state, Clock since);
  /// Adds a mark, unless the mark of a failure already covers the part.
  void add(const Tensor& part, std::shared_ptr<ErrorState> state);

 private:
  /// Each access scans all the marks, but merging them spreads an error to the elements between.
  static constexpr std::size_t max_marks = 4096;

  struct Region {
    explicit Region(const Tensor& part);

    bool may_overlap(const Region& other) const;
    bool covers(const Region& other) const;
    /// A superset of this region's elements that lie within the other's range of bytes.
    Tensor near(const Region& other) const;

    std::byte* begin;
    std::byte* end;
    /// If there are gaps between `begin` and `end`, the elements as a tensor with no storage.
    std::optional<Tensor> strided;
  };
  struct Mark {
    Region region;
    std::shared_ptr<ErrorState> state;
    Clock made_at = 0;
  };

  void erase(const Region& region, Clock since);
  void recount() { count_.store(marks_.size(), std::memory_order_release); }
  void append(Region region, std::shared_ptr<ErrorState> state);

  static inline constinit std::atomic<Clock> clock_ = 0;
  BriefMutex mutex_;
  std::vector<Mark> marks_;
  std::atomic<std::size_t> count_ = 0;
};

}  // namespace weft::detail
