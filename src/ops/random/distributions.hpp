// The formulas that turn Philox's blocks into draws, in arrays and in kernels alike.
#pragma once

#include <functional>

#include "graph/term.hpp"

namespace weft::detail {

/// Whether the parameters that are not numbers are arrays, or values of the kernel being recorded.
enum class DrawSite : std::uint8_t { array, kernel };

/// How a draw that needs no loop is made from its share of a block.
struct Sampler {
  ir::Distribution distribution;
  /// The block is read as elements of this type, one for each draw.
  Type share = draw_type(distribution);
  /// Gives the draw, in any type that converts to the result's. Null if the share is the draw.
  std::function<Formula(const Term&)> finish = {};
};

// Each of these checks the parameters. An invalid number throws, and any other invalid parameter
// marks what is computed from it.
Sampler uniform_sampler(Type type, const Operand& low, const Operand& high, DrawSite site);
Sampler normal_sampler(Type type, const Operand& mean, const Operand& deviation, DrawSite site);
Sampler exponential_sampler(Type type, const Operand& scale, DrawSite site);
Sampler bernoulli_sampler(const Operand& probability);
/// In the precision in which draws of that type are computed.
Formula gamma_parameter(Type type, const char* name, const Operand& parameter, DrawSite site);
/// As a double.
Formula poisson_rate(Type type, const Operand& rate, DrawSite site);

/// The first number of a range of integers and how many it has, as u64. 2^64 is counted as 0.
struct IntegerRange {
  Formula first;
  Formula count;
};
IntegerRange integer_range(Type type, const Operand& low, const Operand& high);

/// The operands are u64, and `count` matters only for `below`.
Formula philox_block(ir::Distribution distribution, const Formula& counter, const Formula& stream,
                     const Formula& seed, const Formula& count = nullptr);

/// An exponential draw of mean 1 from a u32 or a u64. It is never 0 or infinite.
Term exponential_of(const Term& word, Type real);

/// A gamma draw of scale 1, with the derivative by `a` that keeps its quantile fixed. The slope is
/// a function of `draw`, so each call makes one more order of derivative right.
Formula with_gamma_slope(const Formula& draw, const Formula& a);

}  // namespace weft::detail
