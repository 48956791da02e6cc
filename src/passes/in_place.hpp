// Questions for the passes that choose between working in place and writing a new array.
#pragma once

#include "graph/function.hpp"

namespace weft::detail {

/// Whether the node may update an operand's buffer in place: an Update, a Scatter or a GetResult.
bool is_change(const Node& node);
/// The position of that operand, the base. For a GetResult it is the producer.
std::size_t base_number(const Node& change);
/// Whether the multi-output node updates its operand `number` in place.
bool changes_operand(const Node& producer, std::size_t number);
/// The node whose buffer this one may take over, or null.
Formula updated_base(const Node& node);

/// Whether the node can be computed inside its users, one element at a time.
bool is_elementwise(const Node& node);

/// Whether computing `values` reads much of `array` in a way that stops it from being written over
/// the elements of `array` that `map` selects. With a null `map`, any large read counts. This is an
/// estimate that affects only speed: it visits a bounded number of nodes.
bool reads_across(const Formula& values, const Formula& array, const IndexMap* map);

}  // namespace weft::detail
