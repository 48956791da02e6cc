// Traces the bodies of cond, loops and checkpoints.
#include <algorithm>
#include <utility>

#include "frontend/jit/known.hpp"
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
  /// `count` is how often the body runs, or 0 if the device decides that.
  ControlTracer(const char* name, Flat& state, std::int64_t count = 0)
      : name_(name),
        outer_(*Trace::current()),
        trial_(outer_.root().trial),
        state_(state),
        count_(count) {
    for (const Leaf& leaf : state.leaves) outer_.root().transcript.note(leaf.tensor);
  }

  /// Records one body, and returns what it returned. If `keeps_results` is set, those values become
  /// results of the block, after the carried ones.
  Outcome add_body(Body body, bool keeps_results) try {
    const std::vector<std::uint64_t> visits = visits_to_state();
    Trace level(imports_);
    Leaves given = state_.leaves;
    for (Leaf& leaf : given) leaf.tensor = level.alias(leaf.tensor);
    std::vector<std::uint64_t> users(given.size());
    for (std::size_t i = 0; i < given.size(); ++i) {
      if (Cell* cell = cell_of(given[i]))
        users[i] = std::exchange(cell->outermost_user, UINT64_MAX);
    }
    Outcome outcome = body(given.data());
    check_structure(level, state_, outcome.arguments, "the state's part");
    const std::vector<Change> changes = settle(level, given, outcome.arguments,
                                               std::vector<bool>(given.size()), "the state's part");
    find_final_origins(level, given, outcome.arguments);
    const std::vector<std::uint64_t> later = visits_to_state();
    for (std::size_t i = 0; i < given.size(); ++i) {
      if (changes[i] == Change::replaced) {
        throw TraceError(
            text("{}: an array of the state goes from the shape {} to {}, or to another place. It "
                 "must keep both.",
                 name_, to_string(shape_of_leaf(given[i])),
                 to_string(shape_of_leaf(outcome.arguments.leaves[i]))));
      }
      Cell* cell = cell_of(given[i]);
      if (cell == nullptr) continue;
      cell->outermost_user = std::min(cell->outermost_user, users[i]);
      const Storage& storage = *state_.leaves[i].tensor.storage;
      if (level.is_written(*given[i].tensor.storage) && storage.traced().level != 0)
        level.root().is_written[storage.traced().number] = true;
      if (changes[i] == Change::swapped && (final_origins_.empty() || !given[i].is_owner))
        cell->is_swapped_by_copy = true;
      // `level.alias` visited the outer storage once. Any further visit was through a capture.
      const bool is_seen = storage.views > 0 || later[i] > visits[i] + 1;
      if (is_seen && cell->is_swapped_by_copy) {
        throw TraceError(
            text("{}: its body swaps an Array of the state, which is also captured, or has a view "
                 "outside. Those would not follow the swap. Copy the elements instead.",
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
    // Only one branch runs, so the first one's writes must not make the second one's formulas
    // stale.
    const std::size_t earlier_writes = outer_.root().writes.size();
    add_side(0, if_true);
    const std::vector<RecordedWrite> first_writes = outer_.take_back_writes(earlier_writes);
    add_side(1, if_false);
    for (const RecordedWrite& write : first_writes) {
      if (const auto storage = write.storage.lock()) outer_.make_stale(storage);
    }
  }

  /// Adds a loop's bodies by calling `add_iteration(runs_body)`. It then records them again, to
  /// check that later iterations do the same.
  void add_loop(Body body, Callback<void(bool)> add_iteration) {
    TraceRoot& root = outer_.root();
    const Trial::Block block = trial_.begin_block({name_, true});
    const std::uint64_t prints = root.prints;
    const std::int64_t before = trial_.operations;
    if (count_ == 0 && !trial_.records(block, 0, body.type())) {
      const Trial::Unobserved only_the_test(trial_);
      return add_iteration(false);
    }
    const Trial::Inside inside(trial_, block, 0, count_);
    add_iteration(true);
    const std::int64_t iterations = trial_.iterations_for(block, trial_.operations - before);
    if (iterations == 1) return;

    std::vector<TracedBody> first = std::move(bodies_);
    const Formulas parameters = parameters_of(first);
    const std::vector<Fingerprint> expected = fingerprints_of(first, parameters);
    const Trial::Unobserved repeats(trial_);
    const std::size_t cells = root.cells.size();
    for (std::int64_t iteration = 2; iteration <= iterations; ++iteration) {
      bodies_.clear();
      root.prints = prints;
      const std::size_t captures = root.captures.size() + root.generators.size();
      add_iteration(true);
      if (fingerprints_of(bodies_, parameters) != expected ||
          root.captures.size() + root.generators.size() != captures)
        trial_.refuse_iteration(block, iteration);
      // The cells that the iteration made ended with its level.
      root.cells.resize(cells);
    }
    bodies_ = std::move(first);
  }

  /// Call it after `finish`. The loop carries values, and leaves each in its Array's original
  /// storage. This moves them to the storages that real swaps would have given the Arrays.
  void rebind_state() {
    const Leaves before = state_.leaves;
    std::vector<std::pair<std::size_t, Formula>> values;
    for (std::size_t i = 0; i < final_origins_.size(); ++i) {
      if (final_origins_[i] != i) values.emplace_back(i, outer_.read(before[i].tensor));
    }
    for (const auto& [i, value] : values) {
      const Tensor& origin = before[final_origins_[i]].tensor;
      state_.leaves[i].tensor = {origin.storage, origin.address, before[i].tensor.layout};
      state_.leaves[i].fate = Leaf::Fate::rebound;
      outer_.write(state_.leaves[i].tensor, value);
    }
  }

  /// Adds an empty body in place of one that the trial skips.
  void skip_body() { bodies_.emplace_back(); }

  /// Makes the last body the loop's test.
  void make_last_a_test() {
    TracedBody& test = bodies_.back();
    if (!test.changes.empty())
      throw TraceError(
          "while_loop: its test changes an array or a Generator. Do that in the body.");
    require_one(test.results[0], name_);
    const Formula one = test.results[0];
    test.results[0] = outer_.window_of(one, 0, {one->type, {}, {}});
    test.is_test = true;
  }

  /// Adds the block to the outer level, and returns the results that follow the carried ones.
  Formulas finish(Form form, const Formula& predicate = nullptr) {
    Formulas parameters;
    Formulas operands;
    for (const bool is_carried : {true, false}) {
      for (const auto& [cell, parameter] : imports_) {
        if (changed_.contains(cell) != is_carried) continue;
        if (is_carried && (form == Form::while_loop || count_ > 1)) check_not_fixed(parameter);
        parameters.push_back(parameter);
        operands.push_back(outer_.value(cell));
      }
    }
    ControlFlow flow{form, {}, changed_.size(), 0, count_};
    for (const TracedBody& body : bodies_) {
      Function& function = flow.bodies.emplace_back(Function{parameters, {}, body.effects});
      for (const CellNumber cell : body.is_test ? std::set<CellNumber>() : changed_)
        function.results.push_back(body.changes.contains(cell) ? body.changes.at(cell)
                                                               : imports_[cell]);
      function.results.insert(function.results.end(), body.results.begin(), body.results.end());
    }
    const bool has_effects = flow.has_effects();
    TraceTape::Key key(TraceTape::Step::control, form, flow.carried, count_, operands.size());
    Formulas inputs = operands;
    inputs.push_back(predicate);
    for (const Function& body : flow.bodies) {
      key.add(body.results.size(), body.effects.size());
      std::ranges::move(body.parameters_and_roots(), std::back_inserter(inputs));
    }
    const Formulas made = outer_.tape().step(key, inputs, [&] {
      Controlled control = make_control(std::move(flow), operands, predicate);
      control.results.push_back(control.node);
      return control.results;
    });
    if (has_effects) outer_.effects.push_back(made.back());
    auto next = made.begin();
    for (const CellNumber cell : changed_) outer_.set(cell, *next++);
    return {next, made.end() - 1};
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

  void check_not_fixed(const Formula& carried) const {
    if (std::ranges::count(outer_.root().known->fixed_imports, carried) == 0) return;
    throw TraceError(
        text("{}: its body makes a sparse matrix from positions that the loop changes, so its size "
             "is not fixed. Keep the positions, and change only the values, by with_data.",
             name_));
  }

  Formulas parameters_of(const std::vector<TracedBody>& bodies) const {
    Formulas roots;
    for (const TracedBody& body : bodies)
      std::ranges::copy(body.as_function({}).roots(), std::back_inserter(roots));
    return outer_.tape().step(TraceTape::Key(TraceTape::Step::parameters), roots,
                              [&] { return free_parameters(roots, {}); });
  }
  /// A body that uses any other parameter has an extra node, so its fingerprint differs too.
  std::vector<Fingerprint> fingerprints_of(const std::vector<TracedBody>& bodies,
                                           const Formulas& parameters) const {
    std::vector<Fingerprint> all;
    for (const TracedBody& body : bodies) {
      FunctionFingerprint found = outer_.tape().fingerprint(body.as_function(parameters));
      KeyWriter cells;
      for (const auto& [cell, value] : body.changes) cells.add(cell);
      all.push_back({found.structure, std::move(found.literals), cells.hash()});
    }
    return all;
  }

  Cell* cell_of(const Leaf& alias) const {
    const Storage* storage = alias.tensor.storage.get();
    return storage != nullptr ? &outer_.root().cells[storage->traced().cell] : nullptr;
  }

  /// Works out whose storage each Array of the state has after the last iteration. That is possible
  /// if the count is known, the body only exchanges storages within the state, and it reaches the
  /// exchanged ones in no other way, nor swaps them by copying. Otherwise `final_origins_` is left
  /// empty.
  void find_final_origins(const Trace& level, const Leaves& given, const Flat& after) {
    final_origins_.clear();
    const Origins origins = origins_of(state_, given, after);
    if (count_ == 0 || std::count(origins.begin(), origins.end(), std::nullopt) > 0) return;
    const auto next = [&](std::size_t i) { return origins[i].value_or(i); };
    std::vector<std::size_t> found;
    for (std::size_t i = 0; i < given.size(); ++i) {
      std::int64_t period = 1;
      for (std::size_t k = next(i); k != i; k = next(k)) ++period;
      std::size_t& last = found.emplace_back(i);
      for (std::int64_t step = 0; step < count_ % period; ++step) last = next(last);
      if (period == 1) continue;
      const Cell* cell = cell_of(given[i]);
      const auto shares_cell = [&](const Leaf& other) { return cell_of(other) == cell; };
      if (cell->is_swapped_by_copy || cell->outermost_user < level.number() ||
          std::ranges::count_if(given, shares_cell) > 1 ||
          (last != i && !outer_.owns(*state_.leaves[i].tensor.storage)))
        return;
    }
    final_origins_ = std::move(found);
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
  std::int64_t count_;
  std::vector<std::size_t> final_origins_;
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
  const Formula choice = Trace::current()->resolve(reshape(predicate, {}));
  ControlTracer tracer("cond", state);
  tracer.add_branches(if_true, if_false);
  tracer.finish(Form::branch, choice);
}

void trace_while(Flat& state, Body keep_going, Body body) {
  ControlTracer tracer("while_loop", state);
  tracer.add_loop(body, [&](bool runs_body) {
    if (runs_body) tracer.add_body(body, false);
    else tracer.skip_body();
    tracer.add_body(keep_going, true);
    tracer.make_last_a_test();
  });
  tracer.finish(Form::while_loop);
}

void trace_repeat(std::int64_t count, Flat& state, Body body) {
  ControlTracer tracer("repeat_n", state, count);
  Trace::current()->root().transcript.note_number(count);
  if (count == 1) tracer.add_body(body, false);
  else tracer.add_loop(body, [&](bool /*runs_body*/) { tracer.add_body(body, false); });
  tracer.finish(Form::repeat);
  tracer.rebind_state();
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
