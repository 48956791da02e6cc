// Traces the bodies of cond, loops and checkpoints.
#include <algorithm>
#include <utility>

#include "frontend/jit/leaves.hpp"
#include "graph/key_writer.hpp"
#include "graph/literals.hpp"
#include "support/text.hpp"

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
      : name_(name), outer_(*Trace::current()), trial_(outer_.root().trial), state_(state) {
    for (const Leaf& leaf : state.leaves) outer_.root().transcript.note(leaf.tensor);
  }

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
      if (given[i].tensor.storage->is_written && storage->traced().level != 0)
        storage->is_written = true;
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

  void add_branches(Body if_true, Body if_false) {
    const Trial::Block block = trial_.begin_block({name_, false});
    const auto add_side = [&](int side, Body body) {
      if (!trial_.records(block, side, body.type())) return skip_body();
      const Trial::Inside inside(trial_, block, side);
      add_body(body, false);
    };
    // The second side does not come after the first, so what that wrote leaves its formulas fresh.
    const std::size_t earlier_writes = outer_.root().writes.size();
    add_side(0, if_true);
    const std::vector<RecordedWrite> first_writes = outer_.take_back_writes(earlier_writes);
    add_side(1, if_false);
    for (const RecordedWrite& write : first_writes) {
      if (const auto storage = write.storage.lock()) outer_.make_stale(storage);
    }
  }

  /// Adds a loop's bodies by `add_turn(runs_body)`, and records them again to see that later turns
  /// do the same. `count` is its own, or 0 if the device decides it.
  void add_loop(std::int64_t count, Body body, Callback<void(bool)> add_turn) {
    TraceRoot& root = outer_.root();
    const Trial::Block block = trial_.begin_block({name_, true});
    const std::uint64_t prints = root.prints;
    const std::int64_t before = trial_.operations;
    if (count == 0 && !trial_.records(block, 0, body.type())) {
      const Trial::Unobserved only_the_test(trial_);
      return add_turn(false);
    }
    const Trial::Inside inside(trial_, block, 0, count);
    add_turn(true);
    const std::int64_t turns = trial_.turns_for(block, trial_.operations - before);
    if (turns == 1) return;

    std::vector<TracedBody> first = std::move(bodies_);
    const Formulas parameters = parameters_of(first);
    const std::vector<Fingerprint> expected = fingerprints_of(first, parameters);
    const Trial::Unobserved repeats(trial_);
    const std::size_t cells = root.cells.size();
    for (std::int64_t turn = 2; turn <= turns; ++turn) {
      bodies_.clear();
      root.prints = prints;
      const std::size_t captures = root.captures.size() + root.generators.size();
      add_turn(true);
      if (fingerprints_of(bodies_, parameters) != expected ||
          root.captures.size() + root.generators.size() != captures)
        trial_.refuse_turn(block, turn);
      // The cells that the turn made went with its level.
      root.cells.resize(cells);
    }
    bodies_ = std::move(first);
  }

  /// In place of one that the trial does not record.
  void skip_body() { bodies_.emplace_back(); }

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
    return {next, made.results.end()};
  }

 private:
  struct TracedBody {
    std::map<CellNumber, Formula> changes;
    Formulas results;
    Formulas effects;
    bool is_test = false;

    Function as_function(const Formulas& parameters) const {
      Function all{parameters, results, effects};
      for (const auto& [cell, value] : changes) all.results.push_back(value);
      return all;
    }
  };

  static Formulas parameters_of(const std::vector<TracedBody>& bodies) {
    Formulas roots;
    for (const TracedBody& body : bodies)
      std::ranges::copy(body.as_function({}).roots(), std::back_inserter(roots));
    return free_parameters(roots, {});
  }
  /// A parameter beyond those given shows as one more node, so it makes a fingerprint differ too.
  static std::vector<Fingerprint> fingerprints_of(const std::vector<TracedBody>& bodies,
                                                  const Formulas& parameters) {
    std::vector<Fingerprint> all;
    for (const TracedBody& body : bodies) {
      FunctionFingerprint found = fingerprint_of(body.as_function(parameters));
      KeyWriter cells;
      for (const auto& [cell, value] : body.changes) cells.add(cell);
      all.push_back({found.structure, std::move(found.literals), cells.hash()});
    }
    return all;
  }

  std::vector<std::uint64_t> visits_to_state() const {
    std::vector<std::uint64_t> counts;
    for (const Leaf& leaf : state_.leaves)
      counts.push_back(outer_.root().visits[leaf.tensor.storage.get()]);
    return counts;
  }

  const char* name_;
  Trace& outer_;
  Trial& trial_;
  Flat& state_;
  Trace::Imports imports_;
  std::vector<TracedBody> bodies_;
  std::set<CellNumber> changed_;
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
  tracer.add_branches(if_true, if_false);
  tracer.finish(Form::branch, 0, choice);
}

void trace_while(Flat& state, Body keep_going, Body body) {
  ControlTracer tracer("while_loop", state);
  tracer.add_loop(0, body, [&](bool runs_body) {
    if (runs_body) tracer.add_body(body, false);
    else tracer.skip_body();
    tracer.add_body(keep_going, true);
    tracer.make_last_a_test();
  });
  tracer.finish(Form::while_loop);
}

void trace_repeat(std::int64_t count, Flat& state, Body body) {
  ControlTracer tracer("repeat_n", state);
  Trace::current()->root().transcript.note_number(count);
  if (count == 1) tracer.add_body(body, false);
  else tracer.add_loop(count, body, [&](bool /*runs_body*/) { tracer.add_body(body, false); });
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
