// Control flow as StableHLO's `if` and `while`, whose regions are the bodies.
#include <algorithm>

#include "stablehlo/elementwise.hpp"
#include "stablehlo/nodes.hpp"

namespace weft::detail::hlo {
namespace {

/// The loop's state is what it carries, then what it stacks, then the iteration number.
Arrays counted_loop(Writer& out, const ControlFlow& flow, const Arrays& arguments) {
  const Function& body = flow.bodies[0];
  const auto index = [&](std::int64_t value) { return out.number(value, Type::i64, {}); };
  Arrays state(arguments.begin(), arguments.begin() + static_cast<std::ptrdiff_t>(flow.carried));
  for (std::size_t i = flow.carried; i < body.results.size(); ++i) {
    const Node& row = *body.results[i];
    state.push_back(uniform_parts(out, Literal(false).as(row.type, "constant"), row.type,
                                  extended({flow.count}, row.shape)));
  }
  state.push_back({Type::i64, {index(0)}});
  const Region goes_on = [&](const Values& in) {
    const Value has_more = compare("LT", in.back(), index(flow.count));
    if (!flow.stops_at_status) return Values{has_more};
    const Value has_no_error = compare("EQ", in[0], out.number(0, Type::u64, {}));
    return Values{out.op("and", {has_more, has_no_error}, Type::b8, {})};
  };
  const Region iteration = [&](const Values& in) {
    Arrays next = grouped(in, state);
    const Value at = flow.backward
                         ? out.op("subtract", {index(flow.count - 1), in.back()}, Type::i64, {})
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
        return out.reshape(out.op("dynamic_slice", operands, whole.type, extended({1}, shape),
                                  "slice_sizes = " + array_attribute(extended({1}, shape))),
                           shape);
      });
    }
    const Arrays results = print_function(out, body, all);
    const auto as_row = [&](const Value& value) {
      return out.reshape(value, extended({1}, value.shape));
    };
    for (std::size_t i = 0; i < results.size(); ++i)
      next[i] = i < flow.carried ? results[i]
                                 : updated(next[i], each_part(results[i], as_row),
                                           corner(body.results[i]->shape));
    next.back().values[0] = out.op("add", {in.back(), index(1)}, Type::i64, {});
    return flat(next);
  };
  return grouped(out.op("while", flat(state), flat(state), "", flat(state), {goes_on, iteration}),
                 state);
}

}  // namespace

Arrays print_control(Writer& out, const ControlFlow& flow, Arrays operands) {
  using Form = ControlFlow::Form;
  if (flow.form == Form::call) return print_function(out, flow.bodies[0], operands);
  if (flow.form == Form::repeat) return counted_loop(out, flow, operands);
  Arrays results;
  for (const Formula& result : flow.bodies[0].results) {
    const Value model = out.like(part_type(result->type), result->shape);
    results.push_back({result->type, Values(ir::parts_of(result->type), model)});
  }
  const auto region = [&](std::size_t body) -> Region {
    return [&, body](const Values& carried) {
      Arrays all = operands;
      if (!carried.empty()) std::ranges::copy(grouped(carried, results), all.begin());
      return flat(print_function(out, flow.bodies[body], all));
    };
  };
  if (flow.form == Form::branch) {
    const Values predicate = operands.back().values;
    operands.pop_back();
    return grouped(out.op("if", predicate, flat(results), "", {}, {region(0), region(1)}), results);
  }
  const Values start = flat({operands.begin(), operands.begin() + std::ssize(results)});
  return grouped(out.op("while", start, start, "", start, {region(1), region(0)}), results);
}

}  // namespace weft::detail::hlo
