// One recording of a traced function, as a PJRT executable.
#pragma once

#include "frontend/jit/recorded.hpp"
#include "support/noncopyable.hpp"
#include "xla/shards.hpp"

namespace weft::detail::xla {

/// Where a function runs, and how its arrays are sharded.
struct Placement {
  std::shared_ptr<Engine> engine;
  int devices;
  std::vector<Tiling> tilings;  ///< for each leaf of the arguments
  std::optional<weft::xla::Sharding> of_result;
};

class Module : NonCopyable {
 public:
  /// A parameter or result of the module.
  struct Slot {
    Recorded::Location location;  ///< unused for a literal
    Type type;
    Tiling tiling;
    /// The place of a result in new memory. A result with none is written in place.
    std::optional<Place> place = {};
  };

  /// `varies` is as for `with_run_time_literals`.
  Module(const Placement& placement, const Recorded& recorded, const std::vector<bool>& varies);
  ~Module();

  /// Takes the shards of each parameter, and waits for the results. Throws any data error.
  std::vector<std::unique_ptr<Shards>> execute(const std::vector<const Shards*>& given) const;

  const std::shared_ptr<Engine> engine;
  /// The arguments, the captured arrays, and then the run-time literals.
  std::vector<Slot> parameters;
  std::vector<std::size_t> literals;  ///< their numbers in a recording
  std::vector<Slot> results;
  std::string text;

 private:
  /// The results, and then the status if there is one.
  std::vector<Slot> outputs() const;
  void load();

  int devices_;
  std::optional<Slot> status_;
  PJRT_LoadedExecutable* executable_ = nullptr;
};

}  // namespace weft::detail::xla
