// The syntax of StableHLO, in MLIR's generic form, which does not change between versions.
#include "stablehlo/writer.hpp"

#include <algorithm>
#include <cstring>

#include "stablehlo/stablehlo.hpp"
#include "support/text.hpp"

namespace weft::detail::hlo {
namespace {

std::string spelled(const Values& values, std::string (*spell)(const Value&)) {
  std::vector<std::string> words;
  for (const Value& value : values) words.push_back(spell(value));
  return join(words, ", ");
}
std::string names(const Values& values) {
  return spelled(values, [](const Value& value) { return value.name; });
}
std::string types(const Values& values) {
  return spelled(values, [](const Value& value) { return value.spelled_type(); });
}

std::string head(const std::string& name, const Values& operands) {
  return text("\"{}{}\"({})", name.find('.') == std::string::npos ? "stablehlo." : "", name,
              names(operands));
}
std::string tail(const std::string& attributes, const Values& operands, const Values& results) {
  return text("{} : ({}) -> {}", attributes.empty() ? "" : " {" + attributes + "}", types(operands),
              results.size() == 1 ? types(results) : "(" + types(results) + ")");
}

}  // namespace

std::string Value::spelled_type() const {
  constexpr const char* elements[] = {"i1",   "i8",   "i16",  "i32",          "i64",
                                      "ui8",  "ui16", "ui32", "ui64",         "f16",
                                      "bf16", "f32",  "f64",  "complex<f32>", "complex<f64>"};
  std::string extents;
  for (const std::int64_t extent : shape) extents += text("{}x", extent);
  return text("tensor<{}{}>", extents, elements[static_cast<int>(type)]);
}

std::string listed(const Shape& numbers) {
  std::vector<std::string> words;
  for (const std::int64_t number : numbers) words.push_back(std::to_string(number));
  return join(words, ", ");
}

std::string array_attribute(const Shape& numbers) {
  return text("array<i64{}{}>", numbers.empty() ? "" : ": ", listed(numbers));
}

Value Writer::op(const std::string& name, const Values& operands, Type type, const Shape& shape,
                 const std::string& attributes) {
  Value result = like(type, shape);
  const std::string code = head(name, operands) + tail(attributes, operands, {result});
  const auto [known, is_new] = known_.back().try_emplace(code, text("%{}", values_));
  result.name = known->second;
  if (is_new) line(text("%{} = {}", values_++, code));
  return result;
}

std::string Writer::declare(Values& values) {
  for (Value& value : values) value.name = text("%arg{}", arguments_++);
  return spelled(
      values, [](const Value& value) { return text("{}: {}", value.name, value.spelled_type()); });
}

Values Writer::op(const std::string& name, const Values& operands, Values results,
                  const std::string& attributes, const Values& block,
                  const std::vector<Region>& regions) {
  for (Value& result : results) result.name = text("%{}", values_++);
  line(text("{}{}{} ({{", names(results), results.empty() ? "" : " = ", head(name, operands)));
  for (const Region& region : regions) {
    if (&region != regions.data()) line("}, {");
    Values arguments = block;
    if (!block.empty()) line(text("^bb0({}):", declare(arguments)));
    ++depth_;
    known_.emplace_back();
    const Values given = region(arguments);
    line(head("return", given) + tail("", given, {}));
    known_.pop_back();
    --depth_;
  }
  line("})" + tail(attributes, operands, results));
  return results;
}

// A floating number is written as its bits, so that it is exact.
Value Writer::splat(const void* element, Type type, const Shape& shape) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, element, size_of(type));
  const int unused_bits = 64 - 8 * size_of(type);
  std::string digits = text("{}", bits);
  if (type == Type::b8) digits = bits != 0 ? "true" : "false";
  if (is_signed(type))
    digits = text("{}", static_cast<std::int64_t>(bits << unused_bits) >> unused_bits);
  if (kind_of(type) == Kind::floating) digits = text("0x{:0{}X}", bits, 2 * size_of(type));
  return op("constant", {}, type, shape,
            text("value = dense<{}> : {}", digits, like(type, shape).spelled_type()));
}

Value Writer::constant(const std::vector<std::byte>& bytes, Type type, const Shape& shape) {
  std::string digits;
  for (const std::byte byte : bytes) digits += text("{:02X}", static_cast<int>(byte));
  return op("constant", {}, type, shape,
            text("value = dense<\"0x{}\"> : {}", digits, like(type, shape).spelled_type()));
}

Value Writer::number(Literal value, Type type, const Shape& shape) {
  return splat(value.as(type, "constant").data(), type, shape);
}

Value Writer::reshape(const Value& value, const Shape& shape) {
  return value.shape == shape ? value : op("reshape", {value}, value.type, shape);
}

Value Writer::broadcast(const Value& value, const Axes& axes, const Shape& shape) {
  if (value.shape == shape && std::ranges::is_sorted(axes)) return value;
  return op("broadcast_in_dim", {value}, value.type, shape,
            "broadcast_dimensions = " + array_attribute(axes));
}

Value Writer::slice(const Value& value, const Shape& starts, const Shape& ends,
                    const Shape& steps) {
  Shape shape;
  for (int axis = 0; axis < starts.rank(); ++axis)
    shape.push_back((ends[axis] - starts[axis] + steps[axis] - 1) / steps[axis]);
  if (shape == value.shape) return value;
  return op("slice", {value}, value.type, shape,
            text("start_indices = {}, limit_indices = {}, strides = {}", array_attribute(starts),
                 array_attribute(ends), array_attribute(steps)));
}

Value Writer::concatenate(const Values& parts, int axis) {
  Shape shape = parts[0].shape;
  shape[axis] = 0;
  for (const Value& part : parts) shape[axis] += part.shape[axis];
  return op("concatenate", parts, parts[0].type, shape, text("dimension = {} : i64", axis));
}

std::string Writer::module(Values arguments, const Region& body, const Shardings& shardings) {
  declare(arguments);
  const Values results = body(arguments);
  line(results.empty() ? "return" : text("return {} : {}", names(results), types(results)));
  const auto ports = [](const Values& values, const std::vector<std::string>& specs, bool named) {
    std::vector<std::string> all;
    for (const Value& value : values) {
      const std::string attribute =
          specs.empty() ? "" : text(" {{sdy.sharding = #sdy.sharding<{}>}}", specs[all.size()]);
      all.push_back((named ? value.name + ": " : "") + value.spelled_type() + attribute);
    }
    return join(all, ", ");
  };
  std::string meshes;
  for (const std::string& mesh : shardings.meshes) meshes += text("  sdy.mesh {}\n", mesh);
  return text("module {{\n{}  func.func @main({}) -> ({}) {{\n{}  }}\n}}\n", meshes,
              ports(arguments, shardings.parameters, true),
              ports(results, shardings.results, false), text_);
}

}  // namespace weft::detail::hlo
