// grad, jvp and vjp. Each adds to the current trace, or if there is none, makes one for the call.
#include "frontend/jit/differentiate.hpp"

#include <unordered_set>

#include "device/runtime/context.hpp"
#include "frontend/jit/call_binding.hpp"
#include "frontend/jit/leaves.hpp"
#include "frontend/jit/trace_cache.hpp"
#include "graph/indexing.hpp"
#include "passes/autodiff/bodies.hpp"
#include "passes/autodiff/forward.hpp"
#include "passes/autodiff/linearity.hpp"
#include "support/tally.hpp"
#include "support/text.hpp"

namespace weft::detail {

namespace {

/// Runs the work as a function of no arguments. The forward pass is returned in place of a builder.
Outcome outcome_of_work(Work work) {
  Trace& trace = *Trace::current();
  Computed made = work(trace);
  // The values that a pullback saves depend on which bodies the trial recorded.
  trace.root().transcript.close();
  Outcome outcome;
  outcome.results.leaves = std::move(made.leaves);
  if (made.pass) outcome.results.plain = made.pass->plain_results;
  outcome.builder = std::move(made.pass);
  return outcome;
}

void require_traceable(const char* name, const Recorded& recorded, const Captured& captured) {
  if (const char* obstacle = obstacle_to(recorded, {}, captured))
    throw Unsupported(text("{}: it cannot trace this function: {}.", name, obstacle));
}

/// For work that only reads a forward pass, and so has no host state to check.
Leaves computed_from_tape(const char* name, Work work) {
  if (Trace* trace = Trace::current()) return work(*trace).leaves;
  Flat none;
  const Subject subject{name, Subject::Language::arrays};
  Trial trial(subject);
  Recorded recorded = record(
      CallArguments(none), [&](const Leaf* /*none*/) { return outcome_of_work(work); }, trial);
  ++tally.traces;
  const Captured captured = take_captures(recorded);
  require_traceable(name, recorded, captured);
  return CallBinding(recorded, {}).run(recorded, none.leaves, captured).results;
}

class Differentiating {
 public:
  explicit Differentiating(TraceRoot& root) : root_(root) { ++root_.differentiations; }
  Differentiating(const Differentiating&) = delete;
  Differentiating& operator=(const Differentiating&) = delete;
  ~Differentiating() { --root_.differentiations; }

