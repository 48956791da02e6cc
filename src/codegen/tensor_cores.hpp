// The product of small matrices whose elements are spread over the lanes of a subgroup.
#pragma once

#include "codegen/builder.hpp"

namespace weft::detail::ir {

template <class Index>
struct MatrixIndex {
  Index row;
  Index column;
};

/// Which elements each lane holds in `sums += left * right`, where `left` is 16 x 16 and the other
/// two are 16 x `columns()`. Subgroups of 32 follow NVIDIA's `mma.m16n8k16`, and those of 64 AMD's
/// `mfma_f32_16x16x16`. `Index` is any type with integer arithmetic, and `element` an Index or int.
struct FragmentLayout {
  static constexpr int rows = 16, depth = 16, right_elements = 4, sum_elements = 4;

  int columns() const { return lanes / 4; }
  int left_elements() const { return rows * depth / lanes; }

  template <class Index>
  MatrixIndex<Index> left(const Index& lane, int element) const {
    if (lanes == 64) return {lane & 15, 4 * (lane >> 4) + element};
    return {(lane >> 2) + (element & 2) * 4, 2 * (lane & 3) + ((element & 1) + (element & 4) * 2)};
  }
  template <class Index>
  MatrixIndex<Index> right(const Index& lane, int element) const {
    if (lanes == 64) return {4 * (lane >> 4) + element, lane & 15};
    return {2 * (lane & 3) + ((element & 1) + (element & 2) * 4), lane >> 2};
  }
  template <class Index, class Element>
  MatrixIndex<Index> sum(const Index& lane, const Element& element) const {
    if (lanes == 64) return {4 * (lane >> 4) + element, lane & 15};
    return {(lane >> 2) + (element & 2) * 4, 2 * (lane & 3) + (element & 1)};
  }

  int lanes;  ///< the subgroup's width
};

/// Packs 16-bit floats in pairs into u32 words, with the first of a pair in the low bits.
std::vector<Value> packed_in_pairs(std::span<const Value> elements);

/// Gives this lane's four floats of `sums + left * right`. The factors are packed words of `type`,
/// f16 or bf16. The group must consist of whole subgroups, and all its items must reach this. It is
/// right on any target with groups, and fast if `Target::has_tensor_cores`.
std::vector<Value> multiply_fragments(Type type, std::span<const Value> left,
                                      std::span<const Value> right, std::span<const Value> sums);

/// Loads four 8 x 8 blocks of 16-bit floats from local memory, if `Target::loads_fragments`. Lane
/// `8 * b + r` gives the index of row `r` of block `b`, which is a multiple of 8. Lane `4 * r + c`
/// gets a word of each block, or of its transpose: the elements `2 * c` and `2 * c + 1` of row `r`.
std::vector<Value> load_fragments(Value memory, Value index, bool transposes);

}  // namespace weft::detail::ir
