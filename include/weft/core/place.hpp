// Where elements live: a device, and a kind of memory.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>

#pragma GCC visibility push(default)
namespace weft {

/// `sim` is a GPU that is simulated on the host, for tests.
enum class Backend : std::uint8_t { cpu, sim, cuda, hip };

/// Names a processor. Get one from `cpu()`, `device(name)`, `devices()` or `default_device()`.
class Device {
 public:
  /// The CPU.
  constexpr Device() = default;
  /// For internal use. It does not check that the device exists.
  constexpr explicit Device(Backend backend, int number) : backend_(backend), number_(number) {}

  constexpr Backend backend() const { return backend_; }
  /// The part of the name after the colon: a GPU's ordinal, or the simulator's subgroup width.
  constexpr int number() const { return number_; }
  constexpr bool is_cpu() const { return backend_ == Backend::cpu; }
  /// The name that `device(name)` accepts, such as `cpu`, `cuda:0`, `hip:1` or `sim:32`.
  std::string name() const;

  friend constexpr bool operator==(Device, Device) = default;

 private:
  Backend backend_ = Backend::cpu;
  int number_ = 0;
};

constexpr Device cpu() { return {}; }

enum class Memory : std::uint8_t {
  device,   ///< the device's own memory
  pinned,   ///< host memory that the device reaches directly
  unified,  ///< migrates between host and device on demand
};

/// Where elements live. A Device converts to its own memory.
struct Place {
  constexpr Place() = default;
  constexpr Place(Device owner, Memory kind = Memory::device) : device(owner), memory(kind) {}

  friend constexpr bool operator==(const Place&, const Place&) = default;

  Device device;
  Memory memory = Memory::device;
};

/// For example `cuda:0`, or `cuda:0 (pinned)`.
std::string to_string(Place place);
std::ostream& operator<<(std::ostream& stream, Device device);
std::ostream& operator<<(std::ostream& stream, Memory memory);
std::ostream& operator<<(std::ostream& stream, Place place);

}  // namespace weft
#pragma GCC visibility pop
