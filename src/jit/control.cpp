// Traces the bodies of cond, loops and checkpoints.
#include <algorithm>
#include <utility>

#include "base/text.hpp"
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
  Outcome add_body(Body body, bool keeps_results) try {
    const std::vector<std::uint64_t> visits = visits_to_state();
    Trace level(imports_);
    Leaves given = state_.leaves;
    for (Leaf& leaf : given) leaf.tensor = level.alias(leaf.tensor);
    Outcome outcome = body(given.data());
    const std::vector<bool> is_replaced =
        settle(level, state_, given, outcome.arguments, "the state's part");
    const std::vector<std::uint64_t> later = visits_to_state();
    for (std::size_t i = 0; i < given.size(); ++i) {
      if (is_replaced[i]) {
        throw TraceError(
            text("{}: an array of the state goes from the shape {} to {}, or to another place. It "
                 "must keep both.",
                 name_, to_string(shape_of_leaf(given[i])),
                 to_string(shape_of_leaf(outcome.arguments.leaves[i]))));
      }
      const std::shared_ptr<Storage>& storage = state_.leaves[i].tensor.storage;
      if (!storage) continue;
      if (given[i].tensor.storage->version() > 0) written_.insert(storage.get());
      // The Array and the state refer to it, and making the alias visited it.
      const bool is_seen =
          storage.use_count() > 2 + level.own_references(*storage) || later[i] > visits[i] + 1;
      if (is_seen && level.root().cells[given[i].tensor.storage->traced().cell].is_rebound) {
        throw TraceError(text(
            "{}: its body swaps an Array of the state, which is also captured, or has a view or a "
            "formula outside. Those would not follow the swap. Copy the elements instead.",
            name_));
      }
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
  } catch (...) {
    outer_.root().has_broken_body = true;
    throw;
  }

  /// Adds a loop's bodies, and records them again to see that a second turn does the same.
  void add_turn(const std::function<void()>& add_bodies) {
    TraceRoot& root = outer_.root();
    const std::uint64_t prints = root.prints;
    add_bodies();
    if (root.is_checking_a_body) return;
    const std::vector<TracedBody> first = std::exchange(bodies_, {});
    note_writes();
    root.prints = prints;
    {
      root.is_checking_a_body = true;
      const std::unique_ptr<bool, void (*)(bool*)> restore(&root.is_checking_a_body,
                                                           [](bool* flag) { *flag = false; });
      add_bodies();
    }
    if (std::ranges::equal(first, bodies_, TracedBody::are_alike)) return;
    throw TraceError(
        text("{}: its body does something else on a second turn, as when it changes a plain value, "
             "a pointer or a container that it captures. Keep what changes in an Array, and swap "
             "Arrays of the state.",
             name_));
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
    note_writes();
    return {next, made.results.end()};
  }

 private:
  struct TracedBody {
    std::map<CellNumber, Formula> changes;
    Formulas results;
    Formulas effects;
    bool is_test = false;

    Function as_function() const {
      Function all{{}, results, effects};
      for (const auto& [cell, value] : changes) all.results.push_back(value);
      return all;
    }
    static bool are_alike(const TracedBody& a, const TracedBody& b) {
      Function one = a.as_function(), other = b.as_function();
      one.parameters = other.parameters = free_parameters(one.roots(), {});
      const auto cell_of = [](const auto& change) { return change.first; };
      return std::ranges::equal(a.changes, b.changes, {}, cell_of, cell_of) &&
             free_parameters(other.roots(), one.parameters).empty() &&
             hash_of(one) == hash_of(other);
    }
  };

  void note_writes() const {
    for (Storage* storage : written_) storage->note_write();
  }
  std::vector<std::uint64_t> visits_to_state() const {
    std::vector<std::uint64_t> counts;
    for (const Leaf& leaf : state_.leaves)
      counts.push_back(outer_.root().visits[leaf.tensor.storage.get()]);
    return counts;
  }

  const char* name_;
  Trace& outer_;
  Flat& state_;
  Trace::Imports imports_;
  std::vector<TracedBody> bodies_;
  std::set<CellNumber> changed_;
  std::set<Storage*> written_;  ///< of the state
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
  tracer.add_turn([&] {
    tracer.add_body(body, false);
    tracer.add_body(keep_going, true);
    tracer.make_last_a_test();
  });
  tracer.finish(Form::while_loop);
}

void trace_repeat(std::int64_t count, Flat& state, Body body) {
  ControlTracer tracer("repeat_n", state);
  if (count == 1) tracer.add_body(body, false);
  else tracer.add_turn([&] { tracer.add_body(body, false); });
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
