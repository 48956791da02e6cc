// Traces a whole function.
#include "frontend/jit/recorded.hpp"

#include <algorithm>

#include "core/layout.hpp"
#include "exec/execute.hpp"
#include "frontend/jit/known.hpp"
#include "frontend/jit/leaves.hpp"
#include "frontend/recording/host_state_check.hpp"
#include "graph/indexing.hpp"
#include "graph/key_writer.hpp"
#include "graph/literals.hpp"
#include "passes/simplify.hpp"
#include "support/text.hpp"
#include "weft/device.hpp"

namespace weft::detail {
namespace {

using Among = Recorded::Location::Among;

Port port_of(const Tensor& tensor, std::optional<std::size_t> region) {
  return {tensor.layout, misalignment(tensor), false, region};
}

/// The structure also covers how the call's arrays are bound, so that one compiled function serves
/// every recording that has it.
void take_fingerprint(Recorded& recorded, const Hash& plain_results, const TraceRoot& root) {
  FunctionFingerprint graph = root.tape.fingerprint(recorded.function);
  KeyWriter structure;
  const auto add_place = [&](const std::optional<Place>& place) {
    structure.add(place.has_value());
    if (place) structure.add(place->device.backend(), place->device.number(), place->memory);
  };
  const auto add_location = [&](const Recorded::Location& at) {
    structure.add(at.among, at.index, at.word.value_or(-1));
  };
  const auto add_leaf = [&](const Leaf& leaf) {
    structure.add(leaf.kind, leaf.tensor.layout.type);
    structure.add_list(leaf.tensor.layout.shape);
    add_place(place_of_leaf(leaf));
  };
  structure.add_hash(graph.structure);
  structure.add(root.trial.host_arrays);  // a check that passed without them does not cover them
  structure.add(recorded.devices.size(), recorded.results.size(), recorded.emptied.size());
  for (const Device device : recorded.devices) add_place(device);
  for (const std::vector<Port>* ports : {&recorded.ports.parameters, &recorded.ports.results}) {
    for (const Port& port : *ports) {
      structure.add(port.misalignment, port.is_scalar, port.region.value_or(SIZE_MAX));
      structure.add_list(port.layout.strides);
    }
  }
  std::ranges::for_each(recorded.sources, add_location);
  structure.add(recorded.rebindings.size(), recorded.swapped_by_copy.size());
  std::ranges::for_each(recorded.swapped_by_copy, add_location);
  for (const Recorded::Rebinding& it : recorded.rebindings) {
    add_location(it.to);
    structure.add(it.from.value_or(SIZE_MAX), it.layout.type);
    structure.add_list(it.layout.shape);
  }
  for (const Recorded::Sink& sink : recorded.sinks) {
    add_location(sink.location);
    add_place(sink.place);
  }
  std::ranges::for_each(recorded.results, add_leaf);
  for (const auto& [index, leaf] : recorded.emptied) {
    structure.add(index);
    add_leaf(leaf);
  }

  KeyWriter bindings;
  bindings.add_hash(plain_results);
  for (const Capture& it : recorded.captures)
    bindings.add(reinterpret_cast<std::intptr_t>(it.whole.storage.get()));
  for (const CapturedGenerator& it : recorded.generators)
    bindings.add(reinterpret_cast<std::intptr_t>(it.state.get()));

  recorded.fingerprint = {structure.hash(), std::move(graph.literals), bindings.hash()};
  recorded.constants = std::move(graph.constants);
  recorded.kernel_code = graph.kernel_code;
}

class Recorder {
 public:
  Recorder(const CallArguments& arguments, Trial& trial, TraceTape& tape, DerivedCache& derived)
      : arguments_(arguments),
        leaves_(arguments.flat().leaves),
        trace_(trial, tape),
        known_{derived, [this](const Formula& parameter) { return argument_for(parameter); }} {
    trace_.root().known = &known_;
  }

