// A PJRT client.
#pragma once

#include "support/fork.hpp"
#include "support/noncopyable.hpp"
#include "weft/xla.hpp"
#include "xla/plugin.hpp"

namespace weft::detail::xla {

class Engine : NonCopyable {
 public:
  Engine(const std::string& path, const weft::xla::Options& options);
  ~Engine();

  std::string platform() const;
  int device_count() const;
  /// The device for each of `count` partitions. Throws PlaceError if there are too few.
  std::vector<PJRT_Device*> devices(int count) const;

  const Plugin plugin;
  PJRT_Client* const client;
  /// Serialises programs, which would deadlock if they started in different orders on two devices.
  Mutex running;
};

}  // namespace weft::detail::xla
