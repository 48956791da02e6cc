// A Generator's draws of whole arrays.
#include "weft/random.hpp"

#include "core/layout.hpp"
#include "frontend/jit/differentiate.hpp"
#include "frontend/jit/generator_state.hpp"
#include "ops/evaluation.hpp"
#include "ops/random/distributions.hpp"
#include "ops/random/source.hpp"
#include "ops/sort/op.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

/// The array that a call fills.
struct DrawnArray {
  Type type;
  Shape shape;
  Place place;
  bool has_array_parameters = false;
};

/// Without a shape, it has that of the broadcast parameters. It goes where their arrays are.
DrawnArray drawn_array(const char* operation, const GeneratorHandle& state, Type type,
                       std::initializer_list<Operand> parameters, const Shape* shape) {
  Formulas arrays;
  Shape joint;
  for (const Operand& parameter : parameters) {
    if (!parameter.formula) continue;
    arrays.push_back(parameter.formula);
    joint = broadcast_shapes(joint, parameter.formula->shape, operation);
  }
  if (shape != nullptr) {
    check_shape(*shape, operation);
    if (broadcast_shapes(joint, *shape, operation) != *shape) {
      throw ShapeError(text(
          "{}: parameters of the shape {} do not broadcast to {}, which is the whole result's.",
          operation, to_string(joint), to_string(*shape)));
    }
  }
  return {type, shape != nullptr ? *shape : joint,
          joint_place(arrays, operation).value_or(place_of(state)), !arrays.empty()};
}

/// Runs the statements of `draw` on a copy of the Generator, which advances only if none throws.
template <class Draw>
Tensor in_several_steps(const GeneratorHandle& state, const Draw& draw) {
  const std::lock_guard lock(state->mutex);
  const GeneratorHandle after = copy_generator(state);
  Tensor result = draw(after);
  assign_generator(state, after);
  return result;
}

/// Each item computes one Philox block, and writes all its draws as a struct. The result views
/// those structs as elements.
Tensor block_draws(const GeneratorHandle& state, const Sampler& sampler, const DrawnArray& array) {
  const auto& [distribution, share, finish] = sampler;
  const Type type = array.type;
  check_shape(array.shape, "random");
  const int per_block = size_of(block_type(distribution)) / size_of(share);
  const std::int64_t count = divide_up(count_of(array.shape), per_block);
  const std::lock_guard lock(state->mutex);
  const auto [seed, stream, position] = words_of(state);
  const Formula raw =
      philox_block(distribution, convert(iota(count), Type::u64) + position, stream, seed);
  Formula blocks = finish ? scalar(false, record_of(std::vector(per_block, type)), "random") : raw;
  for (int i = 0; finish && i < per_block; ++i)
    blocks = insert(blocks, i * size_of(type),
                    convert(finish(extract(raw, i * size_of(share), share)), type));
  Tensor result = evaluate(blocks, array.place);
  result.layout = dense_layout(type, array.shape);
  skip_blocks(state, count);
  if (is_tracing()) return evaluate(read(result), array.place);
  result.storage->set_form(result.address, type, array.shape);
  return result;
}

/// Parameters that are arrays apply in a second statement, which has a point for each element.
Tensor draws(const GeneratorHandle& state, const Sampler& sampler, const DrawnArray& array) {
  if (!array.has_array_parameters) return block_draws(state, sampler, array);
  return in_several_steps(state, [&](const GeneratorHandle& own) {
    const Tensor shares = block_draws(own, {sampler.distribution, sampler.share},
                                      {sampler.share, array.shape, array.place.device});
    return evaluate(convert(sampler.finish(read(shares)), array.type), array.place);
  });
}

/// The kernel of a sampler that has a loop. Each element is an item, and so has its own sequence.
class SamplingKernel {
 public:
  using Sample = Formula (*)(Symbol source, const Term& parameter);

  SamplingKernel(const char* name, Sample sample)
      : identity_(identify_kernel(name, &signature_tag<SamplingKernel>, __FILE__, __LINE__,
                                  {unchecked, frozen, exact})),
        sample_(sample) {}

  /// The result has no derivative.
  Tensor operator()(const GeneratorHandle& state, const Formula& parameter,
                    const DrawnArray& array) const {
    const Shape range{count_of(array.shape)};
    const Tensor result = allocate(array.type, array.shape, array.place);
    const bool is_shared = parameter->shape.empty();
    KernelArgument given{{}, parameter};
    if (!is_shared) {
      const Formula each = flattened(broadcast(detach(parameter), array.shape, "random"));
      given = {evaluate(each, Place(array.place.device)), nullptr};
    } else if (parameter->as<node::Argument>() == nullptr) {
      given.scalar = detach(parameter);
    }
    const KernelArgument arguments[] = {
        {reshaped(result, range), nullptr}, given, {{}, launch_source(state)}};
    const auto body = [&](const Symbol* symbols) {
      const Formula index[] = {position(Position::index, 0)};
      const Formula own = value_of(is_shared ? symbols[1] : element_of(symbols[1], index));
      const Formula draw = convert(sample_(symbols[2], own), array.type);
      store(element_of(symbols[0], index), 0, draw);
    };
    launch_kernel({identity_, arguments, body, nullptr, false, &range, nullptr});
    return result;
  }

