// Traces a whole function.
#include "jit/recorded.hpp"

#include <algorithm>

#include "base/layout.hpp"
#include "base/text.hpp"
#include "exec/execute.hpp"
#include "graph/indexing.hpp"
#include "jit/leaves.hpp"
#include "transform/simplify.hpp"
#include "weft/device.hpp"

namespace weft::detail {
namespace {

using Among = Recorded::Location::Among;

Port port_of(const Tensor& tensor, std::optional<std::size_t> region) {
  return {tensor.layout, misalignment(tensor), false, region};
}

class Recorder {
 public:
  explicit Recorder(const CallArguments& arguments)
      : arguments_(arguments), leaves_(arguments.flat().leaves) {}

  Recorded run(Body body) {
    enter();
    const Outcome outcome = body(given_.data());
    const std::vector<bool> is_replaced =
        settle(trace_, arguments_.flat(), given_, outcome.arguments, "argument");
    for (const Leaf& leaf : outcome.results.leaves) {
      add_new({Among::results, made_.results.size()}, leaf);
      made_.results.push_back(emptied(leaf));
    }
    for (std::size_t i = 0; i < given_.size(); ++i)
      leave(i, is_replaced[i] ? &outcome.arguments.leaves[i] : nullptr);
    add_captures();

    const TraceRoot& root = trace_.root();
    made_.devices = root.devices.empty() ? std::vector{default_device()} : root.devices;
    for (const std::size_t sink : placeless_) made_.sinks[sink].place = made_.devices[0];
    made_.function.effects = trace_.effects;
    made_.function = simplified(made_.function);
    made_.builder = outcome.builder;
    made_.plain_results = outcome.results.plain;
    made_.is_passing = root.is_passing;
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
    made_.sinks.push_back(sink);
    made_.ports.results.push_back(port.value_or(Port{dense_layout(value->type, value->shape)}));
    made_.function.results.push_back(std::move(value));
  }

  void enter() {
    std::map<std::size_t, std::vector<std::size_t>> groups;
    for (std::size_t i = 0; i < leaves_.size(); ++i) {
      const Leaf& leaf = leaves_[i];
      numbers_.push_back(made_.sources.size());
      given_.push_back({leaf.kind, leaf.tensor.storage ? Tensor() : Trace::lend(leaf.tensor)});
      if (leaf.generator) {
        Words words;
        for (int word = 0; word < 3; ++word)
          words[word] = add_scalar(trace_.new_scalar(Type::u64), {Among::arguments, i, word});
        given_[i].generator = std::make_shared<GeneratorState>(*leaf.generator);
        trace_.adopt(*given_[i].generator, words);
      } else if (leaf.formula && !leaf.tensor.storage) {
        given_[i].formula =
            add_scalar(trace_.new_scalar(leaf.formula->type), {Among::arguments, i});
      } else {
        add_parameter(make_parameter(leaf.tensor.layout.type, leaf.tensor.layout.shape),
                      {Among::arguments, i}, port_of(leaf.tensor, std::nullopt));
        if (leaf.tensor.storage) groups[arguments_.leader_of(i)].push_back(i);
      }
    }
    for (const auto& [leader, members] : groups) enter_group(members);
  }

  const Formula& parameter_of(std::size_t leaf) const {
    return made_.function.parameters[numbers_[leaf]];
  }

  /// Arguments that share memory share a cell. Each has a storage of its own, which counts its
  /// writes.
  void enter_group(const std::vector<std::size_t>& members) {
    const Tensor& first = leaves_[members[0]].tensor;
    const bool are_alike = std::ranges::all_of(members, [&](std::size_t i) {
      return leaves_[i].tensor.address == first.address && leaves_[i].tensor.layout == first.layout;
    });
    const std::vector<Tensor> views =
        are_alike ? std::vector(members.size(),
                                trace_.holding(parameter_of(members[0]), first.storage->place()))
                  : views_of_hull(members);
    if (are_alike && !is_dense(first.layout))
      trace_.root().cells.back().callers_strides = first.layout.strides;
    for (std::size_t k = 0; k < members.size(); ++k) {
      const Leaf& leaf = leaves_[members[k]];
      const auto storage =
          std::make_shared<Storage>(leaf.tensor.storage->place(), views[k].storage->traced());
      given_[members[k]] =
          leaf_of(leaf.kind, Trace::lend({storage, views[k].address, views[k].layout}));
      made_.ports.parameters[numbers_[members[k]]].region =
          are_alike ? numbers_[members[0]] : SIZE_MAX - 1 - members[0];
    }
  }

