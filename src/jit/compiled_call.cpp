// Compiles a recorded function, and binds each call to it.
#include "jit/compiled_call.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "exec/execute.hpp"
#include "jit/leaves.hpp"

namespace weft::detail {
namespace {

using Among = Recorded::Location::Among;

bool wraps_memory(const CompiledCall::Captured& captured) {
  return std::ranges::any_of(captured.arrays,
                             [](const Tensor& it) { return it.storage->is_borrowed(); });
}

}  // namespace

CompiledCall::CompiledCall(Recorded recorded)
    : recorded_(std::move(recorded)), hash_(hash_of(recorded_.function)) {
  take_host_words();
  if (recorded_.devices.size() == 1) {
    reports_ =
        routine_.emplace(recorded_.function, recorded_.ports, context_of(device())).reports();
  }
  recorded_.function = {};
  for (Capture& capture : recorded_.captures) {
    is_captured_.insert(capture.whole.storage.get());
    storages_.emplace_back(std::exchange(capture.whole.storage, nullptr));
  }
  for (const CapturedGenerator& it : std::exchange(recorded_.generators, {})) {
    generators_.emplace_back(it.state);
    generator_places_.push_back(it.state->place);
  }
}

// Otherwise the word is computed on the device, and each call waits for it.
void CompiledCall::take_host_words() {
  Function& function = recorded_.function;
  for (auto i = std::ssize(function.results); i-- > 0;) {
    if (!recorded_.sinks[i].location.word) continue;
    const Formula& value = function.results[i];
    const auto* apply = value->as<node::Apply>();
    HostWord word{recorded_.sinks[i].location, std::nullopt, 0};
    int unknown = 0;
    for (const Formula& term :
         apply != nullptr && apply->op == Op::add ? value->operands : Formulas{value}) {
      const auto parameter = std::ranges::find(function.parameters, term);
      if (const auto* number = term->as<node::Argument>())
        std::memcpy(&word.step, number->bits.data(), sizeof word.step);
      else if (parameter != function.parameters.end() && !word.parameter)
        word.parameter = parameter - function.parameters.begin();
      else ++unknown;
    }
    if (unknown > 0) continue;
    host_words_.push_back(word);
    function.results.erase(function.results.begin() + i);
    recorded_.ports.results.erase(recorded_.ports.results.begin() + i);
    recorded_.sinks.erase(recorded_.sinks.begin() + i);
  }
}

std::optional<CompiledCall::Captured> CompiledCall::captured() const {
  if (!std::ranges::all_of(recorded_.watched, &Watched::is_unchanged)) return std::nullopt;
  Captured now;
  for (std::size_t i = 0; i < storages_.size(); ++i) {
    const Tensor& then = recorded_.captures[i].whole;
    if (!now.arrays.emplace_back(Tensor{storages_[i].lock(), then.address, then.layout}).storage)
      return std::nullopt;
  }
  for (std::size_t i = 0; i < generators_.size(); ++i) {
    const GeneratorHandle& state = now.generators.emplace_back(generators_[i].lock());
    if (!state || state->place != generator_places_[i]) return std::nullopt;
  }
  return now;
}

CompiledCall::Captured CompiledCall::captured_in(const Recorded& recorded) {
  Captured all;
  for (const Capture& capture : recorded.captures) all.arrays.push_back(capture.whole);
  for (const CapturedGenerator& it : recorded.generators) all.generators.push_back(it.state);
  return all;
}

bool CompiledCall::matches(const Recorded& other, const Captured& captured) const {
  const auto storage_of = [](const Capture& capture) { return capture.whole.storage; };
  return hash_of(other.function) == hash_ && other.plain_results == recorded_.plain_results &&
         std::ranges::equal(other.captures, captured.arrays, {}, storage_of, &Tensor::storage) &&
         std::ranges::equal(other.generators, captured.generators, {}, &CapturedGenerator::state);
}

// Mostly they cannot, and then no call has to compare each capture with each argument.
bool CompiledCall::captures_may_meet(const Leaves& arguments, const Captured& captured) const {
  const auto is_suspect = [&](const Tensor& it) {
    return it.storage && (it.storage->is_borrowed() || is_captured_.contains(it.storage.get()));
  };
  return wraps_memory(captured) || std::ranges::any_of(arguments, is_suspect, &Leaf::tensor);
}

const char* CompiledCall::obstacle(const Leaves& arguments, const Captured& captured) const {
  if (!routine_) return "it uses arrays on more than one device";
  const auto tensor_at = [&](const Recorded::Location& at) -> const Tensor& {
    return at.among == Among::captures ? captured.arrays[at.index] : arguments[at.index].tensor;
  };
  // One reference is the Array's, and one this call's.
  for (const Recorded::Location& at : recorded_.rebound) {
    if (tensor_at(at).storage.use_count() > 2)
      return "it swaps or resizes an Array of which there are other views";
  }
  // Captures are distinct blocks, so two of them can meet only if one is wrapped memory.
  const bool wraps = wraps_memory(captured);
  const bool may_meet = captures_may_meet(arguments, captured);
  for (const Recorded::Sink& sink : recorded_.sinks) {
    if (!may_meet || sink.location.word || sink.location.among == Among::results) continue;
    const Tensor& written = tensor_at(sink.location);
    const bool is_capture = sink.location.among == Among::captures;
    const auto meets = [&](const Tensor& other) {
      return &other != &written && other.storage && written.storage && may_share(written, other);
    };
    if (((!is_capture || wraps) && std::ranges::any_of(captured.arrays, meets)) ||
        (is_capture && std::ranges::any_of(arguments, meets, &Leaf::tensor)))
      return "it writes memory that it reaches in two ways, one of them a capture";
  }
  for (const Leaf& leaf : arguments) {
    if (leaf.generator && std::ranges::count(captured.generators, leaf.generator) +
                                  std::ranges::count(arguments, leaf.generator, &Leaf::generator) >
                              1)
      return "it reaches one Generator in two ways";
  }
  return nullptr;
}

class CompiledCall::Run {
 public:
  Run(const CompiledCall& call, Leaves& arguments, const Captured& captured)
      : call_(call),
        recorded_(call.recorded_),
        arguments_(arguments),
        captured_(captured),
        answer_{recorded_.results, recorded_.builder} {
    for (Leaf& leaf : answer_.results) {
      if (leaf.generator) leaf.generator = std::make_shared<GeneratorState>(*leaf.generator);
    }
  }

