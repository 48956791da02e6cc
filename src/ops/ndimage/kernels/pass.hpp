// One pass of a separable filter through memory, and what its kernels share.
#pragma once

#include "loops/element_memory.hpp"

namespace weft::detail {

/// The correlation along one axis.
struct FilterLine {
  BufferRef weights;
  std::int64_t extent;
  std::int64_t taps;
  std::int64_t before;
  bool skips_zeros;
};

/// The arrays are dense, with the axes (outer, down, across, inner). A missing line has extent 1.
struct FilterPass {
  BufferRef source;
  BufferRef result;
  std::optional<BufferRef> cval;
  PadMode mode;
  std::int64_t outer;
  std::optional<FilterLine> down;
  std::optional<FilterLine> across;
  std::int64_t inner;
};

/// A line's numbers as arguments of a kernel, so that other extents and widths compile nothing.
class FilterLineArguments {
 public:
  FilterLineArguments(StepWriter& out, const FilterLine& line, PadMode mode);

  /// The element that `index` stands for, which may be beyond either end. It is always inside.
  ir::Value position(ir::Value index) const;

  ir::Value weight(ir::Value tap) const {
    return tap.builder->load(weights, first_weight + tap * weight_step);
  }

  ir::Value weights, extent, taps, before;
  ir::Value first_weight, weight_step;  ///< 0 and 1, unless the line is one of a box
  bool skips_zeros;

 private:
  PadMode mode_;
  std::optional<Divisor> period_;
  ir::Value bias_;  ///< a multiple of the period that no index is further below 0 than
};

/// The arrays of a pass in a kernel.
class FilterArrays {
 public:
  FilterArrays(StepWriter& out, const FilterPass& pass);

  /// An element of the source, in the result's type.
  ir::Value load(ir::Value index) const;
  void store(ir::Value index, ir::Value value) const { result_.store(index, value); }
  /// For `PadMode::constant`, `cval` unless `index` is its own `position`. Otherwise `value`.
  ir::Value or_border(ir::Value value, ir::Value index, ir::Value position) const;

 private:
  Type type_;
  ElementMemory source_, result_;
  std::optional<ir::Value> cval_;
};

/// A box of weights is a sum of lines along one of its axes, in an input that is already padded.
struct FilterBox {
  /// The axis is the pass's `down`. Its `inner` is the stride of that axis in the result.
  FilterPass pass;
  int axis;

  /// The offset in the input of the element at these coordinates, along the first axes.
  ir::Value input_offset(StepWriter& out, std::span<const ir::Value> coordinates) const;
  /// Loops over the lines. `body` gets the arguments of each, and its offset in the input.
  void for_each_line(StepWriter& out, FilterLineArguments line,
                     const std::function<void(const FilterLineArguments&, ir::Value)>& body) const;
};

/// The product of the extents after `axis`.
std::int64_t elements_after(const Shape& shape, std::int64_t axis);
/// The coordinates of the element with this number in row-major order.
std::vector<ir::Value> filter_coordinates(StepWriter& out, ir::Value number, const Shape& shape);

/// Whether a GPU can filter the line `across` a tile in local memory; and whether it should also
/// filter the axis before it in the same kernel.
bool fits_filter_tile(const FilterLine& line, std::int64_t inner, Type type, const Target& target);
bool fuses_in_filter_tile(const FilterLine& line, std::int64_t inner);
void schedule_gpu_filter(const FilterPass& pass, const Target& target, Plan& plan);
void schedule_gpu_filter(const FilterBox& box, const Target& target, Plan& plan);

/// The CPU filters one line in a pass. It is `across` if `inner` is too short to fill vectors.
inline constexpr std::int64_t min_filter_lanes = 16;
void schedule_cpu_filter(const FilterPass& pass, const Target& target, Plan& plan);
/// The box's axis is its last long one.
void schedule_cpu_filter(const FilterBox& box, const Target& target, Plan& plan);

}  // namespace weft::detail