  Recorded run(Body body) {
    enter();
    const Outcome outcome = body(given_.data());
    check_structure(trace_, arguments_.flat(), outcome.arguments, "argument");
    const bool rebinds = arguments_.swaps() == CallArguments::Swaps::by_rebinding;
    if (rebinds) origins_ = origins_of(arguments_.flat(), given_, outcome.arguments);
    std::vector<bool> is_rebound(given_.size());
    const Leaves& after = outcome.arguments.leaves;
    for (std::size_t i = 0; i < origins_.size(); ++i) {
      const bool is_reshaped = after[i].tensor.layout.shape != given_[i].tensor.layout.shape;
      is_rebound[i] = origins_[i] != i || (leaves_[i].is_owner && is_reshaped);
    }
    const std::vector<Change> changes =
        settle(trace_, given_, outcome.arguments, is_rebound, "argument");
    for (std::size_t i = 0; i < given_.size(); ++i) {
      if (changes[i] == Change::none) continue;
      note_swap_by_copy(trace_, given_[i].tensor);
      note_swap_by_copy(trace_, after[i].tensor);
    }
    for (const Leaf& leaf : outcome.results.leaves) add_returned(leaf);
    TraceRoot& root = trace_.root();
    // An FFT plan that the function makes has a new address each time, so it cannot be compared.
    const std::string& plain = outcome.results.plain;
    const Hash plain_results = outcome.results.kept.empty() ? hash_text(plain) : Hash{};
    root.transcript.note_bytes(&plain_results, sizeof plain_results);
    root.transcript.close();
    root.host_memory.finish();
    for (std::size_t i = 0; i < given_.size(); ++i) {
      if (changes[i] != Change::replaced) leave(i);
      if (is_rebound[i])
        made_.rebindings.push_back({{Among::arguments, i}, origins_[i], after[i].tensor.layout});
      if (changes[i] == Change::replaced || (is_rebound[i] && !origins_[i])) replace(i, after[i]);
      const Storage* storage = given_[i].tensor.storage.get();
      if (storage != nullptr && root.cells[storage->traced().cell].is_swapped_by_copy)
        made_.swapped_by_copy.push_back({Among::arguments, i});
    }
    add_captures();

    made_.devices = root.devices.empty() ? std::vector{default_device()} : root.devices;
    for (const std::size_t sink : placeless_) made_.sinks[sink].place = made_.devices[0];
    made_.function.effects = trace_.effects;
    made_.builder = outcome.builder;
    made_.plain_results = plain;
    made_.needs_rerun = root.needs_rerun;
    made_.has_read_arguments = known_.has_read_arguments;
    take_fingerprint(made_, plain_results, root);
    return std::move(made_);
  }

 private:
  static Leaf emptied(const Leaf& leaf) {
    Leaf bare{leaf.kind, {nullptr, nullptr, dense_layout(type_of_leaf(leaf), shape_of_leaf(leaf))}};
    if (leaf.generator)
      bare.generator = std::make_shared<GeneratorState>(GeneratorState{{}, leaf.generator->place});
    return bare;
  }

  const Formula& add_parameter(Formula parameter, Recorded::Location source, Port port) {
    made_.sources.push_back(source);
    made_.ports.parameters.push_back(std::move(port));
    return made_.function.parameters.emplace_back(std::move(parameter));
  }
  Formula add_scalar(Formula parameter, Recorded::Location source) {
    const Port port{dense_layout(parameter->type, {}), 0, true};
    return add_parameter(std::move(parameter), source, port);
  }
  void add_result(Formula value, Recorded::Sink sink,
                  const std::optional<Port>& port = std::nullopt) {
    made_.sinks.push_back(std::move(sink));
    made_.ports.results.push_back(port.value_or(Port{dense_layout(value->type, value->shape)}));
    made_.function.results.push_back(std::move(value));
  }