  Answer run() {
    std::vector<Routine::Argument> inputs;
    inputs.reserve(recorded_.sources.size());
    for (const Recorded::Location& source : recorded_.sources) inputs.push_back(input_at(source));
    std::vector<Tensor> made;
    std::vector<Buffer> outputs;
    for (const Recorded::Sink& sink : recorded_.sinks) {
      const Layout& layout = recorded_.ports.results[made.size()].layout;
      made.push_back(sink.place ? allocate_dense(layout.type, layout.shape, *sink.place)
                                : tensor_at(sink.location));
      outputs.push_back({made.back().storage.get(), made.back().address});
    }
    for (const Tensor& tensor : made) tensor.storage->note_write();
    call_.routine_.value().run(inputs, outputs);

    deliver_words(inputs, made);
    deliver_arrays(made);
    if (call_.reports_ && call_.device().is_cpu()) context_of(cpu()).mailbox().deliver();
    return std::move(answer_);
  }

 private:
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

  Routine::Argument input_at(const Recorded::Location& at) {
    if (at.word) return {{}, reinterpret_cast<const std::byte*>(word_at(at))};
    const Tensor& tensor = tensor_at(at);
    if (tensor.storage || !leaf_at(at).formula) return {{tensor.storage.get(), tensor.address}};
    return {{}, leaf_at(at).formula->as<node::Argument>()->bits.data()};
  }

  void deliver_words(const std::vector<Routine::Argument>& inputs,
                     const std::vector<Tensor>& made) {
    std::vector<std::pair<std::uint64_t*, std::uint64_t>> values;
    for (const HostWord& word : call_.host_words_) {
      std::uint64_t start = 0;
      if (word.parameter) std::memcpy(&start, inputs[*word.parameter].scalar, sizeof start);
      values.emplace_back(word_at(word.location), start + word.step);
    }
    for (std::size_t i = 0; i < made.size(); ++i) {
      if (!recorded_.sinks[i].location.word) continue;
      auto& value = values.emplace_back(word_at(recorded_.sinks[i].location), 0);
      std::memcpy(&value.second, bytes_now(input_of(made[i])).data(), sizeof value.second);
    }
    for (const auto& [place, value] : values) *place = value;
  }

  void deliver_arrays(const std::vector<Tensor>& made) {
    for (const auto& [index, leaf] : recorded_.emptied)
      (arguments_[index] = leaf).fate = Leaf::Fate::replaced;
    for (std::size_t i = 0; i < made.size(); ++i) {
      const auto& [at, place] = recorded_.sinks[i];
      if (at.word || at.among == Among::captures) continue;
      Leaf& leaf = leaf_at(at);
      if (place) leaf = leaf_of(leaf.kind, made[i]);
      if (at.among == Among::arguments)
        leaf.fate = place ? Leaf::Fate::replaced : Leaf::Fate::changed;
    }
  }

  const CompiledCall& call_;
  const Recorded& recorded_;
  Leaves& arguments_;
  const Captured& captured_;
  Answer answer_;
};

Answer CompiledCall::run(Leaves& arguments, const Captured& captured) const {
  return Run(*this, arguments, captured).run();
}

}  // namespace weft::detail
