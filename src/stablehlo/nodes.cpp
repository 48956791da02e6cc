// Each kind of node as StableHLO operations.
#include "stablehlo/nodes.hpp"

#include <algorithm>

#include "codegen/random.hpp"
#include "graph/op_def.hpp"
#include "stablehlo/elementwise.hpp"
#include "support/text.hpp"

namespace weft::detail::hlo {
namespace {

using Numbers = std::span<const ir::Number>;

Parts parts_as(const Parts& parts, Type type) {
  return elementwise({parts}, [&](Numbers in) { return ir::convert(in[0], type); });
}

class Printer {
 public:
  explicit Printer(Writer& out) : out_(out) {}

  Arrays run(const Function& function, const Arrays& arguments) {
    for (std::size_t i = 0; i < arguments.size(); ++i)
      known_[function.parameters[i].get()] = {arguments[i]};
    for (const Formula& node : in_order(function.results)) {
      // A scalar is written where it is used, at the shape that it has there.
      if (known_.contains(node.get()) || node->as<node::Argument>() != nullptr) continue;
      known_[node.get()] = results_of(*node);
    }
    Arrays results;
    for (const Formula& result : function.results)
      results.push_back(at_shape(result, result->shape));
    return results;
  }

 private:
  Arrays results_of(const Node& node) {
    const auto* control = node.as<node::Control>();
    const OpDef* op = op_of(node);
    if (control == nullptr && op == nullptr)
      return {std::visit([&](const auto& action) { return print(action, node); }, node.action)};
    Arrays operands(node.operands.size());
    for (std::size_t i = 0; i < operands.size(); ++i) operands[i] = operand(node, i);
    return op != nullptr ? op->to_hlo(node, operands)
                         : print_control(out_, *control->flow, std::move(operands));
  }

  Parts at_shape(const Formula& node, const Shape& shape) {
    if (const auto* argument = node->as<node::Argument>())
      return uniform_parts(out_, argument->bits, node->type, shape);
    Axes axes;
    for (int axis = 0; axis < node->shape.rank(); ++axis)
      axes.push_back(axis + shape.rank() - node->shape.rank());
    return each_part(known_.at(node.get())[0],
                     [&](const Value& value) { return out_.broadcast(value, axes, shape); });
  }
  Parts operand(const Node& node, std::size_t i) {
    return at_shape(node.operands[i], node.operands[i]->shape);
  }

  Parts pointwise(const Node& node, const Computation& compute) {
    Arrays operands;
    for (const Formula& each : node.operands) operands.push_back(at_shape(each, node.shape));
    return elementwise(operands, compute);
  }

  template <class Action>
  Parts print(const Action& /*action*/, const Node& /*node*/) {
    throw_bug("a node was not expanded for export");
  }
  Parts print(const node::Apply& apply, const Node& node) {
    return pointwise(node, [&](Numbers in) { return ir::apply(apply.op, in); });
  }
  Parts print(const node::Convert& /*convert*/, const Node& node) {
    return pointwise(node, [&](Numbers in) { return ir::convert(in[0], node.type); });
  }
  Parts print(const node::Extract& part, const Node& node) {
    return pointwise(node, [&](Numbers in) { return ir::extract(in[0], part.offset, node.type); });
  }
  Parts print(const node::Insert& part, const Node& node) {
    return pointwise(node, [&](Numbers in) { return ir::insert(in[0], part.offset, in[1]); });
  }
  Parts print(const node::Draw& draw, const Node& node) {
    return pointwise(node, [&](Numbers in) { return ir::draw(draw.distribution, in); });
  }
  Parts print(const node::GetResult& picked, const Node& node) {
    return known_.at(node.operands[0].get())[picked.index];
  }
  Parts print(const node::Iota& /*iota*/, const Node& node) {
    return {node.type, {out_.op("iota", {}, node.type, node.shape, "iota_dimension = 0 : i64")}};
  }

  Parts print(const node::Constant& constant, const Node& node) {
    const Type unit = ir::memory_type(node.type);
    Parts parts{is_complex(node.type) || is_record(node.type) ? node.type : unit, {}};
    for (int first = 0; first < size_of(node.type); first += size_of(unit)) {
      std::vector<std::byte> bytes;
      for (auto at = constant.bytes->begin(); at != constant.bytes->end(); at += size_of(node.type))
        bytes.insert(bytes.end(), at + first, at + first + size_of(unit));
      parts.values.push_back(out_.constant(bytes, unit, node.shape));
    }
    return node.type == Type::b8 ? parts_as(parts, Type::b8) : parts;
  }

  Parts print(const node::Reshape& /*reshape*/, const Node& node) {
    return each_part(operand(node, 0),
                     [&](const Value& value) { return out_.reshape(value, node.shape); });
  }

