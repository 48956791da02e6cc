// Turns a loop into a stencil program that makes many of its iterations in each launch.
#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "core/shapes.hpp"
#include "graph/indexing.hpp"
#include "graph/op_def.hpp"
#include "graph/term.hpp"
#include "graph/walk.hpp"
#include "passes/simplify.hpp"
#include "stencil/lowering.hpp"
#include "stencil/op.hpp"
#include "stencil/passes.hpp"

namespace weft::detail::stencil {
namespace {

/// A longer run of launches becomes a loop of runs, so that a plan's size does not grow with the
/// count.
constexpr std::int64_t max_launches = 64;
constexpr std::size_t max_body_nodes = 3000;

Formula undefined_like(const Formula& model) {
  return plain_node(node::Undef{}, model->type, model->shape, {});
}

/// A loop in which result `i` is the next value of parameter `i`.
struct Loop {
  Function body;
  Formulas operands;
};

/// Expresses slicing and stacking by a counter. A stack is then carried, in its result's position.
Loop with_counter(const ControlFlow& flow, const Formulas& operands) {
  const Function& body = flow.bodies[0];
  if (flow.sliced == 0 && body.results.size() == flow.carried) return {body, operands};
  Loop loop;
  const auto add = [&](const Formula& operand) {
    loop.operands.push_back(operand);
    return loop.body.parameters.emplace_back(make_parameter(operand->type, operand->shape));
  };
  Formulas images;
  for (std::size_t i = 0; i < flow.carried; ++i) images.push_back(add(operands[i]));
  for (std::size_t i = flow.carried; i < body.results.size(); ++i) {
    const Node& row = *body.results[i];
    add(plain_node(node::Undef{}, row.type, extended({flow.count}, row.shape), {}));
  }
  const Formula counter = add(scalar(flow.backward ? flow.count - 1 : 0, Type::i64, "repeat_n"));
  for (std::size_t i = flow.carried; i < operands.size(); ++i) {
    const Formula whole = add(operands[i]);
    images.push_back(i < flow.carried + flow.sliced ? gather(whole, counter, 0) : whole);
  }
  Formulas& results = loop.body.results = substituted(body.results, body.parameters, images);
  for (std::size_t i = flow.carried; i < results.size(); ++i) {
    const Shape row = extended({1}, results[i]->shape);
    results[i] = scattered(loop.body.parameters[i], broadcast(counter, row, "repeat_n"),
                           reshape(results[i], row), 0, node::Scatter::Mode::distinct);
  }
  results.push_back(Term(counter) + (flow.backward ? -1 : 1));
  loop.body = simplified(loop.body);
  return loop;
}

/// If the result only writes single slices of its parameter, the axis along which it picks them.
std::optional<int> history_axis(Formula result, const Formula& parameter) {
  std::optional<int> axis;
  for (; result->as<node::Scatter>() != nullptr; result = result->operands[2]) {
    const int own = result->as<node::Scatter>()->axis;
    if (own != axis.value_or(own) || result->operands[0]->shape[own] != 1) return std::nullopt;
    axis = own;
  }
  return result == parameter ? axis : std::nullopt;
}

/// An array that the loop walks along its last axis is transposed first, so that neighbouring
/// points read neighbouring elements. Returns the axis that moves to the front of each array.
std::vector<int> move_walked_axes(Program& program, std::int64_t steps) {
  std::vector<int> moved(program.arrays.size());
  for (const Instruction& it : program.code) {
    const auto walked = std::ranges::find(it.at, Coordinate::dynamic, &Coordinate::axis);
    if (walked == it.at.end() || axes_of(it.at) == 0 || axes_of({walked, it.at.end()}) != 0)
      continue;
    const auto axis = static_cast<int>(walked - it.at.begin());
    const Instruction& index = program[it.operands.back()];
    // Transposing takes longer than reading a few slices slowly.
    if (index.changes && index.varies == 0 && 4 * steps >= program.arrays[it.slot].shape[axis])
      moved[it.slot] = axis;
  }
  const auto to_front = [](auto& list, int axis) {
    if (axis > 0) std::rotate(list.begin(), list.begin() + axis, list.begin() + axis + 1);
  };
  for (Instruction& it : program.code) {
    if (it.form == Instruction::Form::load || it.form == Instruction::Form::store)
      to_front(it.at, moved[it.slot]);
  }
  for (std::size_t i = 0; i < moved.size(); ++i) to_front(program.arrays[i].shape, moved[i]);
  return moved;
}

Formula with_axis_moved(const Formula& x, int from, int to) {
  if (from == to) return x;
  const IndexMap map = move_axis_map(x->shape, from, to);
  return x->as<node::Undef>() != nullptr ? plain_node(node::Undef{}, x->type, map.shape, {})
                                         : reindex(x, map);
}

/// The operand that holds the present value of a written array.
std::size_t present(const Program& program, std::size_t written) {
  return program.arrays[written].initial.value_or(written);
}

/// Replaces the operands by what they are after that many steps.
void advance(const Choice& choice, std::int64_t steps, Formulas& operands) {
  if (steps == 0) return;
  const Program& program = choice.program;
  const std::int64_t run = max_launches * choice.schedule.steps;
  if (steps < 2 * run) {
    const Formulas results = run_program(choice, steps, operands);
    for (std::size_t i = 0; i < results.size(); ++i) operands[present(program, i)] = results[i];
    return;
  }
  std::vector<std::size_t> order;
  order.reserve(operands.size());
  for (std::size_t i = 0; i < program.written; ++i) order.push_back(present(program, i));
  for (std::size_t i = program.written; i < operands.size(); ++i) {
    if (std::ranges::count(order, i) == 0) order.push_back(i);
  }
  Formulas inner = operands, outer;
  Function body;
  for (const std::size_t i : order) {
    outer.push_back(operands[i]);
    body.parameters.push_back(inner[i] = make_parameter(inner[i]->type, inner[i]->shape));
  }
  body.results = run_program(choice, run, inner);
  const Formulas results =
      make_control({ControlFlow::Form::repeat, {body}, program.written, 0, steps / run}, outer)
          .results;
  for (std::size_t i = 0; i < results.size(); ++i) operands[order[i]] = results[i];
  advance(choice, steps % run, operands);
}

class LoopTiler {
 public:
  LoopTiler(const ControlFlow& flow, const Formulas& operands, const PassOptions& options)
      : flow_(flow), options_(options), loop_(with_counter(flow, operands)) {
    const Function& body = loop_.body;
    for (std::size_t i = 0; i < body.results.size(); ++i) {
      if (body.results[i] == body.parameters[i] || count_of(body.results[i]->shape) == 0) continue;
      changing_.push_back({i, history_axis(body.results[i], body.parameters[i])});
    }
    find_fields();
    // A small product, for one, is a formula of a point's components.
    bool has_primitives = false;
    const Formulas results = walk<Formula>(body.results, {}, [&](const Formula& node, auto in) {
      const Formula same = with_operands(node, in);
      const OpDef* op =
          fields_.contains(node.get()) && !is_multi_output(*node) ? op_of(*node) : nullptr;
      const Formula image = op != nullptr ? op->decompose(same) : nullptr;
      has_primitives = has_primitives || image;
      return image ? image : same;
    });
    if (!has_primitives) return;
    loop_.body = simplified(body.with_roots(results));
    find_fields();
  }

