// Traces the bodies of cond, loops and checkpoints.
#include "base/text.hpp"
#include "graph/indexing.hpp"
#include "jit/leaves.hpp"

namespace weft::detail {
namespace {

using Form = ControlFlow::Form;

void require_one(const Formula& condition, const char* operation) {
  if (count_of(condition->shape) == 1) return;
  throw ShapeError(
      text("{}: a condition has one element, and the shape is {}. Use any, all or where.",
           operation, to_string(condition->shape)));
}

class ControlTracer {
 public:
  ControlTracer(const char* name, Flat& state)
      : name_(name), outer_(*Trace::current()), state_(state) {}

  /// Gives what the body returned, whose values follow the carried ones if `keeps_results` is set.
  Outcome add_body(Body body, bool keeps_results) {
    Trace level(imports_);
    Leaves given = state_.leaves;
    for (Leaf& leaf : given) leaf.tensor = level.alias(leaf.tensor);
    Outcome outcome = body(given.data());
    const std::vector<bool> is_replaced =
        settle(level, state_, given, outcome.arguments, "the state's part");
    for (std::size_t i = 0; i < given.size(); ++i) {
      if (is_replaced[i]) {
        throw TraceError(
            text("{}: an array of the state goes from the shape {} to {}, or to another place. It "
                 "must keep both.",
                 name_, to_string(shape_of_leaf(given[i])),
                 to_string(shape_of_leaf(outcome.arguments.leaves[i]))));
      }
      if (given[i].tensor.storage && given[i].tensor.storage->version() > 0)
        written_.push_back(state_.leaves[i].tensor.storage);
    }
    TracedBody& traced = bodies_.emplace_back(TracedBody{{}, {}, level.effects});
    for (const CellNumber cell : level.changed) traced.changes[cell] = level.value(cell);
    for (const Leaf& leaf : keeps_results ? outcome.results.leaves : Leaves()) {
      if (leaf.generator)
        throw TraceError(
            text("{}: its function cannot return a Generator. Pass one by reference.", name_));
      traced.results.push_back(value_of_leaf(level, leaf));
    }
    changed_.insert(level.changed.begin(), level.changed.end());
    return outcome;
  }

  /// Takes the last body as a loop's test.
  void make_last_a_test() {
    TracedBody& test = bodies_.back();
    if (!test.changes.empty())
      throw TraceError(
          "while_loop: its test changes an array or a Generator. Do that in the body.");
    require_one(test.results[0], name_);
    test.results[0] = reshape(test.results[0], {});
    test.is_test = true;
  }

  /// Gives the results that follow the carried ones.
  Formulas finish(Form form, std::int64_t count = 0, const Formula& predicate = nullptr) {
    Formulas parameters;
    Formulas operands;
    for (const bool is_carried : {true, false}) {
      for (const auto& [cell, parameter] : imports_) {
        if (changed_.contains(cell) != is_carried) continue;
        parameters.push_back(parameter);
        operands.push_back(outer_.value(cell));
      }
    }
    ControlFlow flow{form, {}, changed_.size(), 0, count};
    for (const TracedBody& body : bodies_) {
      Function& function = flow.bodies.emplace_back(Function{parameters, {}, body.effects});
      for (const CellNumber cell : body.is_test ? std::set<CellNumber>() : changed_)
        function.results.push_back(body.changes.contains(cell) ? body.changes.at(cell)
                                                               : imports_[cell]);
      function.results.insert(function.results.end(), body.results.begin(), body.results.end());
    }
    const bool has_effects = flow.has_effects();
    const Controlled made = make_control(std::move(flow), operands, predicate);
    if (has_effects) outer_.effects.push_back(made.node);
    auto next = made.results.begin();
    for (const CellNumber cell : changed_) outer_.set(cell, *next++);
    for (const auto& storage : written_) storage->note_write();
    return {next, made.results.end()};
  }

 private:
  struct TracedBody {
    std::map<CellNumber, Formula> changes;
    Formulas results;
    Formulas effects;
    bool is_test = false;
  };

  const char* name_;
  Trace& outer_;
  Flat& state_;
  Trace::Imports imports_;
  std::vector<TracedBody> bodies_;
  std::set<CellNumber> changed_;
  std::vector<std::shared_ptr<Storage>> written_;
};

}  // namespace

bool truth_of(const Formula& condition, const char* operation) {
  require_one(condition, operation);
  bool value = false;
  read_item(condition, &value);
  return value;
}

void trace_cond(const Formula& predicate, Flat& state, Body if_true, Body if_false) {
  require_one(predicate, "cond");
  const Formula choice = reshape(Trace::current()->resolve(predicate), {});
  ControlTracer tracer("cond", state);
  tracer.add_body(if_true, false);
  tracer.add_body(if_false, false);
  tracer.finish(Form::branch, 0, choice);
}

void trace_while(Flat& state, Body keep_going, Body body) {
  ControlTracer tracer("while_loop", state);
  tracer.add_body(body, false);
  tracer.add_body(keep_going, true);
  tracer.make_last_a_test();
  tracer.finish(Form::while_loop);
}

void trace_repeat(std::int64_t count, Flat& state, Body body) {
  ControlTracer tracer("repeat_n", state);
  tracer.add_body(body, false);
  tracer.finish(Form::repeat, count);
}

Answer trace_checkpoint(Body body) {
  Flat none;
  ControlTracer tracer("checkpoint", none);
  const Outcome outcome = tracer.add_body(body, true);
  Answer answer{{}, outcome.builder};
  for (const Formula& value : tracer.finish(Form::call))
    answer.results.push_back(
        leaf_holding(*Trace::current(), outcome.results.leaves[answer.results.size()], value));
  return answer;
}

}  // namespace weft::detail
