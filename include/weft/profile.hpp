// Where the devices' time goes: a table of kernels, and a timeline.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "weft/core/opaque.hpp"
#include "weft/core/place.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// Times the work that any thread queues on any device, from construction until `stop` or
/// destruction. Profiles may nest and overlap. Reading one waits for the work that it has recorded.
class Profile {
 public:
  /// All calls of one kernel, library routine or kind of copy on one device.
  struct Row {
    std::string name;
    Device device;
    std::int64_t calls = 0;
    double seconds = 0;
    double share = 0;        ///< of all rows' seconds
    std::int64_t bytes = 0;  ///< read and written by all the calls; -1 if unknown

    double mean_seconds() const { return seconds / static_cast<double>(calls); }
    /// NaN if unknown.
    double gigabytes_per_second() const;
  };

  [[nodiscard]] Profile();
  Profile(const Profile&) = delete;
  Profile& operator=(const Profile&) = delete;
  ~Profile();

  /// Later work is not timed. What has been seen can still be read.
  void stop();
  /// Sorted by total time, longest first.
  std::vector<Row> rows() const;
  /// The rows as text.
  std::string table() const;
  /// Writes the timeline and the rows as Chrome trace JSON, which Perfetto opens.
  void save(const std::string& path) const;

 private:
  std::shared_ptr<detail::ProfileLog> log_;
};

}  // namespace weft
#pragma GCC visibility pop
