// A traced function as a PJRT executable.
#pragma once

#include "jit/recorded.hpp"
#include "xla/shards.hpp"

namespace weft::detail::xla {

class Compiled {
 public:
  /// An array that the module takes or gives.
  struct Slot {
    Recorded::Location location;
    Type type;
    Tiling tiling;
    /// Of a result in new memory; one with none is written in place.
    std::optional<Place> place = {};
  };

  Compiled(std::shared_ptr<Engine> owner, Flat arguments, Body body,
           const std::vector<Tiling>& tilings, int device_count,
           const std::optional<weft::xla::Sharding>& of_result);
  Compiled(const Compiled&) = delete;
  Compiled& operator=(const Compiled&) = delete;
  ~Compiled();

  /// Takes one for each parameter, and waits for the results.
  std::vector<std::unique_ptr<Shards>> execute(const std::vector<const Shards*>& given) const;

  const std::shared_ptr<Engine> engine;
  /// The arguments for which it was traced, with no elements.
  Flat model;
  std::vector<Slot> parameters;
  std::vector<Slot> results;
  /// As in `Recorded`.
  Results bare_results;
  std::vector<std::pair<std::size_t, Leaf>> emptied;
  std::string text;

 private:
  void load();

  int devices_;
  PJRT_LoadedExecutable* executable_ = nullptr;
};

}  // namespace weft::detail::xla
