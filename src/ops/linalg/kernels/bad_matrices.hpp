// Lets a kernel report the first bad matrix of its batch, whichever group finds it.
#pragma once

#include "loops/step_writer.hpp"

namespace weft::detail {

class BadMatrices {
 public:
  /// The kernel has `count` matrices. `label` and `replica_count` are those of a `MatrixCheck`.
  BadMatrices(StepWriter& out, std::int64_t count, std::uint64_t label, std::int64_t replica_count,
              Plan& plan);

  void mark(ir::Value matrix) const;
  /// Each group ends with this, and the last to do so reports. On a GPU, a barrier must come
  /// between every `mark` and this.
  void finish_group(std::int64_t groups) const;

 private:
  StepWriter* out_;
  /// The low bits of the word count the groups that have finished. The rest hold the number of
  /// matrices from the first bad one on.
  ir::Value word_, shift_;
  ir::Value count_, replica_count_, label_;
};

}  // namespace weft::detail
