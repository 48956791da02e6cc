// Compiles a recorded function, and binds each call to it.
#include "frontend/jit/call_binding.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "device/runtime/write_locks.hpp"
#include "exec/execute.hpp"
#include "frontend/jit/leaves.hpp"
#include "graph/literals.hpp"
#include "passes/simplify.hpp"

namespace weft::detail {
namespace {

void note_write(const Tensor& whole, const std::vector<Window>& parts) {
  if (parts.empty()) return whole.storage->note_write(whole);
  for (const Window& part : parts)
    whole.storage->note_write({nullptr, whole.address + part.offset, part.layout});
}

}  // namespace

CallBinding::CallBinding(const Recorded& recorded, std::vector<bool> varies)
    : varies_(std::move(varies)) {
  if (recorded.devices.size() > 1) return;
  if (std::ranges::count(varies_, true) == 0) varies_.clear();
  const Function whole = simplified(with_run_time_literals(recorded.function, varies_));
  Function function{whole.parameters, {}, whole.effects};
  Ports ports{recorded.ports.parameters, {}};
  for (std::size_t i = 0; i < whole.results.size(); ++i) {
    if (const std::optional<HostWord> word = host_word(whole, i, recorded.sinks[i].location)) {
      host_words_.push_back(*word);
      continue;
    }
    computed_.push_back(i);
    function.results.push_back(whole.results[i]);
    ports.results.push_back(recorded.ports.results[i]);
  }
  executable_.emplace(function, std::move(ports), context_of(recorded.devices[0]));
}

// A word that is not of this form is computed on the device, and each call then waits for it.
std::optional<CallBinding::HostWord> CallBinding::host_word(const Function& function,
                                                            std::size_t result,
                                                            const Recorded::Location& location) {
  if (!location.word) return std::nullopt;
  const Formula& value = function.results[result];
  const auto* apply = value->as<node::Apply>();
  HostWord word{location, std::nullopt, 0};
  for (const Formula& term :
       apply != nullptr && apply->op == Op::add ? value->operands : Formulas{value}) {
    const auto parameter = std::ranges::find(function.parameters, term);
    if (const auto* number = term->as<node::Argument>(); number != nullptr && !number->literal)
      std::memcpy(&word.step, number->bits.data(), sizeof word.step);
    else if (parameter != function.parameters.end() && !word.parameter)
      word.parameter = parameter - function.parameters.begin();
    else return std::nullopt;
  }
  return word;
}

class CallBinding::Run {
 public:
  Run(const CallBinding& call, const Recorded& recorded, Leaves& arguments,
      const Captured& captured)
      : call_(call),
        recorded_(recorded),
        arguments_(arguments),
        captured_(captured),
        answer_{recorded_.results, recorded_.builder} {
    for (Leaf& leaf : answer_.results) {
      if (leaf.generator) leaf.generator = std::make_shared<GeneratorState>(*leaf.generator);
    }
  }

