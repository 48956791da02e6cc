// Builds sliding windows as a gather, and recognises such a gather again.
#include <array>
#include <cstring>

#include "graph/term.hpp"

namespace weft::detail {

Formula windows_along(const Formula& x, int axis, std::int64_t size, std::int64_t stride,
                      std::int64_t dilation) {
  const std::int64_t count = divide_up(x->shape[axis] - (size - 1) * dilation, stride);
  if (size == stride && dilation == 1)
    return reshape(part_along(x, axis, 0, count * size),
                   taken_shape(x->shape, {count, size}, axis));
  return gather(x, laid_along(iota(count), 0, 2) * stride + iota(size) * dilation, axis);
}

std::optional<std::int64_t> reach_of_windows(const Node& gather) {
  const auto source_of = [](Formula node) {
    while (is_broadcast(*node) || keeps_order(*node)) node = node->operands[0];
    return node;
  };
  const Formula positions = source_of(gather.operands[1]);
  if (!is_apply(positions, Op::add)) return std::nullopt;
  std::array<std::int64_t, 2> counts{}, steps{};
  for (std::size_t i = 0; i < 2; ++i) {
    const Formula& term = positions->operands[i];
    if (!is_apply(term, Op::multiply)) return std::nullopt;
    const auto* step = term->operands[1]->as<node::Argument>();
    if (step == nullptr || source_of(term->operands[0])->as<node::Iota>() == nullptr)
      return std::nullopt;
    counts[i] = count_of(term->shape);
    std::memcpy(&steps[i], step->bits.data(), sizeof steps[i]);
  }
  if (positions->shape != Shape{counts[0], counts[1]} || steps[1] != 1 || steps[0] > counts[1])
    return std::nullopt;
  return (counts[0] - 1) * steps[0] + counts[1];
}

}  // namespace weft::detail