  /// The cell is all the memory that the members span, and holds each one's parameter at its place.
  std::vector<Tensor> views_of_hull(const std::vector<std::size_t>& members) {
    const Tensor& first = leaves_[members[0]].tensor;
    Extent hull{0, 0};
    Type unit = first.layout.type;
    for (const std::size_t i : members) {
      const Tensor& tensor = leaves_[i].tensor;
      const std::int64_t offset = tensor.address - first.address;
      const Extent extent = extent_of(tensor.layout);
      hull = {std::min(hull.begin, offset + extent.begin), std::max(hull.end, offset + extent.end)};
      const auto is_off = [&](std::int64_t bytes) { return bytes % size_of(unit) != 0; };
      if (tensor.layout.type != unit || is_off(offset) ||
          std::ranges::any_of(tensor.layout.strides, is_off))
        unit = integer_type(false, std::min(align_of(unit), align_of(tensor.layout.type)));
    }
    Formula whole = zeros_of(unit, {(hull.end - hull.begin) / size_of(unit)});
    std::vector<std::pair<Window, Formula>> shortcuts;
    for (const std::size_t i : members) {
      Window window{leaves_[i].tensor.address - first.address - hull.begin,
                    leaves_[i].tensor.layout};
      Formula distinct = shortcuts.emplace_back(window, parameter_of(i)).second;
      for (int axis = 0; axis < window.layout.shape.rank(); ++axis) {
        if (window.layout.strides[axis] == 0)
          distinct = part_along(distinct, axis, 0, window.layout.shape[axis] = 1);
      }
      whole = write_window(whole, window, distinct);
    }
    const Tensor all = trace_.holding(whole, first.storage->place());
    trace_.root().cells.back().shortcuts = shortcuts;
    std::vector<Tensor> views;
    views.reserve(members.size());
    for (const auto& [window, parameter] : shortcuts)
      views.push_back({all.storage, all.address + window.offset, window.layout});
    return views;
  }

  /// Gives the words that differ from `before`, if there is one, to the location.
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
    if (!place) placeless_.push_back(made_.sinks.size());
    add_result(value_of_leaf(trace_, leaf), {location, place});
  }

  void leave(std::size_t i, const Leaf* replacement) {
    const Recorded::Location location{Among::arguments, i};
    const Leaf& own = given_[i];
    if (own.generator) return add_words(location, trace_.words_of(own.generator), &parameter_of(i));
    if (own.tensor.storage && trace_.root().cells[own.tensor.storage->traced().cell].is_rebound)
      made_.rebound.push_back(location);
    if (replacement != nullptr) {
      made_.emptied.emplace_back(i, emptied(*replacement));

      return add_new(location, *replacement);
    }
    if (!own.tensor.storage || own.tensor.storage->version() == 0) return;
    check_writable(leaves_[i].tensor, "jit");
    add_result(trace_.read(own.tensor), {location},
               port_of(leaves_[i].tensor, made_.ports.parameters[numbers_[i]].region));
  }

  void add_captures() {
    made_.captures = trace_.root().captures;
    made_.generators = trace_.root().generators;
    for (const auto& [storage, watched] : trace_.root().watched) made_.watched.push_back(watched);
    for (std::size_t i = 0; i < made_.captures.size(); ++i) {
      const Capture& capture = made_.captures[i];
      const Port port = port_of(capture.whole, made_.sources.size());
      add_parameter(capture.parameter, {Among::captures, i}, port);
      if (trace_.root().cells[capture.cell].is_rebound)
        made_.rebound.push_back({Among::captures, i});
      if (trace_.value(capture.cell) != capture.parameter)
        add_result(trace_.value(capture.cell), {{Among::captures, i}}, port);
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
  Leaves given_;                      ///< to the function, in place of the arguments' own
  std::vector<std::size_t> numbers_;  ///< of each leaf's first parameter
  std::vector<std::size_t> placeless_;
  Recorded made_;
};

}  // namespace

Recorded record(const CallArguments& arguments, Body body) { return Recorder(arguments).run(body); }

Function stateless(const Recorded& recorded, const char* operation) {
  const auto is_captured = [](const Recorded::Sink& sink) {
    return sink.location.among == Among::captures;
  };
  if (!recorded.generators.empty() || std::ranges::any_of(recorded.sinks, is_captured)) {
    throw TraceError(
        text("{}: the function draws from a Generator, or writes to an array, that it captures. A "
             "module has no state: pass that as an argument.",
             operation));
  }
  Formulas captures;
  Formulas constants;
  for (const Capture& capture : recorded.captures) {
    const Layout& layout = capture.whole.layout;
    captures.push_back(capture.parameter);
    constants.push_back(
        make_constant(bytes_now(input_of(capture.whole)), layout.type, layout.shape));
  }
  Function function =
      recorded.function.with_roots(substituted(recorded.function.roots(), captures, constants));
  function.parameters.resize(function.parameters.size() - captures.size());
  return function;
}

}  // namespace weft::detail
