// Sums of one integer for each item of a subgroup or a group. All items must take part.
#pragma once

#include "codegen/builder.hpp"

namespace weft::detail {

/// How many bits are set, as i32.
inline ir::Value count_of_bits(ir::Value bits) {
  return bits.builder->convert(ir::call(Op::bitwise_count, {bits}), Type::i32);
}

/// The sum over this lane and those below it.
inline ir::Value sum_through_lane(ir::Value own, int lanes) {
  ir::Builder& out = *own.builder;
  const ir::Value item = out.item_index(), lane = item & (lanes - 1);
  for (int distance = 1; distance < lanes; distance *= 2)
    own = own + ir::select(lane >= distance, out.shuffle(own, item - distance), 0);
  return own;
}

/// The sum over the items below this one.
inline ir::Value sum_before_item(ir::Value own, int lanes) {
  ir::Builder& out = *own.builder;
  const int subgroups = out.kernel().group_size / lanes;
  const ir::Value item = out.item_index(), through = sum_through_lane(own, lanes);
  ir::Value before = through - own;
  if (subgroups == 1) return before;
  const ir::Value sums = out.array("sums", own.type(), subgroups);
  out.when(ir::equal(item & (lanes - 1), lanes - 1),
           [&] { out.store(sums, item / lanes, through); });
  out.barrier();
  for (int i = 0; i + 1 < subgroups; ++i) {
    before =
        before + ir::select(item >= (i + 1) * lanes, out.load(sums, out.constant(Type::i32, i)), 0);
  }
  return before;
}

}  // namespace weft::detail
