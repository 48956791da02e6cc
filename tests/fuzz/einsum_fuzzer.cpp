// The first line is einsum's text. The second has a digit for each extent, with commas between the
// operands. What parses is planned in a trace, where only a limit or a clash of extents may stop
// it.
#include <map>

#include "core/shapes.hpp"
#include "fuzzing.hpp"
#include "graph/indexing.hpp"
#include "ops/matmul/einsum_subscripts.hpp"
#include "weft/creation.hpp"
#include "weft/jit.hpp"
#include "weft/products.hpp"

namespace fuzzing {
namespace {

std::vector<Shape> shapes_in(std::string_view line) {
  std::vector<Shape> shapes(1);
  for (const char c : line) {
    if (c == ',') shapes.emplace_back();
    else if (c >= '0' && c <= '9') shapes.back().push_back(c == '9' ? 1 << 20 : c - '0');
  }
  for (const Shape& shape : shapes) check_shape(shape, "the fuzzer");
  return shapes;
}

/// None if extents clash.
std::optional<Shape> result_shape(const Subscripts& parsed, const std::vector<Shape>& shapes) {
  std::map<std::int64_t, std::int64_t> extents;
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    require(parsed.operands.at(i).size() == shapes[i].size(), "each axis has a label");
    std::map<std::int64_t, std::int64_t> own;
    for (int axis = 0; axis < shapes[i].rank(); ++axis) {
      const std::int64_t label = parsed.operands[i][axis], extent = shapes[i][axis];
      std::int64_t& known = extents.try_emplace(label, 1).first->second;
      if (known == 1) known = extent;
      if (own.try_emplace(label, extent).first->second != extent ||
          (extent != 1 && extent != known))
        return std::nullopt;
    }
  }
  Shape shape;
  for (const std::int64_t label : parsed.output) {
    require(extents.contains(label), "the output's labels are distinct, and some operand's");
    shape.push_back(extents.extract(label).mapped());
  }
  return shape;
}

Shape traced_shape(std::string_view subscripts, const std::vector<Shape>& shapes) {
  Shape shape;
  const auto contract = [&](const Array<float>& one) {
    std::vector<Formula> operands;
    operands.reserve(shapes.size());
    for (const Shape& each : shapes)
      operands.push_back(broadcast(formula_of(one), each, "operand"));
    auto result = make_array<float>(summed_by_labels(subscripts, operands, Precision::full));
    shape = result.shape();
    return result;
  };
  static_cast<void>(to_stablehlo(contract, empty<float>({}, cpu())));
  return shape;
}

}  // namespace

void try_input(std::string_view input) {
  const std::string_view subscripts = input.substr(0, input.find('\n'));
  std::vector<Shape> shapes;
  Subscripts parsed;
  try {
    shapes = shapes_in(input.substr(subscripts.size()));
    parsed = parse_subscripts(subscripts, shapes);
  } catch (const ShapeError& error) {
    return require_readable(error);
  }
  const std::optional<Shape> expected = result_shape(parsed, shapes);
  try {
    require(traced_shape(subscripts, shapes) == expected, "the result has the output's extents");
  } catch (const ShapeError& error) {
    const std::string_view message = error.what();
    require(message.find(expected ? "the limit is" : "elsewhere") != std::string_view::npos,
            message);
  }
}

}  // namespace fuzzing
