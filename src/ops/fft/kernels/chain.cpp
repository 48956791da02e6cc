// The primitive for a chain of transforms. It is made while planning, so it has no derivative and
// no export.
#include "ops/fft/kernels/chain.hpp"

#include <algorithm>
#include <bit>

#include "loops/side_writer.hpp"
#include "ops/op.hpp"

namespace weft::detail {
namespace {

/// Whether its last axis is not the fastest in memory.
bool is_transposed(const Layout& layout) {
  std::int64_t last = 0, least = INT64_MAX;
  for (int axis = 0; axis < layout.shape.rank(); ++axis) {
    if (layout.shape[axis] > 1 && layout.strides[axis] != 0)
      least = std::min(least, last = std::abs(layout.strides[axis]));
  }
  return least < last;
}

class FourierChainOp final : public OpDef {
 public:
  using Attributes = FourierChain;

  explicit FourierChainOp(FourierChain chain) : chain_(std::move(chain)) {}

  const char* name() const override { return "fft"; }
  std::vector<const char*> operations() const override {
    std::vector<const char*> names = chain_.producer->operations;
    for (const FourierChain::Link& link : chain_.links) {
      names.push_back(name());
      std::ranges::copy(link.consumer->operations, std::back_inserter(names));
    }
    return names;
  }
  void write_attributes(KeyWriter& key) const override {
    key.add(chain_.axis, chain_.length, chain_.is_across, chain_.links.size());
    key.add_hash(chain_.producer->hash);
    for (const auto& [kind, scale, consumer] : chain_.links) {
      key.add(kind, std::bit_cast<std::int64_t>(scale));
      key.add_hash(consumer->hash);
    }
  }
  Inferred infer(std::span<const Formula> /*operands*/) const override {
    const Node& last = *chain_.links.back().consumer->root;
    return {last.type, last.shape};
  }
  Traits traits() const override {
    const bool is_aligned = std::ranges::none_of(chain_.formulas(), &SideFormula::moves_elements);
    return {
        .runs_in_place = is_aligned, .has_known_traffic = is_aligned, .evaluates_formulas = true};
  }

  /// Without a schedule across lines, a transposed array is faster through a tiled copy.
  bool accepts(std::span<const BufferRef> buffers, const Target& target) const override {
    return !is_transposed(buffers.back().layout) || choose_chain_schedule(chain_, true, target);
  }
  void schedule(const std::vector<BufferRef>& buffers, const Target& target,
                Plan& plan) const override {
    // Views may make another axis the fastest in memory.
    const Nest nest = LoweredSides(chain_.formulas(), buffers).sides.nest;
    const auto is_across = [&](const Access& access) {
      return nest.fastest_loop(access).value_or(chain_.axis) != chain_.axis;
    };
    const bool prefers_across =
        chain_.is_across || is_across(nest.main_read()) || is_across(nest.main_write());
    std::optional<ChainSchedule> chosen = choose_chain_schedule(chain_, prefers_across, target);
    if (!chosen) chosen = choose_chain_schedule(chain_, !prefers_across, target);
    write_chain(chain_, chosen.value(), buffers, target, plan);
  }

 private:
  FourierChain chain_;
};

}  // namespace

std::vector<Side> FourierChain::formulas() const {
  std::vector<Side> all{producer};
  for (const Link& link : links) all.push_back(link.consumer);
  return all;
}

Formula chained_fourier(FourierChain chain, Formulas operands) {
  return make_op<FourierChainOp>(std::move(chain), std::move(operands));
}

}  // namespace weft::detail