  /// A value for each of the loop's results, if tiling it is worthwhile.
  std::optional<Formulas> run() {
    // A program with no variable makes only one step.
    const auto is_history = [](const Changing& it) { return it.history_axis.has_value(); };
    if (std::ranges::all_of(changing_, is_history) || fields_.size() > max_body_nodes)
      return std::nullopt;
    std::optional<Choice> best;
    Lowered chosen;
    std::vector<int> moved;
    for (Lowered& lowered : lowerings()) {
      std::vector<int> axes = move_walked_axes(lowered.program, flow_.count);
      std::optional<Choice> choice = choose(lowered.program, flow_.count, options_.target);
      if (!choice || (best && best->microseconds <= choice->microseconds)) continue;
      best = std::move(choice);
      chosen = std::move(lowered);
      moved = std::move(axes);
    }
    if (!best) return std::nullopt;
    const double count = options_.runs * static_cast<double>(flow_.count);
    // What the program does not compute itself, or wants transposed, takes a pass before it.
    double preparation = 0;
    for (std::size_t i = 0; i < moved.size(); ++i) {
      const Node& operand = *chosen.operands[i];
      if (!operand.operands.empty() || moved[i] > 0)
        preparation += copy_time(operand, options_.target);
    }
    if (!is_worthwhile(options_.runs * preparation + count * best->microseconds,
                       count * std::hypot(plain_time(), best->arithmetic)))
      return std::nullopt;

    Formulas operands = substituted(chosen.operands, loop_.body.parameters, loop_.operands);
    for (std::size_t i = 0; i < operands.size(); ++i)
      operands[i] = with_axis_moved(operands[i], moved[i], 0);
    const std::int64_t rest = best->schedule.streams ? flow_.count % best->schedule.steps : 0;
    advance(*best, flow_.count - rest, operands);
    if (rest > 0) {
      const std::optional<Choice> last = choose(chosen.program, rest, options_.target);
      if (!last || (last->schedule.streams && rest % last->schedule.steps != 0))
        return std::nullopt;
      advance(*last, rest, operands);
    }
    Formulas results = loop_.operands;
    for (std::size_t i = 0; i < changing_.size(); ++i)
      results[changing_[i].number] =
          with_axis_moved(operands[present(chosen.program, i)], 0, moved[i]);
    return results;
  }

