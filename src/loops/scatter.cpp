// What the scatters of all devices share.
#include "loops/scatter.hpp"

namespace weft::detail {

using ir::Number;
using ir::Value;

std::vector<ScatterUpdate> updates_at(NestWriter& out, const Point& point) {
  const Nest& nest = out.nest();
  std::vector<std::size_t> wanted;
  for (std::size_t i = 0; const auto& [position, counter] : nest.scatter.value().places)
    wanted.insert(wanted.end(), {nest.outputs[i++].value, position, counter});
  const auto values = out.evaluate_all(wanted, {point});
  std::vector<ScatterUpdate> updates;
  updates.reserve(nest.outputs.size());
  for (std::size_t i = 0; i < nest.outputs.size(); ++i) {
    updates.push_back({values[3 * i + 1][0].real >= 0, out.offset_in(nest.outputs[i].access, point),
                       values[3 * i][0]});
  }
  return updates;
}

std::string scatter_name(const Nest& nest) {
  const std::optional<Op> op = combiner_of(nest);
  return op ? std::string("scatter_") + rule_of(*op).name : "scatter";
}

std::optional<Op> combiner_of(const Nest& nest) {
  return node::Scatter{0, nest.scatter.value().mode}.combiner();
}

void store_parts(NestWriter& out, Value memory, Value offset, const Number& value) {
  const std::vector<Value> parts = ir::memory_parts(value);
  for (std::size_t i = 0; i < parts.size(); ++i) out.store(memory, offset + i, parts[i]);
}

}  // namespace weft::detail
