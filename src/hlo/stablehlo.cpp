// Each kind of node as StableHLO operations.
#include "hlo/stablehlo.hpp"

#include <algorithm>

#include "base/layout.hpp"
#include "base/text.hpp"
#include "graph/fourier.hpp"
#include "hlo/algebra.hpp"
#include "hlo/elementwise.hpp"
#include "hlo/expand.hpp"
#include "kernel/random.hpp"

namespace weft::detail {
namespace hlo {
namespace {

using Arrays = std::vector<Parts>;
using Numbers = std::span<const ir::Number>;

Type part_type(Type type) { return type == Type::b8 ? type : ir::memory_type(type); }

template <class Change>
Parts each_part(Parts parts, const Change& change) {
  for (Value& value : parts.values) value = change(value);
  return parts;
}

Values flat(const Arrays& arrays) {
  Values all;
  for (const Parts& array : arrays) all.insert(all.end(), array.values.begin(), array.values.end());
  return all;
}

/// The reverse of `flat`.
Arrays grouped(const Values& values, Arrays models) {
  auto next = values.begin();
  for (Parts& model : models) {
    for (Value& value : model.values) value = *next++;
  }
  return models;
}

/// An array as one tensor, as `@main` and the FFT take it.
Value packed(const Parts& parts) {
  const Value& first = parts.values[0];
  if (is_complex(parts.type))
    return first.writer->op("complex", parts.values, parts.type, first.shape);
  if (!is_record(parts.type)) return first;
  const auto widen = [](const Value& word) {
    return word.writer->reshape(word, extended(word.shape, {1}));
  };
  return first.writer->concatenate(each_part(parts, widen).values, first.shape.rank());
}

Parts unpacked(const Value& whole, Type type, const Shape& shape) {
  Writer& out = *whole.writer;
  if (is_complex(type))
    return {type,
            {out.op("real", {whole}, real_type(type), shape),
             out.op("imag", {whole}, real_type(type), shape)}};
  if (!is_record(type)) return {type, {whole}};
  Parts parts{type, {}};
  for (int word = 0; word < ir::parts_of(type); ++word) {
    const Value column = out.slice(whole, extended(filled_shape(shape.size(), 0), {word}),
                                   extended(shape, {word + 1}), filled_shape(shape.size() + 1, 1));
    parts.values.push_back(out.reshape(column, shape));
  }
  return parts;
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
    if (const auto* control = node.as<node::Control>()) return controlled(*control->flow, node);
    const auto* routine = node.as<Factoring>();
    if (routine == nullptr && !is_contraction(node))
      return {std::visit([&](const auto& action) { return print(action, node); }, node.action)};
    Values whole;
    for (std::size_t i = 0; i < node.operands.size(); ++i)
      whole.push_back(packed(operand(node, i)));
    const Value made =
        routine != nullptr ? triangular(*routine, whole) : contraction(node, whole[0], whole[1]);
    // A factoring's status stays 0, and a failure shows as NaN.
    return {unpacked(made, made.type, made.shape), operand(node, 1)};
  }

  Parts at_shape(const Formula& node, const Shape& shape) {
    if (const auto* argument = node->as<node::Argument>())
      return splat(argument->bits, node->type, shape);
    Axes axes;
    for (int axis = 0; axis < node->shape.rank(); ++axis)
      axes.push_back(axis + shape.rank() - node->shape.rank());
    return each_part(known_.at(node.get())[0],
                     [&](const Value& value) { return out_.broadcast(value, axes, shape); });
  }
  Parts operand(const Node& node, std::size_t i) {
    return at_shape(node.operands[i], node.operands[i]->shape);
  }