  void enter() {
    std::map<std::size_t, std::vector<std::size_t>> groups;
    for (std::size_t i = 0; i < leaves_.size(); ++i) {
      const Leaf& leaf = leaves_[i];
      numbers_.push_back(made_.sources.size());
      given_.push_back(
          {leaf.kind, leaf.tensor.storage ? Tensor() : Trace::as_argument(leaf.tensor)});
      if (leaf.generator) {
        Words words;
        for (int word = 0; word < 3; ++word)
          words[word] = add_scalar(trace_.new_parameter(Type::u64), {Among::arguments, i, word});
        given_[i].generator = std::make_shared<GeneratorState>(*leaf.generator);
        trace_.adopt(*given_[i].generator, words);
      } else if (leaf.formula && !leaf.tensor.storage) {
        given_[i].formula = trace_.stand_in_for(
            add_scalar(trace_.new_parameter(leaf.formula->type), {Among::arguments, i}));
        trace_.root().transcript.name(given_[i].formula);
      } else {
        add_parameter(trace_.new_parameter(leaf.tensor.layout.type, leaf.tensor.layout.shape),
                      {Among::arguments, i}, port_of(leaf.tensor, std::nullopt));
        if (leaf.tensor.storage) groups[arguments_.leader_of(i)].push_back(i);
      }
    }
    for (const auto& [leader, members] : groups) enter_group(members);
  }

  const Formula& parameter_of(std::size_t leaf) const {
    return made_.function.parameters[numbers_[leaf]];
  }

  Formula argument_for(const Formula& parameter) const {
    for (std::size_t i = 0; i < leaves_.size(); ++i) {
      const Leaf& leaf = leaves_[i];
      if (parameter_of(i) != parameter) continue;
      return leaf.tensor.storage ? input_of(leaf.tensor) : leaf.formula;
    }
    return nullptr;
  }

  /// Arguments that overlap share a cell. Each gets its own storage, to show which were written.
  void enter_group(const std::vector<std::size_t>& members) {
    const Tensor& first = leaves_[members[0]].tensor;
    const bool are_alike = std::ranges::all_of(members, [&](std::size_t i) {
      return leaves_[i].tensor.address == first.address && leaves_[i].tensor.layout == first.layout;
    });
    const std::vector<Tensor> views =
        are_alike ? std::vector(members.size(),
                                trace_.holding(parameter_of(members[0]), first.storage->place()))
                  : views_of_shared_cell(members);
    Cell& cell = trace_.root().cells.back();
    if (are_alike && !is_dense(first.layout)) cell.callers_strides = first.layout.strides;
    // The first element of the cell, in the caller's memory.
    std::byte* start = first.address - (views[0].address - cell.address);
    trace_.root().host_memory.add(views[0].storage->traced().cell,
                                  {first.storage, start, first.layout}, !cell.callers_strides);
    for (std::size_t k = 0; k < members.size(); ++k) {
      const Leaf& leaf = leaves_[members[k]];
      const auto storage =
          trace_.new_storage(leaf.tensor.storage->place(), views[k].storage->traced().cell);
      given_[members[k]] = leaf_of(leaf.kind, {storage, views[k].address, views[k].layout});
      if (members.size() > 1) cell.storages.push_back(storage);
      made_.ports.parameters[numbers_[members[k]]].region =
          are_alike ? numbers_[members[0]] : SIZE_MAX - 1 - members[0];
    }
  }