  Parts print(const node::Reindex& moved, const Node& node) {
    if (node.operands[0]->shape.empty()) return at_shape(node.operands[0], node.shape);
    Shape starts, ends, steps, walked;
    Axes reversed, axes;
    for (const IndexMap::Source& source : moved.map.sources) {
      const std::int64_t last =
          source.start + (source.step == 0 ? 0 : source.step * (node.shape[source.axis] - 1));
      if (source.step < 0) reversed.push_back(starts.rank());
      starts.push_back(std::min(source.start, last));
      ends.push_back(std::max(source.start, last) + 1);
      steps.push_back(std::max<std::int64_t>(std::abs(source.step), 1));
      if (source.step == 0) continue;
      walked.push_back(node.shape[source.axis]);
      axes.push_back(source.axis);
    }
    return each_part(operand(node, 0), [&](const Value& whole) {
      Value part = out_.slice(whole, starts, ends, steps);
      if (!reversed.empty())
        part = out_.op("reverse", {part}, part.type, part.shape,
                       "dimensions = " + array_attribute(reversed));
      if (std::ranges::is_sorted(axes) && count_of(walked) == count_of(node.shape))
        return out_.reshape(part, node.shape);
      return out_.broadcast(out_.reshape(part, walked), axes, node.shape);
    });
  }

  Parts print(const node::Concatenate& joined, const Node& node) {
    std::vector<Values> pieces(ir::parts_of(node.type));
    for (std::size_t i = 0; i < node.operands.size(); ++i) {
      for (std::size_t part = 0; const Value& value : operand(node, i).values)
        pieces[part++].push_back(value);
    }
    Parts result{node.type, {}};
    for (const Values& each : pieces) result.values.push_back(out_.concatenate(each, joined.axis));
    return result;
  }

  Parts print(const node::Update& update, const Node& node) {
    Values corner;
    for (const IndexMap::Source& source : update.map.sources)
      corner.push_back(out_.number(source.start, Type::i64, {}));
    return updated(operand(node, 0), operand(node, 1), corner);
  }

  Parts print(const node::Gather& /*gather*/, const Node& node) {
    const Value positions = operand(node, 1).values[0];
    const std::string attributes = text(
        "dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [0], start_index_map = [0], "
        "index_vector_dim = {}>, slice_sizes = array<i64: 1>",
        node.shape.rank());
    return each_part(operand(node, 0), [&](const Value& source) {
      return out_.op("gather", {source, positions}, source.type, node.shape, attributes);
    });
  }

  /// Writes an operation whose region combines two scalars of the result's type.
  Values combining(const char* name, const Values& operands, const Parts& result,
                   const std::string& attributes, const Computation& combine) {
    const Parts one =
        each_part(result, [&](const Value& value) { return out_.like(value.type, {}); });
    return out_.op(name, operands, result.values, attributes, flat({one, one}),
                   {[&](const Values& in) {
                     return elementwise(grouped(in, {one, one}), combine).values;
                   }});
  }

  // XLA skips a position that is outside the array.
  Parts print(const node::Scatter& scatter, const Node& node) {
    Parts base = operand(node, 2);
    const Parts values = operand(node, 0);
    const Value positions = operand(node, 1).values[0];
    const std::optional<Op> op = scatter.combiner();
    for (std::size_t part = 0; Value & value : base.values) {
      value =
          combining("scatter", {value, positions, values.values[part++]}, {value.type, {value}},
                    "scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0], "
                    "scatter_dims_to_operand_dims = [0], index_vector_dim = 1>",
                    [&](Numbers in) { return op ? ir::apply(*op, in) : in[1]; })[0];
    }
    return base;
  }

  Parts print(const node::Reduce& reduce, const Node& node) {
    const Parts terms = parts_as(operand(node, 0), node.type);
    Axes axes;
    Shape kept;
    for (int axis = 0; axis < node.shape.rank(); ++axis) {
      if (node.shape[axis] == 1) axes.push_back(axis);
      else kept.push_back(node.shape[axis]);
    }
    const Op op = operation_of(reduce.reduction);
    const Bits identity = identity_of(reduce.reduction, node.type).as(node.type, "constant");
    Parts totals =
        each_part(terms, [&](const Value& value) { return out_.like(value.type, kept); });
    totals.values = combining("reduce", flat({terms, uniform_parts(out_, identity, node.type, {})}),
                              totals, "dimensions = " + array_attribute(axes),
                              [&](Numbers in) { return ir::apply(op, in); });
    return each_part(totals, [&](const Value& value) { return out_.reshape(value, node.shape); });
  }

  Writer& out_;
  ByNode<Arrays> known_;
};

}  // namespace

Arrays print_function(Writer& out, const Function& function, const Arrays& arguments) {
  return Printer(out).run(function, arguments);
}

}  // namespace weft::detail::hlo

weft::detail::hlo::Arrays weft::detail::OpDef::to_hlo(const Node& /*node*/,
                                                      const hlo::Arrays& /*operands*/) const {
  throw_bug("an operation claims a StableHLO form, and has none");
}
