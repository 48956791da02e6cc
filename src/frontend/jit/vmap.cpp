// vmap. It records the function once, for one replica, and batches that graph.
#include "weft/vmap.hpp"

#include <algorithm>

#include "core/layout.hpp"
#include "frontend/jit/known.hpp"
#include "frontend/jit/leaves.hpp"
#include "frontend/jit/replica_generators.hpp"
#include "frontend/jit/trace_cache.hpp"
#include "graph/indexing.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

/// A tracked number or a loop's counter, which passes through as a plain number does.
bool is_number(const Leaf& leaf) {
  return leaf.formula && leaf.formula->shape.empty() && !leaf.formula->place;
}

class BatchTracer {
 public:
  BatchTracer(const Flat& arguments, std::span<const bool> is_shared)
      : outer_(*Trace::current()), arguments_(arguments) {
    for (std::size_t i = 0, argument = 0; i < arguments.leaves.size(); ++i) {
      while (i >= arguments.ends[argument][0]) ++argument;
      const Leaf& leaf = arguments.leaves[i];
      if (leaf.generator || is_number(leaf) ||
          (is_shared[argument] && count_of(shape_of_leaf(leaf)) == 0))
        continue;
      add_array({i, argument + 1, !is_shared[argument]});
    }
    if (count_ >= 0) return;
    throw ShapeError(
        "vmap: no argument holds an array to map over. Pass at least one that is not unbatched.");
  }

  Outcome run(Body body) {
    Outcome outcome = record_replica(body);
    Formulas inputs = function_.parameters_and_roots();
    TraceTape::Key key(TraceTape::Step::batch, count_, function_.parameters.size(),
                       function_.results.size(), outcome.results.leaves.size());
    for (const Replicas& operand : operands_) {
      inputs.push_back(operand.value);
      key.add(operand.is_batched);
    }
    for (const Write& write : writes_) key.add(write.parameter);
    outer_.tape().depend_on_literals();
    const Formulas made = outer_.tape().step(key, inputs, [&] { return batched_roots(); });

    auto next = made.begin();
    for (Leaf& leaf : outcome.results.leaves) leaf = leaf_holding(outer_, leaf, *next++);
    for (const Write& write : writes_) {
      if (write.cell) outer_.set(*write.cell, *next++);
      else outer_.write(arguments_.leaves[arrays_[write.parameter].leaf].tensor, *next++);
    }
    outer_.effects.insert(outer_.effects.end(), next, made.end());
    outcome.arguments = arguments_;
    return outcome;
  }

 private:
  /// An array among the arguments. It has the parameter of the same index.
  struct ArrayArgument {
    std::size_t leaf;
    std::size_t argument;  ///< from 1
    bool is_batched;
    std::vector<std::size_t> aliases = {};  ///< the later leaves that are the very same elements
    std::optional<CellNumber> cell = {};
    Window window = {};
  };
  /// The new value of a parameter, which is an array argument or else a cell from outside. The
  /// values are the last results of the function.
  struct Write {
    std::size_t parameter;
    std::optional<CellNumber> cell;
  };

  void note_extent(const Shape& shape, std::size_t argument) {
    if (shape.empty()) {
      throw ShapeError(
          text("vmap: argument {} holds a 0-d array, which has no axis to map over. To give it to "
               "every replica, pass it as unbatched(x).",
               argument));
    }
    if (count_ >= 0 && shape[0] != count_) {
      throw ShapeError(
          text("vmap: the first extents differ: {} in argument {}, and {} in argument {}. To give "
               "an argument whole to every replica, pass it as unbatched(x).",
               count_, counted_argument_, shape[0], argument));
    }
    if (std::exchange(count_, shape[0]) < 0) counted_argument_ = argument;
  }

  void add_array(ArrayArgument array) {
    const Leaf& leaf = arguments_.leaves[array.leaf];
    const Shape& shape = shape_of_leaf(leaf);
    if (array.is_batched) note_extent(shape, array.argument);
    const Formula value = value_of_leaf(outer_, leaf);
    const Tensor& tensor = leaf.tensor;
    // Memory that the function wraps itself has no cell, and is read as a constant.
    if (!leaf.formula && count_of(shape) > 0 &&
        (tensor.storage->traced().level != 0 || tensor.storage->form().is_known)) {
      const auto [cell, offset] = outer_.locate(tensor);
      array.cell = cell;
      array.window = {offset, tensor.layout};
      for (ArrayArgument& other : arrays_) {
        if (other.cell == cell && other.window == array.window &&
            other.is_batched == array.is_batched)
          return other.aliases.push_back(array.leaf);
      }
    }
    function_.parameters.push_back(
        outer_.new_parameter(value->type, array.is_batched ? taken_shape(shape, {}, 0) : shape));
    operands_.push_back({value, array.is_batched});
    outer_.root().known->mapped.push_back({function_.parameters.back(), value, array.is_batched});
    arrays_.push_back(std::move(array));
  }

