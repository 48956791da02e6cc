// A PJRT client.
#pragma once

#include "support/fork.hpp"
#include "weft/xla.hpp"
#include "xla/plugin.hpp"

namespace weft::detail::xla {

class Engine {
 public:
  Engine(const std::string& path, const weft::xla::Options& options);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  std::string platform() const;
  int device_count() const;
  /// Where XLA runs each partition of a program that has `count`. Throws PlaceError if it has
  /// fewer.
  std::vector<PJRT_Device*> devices(int count) const;

  const Plugin plugin;
  PJRT_Client* const client;
  /// Programs that start in different orders on two devices would wait for each other.
  Mutex running;
};

}  // namespace weft::detail::xla
