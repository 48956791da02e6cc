// A gradient is summed with atomics, which are slow if items contend for an element or scatter over
// many cache lines. These rewrites let the items add to a stand-in whose layout suits the device.
#pragma once

#include "kernel/analysis.hpp"
#include "kernel/program_builder.hpp"

namespace weft::detail::portable {

/// Takes the place of an operand, and must begin as dead.
struct StandIn {
  Array array;
  /// Emits an addition that the program made to the operand.
  std::function<void(Builder&, Access, const Formula& term)> add;
  /// The operand's new value, from its old one and the stand-in's.
  std::function<Formula(const Formula& old, const Formula& sums)> merge;
};

struct Replicated {
  Program program;
  std::map<ArrayId, StandIn> stand_ins;
};

/// For a GPU. None if no operand would gain.
std::optional<Replicated> replicated_for_lanes(const Program& program);
/// For the CPU: each new item runs a share of the old ones, and adds to its own part without
/// atomics.
std::optional<Replicated> replicated_for_threads(const Program& program, int threads);

// What those two share.

/// No stand-in has more replicas than make up this many elements.
inline constexpr double max_replica_elements = 1 << 26;

/// About how many atomic additions go to the operand, or 0 if it cannot have a stand-in.
double additions_to(const Program& program, const Analysis& analysis, ArrayId id);
/// Adds the replicas along an axis to the array, and leaves an element as it is if all are dead.
Formula plus_replicas(const Formula& array, const Formula& replicas, int axis);

class StandInCopier final : public Copier {
 public:
  StandInCopier(Builder& builder, const std::map<ArrayId, StandIn>& stand_ins)
      : Copier(builder), stand_ins_(stand_ins) {}
  void copy(const Statement& it) override;

 private:
  const std::map<ArrayId, StandIn>& stand_ins_;
};

}  // namespace weft::detail::portable
