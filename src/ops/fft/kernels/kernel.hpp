// Weft's own FFT: one kernel for each precision, which does what a table says.
//
// A line is one signal, and a task is some neighbouring lines of one row. Its points pass between
// two buffers, a stage at a time, with the lines interleaved: Stockham's order, which needs no
// permutation. Only forward transforms are written; an inverse one conjugates at both ends.
#pragma once

#include "loops/step_writer.hpp"

namespace weft::detail {

/// The complex numbers that a buffer in a group's local memory holds.
inline std::int64_t local_room(Type real) { return 8192 / size_of(real); }

/// How the source or the result lies in memory. Strides count real numbers.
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

  /// Each row has `sheets` times `lines` lines, and no task spans two sheets.
  std::int64_t sheets;
  std::int64_t lines;
  std::int64_t task_lines = 1;
  std::int64_t first_row = 0;
  std::int64_t rows = 0;

  /// Whether the buffers are in local memory, or else in the scratch: two of `room` for each team.
  bool is_local = false;
  std::int64_t room = 0;
  /// Teams take tasks in turn. One of several groups has one task, and a launch for each stage.
  std::int64_t teams = 0;
  std::int64_t team_groups = 1;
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