  /// Makes one cell for all the memory that the members span, with each one's parameter at its
  /// offset.
  std::vector<Tensor> views_of_shared_cell(const std::vector<std::size_t>& members) {
    const Tensor& first = leaves_[members[0]].tensor;
    Extent bounds{0, 0};
    Type unit = first.layout.type;
    for (const std::size_t i : members) {
      const Tensor& tensor = leaves_[i].tensor;
      const std::int64_t offset = tensor.address - first.address;
      const Extent extent = extent_of(tensor.layout);
      bounds = {std::min(bounds.begin, offset + extent.begin),
                std::max(bounds.end, offset + extent.end)};
      const auto is_off = [&](std::int64_t bytes) { return bytes % size_of(unit) != 0; };
      if (tensor.layout.type != unit || is_off(offset) ||
          std::ranges::any_of(tensor.layout.strides, is_off))
        unit = integer_type(false, std::min(align_of(unit), align_of(tensor.layout.type)));
    }
    Formula whole = trace_.zeros(unit, {(bounds.end - bounds.begin) / size_of(unit)});
    std::vector<std::pair<Window, Formula>> shortcuts;
    for (const std::size_t i : members) {
      Window window{leaves_[i].tensor.address - first.address - bounds.begin,
                    leaves_[i].tensor.layout};
      Formula distinct = shortcuts.emplace_back(window, parameter_of(i)).second;
      for (int axis = 0; axis < window.layout.shape.rank(); ++axis) {
        if (window.layout.strides[axis] == 0)
          distinct = part_along(distinct, axis, 0, window.layout.shape[axis] = 1);
      }
      whole = trace_.with_window(whole, window.offset, window.layout, distinct);
    }
    const Tensor all = trace_.holding(whole, first.storage->place());
    trace_.root().cells.back().shortcuts = shortcuts;
    std::vector<Tensor> views;
    views.reserve(members.size());
    for (const auto& [window, parameter] : shortcuts)
      views.push_back({all.storage, all.address + window.offset, window.layout});
    return views;
  }

  /// Adds a Generator's words as results, unless they equal `before`, which may be null.
  void add_words(Recorded::Location location, const Words& words, const Formula* before) {
    if (before != nullptr && std::equal(words.begin(), words.end(), before)) return;
    for (int word = 0; word < 3; ++word) {
      location.word = word;
      placeless_.push_back(made_.sinks.size());
      add_result(words[word], {location});
    }
  }

  void add_new(Recorded::Location location, const Leaf& leaf) {
    if (leaf.generator) return add_words(location, trace_.words_of(leaf.generator), nullptr);
    const std::optional<Place> place = place_of_leaf(leaf);
    if (!place && !leaf.formula) return;
    // A formula of memory that the function wraps has a place, although it reads no cell.
    if (place) trace_.note_device(place->device);
    else placeless_.push_back(made_.sinks.size());
    add_result(value_of_leaf(trace_, leaf), {location, place});
  }

  /// A returned Array that was moved out of an argument takes the caller's storage along.
  void add_returned(const Leaf& leaf) {
    const Recorded::Location location{Among::results, made_.results.size()};
    made_.results.push_back(emptied(leaf));
    for (std::size_t i = 0; i < origins_.size() && leaf.tensor.storage; ++i) {
      if (given_[i].tensor.storage != leaf.tensor.storage || std::ranges::count(origins_, i) > 0)
        continue;
      if (!leaf.is_owner) {
        note_swap_by_copy(trace_, leaf.tensor);
        continue;
      }
      trace_.root().transcript.note(leaf.tensor);
      return made_.rebindings.push_back({location, i, leaf.tensor.layout});
    }
    add_new(location, leaf);
  }

  void replace(std::size_t i, const Leaf& replacement) {
    made_.emptied.emplace_back(i, emptied(replacement));
    add_new({Among::arguments, i}, replacement);
  }

  /// Adds the results that update an argument's original memory, even if its Array gave that up.
  void leave(std::size_t i) {
    const Recorded::Location location{Among::arguments, i};
    const Leaf& own = given_[i];
    if (own.generator) return add_words(location, trace_.words_of(own.generator), &parameter_of(i));
    if (!own.tensor.storage || !trace_.is_written(*own.tensor.storage)) return;
    check_writable(leaves_[i].tensor, "jit");
    const Cell& cell = trace_.root().cells[own.tensor.storage->traced().cell];
    const bool is_cell = is_dense(leaves_[i].tensor.layout) && own.tensor.address == cell.address;
    add_result(trace_.read(own.tensor),
               {location, std::nullopt, is_cell ? cell.written_parts : std::vector<Window>()},
               port_of(leaves_[i].tensor, made_.ports.parameters[numbers_[i]].region));
  }

