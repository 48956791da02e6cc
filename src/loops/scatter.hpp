// The updates that the points of a scatter make.
#pragma once

#include "loops/nest_writer.hpp"

namespace weft::detail {

/// What one point does to the destination, through one of the nest's outputs.
struct ScatterUpdate {
  ir::Value is_wanted;
  ir::Value offset;
  ir::Number value;
};

std::vector<ScatterUpdate> updates_at(NestWriter& out, const Point& point);
void store_parts(NestWriter& out, ir::Value memory, ir::Value offset, const ir::Number& value);
std::string scatter_name(const Nest& nest);
/// What combines an element with a value; nothing if the value replaces it.
std::optional<Op> combiner_of(const Nest& nest);

}  // namespace weft::detail