  Parts splat(const Bits& bits, Type type, const Shape& shape) {
    Parts parts{type, {}};
    for (int at = 0; at < size_of(type); at += align_of(type))
      parts.values.push_back(out_.splat(&bits[at], part_type(type), shape));
    return parts;
  }
  Parts number(Literal value, Type type, const Shape& shape = {}) {
    return splat(value.as(type, "constant"), type, shape);
  }
  Value index(std::int64_t value) { return out_.number(value, Type::i64, {}); }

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
  Parts print(const node::Pick& picked, const Node& node) {
    return known_.at(node.operands[0].get())[picked.index];
  }
  Parts print(const node::Counting& /*counting*/, const Node& node) {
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
    return node.type == Type::b8
               ? elementwise({parts}, [](Numbers in) { return ir::convert(in[0], Type::b8); })
               : parts;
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

  Parts updated(Parts base, const Parts& box, const Values& corner) {
    for (std::size_t part = 0; Value & value : base.values) {
      Values operands{value, box.values[part++]};
      operands.insert(operands.end(), corner.begin(), corner.end());
      value = out_.op("dynamic_update_slice", operands, value.type, value.shape);
    }
    return base;
  }
  Parts print(const node::Update& update, const Node& node) {
    Values corner;
    for (const IndexMap::Source& source : update.map.sources) corner.push_back(index(source.start));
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

  /// A region of two scalars of the type.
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
    const bool adds = scatter.mode == node::Scatter::Mode::add;
    for (std::size_t part = 0; Value & value : base.values) {
      value =
          combining("scatter", {value, positions, values.values[part++]}, {value.type, {value}},
                    "scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0], "
                    "scatter_dims_to_operand_dims = [0], index_vector_dim = 1>",
                    [&](Numbers in) { return adds ? ir::apply(Op::add, in) : in[1]; })[0];
    }
    return base;
  }

  Parts print(const node::Reduce& reduce, const Node& node) {
    const Parts terms = pointwise_as(operand(node, 0), node.type);
    Axes axes;
    Shape kept;
    for (int axis = 0; axis < node.shape.rank(); ++axis) {
      if (node.shape[axis] == 1) axes.push_back(axis);
      else kept.push_back(node.shape[axis]);
    }
    const Op op = operation_of(reduce.reduction);
    const Literal identity = identity_of(reduce.reduction, node.type);
    Parts totals =
        each_part(terms, [&](const Value& value) { return out_.like(value.type, kept); });
    totals.values = combining("reduce", flat({terms, number(identity, node.type)}), totals,
                              "dimensions = " + array_attribute(axes),
                              [&](Numbers in) { return ir::apply(op, in); });
    return each_part(totals, [&](const Value& value) { return out_.reshape(value, node.shape); });
  }
  static Parts pointwise_as(const Parts& parts, Type type) {
    return elementwise({parts}, [&](Numbers in) { return ir::convert(in[0], type); });
  }

  Parts print(const node::Sort& sort, const Node& node) {
    const Parts values = operand(node, 0);
    const std::string last = text("dimension = {} : i64", node.shape.rank() - 1);
    const Value keys = elementwise({values}, [&](Numbers in) {
                         return ir::sort_key(ir::memory_parts(in[0])[0], values.type);
                       }).values[0];
    const Value load = sort.gives_positions
                           ? out_.op("iota", {}, Type::i64, node.shape, "iota_" + last)
                           : values.values[0];
    const Value key = out_.like(keys.type, {});
    const Value one = out_.like(load.type, {});
    const Region precedes = [&](const Values& in) {
      return Values{compare(sort.descending ? "GT" : "LT", in[0], in[1])};
    };
    return {node.type,
            {out_.op("sort", {keys, load}, {keys, load}, last + ", is_stable = true",
                     {key, key, one, one}, {precedes})[1]}};
  }

  Parts print(const node::Fourier& fourier, const Node& node) {
    constexpr const char* kinds[] = {"FFT", "IFFT", "RFFT", "IRFFT"};
    const std::string attributes =
        text("fft_type = #stablehlo<fft_type {}>, fft_length = {}",
             kinds[static_cast<int>(fourier.kind)], array_attribute({fourier.rows->samples}));
    return unpacked(out_.op("fft", {packed(operand(node, 0))}, node.type, node.shape, attributes),
                    node.type, node.shape);
  }

  Arrays call(const Function& body, const Arrays& arguments) {
    return Printer(out_).run(body, arguments);
  }

  Parts model_of(Type type, const Shape& shape) {
    return {type, Values(ir::parts_of(type), out_.like(part_type(type), shape))};
  }

  Arrays controlled(const ControlFlow& flow, const Node& node) {
    Arrays arguments;
    for (std::size_t i = 0; i < flow.bodies[0].parameters.size(); ++i)
      arguments.push_back(operand(node, i));
    if (flow.form == ControlFlow::Form::call) return call(flow.bodies[0], arguments);
    if (flow.form == ControlFlow::Form::repeat) return repeated(flow, arguments);
    Arrays results;
    for (const Formula& result : flow.bodies[0].results)
      results.push_back(model_of(result->type, result->shape));
    const auto region = [&](std::size_t body) -> Region {
      return [&, body](const Values& carried) {
        Arrays all = arguments;
        if (!carried.empty()) std::ranges::copy(grouped(carried, results), all.begin());
        return flat(call(flow.bodies[body], all));
      };
    };
    if (flow.form == ControlFlow::Form::branch)
      return grouped(out_.op("if", operand(node, arguments.size()).values, flat(results), "", {},
                             {region(0), region(1)}),
                     results);
    const Values start = flat({arguments.begin(), arguments.begin() + std::ssize(results)});
    return grouped(out_.op("while", start, start, "", start, {region(1), region(0)}), results);
  }

  /// The loop's state is what it carries, then what it stacks, then the count of its turns.
  Arrays repeated(const ControlFlow& flow, const Arrays& arguments) {
    const Function& body = flow.bodies[0];
    Arrays state(arguments.begin(), arguments.begin() + static_cast<std::ptrdiff_t>(flow.carried));
    for (std::size_t i = flow.carried; i < body.results.size(); ++i)
      state.push_back(
          number(false, body.results[i]->type, extended({flow.count}, body.results[i]->shape)));
    state.push_back(number(0, Type::i64));
    const Region goes_on = [&](const Values& in) {
      return Values{compare("LT", in.back(), index(flow.count))};
    };
    const Region turn = [&](const Values& in) {
      Arrays next = grouped(in, state);
      const Value at = flow.backward
                           ? out_.op("subtract", {index(flow.count - 1), in.back()}, Type::i64, {})
                           : in.back();
      const auto corner = [&](const Shape& shape) {
        Values numbers(shape.size() + 1, index(0));
        numbers[0] = at;
        return numbers;
      };
      Arrays all = arguments;
      std::copy_n(next.begin(), flow.carried, all.begin());
      for (std::size_t i = flow.carried; i < flow.carried + flow.sliced; ++i) {
        const Shape& shape = body.parameters[i]->shape;
        all[i] = each_part(all[i], [&](const Value& whole) {
          Values operands = corner(shape);
          operands.insert(operands.begin(), whole);
          return out_.reshape(out_.op("dynamic_slice", operands, whole.type, extended({1}, shape),
                                      "slice_sizes = " + array_attribute(extended({1}, shape))),
                              shape);
        });
      }
      const Arrays results = call(body, all);
      const auto as_row = [&](const Value& value) {
        return out_.reshape(value, extended({1}, value.shape));
      };
      for (std::size_t i = 0; i < results.size(); ++i)
        next[i] = i < flow.carried ? results[i]
                                   : updated(next[i], each_part(results[i], as_row),
                                             corner(body.results[i]->shape));
      next.back().values[0] = out_.op("add", {in.back(), index(1)}, Type::i64, {});
      return flat(next);
    };
    return grouped(out_.op("while", flat(state), flat(state), "", flat(state), {goes_on, turn}),
                   state);
  }

  Writer& out_;
  ByNode<Arrays> known_;
};

}  // namespace
}  // namespace hlo

Layout exported_layout(Type type, const Shape& shape) {
  return is_record(type)
             ? dense_layout(ir::memory_type(type), extended(shape, {ir::parts_of(type)}))
             : dense_layout(type, shape);
}

std::string stablehlo_of(const Function& function, const hlo::Shardings& shardings) {
  Function plain = expanded_for_export(function);
  if (!shardings.meshes.empty()) plain = with_nan_found_apart(plain);
  hlo::Writer out;
  hlo::Values arguments;
  for (const Formula& it : plain.parameters) {
    const Layout layout = exported_layout(it->type, it->shape);
    arguments.push_back(out.like(layout.type, layout.shape));
  }
  const auto body = [&](const hlo::Values& given) {
    hlo::Arrays arrays;
    for (const Formula& it : plain.parameters)
      arrays.push_back(hlo::unpacked(given[arrays.size()], it->type, it->shape));
    hlo::Values results;
    for (const hlo::Parts& result : hlo::Printer(out).run(plain, arrays))
      results.push_back(hlo::packed(result));
    return results;
  };
  return out.module(arguments, body, shardings);
}

}  // namespace weft::detail