  Outcome record_replica(Body body) try {
    Trace::Imports imports;
    Outcome outcome;
    {
      const Batching scope(outer_.root(), count_);
      Trace level(imports);
      const Leaves given = leaves_for_replica(level);
      outcome = body(given.data());
      settle_arguments(level, given, outcome.arguments);
      for (Leaf& leaf : outcome.results.leaves) add_result(level, leaf);
      add_writes(level, given, imports);
      function_.effects = level.effects;
    }
    for (const auto& [cell, parameter] : imports) {
      function_.parameters.push_back(parameter);
      operands_.push_back({outer_.value(cell)});
      cells_.push_back(cell);
    }
    check_no_overlap();
    return outcome;
  } catch (...) {
    outer_.root().has_broken_body = true;
    throw;
  }

  Leaves leaves_for_replica(Trace& level) const {
    Leaves given = arguments_.leaves;
    for (Leaf& leaf : given) {
      if (!leaf.generator && !leaf.formula && !leaf.tensor.storage)
        leaf.tensor = Trace::as_argument(leaf.tensor);
    }
    for (std::size_t k = 0; k < arrays_.size(); ++k) {
      Leaf& leaf = given[arrays_[k].leaf];
      leaf = leaf_holding(level, placed(leaf), function_.parameters[k]);
      for (const std::size_t i : arrays_[k].aliases)
        given[i] = {.tensor = level.alias(leaf.tensor)};
    }
    return given;
  }

  /// An Array that has no place yet gets the default one.
  static Leaf placed(const Leaf& leaf) {
    if (leaf.formula || leaf.tensor.storage) return leaf;
    return {.tensor = {std::make_shared<Storage>(default_device()), nullptr, leaf.tensor.layout}};
  }

  void settle_arguments(Trace& level, const Leaves& given, const Flat& after) const {
    check_structure(level, arguments_, after, "argument");
    const std::vector<Change> changes =
        settle(level, given, after, std::vector<bool>(given.size()), "argument");
    for (std::size_t i = 0; i < given.size(); ++i) {
      if (changes[i] != Change::replaced) continue;
      throw TraceError(
          text("vmap: an array of the arguments goes from the shape {} to {}, or to another place. "
               "It must keep both; return the new array instead.",
               to_string(shape_of_leaf(given[i])), to_string(shape_of_leaf(after.leaves[i]))));
    }
  }

  void add_result(Trace& level, Leaf& leaf) {
    if (leaf.generator)
      throw TraceError("vmap: its function cannot return a Generator. Pass one by reference.");
    function_.results.push_back(value_of_leaf(level, leaf));
    leaf = placed(leaf);
  }

  void add_writes(Trace& level, const Leaves& given, const Trace::Imports& imports) {
    for (std::size_t k = 0; k < arrays_.size(); ++k) {
      const Leaf& leaf = given[arrays_[k].leaf];
      if (leaf.formula || count_of(leaf.tensor.layout.shape) == 0) continue;
      const Formula& value = level.value(leaf.tensor.storage->traced().cell);
      if (value == function_.parameters[k]) continue;
      check_writable(arguments_.leaves[arrays_[k].leaf].tensor, "vmap");
      writes_.push_back({k, {}});
      function_.results.push_back(value);
    }
    for (std::size_t k = arrays_.size(); const auto& [cell, parameter] : imports) {
      if (level.changed.contains(cell) && level.value(cell) != parameter) {
        writes_.push_back({k, cell});
        function_.results.push_back(level.value(cell));
      }
      ++k;
    }
  }

  /// The replicas run at once, so none can see what another writes.
  void check_no_overlap() const {
    for (const ArrayArgument& array : arrays_) {
      if (!array.cell) continue;
      const auto is_written = [&](const Write& it) {
        return !it.cell && &arrays_[it.parameter] == &array;
      };
      const bool writes = std::ranges::any_of(writes_, is_written);
      const auto overlaps = [&](const ArrayArgument& other) {
        return &other != &array && other.cell == array.cell &&
               may_overlap(array.window.layout, other.window.layout,
                           other.window.offset - array.window.offset);
      };
      if (std::ranges::count(writes_, array.cell, &Write::cell) == 0 &&
          !(writes && (std::ranges::count(cells_, *array.cell) > 0 ||
                       std::ranges::any_of(arrays_, overlaps))))
        continue;
      throw TraceError(text(
          "vmap: the function writes memory that it reaches both as argument {} and in another "
          "way, so one replica could read what another writes. Pass a copy for reading.",
          array.argument));
    }
  }

