// A recorded function, compiled, and run on the arguments and captures of each call.
#pragma once

#include <unordered_set>

#include "exec/routine.hpp"
#include "jit/recorded.hpp"

namespace weft::detail {

class CompiledCall {
 public:
  explicit CompiledCall(Recorded recorded);

  /// The captures as they are now; none if one is gone, or its Array has other memory or another
  /// shape.
  struct Captured {
    std::vector<Tensor> arrays;
    std::vector<GeneratorHandle> generators;
  };
  std::optional<Captured> captured() const;
  static Captured captured_in(const Recorded& recorded);

  /// Why this call cannot be run as traced, if it cannot.
  const char* obstacle(const Leaves& arguments, const Captured& captured) const;
  /// Sets the fate of each argument.
  Answer run(Leaves& arguments, const Captured& captured) const;

  /// Whether a new recording does the same, to the same captures.
  bool matches(const Recorded& other, const Captured& captured) const;
  Device device() const { return recorded_.devices[0]; }
  std::string explain() const { return routine_.value().explain(); }
  std::size_t bytes() const { return routine_ ? routine_->bytes() : 0; }

 private:
  /// A Generator's word that the host can work out: a parameter, or else 0, plus a number.
  struct HostWord {
    Recorded::Location location;
    std::optional<std::size_t> parameter;
    std::uint64_t step;
  };
  class Run;

  void take_host_words();
  bool captures_may_meet(const Leaves& arguments, const Captured& captured) const;

  Recorded recorded_;  ///< without its function, and holding no capture alive
  Hash hash_;
  std::vector<std::weak_ptr<Storage>> storages_;
  std::unordered_set<const Storage*> is_captured_;
  std::vector<Place> generator_places_;
  std::vector<std::weak_ptr<GeneratorState>> generators_;
  std::vector<HostWord> host_words_;
  std::optional<Routine> routine_;  ///< none on several devices
  bool reports_ = false;
};

}  // namespace weft::detail
