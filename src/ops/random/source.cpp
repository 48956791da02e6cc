// The draws of a kernel's Source.
#include "ops/random/source.hpp"

#include "core/philox.hpp"
#include "frontend/jit/differentiate.hpp"
#include "frontend/jit/generator_state.hpp"
#include "frontend/kernels/tape_value.hpp"
#include "ops/random/distributions.hpp"

namespace weft::detail {
namespace {

Formula next_sample(Symbol source, const Sampler& sampler, Type type) {
  // A portable program keeps a struct's fields apart, so a u32 cannot be extracted from a u64.
  const Type field = is_complex(sampler.share) ? sampler.share : draw_type(sampler.distribution);
  const Formula block = next_block(source, sampler.distribution);
  const Formula share = on_tape(convert(extract(block, 0, field), sampler.share));
  return convert(sampler.finish ? sampler.finish(share) : share, type);
}

}  // namespace

Term on_tape(const Term& value) {
  return TapeValue(KernelRecording::current("A draw"), value).formula();
}

Formula next_block(Symbol source, ir::Distribution distribution, const Formula& count) {
  const Formula state = value_of(source);
  const Formula counter = extract(state, 8, Type::u64);
  store(source, 8, counter + 1);
  return on_tape(
      philox_block(distribution, counter, flat_item_index(), extract(state, 0, Type::u64), count));
}

// One block gives the launch a key and a first counter of its own.
Formula launch_source(const GeneratorHandle& generator) {
  const std::lock_guard lock(generator->mutex);
  if (is_tracing()) {
    const auto [seed, stream, position] = words_of(generator);
    skip_blocks(generator, 1);
    return philox_block(ir::Distribution::bits, position, stream, seed);
  }
  const random::State state = numbers_now(generator);
  skip_blocks(generator, 1);
  using Word = std::uint32_t;
  const auto low = [](std::uint64_t both) { return static_cast<Word>(both); };
  const auto multiply = [&](std::uint64_t a, Word b) {
    return std::array{low(a * b), low(a * b >> 32)};
  };
  const std::uint64_t position = state.position;
  const std::array words =
      philox<Word>({low(position), low(position >> 32), low(state.stream), low(state.stream >> 32)},
                   {low(state.seed), low(state.seed >> 32)}, multiply);
  return scalar_at(words.data(), record_type(sizeof words, 8));
}

Formula next_bits(Symbol source) {
  return next_sample(source, {ir::Distribution::bits}, Type::u64);
}

Formula next_uniform(Symbol source, Type type, const Operand& low, const Operand& high) {
  return next_sample(source, uniform_sampler(type, low, high, DrawSite::kernel), type);
}

Formula next_normal(Symbol source, Type type, const Operand& mean, const Operand& deviation) {
  return next_sample(source, normal_sampler(type, mean, deviation, DrawSite::kernel), type);
}

Formula next_exponential(Symbol source, Type type, const Operand& scale) {
  return next_sample(source, exponential_sampler(type, scale, DrawSite::kernel), type);
}

Formula next_gamma(Symbol source, Type type, const Operand& a, const Operand& scale) {
  const Formula alpha = gamma_parameter(type, "shape", a, DrawSite::kernel);
  const Formula factor = gamma_parameter(type, "scale", scale, DrawSite::kernel);
  Formula draw = sample_gamma(source, on_tape(detach(alpha)));
  for (int i = 0; a.formula && i < derivative_order(); ++i)
    draw = on_tape(with_gamma_slope(draw, alpha));
  return convert(draw * factor, type);
}

Formula next_poisson(Symbol source, Type type, const Operand& rate) {
  const Term mean = on_tape(detach(poisson_rate(type, rate, DrawSite::kernel)));
  return convert(sample_poisson(source, mean), type);
}

Formula next_integer(Symbol source, const Formula& low, const Formula& high) {
  const Formula first = convert(low, Type::u64);
  const Formula count = choose(is_less(low, high), convert(high, Type::u64) - first, 1);
  return extract(next_block(source, ir::Distribution::below, count), 0, Type::u64) + first;
}

}  // namespace weft::detail
