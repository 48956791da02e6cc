// A radix sort, lowest digit first. Each row is cut into tiles, a group for each.
#pragma once

#include "ops/sort/kernels/task.hpp"

namespace weft::detail {

/// The buffers of one pass, which moves the keys by one digit.
struct RadixPass {
  KeyRows from;
  Slot keys;
  Slot positions;
};

/// The arguments of a kernel that makes a pass.
class RadixArguments {
 public:
  RadixArguments(StepWriter& out, const SortTask& task, const RadixPass& first);

  void rebind(int digit, const RadixPass& pass);
  const KeyReader& source() const { return source_; }
  /// The number of this pass, as i32.
  ir::Value pass() const { return pass_; }
  /// The element's digit in this pass, as i32.
  ir::Value digit_of(ir::Value element) const;
  /// When sorting positions, the last pass writes them to the result as i64, and writes no keys.
  void write(ir::Value place, ir::Value element, const std::function<ir::Value()>& position) const;

 private:
  StepWriter& out_;
  const SortTask& task_;
  KeyReader source_;
  ir::Value pass_, keys_, positions_;
};

void add_gpu_radix_passes(const SortTask& task, const std::vector<RadixPass>& passes,
                          const Target& target, Plan& plan);
void add_cpu_radix_passes(const SortTask& task, const std::vector<RadixPass>& passes,
                          const Target& target, Plan& plan);

}  // namespace weft::detail