 private:
  TraceRoot& root_;
};

/// Returns a leaf of the same kind, shape and place that keeps no memory alive.
Leaf bare(const Leaf& leaf) {
  if (leaf.generator) return leaf;
  const std::optional<Place> place = place_of_leaf(leaf);
  Tensor tensor{place ? std::make_shared<Storage>(*place) : nullptr,
                nullptr,
                {type_of_leaf(leaf), shape_of_leaf(leaf), shape_of_leaf(leaf)}};
  if (place || !leaf.formula) return leaf_of(leaf.kind, std::move(tensor));
  return {leaf.kind, {}, zeros_like(leaf.formula)};
}

Formulas those_that_vary(Formulas nodes) {
  std::erase_if(nodes, [](const Formula& node) { return !node || !can_vary(node->type); });
  return nodes;
}

void add_leaves(Trace& trace, const Leaves& models, const Formulas& values, Leaves& leaves) {
  for (std::size_t i = 0; i < models.size(); ++i)
    leaves.push_back(values[i] ? leaf_holding(trace, models[i], values[i]) : models[i]);
}

/// Checks a tangent or cotangent against the models, and returns its values. Those of leaves that
/// cannot vary are null.
Formulas seeds_in(Trace& trace, const Flat& tree, const Leaves& models, const std::string& keys,
                  const char* name, const char* role) {
  if (tree.leaves.size() != models.size())
    throw ShapeError(text("{}: the {} holds {} arrays, and needs {}.", name, role,
                          tree.leaves.size(), models.size()));
  if (tree.keys != keys)
    throw ShapeError(text("{}: the maps in the {} have other keys than they need.", name, role));
  Formulas seeds(models.size());
  for (std::size_t i = 0; i < models.size(); ++i) {
    const Type type = type_of_leaf(models[i]);
    if (models[i].generator || !can_vary(type)) continue;
    const Leaf& leaf = tree.leaves[i];
    if (leaf.generator || shape_of_leaf(leaf) != shape_of_leaf(models[i]) ||
        kind_of(type_of_leaf(leaf)) > kind_of(type) ||
        (is_record(type) && type_of_leaf(leaf) != type)) {
      throw ShapeError(text("{}: array {} of the {} must be {} of the shape {}.", name, i + 1, role,
                            name_of(type), to_string(shape_of_leaf(models[i]))));
    }
    seeds[i] = convert(value_of_leaf(trace, leaf), type);
  }
  return seeds;
}

/// An altered trial is compared by its statements and then discarded, so any values of the right
/// shapes serve as its derivatives. Not so within a body, whose recordings are compared as graphs.
bool is_probe(Trace& trace) { return body_level == 0 && trace.root().trial.is_altered(); }

/// The first leaves are the function's result, if it is wanted.
Derivative split(const Computed& made, bool with_value) {
  const ForwardPass& pass = *made.pass;
  const Leaves& all = made.leaves;
  const auto end = all.begin() + (with_value ? std::ssize(pass.result) : 0);
  return {{{all.begin(), end}, pass.builder}, {end, all.end()}, nullptr};
}

/// Finds the values that a pullback must save: the parameters, and the marks of outer derivatives,
/// that do not depend on `marks`.
Formulas frontier_of(const Formulas& roots, const Formulas& marks) {
  std::unordered_set<const Node*> within;
  for (const Formula& mark : marks) within.insert(mark.get());
  for (const Formula& node : in_order(roots)) {
    if (std::ranges::any_of(node->operands,
                            [&](const Formula& it) { return within.contains(it.get()); }))
      within.insert(node.get());
  }
  const auto is_edge = [&](const Node& node) {
    return !within.contains(&node) &&
           (node.as<node::Parameter>() != nullptr || node.as<node::Mark>() != nullptr);
  };
  Formulas edge = in_order(roots, is_edge);
  std::erase_if(edge, [&](const Formula& node) { return !is_edge(*node); });
  return edge;
}

Formulas roots_of(const ForwardPass& pass) {
  Formulas roots = pass.outputs;
  std::ranges::copy_if(pass.marks, std::back_inserter(roots),
                       [](const Formula& mark) { return mark != nullptr; });
  return roots;
}

}  // namespace

int derivative_order() {
  Trace* trace = Trace::current();
  return trace != nullptr ? trace->root().differentiations : 0;
}

Computed computed(const char* name, TraceCache& cache, Work work) {
  if (Trace* trace = Trace::current()) return work(*trace);
  Flat none;
  const TracedCall call = prepare_call(cache, nullptr, CallArguments(none),
                                       [&](const Leaf* /*none*/) { return outcome_of_work(work); });
  require_traceable(name, *call.recorded, call.captured);
  Answer answer = run_prepared(call, none.leaves);
  return {std::move(answer.results),
          std::const_pointer_cast<ForwardPass>(
              std::static_pointer_cast<const ForwardPass>(answer.builder))};
}

ForwardPass run_forward(const char* name, Trace& trace, const Flat& x, Body body) {
  ForwardPass pass{name, {}, {}, {}, {}, {}};
  Leaves given;
  bool any_varies = false;
  for (const Leaf& leaf : x.leaves) {
    const Formula& mark = pass.marks.emplace_back(
        leaf.generator ? nullptr : trace.marked(value_of_leaf(trace, leaf), false));
    given.push_back(mark ? leaf_holding(trace, leaf, mark) : leaf);
    given.back().tensor = Trace::as_argument(std::move(given.back().tensor));
    pass.argument.push_back(bare(leaf));
    any_varies = any_varies || (mark && can_vary(mark->type));
  }
  if (!any_varies)
    throw TraceError(
        text("{}: its argument holds no floating array, so there is no derivative. Pass an Array, "
             "or tracked(x).",
             name));
  const Differentiating scope(trace.root());
  const Outcome outcome = body(given.data());
  pass.builder = outcome.builder;
  pass.argument_keys = x.keys;
  pass.result_keys = outcome.results.keys;
  if (outcome.results.kept.empty()) pass.plain_results = outcome.results.plain;
  trace.root().transcript.note_bytes(pass.plain_results.data(), pass.plain_results.size());
  for (std::size_t i = 0; i < given.size() && i < outcome.arguments.leaves.size(); ++i) {
    const GeneratorHandle& later = outcome.arguments.leaves[i].generator;
    if (later && given[i].generator && trace.words_of(later) != trace.words_of(given[i].generator))
      throw TraceError(
          text("{}: the function draws from a Generator in its first argument, which is a copy, so "
               "each call would draw the same. Pass the Generator as a later argument.",
               name));
  }
  for (const Leaf& leaf : outcome.results.leaves) {
    if (leaf.generator)
      throw Unsupported(
          text("{}: the function's result holds a Generator. Return only arrays.", name));
    pass.outputs.push_back(value_of_leaf(trace, leaf));
    pass.result.push_back(bare(leaf));
  }
  return pass;
}

Formulas gradients(const Formulas& outputs, const Formulas& cotangents, Formulas marks,
                   std::int64_t memory, const Formulas& values) {
  Replacements replacements;
  const Formulas found = replacements.applied_to(
      listed(values, backward(outputs, cotangents, those_that_vary(marks),
                              {.memory = memory, .replacements = &replacements})),
      those_that_vary(cotangents));
  auto next = found.begin();
  const Formulas first = next_formulas(next, values.size());
  for (Formula& mark : marks) {
    if (mark) mark = can_vary(mark->type) ? *next++ : mark->operands[0];
  }
  return listed(first, marks);
}

Formulas derivative_step(Trace& trace, TraceTape::Key key, const ForwardPass& pass, Formulas seeds,
                         Callback<Formulas()> make) {
  key.add(seeds.size(), pass.marks.size());
  seeds.insert(seeds.end(), pass.marks.begin(), pass.marks.end());
  seeds.insert(seeds.end(), pass.outputs.begin(), pass.outputs.end());
  trace.tape().depend_on_literals();
  return trace.tape().step(key, seeds, make);
}

Formulas tangents_of(const ForwardPass& pass, const Formulas& direction) {
  if (has_nonlinear_rule(pass.outputs))
    throw TraceError(
        "jvp: it needs the backward function of each custom_vjp to be linear in the cotangent, "
        "and one is not. Use vjp or grad.");
  Cotangents given;
  for (const Formula& value : those_that_vary(direction)) given.push_back({value});
  Replacements replacements;
  const Cotangents found = forward(pass.outputs, those_that_vary(pass.marks), given, Hazard::none,
                                   {.replacements = &replacements});
  Formulas all = pass.outputs;
  for (std::size_t i = 0; i < found.size(); ++i) {
    const Formula& y = pass.outputs[i];
    all.push_back(found[i].value ? convert(found[i].value, y->type) : zeros_like(y));
  }
  return replacements.applied_to(all, those_that_vary(direction));
}

std::int64_t memory_budget(Trace& trace, const char* name, std::optional<std::int64_t> memory) {
  constexpr std::uint64_t default_divisor = 4;
  if (memory && *memory < 0)
    throw Error(text("{}: the memory is a number of bytes, and is {}.", name, *memory));
  const std::int64_t replicas = std::max<std::int64_t>(trace.root().replicas, 1);
  if (memory) return *memory / replicas;
  const std::vector<Device>& devices = trace.root().devices;
  Context& context = context_of(devices.empty() ? default_device() : devices.front());
  return static_cast<std::int64_t>(context.pool().limit() / default_divisor) / replicas;
}

Derivative gradient_of(TraceCache& cache, Flat& x, Body body, bool with_value,
                       std::optional<std::int64_t> memory) {
  const Computed made = computed("grad", cache, [&](Trace& trace) {
    const auto own = std::make_shared<ForwardPass>(run_forward("grad", trace, x, body));
    const ForwardPass& pass = *own;
    const Formula& y = pass.outputs[0];
    if (count_of(y->shape) != 1 || kind_of(y->type) != Kind::floating) {
      throw ShapeError(
          text("grad: the function must give one real floating number, and gives {} of the shape "
               "{}. Sum it, or use vjp.",
               name_of(y->type), to_string(y->shape)));
    }
    const std::int64_t budget = memory_budget(trace, "grad", memory);
    const TraceTape::Key key(TraceTape::Step::gradient, budget, with_value);
    const Formulas values = with_value ? pass.outputs : Formulas();
    const Formulas found =
        is_probe(trace) ? listed(values, pass.marks) : derivative_step(trace, key, pass, {}, [&] {
          return gradients({y}, {broadcast(scalar(1, y->type, "grad"), y->shape, "grad")},
                           pass.marks, budget, values);
        });
    Leaves leaves;
    if (with_value) add_leaves(trace, pass.result, found, leaves);
    add_leaves(trace, pass.argument, {found.end() - std::ssize(pass.marks), found.end()}, leaves);
    return Computed{leaves, own};
  });
  return split(made, with_value);
}

Derivative tangent_of(TraceCache& cache, Flat& x, const Flat& direction, Body body) {
  const Computed made = computed("jvp", cache, [&](Trace& trace) {
    const auto own = std::make_shared<ForwardPass>(run_forward("jvp", trace, x, body));
    const ForwardPass& pass = *own;
    const Formulas seeds =
        seeds_in(trace, direction, pass.argument, pass.argument_keys, "jvp", "direction");
    const Formulas found =
        is_probe(trace) ? listed(pass.outputs, pass.outputs)
                        : derivative_step(trace, TraceTape::Key(TraceTape::Step::tangent), pass,
                                          seeds, [&] { return tangents_of(pass, seeds); });
    Leaves leaves;
    add_leaves(trace, pass.result, found, leaves);
    add_leaves(trace, pass.result, {found.begin() + std::ssize(pass.outputs), found.end()}, leaves);
    return Computed{leaves, own};
  });
  return split(made, true);
}

Derivative forward_pass_of(TraceCache& cache, Flat& x, Body body,
                           std::optional<std::int64_t> memory) {
  const Computed made = computed("vjp", cache, [&](Trace& trace) {
    // The pullback keeps nodes of the graph, which must not change afterwards.
    trace.tape().retire();
    const auto pass = std::make_shared<ForwardPass>(run_forward("vjp", trace, x, body));
    pass->memory = memory_budget(trace, "vjp", memory);
    pass->frontier = frontier_of(roots_of(*pass), pass->marks);
    Leaves leaves;
    add_leaves(trace, pass->result, pass->outputs, leaves);
    const Trial::Unobserved depends_on_the_trial(trace.root().trial);
    for (const Formula& value : pass->frontier)
      leaves.push_back(leaf_holding(trace, {Leaf::Kind::formula, {}, zeros_like(value)}, value));
    return Computed{leaves, pass};
  });
  Derivative found = split(made, true);
  made.pass->saved = std::move(found.leaves);
  return {found.value, {}, made.pass};
}

Leaves pulled_back(const ForwardPass& pass, const Flat& cotangent) {
  return computed_from_tape("vjp", [&](Trace& trace) {
    Formulas saved;
    for (const Leaf& leaf : pass.saved) {
      const Trial::Unobserved depends_on_the_trial(trace.root().trial);
      saved.push_back(value_of_leaf(trace, leaf));
    }
    const Formulas roots = substituted(roots_of(pass), pass.frontier, saved);
    auto next = roots.begin() + std::ssize(pass.outputs);
    const Formulas outputs(roots.begin(), next);
    Formulas marks = pass.marks;
    for (Formula& mark : marks) mark = mark ? *next++ : nullptr;
    Leaves leaves;
    add_leaves(
        trace, pass.argument,
        gradients(outputs,
                  seeds_in(trace, cotangent, pass.result, pass.result_keys, "vjp", "cotangent"),
                  marks, pass.memory),
        leaves);
    return Computed{leaves, nullptr};
  });
}

}  // namespace weft::detail
