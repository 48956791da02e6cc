// The stages of the FFT kernel: loading, the passes, Bluestein's filter, and storing.
#pragma once

#include "codegen/builder.hpp"

namespace weft::detail {

/// How a buffer in local memory avoids bank conflicts when items access it with a stride of 16.
enum class Banking : std::uint8_t {
  padded,    ///< a gap follows every 16 numbers
  swizzled,  ///< every 16 numbers are permuted, which costs an instruction and no memory
};

template <class Index>
Index local_index(Index index, Banking banking) {
  return banking == Banking::padded ? index + (index >> 4) : index ^ (index >> 4 & 15);
}

/// See `FourierSide`.
struct StageSide {
  ir::Value memory;
  ir::Value point_stride;
  ir::Value line_stride;
  ir::Value sheet_stride;
  ir::Value by_points;  ///< 1 if neighbouring items take neighbouring points; 0 if lines
};

/// What all stages share.
struct StageSetting {
  StageSide source;
  StageSide result;
  ir::Value kind;
  ir::Value scale;
  ir::Value words;    ///< the table
  ir::Value numbers;  ///< the same, as real numbers
  ir::Value buffers;
  bool has_groups = false;
  bool is_local = false;
  Banking banking = Banking::padded;
  /// This item's index among those that share the task, and their count. Indices into a buffer have
  /// the same type.
  ir::Value worker;
  ir::Value workers;
};

/// The words of a row's record that every stage uses.
struct StageRow {
  StageRow(const StageSetting& setting, ir::Value row);

  ir::Value record;
  ir::Value size;
  ir::Value stages;
  ir::Value stage_count;
  ir::Value roots;
  ir::Value shift;
};

/// One stage on `lines` lines, between the buffers that begin at `from` and `to`.
struct StageWork {
  ir::Value stage;
  ir::Value sheet;
  ir::Value first_line;
  ir::Value lines;
  ir::Value from;
  ir::Value to;
};

void write_stage(const StageSetting& setting, const StageRow& row, const StageWork& work);

}  // namespace weft::detail
