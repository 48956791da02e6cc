// Kernels that every GPU course has. kernels.cpp runs them, and the benchmark times them.
#pragma once

#include <weft/weft.hpp>

namespace classic {

using namespace weft;
using Index = Val<std::int64_t>;

/// Launch with the range {(rows + 31) / 32 * 8, columns} and the group {8, 32}.
inline constexpr auto tiled_transpose = [](GroupItem it, Ref<const float> in, Ref<float> out) {
  const Ref<float> tile = it.local<float>({32, 33});  // the extra column avoids bank conflicts
  const Index top = 32 * it.group_index(0), left = 32 * it.group_index(1);
  const Index y = it.local_index(0), x = it.local_index(1);
  for (int j = 0; j < 32; j += 8) tile(y + j, x) = in.get_or(0, top + y + j, left + x);
  it.barrier();
  for (int j = 0; j < 32; j += 8) {
    when((left + y + j < out.shape(0)) & (top + x < out.shape(1)),
         [&] { out(left + y + j, top + x) = tile(x, y + j); });
  }
};

/// Launch with the shape of `c` and the group {16, 16}.
inline constexpr auto tiled_matmul = [](GroupItem it, Ref<const float> a, Ref<const float> b,
                                        Ref<float> c) {
  const Ref<float> from_a = it.local<float>({16, 16}), from_b = it.local<float>({16, 16});
  const Index row = it.index(0), column = it.index(1);
  const Index y = it.local_index(0), x = it.local_index(1);
  Val<float> total = 0;
  loop(0, a.shape(1), 16, [&](const Index& start) {
    from_a(y, x) = a.get_or(0, row, start + x);
    from_b(y, x) = b.get_or(0, start + y, column);
    it.barrier();
    for (int k = 0; k < 16; ++k) total += from_a(y, k) * from_b(k, x);
    it.barrier();
  });
  when(it.in_range(), [&] { c(row, column) = total; });
};

/// A product of 16-bit floats on tensor cores. A group computes 128 x 128 elements of `c`, and
/// loads the next tiles of `a` and `b` while it multiplies the last. Launch with the range
/// {(rows + 127) / 128, columns} and the group {1, 128}.
inline constexpr auto tensor_matmul = [](GroupItem it, Ref<const float16> a, Ref<const float16> b,
                                         Ref<float16> c) {
  constexpr int edge = 128, depth = 32, stages = 3;
  const Ref<float16> from_a = it.local<float16>({stages, edge, depth});
  const Ref<float16> from_b = it.local<float16>({stages, depth, edge});
  const Index i = it.group_index(0), j = it.group_index(1);
  const auto load = [&](const Index& k) {
    const Val<unsigned> stage = cast<unsigned>(k) % stages;
    it.copy(from_a.tile({edge, depth}, stage, 0, 0), a.tile({edge, depth}, i, k), {.barriers = 2});
    it.copy(from_b.tile({depth, edge}, stage, 0, 0), b.tile({depth, edge}, k, j), {.barriers = 2});
  };

  // Four subgroups of 32 items take a quarter each, and two of 64 take a half.
  const int rows = 2 * it.subgroup_size(), columns = edge / 2;
  const Index y = (it.subgroup_index() >> 1) % (edge / rows), x = it.subgroup_index() % 2;
  TileAccumulator total = it.accumulator({rows, columns});

  const Index steps = floor_divide(a.shape(1) + depth - 1, depth);
  load(0);
  it.barrier();
  load(1);
  loop(0, steps, [&](const Index& k) {
    it.barrier();
    const Val<unsigned> stage = cast<unsigned>(k) % stages;
    total.add_product(from_a.tile({rows, depth}, stage, y, 0),
                      from_b.tile({depth, columns}, stage, 0, x));
    when(k + 2 < steps, [&] { load(k + 2); });
  });
  total.store(c.tile({rows, columns}, i * (edge / rows) + y, 2 * j + x));
};

/// Adds to 256 counts. Launch with the range {(size + 63) / 64} and the group {256}.
inline constexpr auto histogram = [](GroupItem it, Ref<const std::uint8_t> values,
                                     Ref<int> counts) {
  const Ref<int> own = it.local<int>({256});
  const Index lane = it.local_index(0), start = 64 * 256 * it.group_index(0);
  own(lane) = 0;
  it.barrier();
  loop(start + lane, minimum(start + 64 * 256, values.size()), 256,
       [&](const Index& i) { atomic_add(own(values(i)), 1); });
  it.barrier();
  atomic_add(counts(lane), own(lane));
};

}  // namespace classic