 private:
  KernelIdentity identity_;
  Sample sample_;
};

}  // namespace

Tensor random_bits(const GeneratorHandle& state, const Shape& shape, Place place) {
  return block_draws(state, {ir::Distribution::bits}, {Type::u64, shape, place});
}

Tensor random_uniform(const GeneratorHandle& state, Type type, const Operand& low,
                      const Operand& high, const Shape* shape) {
  const DrawnArray array = drawn_array("uniform", state, type, {low, high}, shape);
  return draws(state, uniform_sampler(type, low, high, DrawSite::array), array);
}

Tensor random_normal(const GeneratorHandle& state, Type type, const Operand& mean,
                     const Operand& deviation, const Shape* shape) {
  const DrawnArray array = drawn_array("normal", state, type, {mean, deviation}, shape);
  return draws(state, normal_sampler(type, mean, deviation, DrawSite::array), array);
}

Tensor random_exponential(const GeneratorHandle& state, Type type, const Operand& scale,
                          const Shape* shape) {
  const DrawnArray array = drawn_array("exponential", state, type, {scale}, shape);
  return draws(state, exponential_sampler(type, scale, DrawSite::array), array);
}

Tensor random_bernoulli(const GeneratorHandle& state, const Operand& probability,
                        const Shape* shape) {
  const DrawnArray array = drawn_array("bernoulli", state, Type::b8, {probability}, shape);
  return draws(state, bernoulli_sampler(probability), array);
}

// Each element takes a whole block.
Tensor random_integers(const GeneratorHandle& state, Type type, const Operand& low,
                       const Operand& high, const Shape* shape) {
  const DrawnArray array = drawn_array("integers", state, type, {low, high}, shape);
  const auto [first, count] = integer_range(type, low, high);
  const std::int64_t blocks = count_of(array.shape);
  const std::lock_guard lock(state->mutex);
  const auto [seed, stream, position] = words_of(state);
  const Formula counter = convert(reshape(iota(blocks), array.shape), Type::u64) + position;
  const Formula raw = philox_block(ir::Distribution::below, counter, stream, seed, count);
  Tensor result = evaluate(convert(extract(raw, 0, Type::u64) + first, type), array.place);
  skip_blocks(state, blocks);
  return result;
}

Tensor random_gamma(const GeneratorHandle& state, Type type, const Operand& a, const Operand& scale,
                    const Shape* shape) {
  const SamplingKernel& sample = immortal([] { return new SamplingKernel("gamma", sample_gamma); });
  const DrawnArray array = drawn_array("gamma", state, type, {a, scale}, shape);
  const Formula alpha = gamma_parameter(type, "shape", a, DrawSite::array);
  const Formula factor = gamma_parameter(type, "scale", scale, DrawSite::array);
  return in_several_steps(state, [&](const GeneratorHandle& own) {
    if (!is_tracing() && type == alpha->type && !scale.formula && scale.literal.equals(1))
      return sample(own, alpha, array);
    Formula draw = read(sample(own, alpha, {alpha->type, array.shape, array.place.device}));
    for (int i = 0; a.formula && i < derivative_order(); ++i) draw = with_gamma_slope(draw, alpha);
    return evaluate(convert(draw * factor, type), array.place);
  });
}

Tensor random_poisson(const GeneratorHandle& state, Type type, const Operand& rate,
                      const Shape* shape) {
  const SamplingKernel& sample =
      immortal([] { return new SamplingKernel("poisson", sample_poisson); });
  const DrawnArray array = drawn_array("poisson", state, type, {rate}, shape);
  const Formula mean = poisson_rate(type, rate, DrawSite::array);
  return in_several_steps(state,
                          [&](const GeneratorHandle& own) { return sample(own, mean, array); });
}

// Keys of 64 bits tie too rarely for the stable order of ties to show.
Tensor random_order(const GeneratorHandle& state, std::int64_t count, Place place) {
  return in_several_steps(state, [&](const GeneratorHandle& own) {
    return evaluate(sort_along(read(random_bits(own, {count}, place.device)), 0, {true, false}),
                    place);
  });
}

Tensor random_arrangement(const GeneratorHandle& state, const Formula& source, std::int64_t axis) {
  const Place place = place_of(source);
  const int along = normal_axis(axis, source->shape.rank(), "permutation");
  return in_several_steps(state, [&](const GeneratorHandle& own) {
    const Formula order = read(random_order(own, source->shape[along], place.device));
    return evaluate(gather(source, order, along), place);
  });
}

}  // namespace weft::detail