  std::optional<int> word_of(std::size_t parameter) const {
    if (parameter < arrays_.size()) return std::nullopt;
    return outer_.root().cells[cells_[parameter - arrays_.size()]].word;
  }

  /// Gives the replicas their own Generators. Returns the new position of each, by parameter.
  std::map<std::size_t, Formula> share_out_generators(const Formulas& used) {
    std::map<std::size_t, Formula> positions;
    auto value = function_.results.end() - std::ssize(writes_);
    for (const Write& write : writes_) {
      const std::size_t k = write.parameter;
      const Formula& after = *value++;
      if (!word_of(k)) continue;
      if (word_of(k) != 2) {
        throw TraceError(
            "vmap: its function assigns to a Generator that all replicas share. Do that outside.");
      }
      const ReplicaGenerators own = generators_for_replicas(
          {operands_[k - 2].value, operands_[k - 1].value, operands_[k].value},
          function_.parameters[k], after, count_);
      std::ranges::copy(own.words, &operands_[k - 2]);
      positions[k] = own.position;
    }
    for (std::size_t k = 0; k < operands_.size(); ++k) {
      if (word_of(k) != 2 || positions.contains(k) ||
          std::ranges::count(used, function_.parameters[k]) == 0)
        continue;
      throw TraceError(
          "vmap: its function draws from a copy of a Generator, so every replica would get the "
          "same "
          "numbers. Take the Generator by reference, or draw outside and pass unbatched(draws).");
    }
    return positions;
  }

  std::string name_of_shared(const Write& write) const {
    return write.cell ? "an array that it captures"
                      : text("argument {}, which is unbatched", arrays_[write.parameter].argument);
  }

  /// The results, the values to write, and then the effects.
  Formulas batched_roots() {
    const std::size_t results = function_.results.size() - writes_.size();
    Formulas roots;
    if (count_ == 0) {
      for (std::size_t i = 0; i < results; ++i)
        roots.push_back(
            zeros_of(function_.results[i]->type, stacked_shape(0, function_.results[i]->shape)));
      for (const Write& write : writes_) roots.push_back(operands_[write.parameter].value);
      return roots;
    }
    const Formulas used = free_parameters(function_.roots(), {});
    const std::map<std::size_t, Formula> positions = share_out_generators(used);
    // A replica's last position is not needed, and a loop would keep a copy of it for each.
    for (std::size_t i = 0; i < writes_.size(); ++i) {
      const std::size_t k = writes_[i].parameter;
      if (positions.contains(k)) function_.results[results + i] = function_.parameters[k];
    }
    const BatchedResults made = batched_call(function_, operands_, count_);
    for (std::size_t i = 0; i < results; ++i) roots.push_back(made.results[i].stacked(count_));
    for (const Write& write : writes_) {
      const std::size_t k = write.parameter;
      const Replicas& value = made.results[roots.size()];
      if (positions.contains(k)) {
        roots.push_back(positions.at(k));
      } else if (operands_[k].is_batched) {
        roots.push_back(value.stacked(count_));
      } else if (value.is_batched || std::ranges::count(used, function_.parameters[k]) > 0) {
        throw TraceError(
            text("vmap: the function writes to {}, so all replicas would write the same memory. "
                 "Return the values, or pass an array with a slice for each replica.",
                 name_of_shared(write)));
      } else {
        roots.push_back(value.value);
      }
    }
    roots.insert(roots.end(), made.effects.begin(), made.effects.end());
    return roots;
  }

  Trace& outer_;
  const Flat& arguments_;
  std::int64_t count_ = -1;
  std::size_t counted_argument_ = 0;
  /// One replica. Its parameters stand for `arrays_`, and then for `cells_`.
  Function function_;
  ReplicasList operands_;  ///< by parameter
  std::vector<ArrayArgument> arrays_;
  std::vector<CellNumber> cells_;  ///< those from outside that the function uses
  std::vector<Write> writes_;
};

}  // namespace

Answer call_batched(TraceCache& cache, Flat& arguments, std::span<const bool> is_shared,
                    Body body) {
  if (is_tracing()) {
    const Outcome outcome = BatchTracer(arguments, is_shared).run(body);
    return {outcome.results.leaves, outcome.builder};
  }
  const TracedCall call =
      prepare_call(cache, nullptr, CallArguments(arguments), [&](const Leaf* given) {
        Flat traced = arguments;
        traced.leaves.assign(given, given + arguments.leaves.size());
        return BatchTracer(traced, is_shared).run(body);
      });
  if (const char* obstacle = obstacle_to(*call.recorded, arguments.leaves, call.captured))
    throw Unsupported(text("vmap: it cannot trace this function: {}.", obstacle));
  return run_prepared(call, arguments.leaves);
}

}  // namespace weft::detail
