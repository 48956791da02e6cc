// Reads and changes a Generator's state, in a trace or not.
#include "frontend/jit/generator_state.hpp"

#include <algorithm>
#include <cstring>

#include "frontend/jit/trace.hpp"
#include "weft/core/error.hpp"

namespace weft::detail {
namespace {

/// In a trace, they are nodes of its graph.
Words as_words(random::State numbers) {
  Trace* trace = Trace::current();
  const auto word = [&](int i) {
    const Formula literal = scalar_at(numbers_of(numbers)[i], Type::u64);
    return trace != nullptr ? trace->resolve(literal) : literal;
  };
  return {word(0), word(1), word(2)};
}

/// Sums the steps, so that a long run of draws makes no long chain of additions.
Formula advanced(const Formula& position, std::uint64_t blocks) {
  const auto* apply = position->as<node::Apply>();
  const auto* step = apply != nullptr && apply->op == Op::add
                         ? position->operands[1]->as<node::Argument>()
                         : nullptr;
  if (step == nullptr) return operate(Op::add, position, Literal(blocks));
  std::uint64_t before = 0;
  std::memcpy(&before, step->bits.data(), sizeof before);
  return operate(Op::add, position->operands[0], Literal(blocks + before));
}

}  // namespace

GeneratorLocks::GeneratorLocks(const Leaves& arguments, std::vector<GeneratorHandle> captured)
    : states_(std::move(captured)) {
  for (const Leaf& leaf : arguments) {
    if (leaf.generator) states_.push_back(leaf.generator);
  }
  std::ranges::sort(states_);
  for (const GeneratorHandle& state : states_) state->mutex.lock();
}

GeneratorLocks::~GeneratorLocks() {
  for (const GeneratorHandle& state : states_) state->mutex.unlock();
}

GeneratorHandle new_generator(const random::State& numbers, Place place) {
  auto state = std::make_shared<GeneratorState>(numbers, place);
  if (Trace* trace = Trace::current()) trace->adopt(*state, as_words(numbers));
  return state;
}

GeneratorHandle copy_generator(const GeneratorHandle& source) {
  GeneratorHandle state = new_generator({}, source->place);
  assign_generator(state, source);
  return state;
}

void assign_generator(const GeneratorHandle& state, const GeneratorHandle& source) {
  if (Trace* trace = Trace::current()) trace->set_words(state, trace->words_of(source));
  else set_numbers(state, numbers_now(source));
  // Other threads read the place with no lock.
  if (state->place != source->place) state->place = source->place;
}

random::State numbers_now(const GeneratorHandle& state) {
  if (Trace::current() != nullptr)
    throw TraceError(
        "Generator::state: it is not known while tracing. Copy the Generator instead.");
  if (state->level != 0) throw_escaped();
  const std::lock_guard lock(state->mutex);
  return state->numbers;
}

void set_numbers(const GeneratorHandle& state, const random::State& numbers) {
  if (Trace* trace = Trace::current()) return trace->set_words(state, as_words(numbers));
  const std::lock_guard lock(state->mutex);
  state->numbers = numbers;
  if (state->level != 0) state->level = state->cell = 0;
}

Place place_of(const GeneratorHandle& state) { return state->place; }

Words words_of(const GeneratorHandle& state) {
  Trace* trace = Trace::current();
  if (trace == nullptr) return as_words(numbers_now(state));
  Words words = trace->words_of(state);
  for (Formula& word : words) word = trace->stand_in_for(word);
  return words;
}

void skip_blocks(const GeneratorHandle& state, std::uint64_t blocks) {
  Trace* trace = Trace::current();
  if (trace == nullptr) {
    state->numbers.position += blocks;
    return;
  }
  trace->root().transcript.note_number(blocks);
  Words words = trace->words_of(state);
  words[2] = trace->tape().step(TraceTape::Key(TraceTape::Step::advance, blocks), {&words[2], 1},
                                [&] { return advanced(words[2], blocks); });
  trace->set_words(state, words);
}

}  // namespace weft::detail
