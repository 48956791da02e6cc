// The table through which the groups of a single-pass scan pass totals to later groups.
#pragma once

#include "loops/nest_writer.hpp"

namespace weft::detail {

/// The published totals, in device memory. Each word holds 32 bits of a total and a tag that says
/// it is ready, so the order in which words become visible does not matter. The first word hands
/// out tiles.
class LookBackTable {
 public:
  /// Reserves memory for so many totals, which is cleared before each launch. With no entries the
  /// launch must have one group.
  LookBackTable(NestWriter& out, Type type, std::int64_t entries, Plan& plan);

  /// The number of this group's tile, among `tiles`. Groups take tiles in the order in which they
  /// start, so they wait only for running groups. This ends with a barrier.
  ir::Value take_tile(ir::Value tiles);

  /// The tag is from 1 to 2^32 - 1. An entry that has been read may be reused with another tag.
  void publish(ir::Value entry, ir::Value tag, const ir::Number& total);
  ir::Number await(ir::Value entry, ir::Value tag);

 private:
  Type unit() const { return integer_type(false, align_of(type_)); }

  NestWriter& out_;
  Type type_;
  int words_per_entry_;
  ir::Value words_;
};

}  // namespace weft::detail