  void add_captures() {
    made_.captures = trace_.root().captures;
    made_.generators = trace_.root().generators;
    made_.empty_arrays = trace_.root().empty_arrays;
    for (const auto& [storage, watched] : trace_.root().watched) made_.watched.push_back(watched);
    for (std::size_t i = 0; i < made_.captures.size(); ++i) {
      const Capture& capture = made_.captures[i];
      const Port port = port_of(capture.whole, made_.sources.size());
      add_parameter(capture.parameter, {Among::captures, i}, port);
      const Cell& cell = trace_.root().cells[capture.cell];
      if (cell.is_swapped_by_copy) made_.swapped_by_copy.push_back({Among::captures, i});
      if (trace_.value(capture.cell) != capture.parameter)
        add_result(trace_.value(capture.cell),
                   {{Among::captures, i}, std::nullopt, cell.written_parts}, port);
    }
    for (std::size_t i = 0; i < made_.generators.size(); ++i) {
      const CapturedGenerator& it = made_.generators[i];
      for (int word = 0; word < 3; ++word)
        add_scalar(it.parameters[word], {Among::generators, i, word});
      add_words({Among::generators, i}, trace_.words_of(it.state), it.parameters.data());
    }
  }

  const CallArguments& arguments_;
  const Leaves& leaves_;
  Trace trace_;
  KnownParameters known_;
  Leaves given_;                      ///< what the function gets in place of the arguments' leaves
  std::vector<std::size_t> numbers_;  ///< of each leaf's first parameter
  std::vector<std::size_t> placeless_;
  Origins origins_;  ///< empty if swaps are done by copying
  Recorded made_;
};

}  // namespace

Recorded record(const CallArguments& arguments, Body body, Trial& trial, TraceTape* tape,
                DerivedCache* derived) {
  TraceTape inactive;
  DerivedStore store;
  DerivedCache brief(store);
  return Recorder(arguments, trial, tape != nullptr ? *tape : inactive,
                  derived != nullptr ? *derived : brief)
      .run(body);
}

Recorded record_checked(const Subject& subject, const CallArguments& arguments, Body body) {
  Recorded recorded;
  DerivedStore store;
  DerivedCache derived(store);
  record_checked(subject, [&](Trial& trial) -> const Fingerprint& {
    recorded = record(arguments, body, trial, nullptr, &derived);
    return recorded.fingerprint;
  });
  return recorded;
}

void require_stateless(const Recorded& recorded, const char* operation) {
  const auto is_captured = [](const Recorded::Sink& sink) {
    return sink.location.among == Among::captures;
  };
  if (!recorded.generators.empty() || std::ranges::any_of(recorded.sinks, is_captured)) {
    throw TraceError(
        text("{}: the function draws from a Generator, or writes to an array, that it captures. A "
             "module has no state: pass that as an argument.",
             operation));
  }
  if (recorded.has_read_arguments) {
    throw TraceError(
        text("{}: the function makes a sparse matrix whose positions depend on an argument, and a "
             "module must serve any argument. Capture a matrix with those positions, pass only the "
             "values, and join them by with_data.",
             operation));
  }
}

Function with_constant_captures(const Recorded& recorded) {
  Formulas captures;
  Formulas constants;
  for (const Capture& capture : recorded.captures) {
    const Layout& layout = capture.whole.layout;
    captures.push_back(capture.parameter);
    constants.push_back(
        make_constant(bytes_now(input_of(capture.whole)), layout.type, layout.shape));
  }
  const Function whole = simplified(recorded.function);
  Function function = whole.with_roots(substituted(whole.roots(), captures, constants));
  function.parameters.resize(function.parameters.size() - captures.size());
  return function;
}

}  // namespace weft::detail
