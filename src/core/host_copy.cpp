// Strided copies in host memory.
#include "core/host_copy.hpp"

#include <algorithm>
#include <cstring>

#include "core/layout.hpp"
#include "support/thread_pool.hpp"

namespace weft::detail {
namespace {

/// Larger tasks hide the cost of scheduling better, and smaller ones balance better.
constexpr std::int64_t task_bytes = std::int64_t{128} << 10;
/// The columns in a transposed tile. Wider tiles write longer runs, but need more cache lines.
constexpr std::int64_t transpose_edge = 64;
constexpr std::int64_t aliasing_stride = 512;

struct Axis {
  std::int64_t extent = 1;
  std::int64_t to = 0;
  std::int64_t from = 0;
};

/// Copies rows so short that the overhead of an inner loop would exceed the copying.
template <std::int64_t Size, int Width>
void copy_short_rows(std::byte* to, const std::byte* from, Axis rows, Axis columns) {
  if (columns.to == Size && rows.to == Width * Size && rows.from == Size) {
    // With known strides the compiler interleaves whole vectors.
#pragma omp simd
    for (std::int64_t row = 0; row < rows.extent; ++row) {
#pragma GCC unroll 4
      for (int i = 0; i < Width; ++i)
        std::memcpy(to + (row * Width + i) * Size, from + row * Size + i * columns.from, Size);
    }
    return;
  }
  for (std::int64_t row = 0; row < rows.extent; ++row, to += rows.to, from += rows.from) {
#pragma GCC unroll 4
    for (int i = 0; i < Width; ++i) std::memcpy(to + i * columns.to, from + i * columns.from, Size);
  }
}

/// `Known` is the element size if it is a compile-time constant, and otherwise 0.
template <std::int64_t Known>
void copy_rows(std::byte* to, const std::byte* from, Axis rows, Axis columns, std::int64_t size) {
  if constexpr (Known > 0) {
    size = Known;
    if (columns.extent == 2) return copy_short_rows<Known, 2>(to, from, rows, columns);
    if (columns.extent == 3) return copy_short_rows<Known, 3>(to, from, rows, columns);
    if (columns.extent == 4) return copy_short_rows<Known, 4>(to, from, rows, columns);
  }
  for (std::int64_t row = 0; row < rows.extent; ++row) {
    std::byte* out = to + row * rows.to;
    const std::byte* in = from + row * rows.from;
    if (columns.to == size && columns.from == size) {
      std::memcpy(out, in, columns.extent * size);
    } else if (Known > 0 && columns.to == size && columns.from == 0) {
      std::byte value[Known + 1];
      std::memcpy(value, in, Known);
#pragma omp simd
      for (std::int64_t i = 0; i < columns.extent; ++i) std::memcpy(out + i * Known, value, Known);
    } else {
#pragma GCC unroll 4
      for (std::int64_t i = 0; i < columns.extent; ++i) {
        std::memcpy(out + i * columns.to, in + i * columns.from, size);
      }
    }
  }
}

/// Columns whose stride is a multiple of `aliasing_stride` map to the same few cache sets and evict
/// each other. So a transposed tile with such columns is first gathered in a padded buffer.
template <std::int64_t Known>
void copy_tile(std::byte* to, const std::byte* from, Axis rows, Axis columns, std::int64_t size) {
  constexpr std::int64_t run_bytes = 256, pitch = run_bytes + 64;
  if (Known == 0 || rows.from != size || columns.from % aliasing_stride != 0 ||
      columns.extent < 16 || columns.extent > transpose_edge)
    return copy_rows<Known>(to, from, rows, columns, size);
  alignas(64) std::byte buffer[transpose_edge * pitch];
  for (std::int64_t top = 0; top < rows.extent; top += run_bytes / size) {
    const std::int64_t height = std::min(run_bytes / size, rows.extent - top);
    for (std::int64_t i = 0; i < columns.extent; ++i)
      std::memcpy(buffer + i * pitch, from + top * size + i * columns.from, height * size);
    copy_rows<Known>(to + top * rows.to, buffer, {height, rows.to, size},
                     {columns.extent, columns.to, pitch}, size);
  }
}

auto tile_copier(int size) {
  switch (size) {
    case 1: return copy_tile<1>;
    case 2: return copy_tile<2>;
    case 4: return copy_tile<4>;
    case 8: return copy_tile<8>;
    case 16: return copy_tile<16>;
    default: return copy_tile<0>;
  }
}

}  // namespace

void host_copy(Tensor destination, Tensor source) {
  if (count_of(destination.layout.shape) == 0) return;
  collapse_together(destination, source);
  SmallVector<Axis, 8> outer;
  if (destination.layout.shape.rank() == 1) outer.push_back({});
  for (int axis = 0; axis < destination.layout.shape.rank(); ++axis) {
    outer.push_back({destination.layout.shape[axis], destination.layout.strides[axis],
                     source.layout.strides[axis]});
  }
  const Axis columns = outer.back();
  outer.pop_back();

  // If the source is contiguous along another axis, copy in small tiles so that both stay in cache.
  const auto pace = [](const Axis& axis) {
    return axis.from == 0 ? INT64_MAX : std::abs(axis.from);
  };
  Axis* fastest = std::ranges::min_element(outer, {}, pace);
  const bool transposed = pace(*fastest) < std::abs(columns.from);
  if (transposed) std::swap(*fastest, outer.back());
  const Axis rows = outer.back();
  outer.pop_back();

  const int size = size_of(destination.layout.type);
  const std::int64_t crossed_width =
      rows.extent < 16 ? transpose_edge * (64 / rows.extent) : transpose_edge;
  const std::int64_t width =
      std::min(columns.extent, transposed ? crossed_width : task_bytes / size);
  const std::int64_t height = std::clamp<std::int64_t>(task_bytes / (width * size), 1, rows.extent);
  const std::int64_t across = divide_up(columns.extent, width);
  const std::int64_t down = divide_up(rows.extent, height);
  const std::int64_t planes = count_of(destination.layout.shape) / (rows.extent * columns.extent);
  const auto copy = tile_copier(size);

  parallel_for(planes * down * across, task_bytes / (width * height * size),
               [&](std::int64_t begin, std::int64_t end) {
                 for (std::int64_t tile = begin; tile < end; ++tile) {
                   const std::int64_t column = tile % across * width;
                   const std::int64_t row = tile / across % down * height;
                   std::byte* to = destination.address + row * rows.to + column * columns.to;
                   const std::byte* from = source.address + row * rows.from + column * columns.from;
                   std::int64_t plane = tile / across / down;
                   for (std::size_t axis = outer.size(); axis-- > 0; plane /= outer[axis].extent) {
                     to += plane % outer[axis].extent * outer[axis].to;
                     from += plane % outer[axis].extent * outer[axis].from;
                   }
                   copy(to, from, {std::min(height, rows.extent - row), rows.to, rows.from},
                        {std::min(width, columns.extent - column), columns.to, columns.from}, size);
                 }
               });
}

}  // namespace weft::detail