 private:
  /// A carried value that the body changes. The program writes an array for each, in this order.
  struct Changing {
    std::size_t number;
    std::optional<int> history_axis;
  };

  /// Of one iteration without tiles. Its buffers rotate, if that saves copying the state back.
  double plain_time() const {
    const Function& body = flow_.bodies[0];
    Function rotating = body;
    std::erase_if(rotating.results,
                  [](const Formula& x) { return x->as<node::Parameter>() != nullptr; });
    return std::min(microseconds_of(options_.plan_body(body, flow_.carried), options_.target),
                    microseconds_of(options_.plan_body(rotating, 0), options_.target));
  }

  void find_fields() {
    fields_.clear();
    for (const Changing& it : changing_) fields_.insert(loop_.body.parameters[it.number].get());
    const auto is_field = [&](const Formula& x) { return fields_.contains(x.get()); };
    for (const Formula& node : in_order(loop_.body.results)) {
      if (std::ranges::any_of(node->operands, is_field)) fields_.insert(node.get());
    }
  }

  std::vector<Lowered> lowerings() const {
    const Function& body = loop_.body;
    std::vector<Shape> shapes;
    for (const auto& [number, axis] : changing_) {
      shapes.push_back(body.parameters[number]->shape);
      if (axis) shapes.back()[*axis] = 1;
    }
    const auto role_of = [&](const Node& node) {
      return fields_.contains(&node) ? Lowering::Role::field : Lowering::Role::given;
    };
    return Lowering::attempts(shapes, role_of, [&](Lowering& lowering) {
      for (const auto& [number, axis] : changing_)
        lowering.add_result(axis ? body.parameters[number]
                                 : undefined_like(body.parameters[number]));
      for (std::size_t i = 0; i < changing_.size(); ++i) {
        const auto& [number, axis] = changing_[i];
        if (axis) lowering.keep_history(body.parameters[number], i, *axis);
        else lowering.carry(body.parameters[number], i);
      }
      for (const auto& [number, axis] : changing_) {
        if (axis) lowering.store_slices(body.results[number]);
        else lowering.set_next(body.parameters[number], body.results[number]);
      }
    });
  }

  const ControlFlow& flow_;
  const PassOptions& options_;
  Loop loop_;
  std::vector<Changing> changing_;
  std::unordered_set<const Node*> fields_;  ///< the nodes that depend on a changing value
};

}  // namespace

Function with_tiled_loops(const Function& function, const PassOptions& options) {
  const Formulas roots = function.roots();
  ByNode<Formulas> replaced;
  Formulas held;  // so that no new node takes the address of a replaced one
  const Formulas tiled = rewritten(roots, [&](const Formula& node) {
    if (const auto* result = node->as<node::GetResult>()) {
      const auto found = replaced.find(node->operands[0].get());
      return found != replaced.end() ? found->second[result->index] : node;
    }
    const auto* control = node->as<node::Control>();
    if (control == nullptr || control->flow->form != ControlFlow::Form::repeat ||
        control->flow->count < 2 || control->flow->count > INT64_MAX / 4 ||
        control->flow->has_effects())
      return node;
    if (std::optional<Formulas> results = LoopTiler(*control->flow, node->operands, options).run())
      replaced[held.emplace_back(node).get()] = std::move(*results);
    return node;
  });
  if (replaced.empty()) return function;
  return simplified(function.with_roots(tiled));
}

}  // namespace weft::detail::stencil