  Answer run() {
    std::vector<ArgumentValue> inputs;
    inputs.reserve(recorded_.sources.size());
    for (const Recorded::Location& source : recorded_.sources) inputs.push_back(input_at(source));
    std::vector<Tensor> made;
    std::vector<Buffer> outputs;
    for (const std::size_t number : call_.computed_) {
      const Recorded::Sink& sink = recorded_.sinks[number];
      const Layout& layout = recorded_.ports.results[number].layout;
      made.push_back(sink.place ? allocate_dense(layout.type, layout.shape, *sink.place)
                                : tensor_at(sink.location));
      outputs.push_back(buffer_of(made.back()));
    }
    const std::vector<ArgumentValue> literals = run_time_literals();
    const Executable& executable = call_.executable_.value();
    WriteLocks locks;
    for (std::size_t i = 0; i < made.size(); ++i) {
      if (!sink_of(i).place) locks.add_exclusive(made[i]);
    }
    locks.wait();
    MarkedWork work(executable.loaded().context, executable.plan().checks);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].buffer.storage != nullptr && executable.reads(i))
        work.reads(tensor_at(recorded_.sources[i]));
    }
    for (std::size_t i = 0; i < made.size(); ++i) {
      note_write(made[i], sink_of(i).parts);
      work.writes(made[i]);
    }
    executable.run(work, {inputs, outputs, literals});

    deliver_words(inputs, made);
    deliver_arrays(made);
    work.raise_if_due();
    return std::move(answer_);
  }

 private:
  using Among = Recorded::Location::Among;

  /// Indexed by number. The executable ignores the entries of literals that it holds as constants.
  std::vector<ArgumentValue> run_time_literals() {
    const std::vector<bool>& varies = call_.varies_;
    std::vector<ArgumentValue> values(varies.size());
    for (std::size_t i = 0; i < values.size(); ++i)
      values[i].scalar = recorded_.fingerprint.literals.bytes_of(i);
    for (const auto& [number, constant] : recorded_.constants) {
      if (varies.empty() || !varies[number]) continue;
      const Tensor& there = uploads_.emplace_back(uploaded(constant, recorded_.devices[0]));
      values[number].buffer = buffer_of(there);
    }
    return values;
  }

  const Recorded::Sink& sink_of(std::size_t output) const {
    return recorded_.sinks[call_.computed_[output]];
  }
  Leaf& leaf_at(const Recorded::Location& at) {
    return (at.among == Among::results ? answer_.results : arguments_)[at.index];
  }
  const Tensor& tensor_at(const Recorded::Location& at) {
    return at.among == Among::captures ? captured_.arrays[at.index] : leaf_at(at).tensor;
  }
  std::uint64_t* word_at(const Recorded::Location& at) {
    const GeneratorHandle& state =
        at.among == Among::generators ? captured_.generators[at.index] : leaf_at(at).generator;
    return numbers_of(state->numbers)[at.word.value_or(0)];
  }

  ArgumentValue input_at(const Recorded::Location& at) {
    if (at.word) return {{}, reinterpret_cast<const std::byte*>(word_at(at))};
    const Tensor& tensor = tensor_at(at);
    if (tensor.storage || !leaf_at(at).formula) return {buffer_of(tensor)};
    return {{}, leaf_at(at).formula->as<node::Argument>()->bits.data()};
  }

  void deliver_words(const std::vector<ArgumentValue>& inputs, const std::vector<Tensor>& made) {
    std::vector<std::pair<std::uint64_t*, std::uint64_t>> values;
    for (const HostWord& word : call_.host_words_) {
      std::uint64_t start = 0;
      if (word.parameter) std::memcpy(&start, inputs[*word.parameter].scalar, sizeof start);
      values.emplace_back(word_at(word.location), start + word.step);
    }
    for (std::size_t i = 0; i < made.size(); ++i) {
      if (!sink_of(i).location.word) continue;
      auto& value = values.emplace_back(word_at(sink_of(i).location), 0);
      std::memcpy(&value.second, bytes_now(input_of(made[i])).data(), sizeof value.second);
    }
    for (const auto& [place, value] : values) *place = value;
  }

  void deliver_arrays(const std::vector<Tensor>& made) {
    for (const auto& [index, leaf] : recorded_.emptied)
      (arguments_[index] = leaf).fate = Leaf::Fate::replaced;
    for (std::size_t i = 0; i < made.size(); ++i) {
      const Recorded::Location& at = sink_of(i).location;
      const std::optional<Place>& place = sink_of(i).place;
      if (at.word || at.among == Among::captures) continue;
      Leaf& leaf = leaf_at(at);
      if (place) leaf = leaf_of(leaf.kind, made[i]);
      if (at.among == Among::arguments)
        leaf.fate = place ? Leaf::Fate::replaced : Leaf::Fate::changed;
    }
  }

  const CallBinding& call_;
  const Recorded& recorded_;
  Leaves& arguments_;
  const Captured& captured_;
  std::vector<Tensor> uploads_;
  Answer answer_;
};

Answer CallBinding::run(const Recorded& recorded, Leaves& arguments,
                        const Captured& captured) const {
  const GeneratorLocks locks(arguments, captured.generators);
  return Run(*this, recorded, arguments, captured).run();
}

}  // namespace weft::detail
