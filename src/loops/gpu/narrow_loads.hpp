// Loads a run of narrow elements as whole words, though it is misaligned, stepped or reversed.
//
// A GPU can have only so many loads in flight, whatever their size, so loads of single bytes reach
// a fraction of its bandwidth. The words are aligned, and each holds a byte of the run or lies
// between two that do. So a word may pass the end of an array, but never into another page.
#pragma once

#include "loops/nest_writer.hpp"

namespace weft::detail {

/// The step in bytes between neighbours along the loop, if both it and the elements are so small
/// that a word holds several of them.
std::optional<int> narrow_step(const Nest& nest, const Access& access, int loop);

class WordLoad {
 public:
  /// `step` is the access's `narrow_step` along the run.
  WordLoad(const Access& access, const Run& run, int step);

  int load_count() const { return (span_ + load_bytes_ - alignment_ - 1) / load_bytes_ + 1; }
  /// The memory parts of the run's elements. The first is `position` scalars after `words`, which
  /// points to u32 and is aligned for any vector.
  std::vector<ir::Value> load(ir::Value words, ir::Value position) const;

 private:
  Type type_;
  int width_;
  int step_;
  int lowest_;      ///< the offset in bytes of the run's lowest element from its first
  int span_;        ///< from its lowest byte to just past its highest
  int alignment_;   ///< of the lowest byte, up to `load_bytes_`
  int load_bytes_;  ///< 4, 8 or 16
};

}  // namespace weft::detail
