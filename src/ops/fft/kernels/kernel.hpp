// Weft's own FFT: one kernel for each precision, which interprets a table.
//
// A line is one signal, and a task is a few neighbouring lines of one row. Each stage moves the
// task's points from one buffer to another, with the lines interleaved. This is Stockham's
// algorithm, which needs no bit reversal. An inverse transform is a forward one with a conjugation
// at both ends.
#pragma once

#include "loops/step_writer.hpp"

namespace weft::detail {

/// How many complex numbers fit each of a group's two local buffers, which take 16 KiB each.
inline std::int64_t local_capacity(Type real) { return 8192 / size_of(real); }

/// The layout of the source or the result. Strides count real numbers.
struct FourierSide {
  std::int64_t point_stride;
  std::int64_t line_stride;
  std::int64_t sheet_stride;
};

struct FourierLaunch {
  FourierKind kind;
  std::int64_t scale;  ///< the `scale_power`
  FourierSide source;
  FourierSide result;

  /// The two batch axes: each row has `sheets` sheets of `lines` lines. No task spans two sheets.
  std::int64_t sheets;
  std::int64_t lines;
  std::int64_t task_lines = 1;
  std::int64_t first_row = 0;
  std::int64_t rows = 0;

  /// Whether the buffers are in local memory. If not, each cluster has two in scratch memory.
  bool is_local = false;
  std::int64_t capacity = 0;  ///< of a buffer, in complex numbers
  /// A cluster is the groups that work on one task together. Clusters take the tasks round-robin.
  std::int64_t clusters = 0;
  std::int64_t cluster_groups = 1;
  std::int64_t first_stage = 0;
  std::int64_t end_stage = 0;

  std::int64_t tasks() const { return rows * sheets * divide_up(lines, task_lines); }
};

struct FourierSlots {
  Slot source;
  Slot result;
  Slot table;
  Slot scratch;
};

void add_fourier_launches(const std::vector<FourierLaunch>& launches, const FourierSlots& slots,
                          Type real, const Target& target, Plan& plan);

}  // namespace weft::detail
